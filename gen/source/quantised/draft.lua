-- What the pass for quantised groups knows of float tensors, and the edits that its rules share.
local Draft = require("source.rewriting.draft")
local E = require("ir.expr")
local dtypes = require("ir.dtypes")
local list = require("base.list")
local registry = require("ops.registry")
local stand_ins = require("source.rewriting.stand_ins")

local groups = { RULE = "integer_group" }

local ATTRIBUTE_TYPES = { integer = "int", float = "float", string = "string" }
local FEWEST_NARROW = 4096

---A float tensor that is (levels - zero) * scale. The names are those of a "Levels" stand-in's results.
---@class Levelled
---@field levels string
---@field scale string
---@field zero string
---@field dtype string of the levels in the model
---@field absorbed SourceNode[] the nodes behind it that no kernel accounts for yet

---A float tensor that a "Rescale" stand-in gives.
---@class Summed
---@field sums string
---@field scale string
---@field bias string[]? a float tensor, or levels with their scale and zero point
---@field attributes table<string, number>
---@field absorbed SourceNode[]

---@class GroupDraft: Draft
---@field dequantised table<Known, Levelled> of all the model's graphs, like the next
---@field summed table<Known, Summed>
---@field obstacles table<Known, string> what keeps a dequantised tensor out of the groups
---@field ruled table<SourceNode, NodeRule> the nodes that the user wants in floats
---@field float_groups table<SourceNode, string>

---@param op string of the rewrites' domain
---@param inputs string[]
---@param values table<string, number|string>? its attributes; without them, it keeps the node's
---@param more table<string, any>? fields
---@return table<string, any> the changes that make such a stand-in of a node
function groups.stand_in(op, inputs, values, more)
  local attributes = {}
  for name, value in pairs(values or {}) do
    attributes[name] = { type = ATTRIBUTE_TYPES[math.type(value) or "string"], value = value }
  end
  local changes = { op = op, domain = registry.INTERNAL, inputs = inputs, attributes = values and attributes }
  return list.merge(list.merge(changes, { rule = groups.RULE }), more or {})
end

---Has stand-ins give a node's results, for as long as anything reads them.
---@param draft GroupDraft
---@param node SourceNode
---@param changes table<string, any>[]
function groups.supersede(draft, node, changes)
  draft.removable[node] = draft:view(node.outputs[1]).dtype
  draft.replaced[node] = list.map(changes, function(each)
    return stand_ins.new(node, list.changed(each, { is_spare = true }))
  end)
end

---@param absorbed SourceNode[]
---@param node SourceNode
---@return SourceNode[] with the node, if it is the user's
function groups.and_node(absorbed, node)
  return node.user and absorbed or list.join(absorbed, { node })
end

---@param draft GroupDraft
---@param node SourceNode a QuantizeLinear or a DequantizeLinear
---@param levels string
---@param are_weights boolean? so int8 stays signed
---@return Levelled those levels under the node's scale and zero point
function groups.levels_of(draft, node, levels, are_weights)
  local call, name, dtype = draft:call(node), node.outputs[1], draft:view(levels).dtype
  local outputs = { name .. "/levels", name .. "/scale", name .. "/zero" }
  local values = { axis = call.axis, are_weights = are_weights and 1 or 0 }
  local changes = groups.stand_in("Levels", list.with(node.inputs, 1, levels), values)
  local names = draft:add(node, list.changed(changes, { outputs = outputs }), "")
  return { levels = names[1], scale = names[2], zero = names[3], dtype = dtype, absorbed = {} }
end

---@param draft GroupDraft
---@param tensor Levelled
---@return boolean whether it has one scale and one zero point
function groups.is_uniform(draft, tensor)
  return #draft:view(tensor.scale).shape == 0 and #draft:view(tensor.zero).shape == 0
end

---@param draft GroupDraft
---@param scale string
---@return boolean whether its elements are known to keep levels in order, and to give each a normal value
function groups.is_ordinary(draft, scale)
  local values = E.cast(draft:view(scale):unbroadcast(), "float32")
  return draft.builder:always(E.band(E.le(2 ^ -120, values), E.le(values, 2 ^ 100)))
end

---@param draft GroupDraft
---@param first Levelled
---@param second Levelled
---@return boolean whether a level means the same in both, and comes back from its real value
function groups.are_alike(draft, first, second)
  local function agree(field)
    local left, right = draft:view(first[field]), draft:view(second[field])
    return left.dtype == right.dtype and draft.builder:always(E.eq(left, right))
  end
  return groups.is_uniform(draft, first)
    and groups.is_uniform(draft, second)
    and dtypes[first.dtype].bytes <= 2
    and agree("zero")
    and agree("scale")
    and groups.is_ordinary(draft, first.scale)
end

---@param draft GroupDraft
---@param node SourceNode
---@return boolean? whether its results are elements of its first input
function groups.picks(draft, node)
  local picks = registry.of(node).picks
  return picks == true or picks and picks(draft:call(node))
end

---@param draft GroupDraft
---@param name string
---@return Levelled? its levels, if it is a constant that would take much more room in float32
function groups.large_constant(draft, name)
  local known = draft.dequantised[draft.scope[name]]
  if not known or dtypes[known.dtype].bytes > 2 or draft:view(name).dtype ~= "float32" then
    return nil
  end
  local levels = draft:view(known.levels)
  local is_stored = levels:is_constant() and not levels.is_symbolic and #levels.shape > 1
  return is_stored and levels:unbroadcast():count() >= FEWEST_NARROW and known or nil
end

---Needs a float32 tensor whose levels are known.
---@param draft GroupDraft
---@param name string
---@return Levelled
function groups.dequantised(draft, name)
  Draft.need(draft:view(name).dtype == "float32")
  return Draft.need(draft.dequantised[draft.scope[name]])
end

return groups
