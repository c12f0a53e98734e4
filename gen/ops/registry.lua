-- The table of operators, by domain and name. Each has its inputs, attributes, traits and lowering.
local classes = require("ops.classes")
local containers = require("ops.containers")
local dtypes = require("ir.dtypes")
local errors = require("base.errors")
local limits = require("base.limits")
local list = require("base.list")

---@class AttributeSpec
---@field type string as in SourceAttribute
---@field default any
---@field required boolean?
---@field choices any[]?

---@class Operator: Traits
---@field inputs string one letter each, upper case if required, and "+" for any number more of the last:
---  f float, i integer, b bool, n float or integer, a any tensor, s sequence, v any value.
---  Only a and v take the storage types, and only for an operator that `takes_codes`.
---  The letter t is the type of the input before it.
---@field attributes table<string, AttributeSpec|number|string>? a plain value is a default of its type
---@field lower fun(b: Builder, node: Call, ...: View): Operand, ...
---@field parts Unfusing? of one that the reader takes apart
---@field note string? a limit that users should know of
---@field class string? of ops/classes.lua
---@field family string? its section of the manual

---@class RefusedOperator
---@field reason string

---A node as its lowering sees it. Attributes are fields, with their defaults filled in.
---@class Call
---@field opset integer
---@field output_count integer
---@field declared table<integer, { dtype: string }> the inputs in the types of the model
---@field wants fun(index: integer): boolean whether the model uses that output
---@field subgraph fun(source: SourceGraph, inputs: View[], turn: LoopTurn?): View[] lowers a graph in place
---@field [string] any

local registry = {}

---@class Domain
---@field newest_opset integer
---@field operators table<string, Operator>
---@field refused table<string, RefusedOperator>

---The domain of the operators that passes put into a graph. No model can name it.
registry.INTERNAL = "ingot.internal"
---That of TFLite's own operators, which only a file of its format can name.
registry.TFLITE = "tflite"

---@type table<string, Domain> "" is ONNX's default domain
registry.domains = {}
local NEWEST_OPSETS = {
  [""] = 29,
  ["ai.onnx.ml"] = 5,
  ["com.microsoft"] = 1,
  [registry.TFLITE] = 1,
  [registry.INTERNAL] = math.maxinteger,
}
for name, newest_opset in pairs(NEWEST_OPSETS) do
  registry.domains[name] = { newest_opset = newest_opset, operators = {}, refused = {} }
end
registry.onnx = registry.domains[""]

local FIELDS = { inputs = true, attributes = true, lower = true, parts = true, note = true }

---@param family string
---@param domain string? by default ONNX's
---@return fun(name: string, class: string, operator: Operator)
function registry.family(family, domain)
  local operators = registry.domains[domain or ""].operators
  return function(name, class, operator)
    assert(not operators[name], name .. " is declared twice")
    classes.complete(name, class, operator, FIELDS)
    operator.family, operators[name] = family, operator
  end
end

---@param type string
---@param default any
---@return AttributeSpec
function registry.optional(type, default)
  return { type = type, default = default }
end

---@param type string
---@return AttributeSpec
function registry.required(type)
  return { type = type, required = true }
end

---@param default string|integer
---@param ... string|integer the other values
---@return AttributeSpec
function registry.choice(default, ...)
  return {
    type = type(default) == "string" and "string" or "int",
    default = default,
    choices = { default, ... },
  }
end

---@param node SourceNode
---@return Operator? operator
---@return string? reason why there is none, with the remedy
function registry.find(node)
  local remedy, domain = "export the model without it", registry.domains[node.domain]
  if node.domain == "com.microsoft.nchwc" then
    return nil,
      "it is in a layout for one kind of CPU; "
        .. "have ONNX Runtime save the model at the level ORT_ENABLE_EXTENDED, not ORT_ENABLE_ALL"
  elseif node.domain == "tflite.flex" then
    return nil,
      "it is a Flex operator, which needs TensorFlow itself; convert the model without SELECT_TF_OPS"
  elseif node.domain == "tflite.custom" then
    return nil, "it is a custom operator, whose code is not in the file; convert the model without it"
  elseif not domain then
    return nil, "ingot does not know its domain; " .. remedy
  elseif node.opset > domain.newest_opset then
    local reason = "opset %d is newer than %d, the newest that ingot knows; export the model for that one"
    return nil, reason:format(node.opset, domain.newest_opset)
  elseif domain.refused[node.op] then
    return nil, domain.refused[node.op].reason .. "; " .. remedy
  end
  local operator = domain.operators[node.op]
  return operator, not operator and remedy or nil
end

local UNKNOWN = {}
classes.complete("an unknown operator", "mixing", UNKNOWN, FIELDS)

---For a pass to read a node's traits. One that ingot lacks claims nothing, and the lowering reports it.
---@param node SourceNode
---@return Operator
function registry.of(node)
  assert(next(registry.onnx.operators), "ops.families is not loaded")
  local domain = registry.domains[node.domain]
  return domain and domain.operators[node.op] or UNKNOWN
end

local LETTERS = {
  f = { name = "a float type", pattern = "float" },
  i = { name = "an integer type", pattern = "int" },
  b = { name = "bool", pattern = "bool" },
  n = { name = "a numeric type", pattern = "%d" },
  a = { name = "any type", pattern = "", takes_codes = true },
  s = { name = "a sequence", pattern = "sequence", takes_containers = true },
  v = { name = "any value", pattern = "", takes_codes = true, takes_containers = true },
}

---@param operator Operator
---@param count integer
---@param inputs table<integer, { dtype: string? }>
local function check_inputs(operator, count, inputs)
  local letters, variadic = operator.inputs:match("^(%a*)(%+?)$")
  if count > #letters and variadic == "" then
    errors.input("it has %d inputs but takes at most %d; correct the model", count, #letters)
  end
  local previous
  for index = 1, math.max(count, #letters) do
    local place = math.min(index, #letters)
    local letter, input = letters:sub(place, place), inputs[index]
    if not input then
      if letter:match("%u") or variadic ~= "" and index <= count and index >= #letters and letter == "t" then
        errors.input("input %d is missing; correct the model", index - 1)
      end
    elseif input.dtype then
      local class = LETTERS[letter:lower()]
        or { name = previous, pattern = "^" .. previous .. "$", takes_codes = true }
      if containers.KINDS[input.dtype] and not class.takes_containers then
        containers.check_tensor(input, "input " .. index - 1)
      elseif (dtypes[input.dtype] or {}).encoding and not (operator.takes_codes and class.takes_codes) then
        errors.input(
          "input %d is %s, which has no arithmetic; add a Cast to the model",
          index - 1,
          input.dtype
        )
      elseif not input.dtype:find(class.pattern) then
        local remedy = class.takes_containers and "correct the model" or "add a Cast to the model"
        errors.input("input %d is %s but must be %s; %s", index - 1, input.dtype, class.name, remedy)
      end
      previous = input.dtype
    end
  end
end

---@param name string
---@param spec AttributeSpec|number|string
---@param given SourceAttribute?
---@return any
local function attribute_value(name, spec, given)
  if type(spec) ~= "table" then
    spec =
      { type = ({ integer = "int", float = "float" })[math.type(spec) or ""] or "string", default = spec }
  end
  if not given and spec.type == "float" and spec.default then
    -- ONNX's defaults are float32, like the values that a model gives. That shows on float64 tensors.
    return (string.unpack("f", string.pack("f", spec.default)))
  elseif not given then
    return spec.required and errors.input("attribute %s is missing; correct the model", name) or spec.default
  elseif given.type ~= spec.type then
    errors.input("attribute %s is of type %s but must be %s; correct the model", name, given.type, spec.type)
  elseif spec.choices and not list.index_of(spec.choices, given.value) then
    local choices = table.concat(spec.choices, ", ")
    errors.input("attribute %s is %q but must be one of %s", name, tostring(given.value), choices)
  end
  return given.value
end

---Checks a node against its operator's declaration.
---@param operator Operator
---@param node SourceNode
---@param inputs table<integer, { dtype: string? }> one without a type only has to be there
---@return Call
function registry.bind(operator, node, inputs)
  check_inputs(operator, #node.inputs, inputs)
  local specs = operator.attributes or {}
  for _, name in ipairs(list.sorted_keys(node.attributes)) do
    if specs[name] == nil then
      local known = table.concat(list.sorted_keys(specs), ", ")
      errors.input(
        "attribute %q is not implemented; the operator takes %s",
        name,
        known == "" and "none" or known
      )
    end
  end
  local call = { opset = node.opset, output_count = #node.outputs, declared = inputs }
  function call.wants(index)
    return (node.outputs[index] or "") ~= ""
  end
  for _, name in ipairs(list.sorted_keys(specs)) do
    call[name] = attribute_value(name, specs[name], node.attributes[name])
  end
  return setmetatable(call, {
    __index = function(_, name)
      assert(specs[name] ~= nil, "an operator reads only the attributes that it declares")
    end,
  })
end

---@param value View
function registry.check_rank(value)
  if #value.shape > limits.rank then
    errors.input("its result has %d axes, above the limit of %d", #value.shape, limits.rank)
  end
end

---@param value View
function registry.check_result(value)
  registry.check_rank(value)
  if
    value:is_constant()
    and not value.is_symbolic
    and value:count() > math.max(limits.fold_elements, value.tensor.size --[[@as integer]])
  then
    local large = "its result, a constant of shape %s, is above the limit of %d elements; use smaller shapes"
    errors.input(large, value.shape, limits.fold_elements)
  end
end

return registry
