-- The table of rules that take run-time extents through operators, so that ordinary lowerings need not know
-- of them. A rule masks what lies beyond an extent wherever that could reach a result.
local errors = require("base.errors")
local extents = require("ops.extents")
local list = require("base.list")
local view = require("ir.view")

---The operator's ordinary lowering, which sees the whole bounds.
---@alias Ordinary fun(...: View?): View, ...

---@class ExtentRule
---@field takes integer[]? the inputs that may have run-time extents; by default all
---@field also (fun(...: View?): any)? whether the rule is needed although no input has one
---@field lower fun(b: Builder, node: Call, ordinary: Ordinary, ...: View): View, ...

local rules = {}

---@type table<string, ExtentRule> by ONNX's operator, or else by class, or else "elementwise"
local defined = {}

---@param names string separated by commas
---@param rule ExtentRule
function rules.define(names, rule)
  for name in names:gmatch("%s*([^,]+)") do
    assert(not defined[name], name .. " has two rules")
    defined[name] = rule
  end
end

---@param what string such as "input 0"
---@param axis integer
function rules.refuse(what, axis)
  errors.blocker(
    "extent",
    nil,
    "axis %d of its %s has a size that depends on the data, which it cannot take there",
    axis - 1,
    what
  )
end

---@param x View
---@param what string
---@param axes integer[]? those that must be static; by default all
function rules.need_static(x, what, axes)
  for _, axis in ipairs(extents.varying(x.extents or {})) do
    if not axes or list.index_of(axes, axis) then
      rules.refuse(what, axis)
    end
  end
end

---@param b Builder
---@param operator Operator
---@param call Call
---@return Ordinary
function rules.ordinary(b, operator, call)
  return function(...)
    local inputs = table.pack(...)
    for index = 1, inputs.n do
      inputs[index] = inputs[index] and extents.plain(inputs[index])
    end
    local results = table.pack(operator.lower(b, call, table.unpack(inputs, 1, inputs.n)))
    for index = 1, results.n do
      local result = results[index]
      results[index] = result and getmetatable(result) ~= view.class and b:map(result) or result
    end
    return table.unpack(results, 1, results.n)
  end
end

---Lowers a node, by its rule if it needs one.
---@param b Builder
---@param node SourceNode
---@param operator Operator
---@param call Call
---@param inputs View[] with gaps
---@return Operand ...
function rules.lower(b, node, operator, call, inputs)
  local rule = node.domain == "" and defined[node.op]
    or defined[operator.class]
    or operator.is_elementwise and defined.elementwise
  local count, is_needed = #node.inputs, false
  for index = 1, count do
    if inputs[index] and inputs[index].extents then
      is_needed = true
      if not rule or rule.takes and not list.index_of(rule.takes, index) then
        rules.need_static(inputs[index], "input " .. index - 1)
      end
    end
  end
  if is_needed or rule and rule.also and rule.also(table.unpack(inputs, 1, count)) then
    return rule.lower(b, call, rules.ordinary(b, operator, call), table.unpack(inputs, 1, count))
  end
  return operator.lower(b, call, table.unpack(inputs, 1, count))
end

return rules
