-- Declares TFLite's operators: the options that a file stores for them, and what they know of their tensors.
local common = require("ops.common")
local errors = require("base.errors")
local list = require("base.list")
local registry = require("ops.registry")
local view = require("ir.view")

local operators = {}

---@class FileOptions
---@field type integer? their place in the format's union
---@field is_custom boolean? they are a map by name instead
---@field fields { name: string, slot: integer, type: string, format: string, default: number? }[]

---The type and the quantisation of a tensor. The scale is 0 where it has none.
---@class TfliteGrid: Quantisation
---@field dtype string

---@class TfliteCall: Call
---@field grids TfliteGrid[] of the inputs
---@field output TfliteGrid
---@field shape integer[] that the file gives the first output

---@class TfliteOperator: Operator
---@field options string? their type's number or "custom", then NAME:KIND, NAME:KIND=DEFAULT or "-" by slot
---@field types string? those that its first input may have, if it computes
---@field typed_by integer? the input that stands for the first there
---@field by_channel integer? the input that may have a scale for each channel
---@field has_memory boolean? the reader adds a last input, a variable like its first output
---@field lower fun(b: Builder, node: TfliteCall, ...: View): Operand, ...

---@type table<string, FileOptions>
operators.options = {}
---@type table<string, boolean?>
operators.with_memory = {}

local KINDS = {
  byte = { type = "int", format = "b" },
  int = { type = "int", format = "i4" },
  float = { type = "float", format = "f" },
  ints = { type = "ints", format = "i4" },
  text = { type = "string" },
}

---@param text string?
---@return FileOptions
function operators.parse_options(text)
  local words, fields = list.matches(text or "0", "%S+"), {}
  for place, word in ipairs(list.slice(words, 2)) do
    local name, kind, default = word:match("^([%w_]+):(%a+)=?(%d*)$")
    fields[#fields + 1] = name
      and list.changed(KINDS[kind], { name = name, slot = place - 1, default = tonumber(default) })
  end
  return { type = math.tointeger(tonumber(words[1])), is_custom = words[1] == "custom", fields = fields }
end

---@param node Call
---@param operator TfliteOperator
local function describe_tensors(node, operator)
  local scales, zeros = node.scales or {}, node.zeros or {}
  node.grids = {}
  for place = 1, math.max(#scales - 1, #operator.inputs) do
    local dtype = (node.declared[place] or {}).dtype
    node.grids[place] = { dtype = dtype, scale = scales[place] or 0, zero = zeros[place] or 0 }
  end
  node.output = { dtype = node.type, scale = scales[#scales] or 0, zero = zeros[#zeros] or 0 }
  if node.channel_place and node.channel_place[1] ~= operator.by_channel then
    errors.input("it cannot take a scale for each channel of that tensor; quantise it as a whole")
  end
  local types, dtype = list.matches(operator.types or "", "%S+"), node.grids[operator.typed_by or 1].dtype
  if types[1] and not list.index_of(types, dtype) then
    errors.input("it is not supported on %s; convert the model to %s", dtype, table.concat(types, " or "))
  end
end

local define = registry.family("TFLite", registry.TFLITE)

---@param name string
---@param class string
---@param operator TfliteOperator
function operators.define(name, class, operator)
  local attributes = {
    type = registry.required("string"),
    shape = registry.required("ints"),
    scales = registry.optional("floats"),
    zeros = registry.optional("ints"),
    channel_scales = registry.optional("floats"),
    channel_place = registry.optional("ints"),
  }
  operators.options[name] = operators.parse_options(operator.options)
  for _, field in ipairs(operators.options[name].fields) do
    attributes[field.name] =
      registry.optional(field.type, field.type ~= "ints" and (field.default or 0) or nil)
  end
  local record = list.changed(operator, { attributes = attributes })
  record.options, record.types, record.typed_by, record.by_channel = nil, nil, nil, nil
  operators.with_memory[name], record.has_memory = operator.has_memory, nil
  record.note = operator.types and (operator.types:gsub(" ", ", "))
  function record.lower(b, node, ...)
    describe_tensors(node, operator)
    local results = {
      operator.lower(b, node --[[@as TfliteCall]], ...),
    }
    local dtype = results[1].dtype
    local agrees = dtype == node.type or common.is_float(results[1]) and node.type == "float32"
    common.check(agrees, "its result is %s, but the file has %s", dtype, node.type)
    return table.unpack(results)
  end
  define(name, class, record)
end

---Lowers one of ONNX's operators, in the newest opset.
---@param b Builder
---@param op string or the name of a stand-in
---@param attributes table<string, any> those that do not keep their defaults
---@param ... View
---@return View
function operators.as_onnx(b, op, attributes, ...)
  local operator = registry.onnx.operators[op] or registry.domains[registry.INTERNAL].operators[op]
  local call = { opset = registry.onnx.newest_opset, output_count = 1, declared = { ... } }
  for name, spec in pairs(operator.attributes or {}) do
    call[name] = attributes[name]
      or type(spec) ~= "table" and spec
      or type(spec) == "table" and spec.default
      or nil
  end
  function call.wants(index)
    return index == 1
  end
  local result = operator.lower(b, call, ...)
  return getmetatable(result) == view.class and result --[[@as View]] or b:map(result)
end

---@param b Builder
---@param values Size[]
---@return View for an input of such an operator
function operators.vector(b, values)
  return b:constant("int64", { #values }, values)
end

---@param x View
---@param what string
---@param count integer
---@return integer[] its elements, which must be that many and known at build time
function operators.integers(x, what, count)
  common.check(x:count() == count, "its %s has shape %s but needs %d elements", what, x.shape, count)
  return common.values(x, what)
end

return operators
