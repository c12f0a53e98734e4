-- What the names on the enhanced-precision blacklist mean. They are ONNX's or AscIR's, in any letter case.
local errors = require("base.errors")
local list = require("base.list")
local names = require("source.precision.names")
local operator_names = require("options.aliases.operator_names")
local registry = require("ops.registry")
local wording = require("base.wording")
require("ops.families")

local blacklist = {}

---@param text string
---@return string name as the manual spells it
function blacklist.parse_name(text)
  local spellings =
    list.join({ "all" }, list.sorted_keys(operator_names.ascir), list.sorted_keys(registry.onnx.operators))
  local name = list.find(spellings, function(spelling)
    return spelling:lower() == text:lower()
  end)
  if not name then
    local unknown = "%q is no operator%s; use ONNX's or AscIR's names, or all"
    errors.input(unknown, text, wording.suggestion(text, spellings))
  elseif list.index_of(operator_names.always_enhanced, name) then
    errors.input("%q is always computed in float32; take it off the list", text)
  end
  return assert(name)
end

---@param given string[] as `parse_name` gives them
---@return fun(facts: NodeFacts, pattern: PatternLabel?): boolean whether a node is on the list
function blacklist.test(given)
  local listed = list.flat_map(given, function(name)
    return operator_names.ascir[name] or { name }
  end)
  return function(facts, pattern)
    local op, operator = facts.node.op, registry.of(facts.node)
    if #given == 0 or operator.class == "reduction" and list.index_of(operator_names.always_enhanced, op) then
      return false
    end
    local is_square = op == "Mul" and facts.inputs[1] == facts.inputs[2]
    local kinds = list.join(names.kinds_of(facts, pattern), { "all", is_square and "Square" or nil })
    return list.common(kinds, listed)[1] ~= nil
  end
end

return blacklist
