-- Turns ONNX's tensors, however they are stored, into dense source tensors.

local dtypes = require("ir.dtypes")
local errors = require("base.errors")
local host = require("host")
local integers = require("base.integers")
local limits = require("base.limits")
local onnx = require("host.onnx")
local wording = require("base.wording")

local tensors = {}

local EXTERNAL = 1

-- Without raw data, elements are in the field for their type, which may be wider than they are.
local TYPED_FIELDS = {
  float32 = { name = "float_data", bytes = 4 },
  float64 = { name = "double_data", bytes = 8 },
  int64 = { name = "int64_data", bytes = 8 },
  uint32 = { name = "uint64_data", bytes = 8 },
  uint64 = { name = "uint64_data", bytes = 8 },
}
local NARROW_FIELD = { name = "int32_data", bytes = 4 }

---@param code integer? ONNX's number for an element type
---@return string? dtype nil if the type is left undefined
function tensors.dtype(code)
  if code and code ~= 0 then
    return dtypes.from_onnx(code)
  end
end

---Checks a shape against the limits.
---@param dtype string
---@param shape integer[]
---@param remedy string? for too many bytes
---@return integer bytes
function tensors.checked_bytes(dtype, shape, remedy)
  if #shape > limits.rank then
    errors.input("its rank of %d is over the limit of %d; merge some of its axes", #shape, limits.rank)
  end
  local bytes, is_empty = dtypes[dtype] and dtypes[dtype].bytes or 1, false
  for _, size in ipairs(shape) do
    if size < 0 then
      errors.input("its shape %s has a negative size; export the model again", wording.shape(shape))
    elseif size > limits.tensor_bytes // bytes then
      local most = wording.bytes(limits.tensor_bytes)
      local large = "its shape %s is over the limit of %s for a tensor; %s"
      errors.input(large, wording.shape(shape), most, remedy or "split it")
    end
    -- An empty tensor's other sizes count too, because strides are made from them.
    bytes, is_empty = bytes * math.max(size, 1), is_empty or size == 0
  end
  return is_empty and 0 or bytes
end

---@param dtype string
---@param shape integer[]
---@param data Buffer
---@param needed integer bytes
local function check_size(dtype, shape, data, needed)
  if data:size() ~= needed then
    local mismatch = "it has %d bytes of data, but %s %s needs %d; write the file again"
    errors.input(mismatch, data:size(), dtype, wording.shape(shape), needed)
  end
end

---@param dtype string
---@param shape integer[]
---@param data Buffer
---@param stored_bytes integer? of each element in `data`, if that is more than the type's own
---@return SourceTensor
function tensors.from_bytes(dtype, shape, data, stored_bytes)
  local bytes = dtypes[dtype].bytes
  stored_bytes = stored_bytes or bytes
  check_size(dtype, shape, data, tensors.checked_bytes(dtype, shape) // bytes * stored_bytes)
  if dtype == "bool" then
    data = onnx.to_bools(data, stored_bytes)
  elseif stored_bytes ~= bytes then
    data = onnx.narrow(data, stored_bytes, bytes)
  end
  return { dtype = dtype, shape = shape, data = data }
end

---@param dtype string of fewer than 8 bits
---@param shape integer[]
---@param data Buffer as ONNX packs it
---@return SourceTensor with a byte for each element
local function from_packed(dtype, shape, data)
  local count, bits = tensors.checked_bytes(dtype, shape), dtypes[dtype].bits
  check_size(dtype, shape, data, integers.ceil_div(count * bits, 8))
  return { dtype = dtype, shape = shape, data = onnx.unpack(data, bits, count) }
end

---@class TensorReader
---@field private external ExternalData
---@field private dense_room integer the bytes left for sparse tensors, once they are dense
local TensorReader = {}
TensorReader.__index = TensorReader

---@param external ExternalData
---@return TensorReader
function tensors.reader(external)
  return setmetatable({ external = external, dense_room = limits.sparse_bytes }, TensorReader)
end

---@param message table a Tensor of onnx.proto
---@return SourceTensor
function TensorReader:dense(message)
  local dtype = tensors.dtype(message.element_type)
    or errors.input("it has no element type; export the model again")
  local shape = message.shape or {}
  local bytes = tensors.checked_bytes(dtype, shape)
  if not dtypes[dtype] then
    local has_texts = dtype == "string" and #(message.texts or {}) == bytes
    return { dtype = dtype, shape = shape, texts = has_texts and message.texts or nil }
  end
  local field, bits = TYPED_FIELDS[dtype] or NARROW_FIELD, math.min(dtypes[dtype].bits, 8)
  local typed, decode = message[field.name], bits < 8 and from_packed or tensors.from_bytes
  if message.location == EXTERNAL then
    return decode(
      dtype,
      shape,
      self.external:read(message.external or {}, integers.ceil_div(bytes * bits, 8))
    )
  elseif typed and bits <= 4 then -- each number is a byte of several elements
    return from_packed(dtype, shape, onnx.narrow(typed, field.bytes, 1))
  elseif typed then
    return tensors.from_bytes(dtype, shape, typed, field.bytes)
  end
  return decode(dtype, shape, message.raw_data or host.buffer(0))
end

---@param message table a SparseTensor of onnx.proto
---@return SourceTensor
function TensorReader:sparse(message)
  local values, shape = self:dense(message.values or {}), message.shape or {}
  local bytes = tensors.checked_bytes(values.dtype, shape)
  if not values.data then
    return { dtype = values.dtype, shape = shape }
  end
  self.dense_room = self.dense_room + limits.sparse_growth * values.data:size() - bytes
  if self.dense_room < 0 then
    local large = "sparse tensors grow past the limit of %s plus %d times their values when made dense; "
      .. "store them as dense ones"
    errors.input(large, wording.bytes(limits.sparse_bytes), limits.sparse_growth)
  end
  local data, width = host.buffer(bytes), dtypes[values.dtype].bytes
  if values.data:size() > 0 then
    local indices = self:dense(message.indices or {})
    -- An index is either a row of coordinates or a position in the flattened tensor.
    local extents = #indices.shape == 2 and shape or { bytes // width }
    if indices.dtype ~= "int64" or not onnx.scatter(data, values.data, width, indices.data, extents) then
      errors.input("its sparse indices do not fit its values and its shape; export the model again")
    end
  end
  return { dtype = values.dtype, shape = shape, data = data, sparse_bytes = values.data:size() }
end

return tensors
