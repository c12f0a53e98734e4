-- Turns the leaves of an ONNX graph into their source forms: declared types and plain attributes.

local errors = require("base.errors")
local list = require("base.list")
local tensors = require("read.onnx.tensors")
local wording = require("base.wording")

local values = {}

local OTHER_KINDS = { "sequence", "map", "optional", "sparse_tensor" }

---@param dimension {size: integer?, symbol: string?}
---@return integer|string
local function read_dimension(dimension)
  -- Some exporters write an unknown size as -1 or as "?".
  if dimension.size and dimension.size >= 0 then
    return dimension.size
  end
  return dimension.symbol ~= "?" and dimension.symbol or ""
end

---@param name string
---@param declared table? a Type of onnx.proto
---@return SourceValue
function values.declaration(name, declared)
  declared = declared or {}
  for _, kind in ipairs(OTHER_KINDS) do
    if declared[kind] then
      return { name = name, dtype = kind }
    end
  end
  local tensor = declared.tensor or {}
  local shape = tensor.shape and list.map(tensor.shape.dimensions or {}, read_dimension)
  return { name = name, dtype = tensors.dtype(tensor.element_type), shape = shape }
end

---@param value SourceValue
---@return boolean
function values.is_tensor(value)
  return not list.index_of(OTHER_KINDS, value.dtype)
end

---@param value SourceValue
---@return boolean whether its rank and all its sizes are known
function values.is_fixed(value)
  for _, size in ipairs(value.shape or {}) do
    if type(size) == "string" then
      return false
    end
  end
  return value.shape ~= nil
end

---@param side "input"|"output"
---@param name string
---@param known SourceValue[]
---@return any never
function values.refuse_unknown(side, name, known)
  local names = list.names(known)
  local unknown = "the model has no %s %s%s; its %ss are: %s"
  errors.input(unknown, side, errors.quote(name), wording.suggestion(name, names), side, wording.names(names))
end

-- ONNX's code for each type of attribute, and the field that holds it.
local ATTRIBUTE_TYPES = {
  { code = 1, field = "float", default = 0.0 },
  { code = 2, field = "int", default = 0 },
  { code = 3, field = "string", default = "" },
  { code = 4, field = "tensor" },
  { code = 6, field = "floats" },
  { code = 7, field = "ints" },
  { code = 8, field = "strings" },
  { code = 11, field = "sparse_tensor" },
}

---@param message table an Attribute of onnx.proto that is no subgraph and no reference
---@param reader TensorReader
---@return SourceAttribute
function values.attribute(message, reader)
  -- The oldest models state no type, and writers of proto3 leave out a value that is zero.
  local is_untyped = (message.type or 0) == 0
  for _, kind in ipairs(ATTRIBUTE_TYPES) do
    if kind.code == message.type or is_untyped and message[kind.field] then
      ---@type any
      local value = message[kind.field] or kind.default or {}
      if kind.field == "tensor" then
        return { type = "tensor", value = reader:dense(value) }
      elseif kind.field == "sparse_tensor" then
        return { type = "tensor", value = reader:sparse(value) }
      end
      return { type = kind.field, value = value }
    end
  end
  return { type = "other" }
end

return values
