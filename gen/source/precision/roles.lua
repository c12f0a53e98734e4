-- Which of a node's tensors a mode may retype, and which nodes it must leave alone.
local dtypes = require("ir.dtypes")
local list = require("base.list")
local registry = require("ops.registry")

local roles = {}

---@class NodeRole
---@field inputs integer[] the places of the float inputs that carry data
---@field outputs integer[] those of the float outputs
---@field coordinates integer? the place of an input that a per-node rule may narrow, though no mode does
---@field own string? the node's float type in the model
---@field exemption string? why the node keeps the model's types; it then has no places
---@field is_folded boolean?
---@field reads_as_stored boolean? its first input

---The types that a plan chooses among.
roles.FLOATS = list.join({ "float32" }, list.names(dtypes.narrow_floats))

---@param dtype string?
---@return boolean
function roles.is_float(dtype)
  return list.index_of(roles.FLOATS, dtype) ~= nil
end

---@type table<NodeFacts, boolean> the nodes that would be folded if every extent were known at build time
local reads_only_shapes = setmetatable({}, { __mode = "k" })

---@param facts NodeFacts
---@param producers table<NodeFacts, boolean> whose results count as constants too
---@return boolean
local function reads_constants(facts, producers)
  for place = 1, #facts.node.inputs do
    local input = facts.inputs[place]
    if input and not (input.is_constant or producers[input.producer]) then
      return false
    end
  end
  -- A subgraph may read any tensor, so constant inputs do not make its node constant.
  return registry.of(facts.node).class ~= "control"
end

---@param values table<integer, ValueFacts>
---@param count integer
---@return integer[]
local function float_places(values, count)
  return list.filter(list.range(1, count), function(place)
    return values[place] and roles.is_float(values[place].dtype)
  end)
end

---@param exemption string
---@param more table? fields
---@return NodeRole
local function exempt(exemption, more)
  return list.merge({ inputs = {}, outputs = {}, exemption = exemption }, more or {})
end

---@param facts NodeFacts after those of its producers
---@return NodeRole
function roles.of(facts)
  local node, operator = facts.node, registry.of(facts.node)
  reads_only_shapes[facts] = operator.class == "measure" or reads_constants(facts, reads_only_shapes)
  if reads_constants(facts, {}) then
    return exempt("constant, folded in the model's types", { is_folded = true })
  elseif operator.keeps_types then
    return exempt(operator.keeps_types, { reads_as_stored = operator.reads_as_stored })
  elseif reads_only_shapes[facts] then
    return exempt("shape arithmetic keeps the model's types")
  elseif (facts.outputs[1] or {}).dtype == "float64" or (facts.inputs[1] or {}).dtype == "float64" then
    return exempt("float64 is untouched")
  end
  local steering = operator.steering or { operator.coordinates }
  local inputs = list.without(float_places(facts.inputs, #node.inputs), steering)
  local outputs = float_places(facts.outputs, #node.outputs)
  local first = facts.inputs[inputs[1]] or facts.outputs[outputs[1]]
  if not first then
    return exempt("no float data")
  end
  return { inputs = inputs, outputs = outputs, coordinates = operator.coordinates, own = first.dtype }
end

return roles
