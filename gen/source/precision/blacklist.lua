-- What the names on the enhanced-precision blacklist mean. They are ONNX's or AscIR's, in any letter case.
local errors = require("base.errors")
local list = require("base.list")
local names = require("source.precision.names")
local registry = require("ops.registry")
local wording = require("base.wording")
require("ops.families")

local blacklist = {}

-- ONNX has no Ne and no Rsqrt: exporters write each as two nodes. Max and Min are names in both languages.
local OPERATORS_OF_ASCIR_NAME = {
  Eq = { "Equal" },
  Ge = { "GreaterOrEqual" },
  Gt = { "Greater" },
  Le = { "LessOrEqual" },
  Ln = { "Log" },
  Lt = { "Less" },
  Max = { "Max", "ReduceMax" },
  Maximum = { "Max" },
  Min = { "Min", "ReduceMin" },
  Minimum = { "Min" },
  Ne = { "Equal", "Not" },
  Prod = { "ReduceProd" },
  Rsqrt = { "Sqrt", "Reciprocal" },
  Square = { "Square" },
  TrueDiv = { "Div" },
}

local ALWAYS_ENHANCED = { "Sum", "Mean", "Prod", "ReduceSum", "ReduceMean", "ReduceProd" }

---@param text string
---@return string name as the manual spells it
function blacklist.parse_name(text)
  local spellings =
    list.join({ "all" }, list.sorted_keys(OPERATORS_OF_ASCIR_NAME), list.sorted_keys(registry.onnx.operators))
  local name = list.find(spellings, function(spelling)
    return spelling:lower() == text:lower()
  end)
  if not name then
    local unknown = "%s is no operator%s; use ONNX's or AscIR's names, or all"
    errors.input(unknown, errors.quote(text), wording.suggestion(text, spellings))
  elseif list.index_of(ALWAYS_ENHANCED, name) then
    errors.input("%s is always computed in float32; take it off the list", errors.quote(text))
  end
  return assert(name)
end

---@param given string[] as `parse_name` gives them
---@return fun(facts: NodeFacts, pattern: PatternLabel?): boolean whether a node is on the list
function blacklist.test(given)
  local listed = {}
  for _, name in ipairs(given) do
    for _, kind in ipairs(OPERATORS_OF_ASCIR_NAME[name] or { name }) do
      listed[kind] = true
    end
  end
  return function(facts, pattern)
    local op = facts.node.op
    if #given == 0 or op:find("^Reduce") and list.index_of(ALWAYS_ENHANCED, op) then
      return false
    end
    local is_square = op == "Mul" and facts.inputs[1] == facts.inputs[2]
    local kinds = list.join(names.kinds_of(facts, pattern), { "all", is_square and "Square" or nil })
    return list.find(kinds, function(kind)
      return listed[kind]
    end) ~= nil
  end
end

return blacklist
