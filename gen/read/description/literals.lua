-- Turns a description's values into the types, shapes, constants and attributes of a source graph.

local constants = require("ir.constants")
local dtypes = require("ir.dtypes")
local errors = require("base.errors")
local expression = require("read.description.expression")
local limits = require("base.limits")
local list = require("base.list")
local parsers = require("options.parsers")
local tensors = require("read.onnx.tensors")

local literals = {}

local parse_dtype = parsers.one_of(list.filter(list.sorted_keys(dtypes), function(name)
  return dtypes[name].onnx ~= nil and not dtypes[name].encoding
end))

---@param scope BlockScope
---@param value JsonValue?
---@return string
function literals.dtype(scope, value)
  return value and scope:at(value.line, parse_dtype, scope:text(value)) or "float32"
end

---@param convert fun(value: BlockValue): any
---@return fun(value: BlockValue): any[]
local function list_of(convert)
  return function(value)
    return list.map(expression.expect(value, "table"), convert)
  end
end

---@param value BlockValue
---@return integer
local function size(value)
  local whole = expression.whole(value)
  return whole >= 0 and whole or errors.input("%d is not a size; give whole numbers from 0", whole)
end

literals.size = size
literals.shape = list_of(size)

---A text is a range, or else names a dimension for --dim.
---@param value BlockValue
---@return {shape: (integer|string)[], ranges: table<integer, string>} as a SourceValue has them
function literals.open_shape(value)
  local ranges = {}
  local shape = list.map(expression.expect(value, "table"), function(item, axis)
    ranges[axis] = type(item) == "string" and item:find("[.~]") and parsers.size_or_range(item) or nil
    return ranges[axis] and "" or type(item) == "string" and item or size(item)
  end)
  return { shape = shape, ranges = ranges }
end

---@param value BlockValue
---@return integer
local function int(value)
  if type(value) == "boolean" then
    return value and 1 or 0
  end
  return expression.whole(value)
end

---@param value BlockValue
---@return number
local function real(value)
  return expression.expect(expression.unsigned(value) and value.value or value, "number")
end

---@param value BlockValue
---@return number
local function float(value)
  return (string.unpack("f", string.pack("f", real(value))))
end

---@param value BlockValue
---@return string
local function text(value)
  return expression.expect(value, "string")
end

---By the type of a SourceAttribute.
---@type table<string, fun(value: BlockValue): any>
literals.attributes = {
  int = int,
  float = float,
  string = text,
  ints = list_of(int),
  floats = list_of(float),
  strings = list_of(text),
}

---@param value BlockValue
---@param dtype Dtype
---@return number
local function element(value, dtype)
  if dtype.kind == "float" then
    return real(value)
  elseif dtype.name == "uint64" and expression.unsigned(value) then
    return value.unsigned
  end
  local whole = int(value)
  if whole < dtype.lowest or whole > dtype.highest and dtype.name ~= "uint64" then
    errors.input("%d does not fit in %s; choose a wider dtype", whole, dtype.name)
  end
  return whole
end

---@param value BlockValue?
---@return integer? length if it is a list
local function length_of(value)
  return type(value) == "table" and not expression.unsigned(value) and #value or nil
end

---@param scope BlockScope
---@param value BlockValue a number, or lists of them inside one another
---@param dtype string
---@return SourceTensor
local function tensor_of(scope, value, dtype)
  local shape, elements, first = {}, {}, value
  while length_of(first) and #shape <= limits.rank do
    shape[#shape + 1], first = #first, first[1]
  end
  scope:spend(tensors.checked_bytes(
    dtype,
    list.map(shape, function(extent)
      return math.max(extent, 1)
    end)
  ))
  local function flatten(item, axis)
    if length_of(item) ~= shape[axis] then
      errors.input("the lists of this constant differ in length or depth; make it rectangular")
    elseif not shape[axis] then
      elements[#elements + 1] = element(item, dtypes[dtype])
    end
    for i = 1, shape[axis] or 0 do
      flatten(item[i], axis + 1)
    end
  end
  flatten(value, 1)
  local data = constants.from_values("", dtype, shape, elements).tensor.data
  return { dtype = dtype, shape = shape, data = data }
end

---@param scope BlockScope
---@param members table<string, JsonValue> "value", and perhaps "dtype"
---@return SourceTensor
function literals.constant(scope, members)
  local dtype = literals.dtype(scope, members.dtype)
  return scope:read(members.value, function(value)
    return tensor_of(scope, value, dtype)
  end)
end

return literals
