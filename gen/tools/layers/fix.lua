-- The lines of --node_dtypes that make nodes float32.
local list = require("base.list")
local roles = require("source.precision.roles")
local spelling = require("tools.tune.spelling")

local fix = {}

---@param facts NodeFacts
---@param side "inputs"|"outputs"
---@param floats integer[] the places that a rule may retype
---@return string
local function slots(facts, side, floats)
  local types = list.map(facts.node[side], function(_, place)
    return list.index_of(floats, place) and "float32" or facts[side][place] and facts[side][place].dtype or ""
  end)
  return (table.concat(types, ","):gsub(",+$", ""))
end

---A name that the file cannot hold, such as one with " #" in it, gives way to the node's operator.
---@param layer TracedLayer
---@return string? nil if no rule can change its types
local function line_for(layer)
  local facts, name = assert(layer.plan.facts), layer.row.name
  local role = roles.of(facts)
  if role.exemption then
    return nil
  end
  local types = ("InputDtype:%s,OutputDtype:%s"):format(
    slots(facts, "inputs", role.inputs),
    slots(facts, "outputs", role.outputs)
  )
  return spelling.fits_a_rule(name) and name .. "::" .. types or ("OpType::%s:%s"):format(layer.row.op, types)
end

---@param layers TracedLayer[]
---@return string[]
function fix.lines(layers)
  return list.unique(list.collect(layers, line_for))
end

return fix
