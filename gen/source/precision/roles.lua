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

---@param facts NodeFacts
---@return boolean whether it reads only constants
---@return boolean? whether some of them follow from sizes that a run chooses
local function reads_constants(facts)
  local any_follows
  for place = 1, #facts.node.inputs do
    local input = facts.inputs[place] or { is_constant = true }
    if not input.is_constant then
      return false
    end
    any_follows = any_follows or input.follows_sizes
  end
  -- A subgraph may read any tensor, so constant inputs do not make its node constant.
  return registry.of(facts.node).class ~= "control", any_follows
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

---@param facts NodeFacts
---@return NodeRole
function roles.of(facts)
  local node, operator = facts.node, registry.of(facts.node)
  local is_constant, follows_sizes = reads_constants(facts)
  if is_constant and not follows_sizes then
    return exempt("constant, folded in the model's types", { is_folded = true })
  elseif operator.keeps_types then
    return exempt(operator.keeps_types, { reads_as_stored = operator.reads_as_stored })
  elseif is_constant or operator.class == "measure" then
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
