-- Accuracy gates, such as "cosine>=0.999".

local errors = require("base.errors")
local list = require("base.list")
local wording = require("base.wording")

local gates = {}

---@class Gate
---@field text string without spaces
---@field metric string
---@field relation? "<="|"<"|">="|">" absent for `identical`
---@field bound number?

-- An error has an upper bound, and a likeness a lower one.
local ERROR = { side = "<", least = 0, most = math.huge, range = "0 or more", example = "<=0.001" }
local METRICS = {
  max_abs = ERROR,
  max_rel = ERROR,
  rel_l2 = ERROR,
  cosine = { side = ">", least = -1, most = 1, range = "from -1 to 1", example = ">=0.999" },
  argmax_agreement = { side = ">", least = 0, most = 1, range = "from 0 to 1", example = ">=0.995" },
  identical = {},
}

gates.metrics = list.sorted_keys(METRICS)

---@param text string
---@return Gate
function gates.parse(text)
  local name, relation, number = text:lower():match("^%s*([%w_]*)%s*([<>=]*)%s*(.*)$")
  local metric = METRICS[name]
  if not metric then
    errors.input("the gate %q names no metric%s", text, wording.choices(name, gates.metrics))
  elseif not metric.side then
    if relation .. number ~= "" then
      errors.input("the gate %q takes no bound; write %s alone", text, name)
    end
    return { text = name, metric = name }
  end
  local bound = number:find("^[%d.eE+-]+%s*$") and tonumber(number)
  if not bound or relation ~= metric.side and relation ~= metric.side .. "=" then
    local wrong = "the gate %q needs %s= or %s and a number; write for example %s%s"
    errors.input(wrong, text, metric.side, metric.side, name, metric.example)
  elseif bound < metric.least or bound > metric.most or bound == math.huge then
    errors.input("the gate %q has a bound out of range; give one that is %s", text, metric.range)
  end
  return {
    text = name .. text:gsub("%s", ""):sub(#name + 1),
    metric = name,
    relation = relation,
    bound = bound,
  }
end

---@param gate Gate
---@param value number of its metric; for `identical`, 1 or 0
---@return boolean passes never for a NaN
function gates.passes(gate, value)
  local bound = gate.bound or 1
  if value == bound then
    return gate.relation ~= "<" and gate.relation ~= ">"
  end
  local side = METRICS[gate.metric].side
  return side == "<" and value < bound or side == ">" and value > bound
end

-- The cosine alone would let a wrong scale pass.
gates.DEFAULT = { "cosine>=0.999", "rel_l2<=0.05" }

---@param given Gate[]
---@return Gate[]
function gates.or_default(given)
  if given[1] then
    return given
  end
  errors.notice(
    "no gate is given, so they are %s; choose others with --gate",
    table.concat(gates.DEFAULT, " and ")
  )
  return list.map(gates.DEFAULT, gates.parse)
end

return gates
