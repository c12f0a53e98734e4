-- Constant tensors: making them from Lua values, reading small ones, and laying them out anew.
local S = require("ir.size")
local dtypes = require("ir.dtypes")
local evaluator = require("evaluator")
local host = require("host")
local list = require("base.list")
local onnx = require("host.onnx")
local product = require("host.product")
local tensor = require("ir.tensor")
local view = require("ir.view")

local constants = {}

---@param name string
---@param dtype string
---@param shape Size[] all fixed
---@param data Buffer? row-major; zeros by default
---@return View
function constants.new(name, dtype, shape, data)
  local owner = tensor.new("constant", name, dtype, tensor.checked_size(dtype, shape))
  owner.data = data or host.buffer(tensor.bytes(owner))
  assert(owner.data:size() == tensor.bytes(owner), "a constant's data fills its shape")
  return view.dense(owner, shape)
end

---@param source View
---@return EvaluatorStep with only its place filled in
function constants.place(source)
  return { buffer = source.tensor.data, strides = source.strides, offset = source.offset }
end

---Copies elements between views of one shape and type.
---@param to View
---@param from View
function constants.copy(to, from)
  local order = to:memory_order()
  to, from = to:permute(order), from:permute(order)
  local shape = view.merged_shape({ to, from })
  to, from = assert(to:try_reshape(shape)), assert(from:try_reshape(shape))
  evaluator.copy(shape, constants.place(to), constants.place(from), dtypes[to.dtype].plain)
end

---Adds the product of two float32 matrices to a third.
---@param sums View
---@param left View
---@param right View
function constants.add_product(sums, left, right)
  local place, sizes = constants.place, S.bounds({ left.shape[1], left.shape[2], right.shape[2] })
  product.add(place(sums), place(left), place(right), table.unpack(sizes))
end

---@param source View
---@return View the same elements in a row-major tensor of their own
function constants.compact(source)
  local copy = constants.new(source.tensor.name, source.dtype, source.shape)
  if source:count() > 0 then
    constants.copy(copy, source)
  end
  return tensor.for_purpose(copy, source.tensor.purpose)
end

---@param bytes View with several elements in each, along the last axis and from the low bits up
---@param dtype string of 2 or 4 bits
---@return View
function constants.unpacked(bytes, dtype)
  local bits, rank = dtypes[dtype].bits, #bytes.shape
  local shape = list.with(bytes.shape, rank, bytes.shape[rank] * (8 // bits))
  local data = onnx.unpack(assert(constants.compact(bytes).tensor.data), bits, S.high(list.product(shape)))
  return constants.new(bytes.tensor.name, dtype, shape, data)
end

---@param source View
---@param dtype string
---@return View
function constants.converted(source, dtype)
  local copy = constants.new(source.tensor.name, dtype, source.shape)
  local load, store = constants.place(source), constants.place(copy)
  load.kind, load.dtype = "load", dtypes[source.dtype].plain
  store.kind, store.dtype, store[1], store[2] = "store", dtypes[dtype].plain, 0, 1
  evaluator.run(source.shape, { load, store })
  return copy
end

---@param name string
---@param dtype string
---@param shape integer[]
---@param values number[] row-major; 0 and 1 for bool, and codes for a storage type
---@return View
function constants.from_values(name, dtype, shape, values)
  -- By way of float32, a narrow float would be rounded twice.
  local wide = dtypes[dtypes[dtype].compute == dtype and dtype or "float64"]
  local packed = list.map(values, function(value)
    return string.pack(wide.format, value)
  end)
  local constant = constants.new(name, wide.name, shape, host.buffer(table.concat(packed)))
  return wide.name == dtype and constant or constants.converted(constant, dtype)
end

---@param constant Tensor of a float type
---@param dtype string another
---@param clips boolean finite values stay finite
---@return Tensor
---@return integer overflows how many finite values were too large
function constants.rounded(constant, dtype, clips)
  local copy = tensor.replacing(constant, "constant", dtype, constant.size)
  local overflows
  copy.data, overflows =
    evaluator.convert(assert(constant.data), constant.dtype, dtype, clips and dtypes[dtype].highest or nil)
  return copy, overflows
end

---@param source View
---@return Buffer its elements as float32, row-major
function constants.plain_floats(source)
  local is_plain = source.dtype == "float32" and source:is_contiguous() and source:covers_tensor()
  return assert((is_plain and source or constants.converted(source, "float32")).tensor.data)
end

---As evaluator.magnitudes.
---@param source View of float32
---@return number smallest
---@return number largest
---@return number grain
function constants.magnitudes(source)
  local whole = source:count() > 0 and source:covers_tensor() and source
    or constants.compact(source:unbroadcast())
  return evaluator.magnitudes(assert(whole.tensor.data))
end

---The elements of a small constant, such as a shape.
---@param source View
---@return number[] row-major; 0 and 1 for bool, and codes for a storage type
function constants.values(source)
  if source:count() == 0 then
    return {}
  end
  local wide = dtypes[dtypes[source.dtype].compute]
  local data, values = assert(constants.converted(source, wide.name).tensor.data), {}
  local bytes = data:bytes(0, data:size())
  for index = 1, source:count() do
    values[index] = string.unpack(wide.format, bytes, 1 + (index - 1) * wide.bytes)
  end
  return values
end

return constants
