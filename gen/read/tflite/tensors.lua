-- Reads the tensors of a TFLite subgraph: their names, types, quantisation and data.
local dtypes = require("ir.dtypes")
local errors = require("base.errors")
local host = require("host")
local limits = require("base.limits")
local list = require("base.list")
local onnx = require("host.onnx")
local schema = require("read.tflite.schema")

local tensors = {}

---@class FileTensor
---@field name string unique in the model
---@field dtype string
---@field shape integer[]
---@field scales number[] none, one, or one for each position of `axis`
---@field zero integer
---@field axis integer from 0
---@field data Buffer?
---@field is_empty boolean? then it is a constant, unless an operator writes it
---@field is_variable boolean
---@field open_shape integer[] with -1 where the converter left a size open; or empty

---@generic T
---@param items T[]
---@param index integer from 0
---@param noun string
---@return T
function tensors.numbered(items, index, noun)
  local missing = "the file is damaged: it uses %s %d but has %d; convert it again"
  return items[index + 1] or errors.input(missing, noun, index, #items)
end

---@param buffer FlatTable
---@return Buffer?
local function data_of(buffer)
  local slots = schema.buffer
  local offset = buffer:number(slots.offset, "i8") -- of data that follow the tables
  local data = offset > 1 and buffer:range(offset, buffer:number(slots.size, "i8"))
    or buffer:bytes(slots.data)
  return data:size() > 0 and data or nil
end

---@param tensor FileTensor changed in place
---@param stored FlatTable
local function read_quantisation(tensor, stored)
  local slots, dtype = schema.quantisation, rawget(dtypes, tensor.dtype)
  if stored:number(slots.details_type, "B") ~= 0 then
    errors.input("it is quantised in blocks or in a way of its own; convert the model to plain int8")
  elseif not dtype or dtype.kind == "float" then
    return
  end
  local zeros = stored:numbers(slots.zeros, "i8")
  tensor.scales, tensor.zero = stored:numbers(slots.scales, "f"), zeros[1] or 0
  tensor.axis = stored:number(slots.axis, "i4")
  for _, scale in ipairs(tensor.scales) do
    if not (scale >= 0 and scale < math.huge) then
      errors.input("it has a scale of %s; quantise the model again", scale)
    end
  end
  local highest = dtype.bytes == 1 and dtype.highest or dtypes.int16.highest
  if #list.unique(zeros) > 1 then
    errors.input("its channels have different zero points; quantise the model again, symmetrically")
  elseif
    highest and (tensor.zero > highest or tensor.zero < (dtype.kind == "uint" and 0 or -highest - 1))
  then
    errors.input(
      "its zero point, %d, is out of range for %s; quantise the model again",
      tensor.zero,
      dtype.name
    )
  end
end

---@param tensor FileTensor changed in place
local function check_size(tensor)
  if #tensor.shape > limits.rank then
    errors.input("it has %d axes, above the limit of %d", #tensor.shape, limits.rank)
  end
  local count, dtype = 1.0, rawget(dtypes, tensor.dtype)
  for _, size in ipairs(tensor.shape) do
    count = count * math.max(size, 1)
    if size < 0 or count > limits.tensor_bytes then
      errors.input(
        "its shape, %s, is negative or too large; convert the model with fixed sizes",
        tensor.shape
      )
    end
  end
  local data, elements = tensor.data, list.product(tensor.shape) --[[@as integer]]
  local bytes = dtype and (tensor.dtype == "int4" and (elements + 1) // 2 or elements * dtype.bytes)
  if data and bytes and data:size() ~= bytes then
    local misfit = "the file is damaged: %s of shape %s takes %d bytes, not %d; convert it again"
    errors.input(misfit, tensor.dtype, tensor.shape, bytes, data:size())
  elseif data and tensor.dtype == "int4" then
    tensor.data = onnx.unpack(data, 4, elements)
  elseif elements == 0 then
    tensor.data, tensor.is_empty = host.buffer(0), true
  end
end

---@param stored FlatTable
---@param name string
---@param buffers FlatTable[]
---@return FileTensor
local function read_tensor(stored, name, buffers)
  local slots = schema.tensor
  if stored:table(slots.sparsity, "sparsity") or stored:number(slots.external_buffer, "I4") ~= 0 then
    errors.input("it is sparse, or lies in another file; convert the model with dense weights inside it")
  end
  local code, buffer = stored:number(slots.type, "B"), stored:number(slots.buffer, "I4")
  ---@type FileTensor
  local tensor = {
    name = name,
    dtype = schema.types[code + 1] or ("type " .. code),
    shape = stored:numbers(slots.shape, "i4"),
    scales = {},
    zero = 0,
    axis = 0,
    data = (buffer > 0 or buffers[1]) and data_of(tensors.numbered(buffers, buffer, "buffer")) or nil,
    is_variable = stored:number(slots.is_variable, "B") ~= 0,
    open_shape = stored:numbers(slots.open_shape, "i4"),
  }
  local quantisation = stored:table(slots.quantisation, "quantisation")
  if quantisation then
    read_quantisation(tensor, quantisation)
  end
  check_size(tensor)
  return tensor
end

---@param subgraph FlatTable
---@param buffers FlatTable[]
---@param names NamePool
---@return FileTensor[]
function tensors.read(subgraph, buffers, names)
  return list.map(subgraph:tables(schema.subgraph.tensors, "tensor"), function(stored, index)
    local own = stored:text(schema.tensor.name)
    local name = names:claim(own) and own
      or names:invent({ (own == "" and "tensor" or own) .. "_" .. index - 1 })
    return errors.within("tensor " .. errors.quote(name), read_tensor, stored, name, buffers)
  end)
end

---@param tensor FileTensor
---@return SourceValue
function tensors.declaration(tensor)
  local scale = #tensor.scales == 1 and tensor.scales[1]
  local quantisation = scale and { scale = scale, zero = tensor.zero } or nil
  return { name = tensor.name, dtype = tensor.dtype, shape = tensor.shape, quantisation = quantisation }
end

---@param tensor FileTensor
---@return SourceValue of the main graph, where the user chooses the sizes that the converter left open
function tensors.model_port(tensor)
  local shape = list.map(tensor.shape, function(size, axis)
    return tensor.open_shape[axis] == -1 and (axis == 1 and "batch" or "") or size
  end)
  return list.changed(tensors.declaration(tensor), { shape = shape })
end

---@param tensor FileTensor
---@return SourceTensor
function tensors.constant(tensor)
  return { dtype = tensor.dtype, shape = tensor.shape, data = rawget(dtypes, tensor.dtype) and tensor.data }
end

return tensors
