-- The lines of --node_dtypes that make nodes float32.
local dtypes = require("ir.dtypes")
local errors = require("base.errors")
local list = require("base.list")
local node_rules = require("options.aliases.node_rules")
local roles = require("source.precision.roles")
local user_file = require("base.text.user_file")

local fix = {}

---@param lines string[]
---@return NodeRule[] as a build would read them from a file
function fix.rules(lines)
  return node_rules.parse_customized(user_file.new("fix", table.concat(lines, "\n")), list.names(dtypes.all))
end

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
  local line = name .. "::" .. types
  local is_read, rules = pcall(fix.rules, { line, "other::" .. types })
  local is_faithful = is_read
    and rules[1].text == name
    and not rules[1].is_type
    and errors.plain(name) == name
  return is_faithful and line or ("OpType::%s:%s"):format(layer.row.op, types)
end

---@param layers TracedLayer[]
---@return string[]
function fix.lines(layers)
  local lines = {}
  for _, layer in ipairs(layers) do
    lines[#lines + 1] = line_for(layer)
  end
  return list.unique(lines)
end

return fix
