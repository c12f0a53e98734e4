-- Lowers an up-block's last convolution from the block's own inputs, where that is less work. What the
-- block's other nodes have added to the graph is then left unread.
local Multiplier = require("ops.lowering.multiplier")
local constants = require("ir.constants")
local dtypes = require("ir.dtypes")
local graph = require("ir.graph")
local knobs = require("options.knobs")
local list = require("base.list")
local match_up_block = require("source.subpixel.pattern")
local subpixel = require("source.subpixel.compose")

local up_blocks = {}

up_blocks.RULE = { name = "subpixel", exact = false }

-- Multiply-adds for each pixel of the small map and each pair of channels, with Winograd's algorithm.
local DOUBLING_COST, PHASES_COST, LARGE_3X3_COST = 4, 6.25, 9
-- Composing takes 36 multiply-adds for each triple of channels.
local MOST_CHANNEL_TRIPLES = 1 << 33

---@class PhaseForm
---@field stacks_terms boolean one convolution gives both terms of the weights

---@type table<string, PhaseForm>
local FORMS = {
  joined = { is_stacked = true, stacks_terms = true, kernel = 2 },
  by_half = { is_stacked = true, stacks_terms = false, kernel = 2 },
  by_phase = { is_stacked = false, stacks_terms = true, kernel = 2 },
  joined_3x3 = { is_stacked = true, stacks_terms = true, kernel = 3 },
  by_half_3x3 = { is_stacked = true, stacks_terms = false, kernel = 3 },
  by_phase_3x3 = { is_stacked = false, stacks_terms = true, kernel = 3 },
}

---A model is lowered more than once, but its initializers stay the same. The turns of an unrolled loop may
---each take another slice of them, so `from` has each buffer and the place in it.
---@type table<SourceNode, { from: (Buffer|string)[], composed: Composed }>
local composed_for = setmetatable({}, { __mode = "k" })

---@param match UpBlockMatch
---@return boolean
local function is_worthwhile(match)
  local small, doubled = match.up.weights.shape[1], match.up.weights.shape[2]
  local skip, filters = match.skip and match.skip.weights.shape[2] or 0, match.conv.weights.shape[1]
  local before = (DOUBLING_COST * (small + skip) + LARGE_3X3_COST * filters) * doubled
  return (PHASES_COST * small + LARGE_3X3_COST * skip) * filters < before
    and 1.0 * small * doubled * filters <= MOST_CHANNEL_TRIPLES
end

---A model that is stored narrow rounds the doubled map, which may overflow there.
---@param match UpBlockMatch
---@return boolean
local function may_compose(match)
  local is_exact = list.find(match.nodes, function(node)
    return node.has_exact_sums
  end)
  return not is_exact and match.conv.x.facts.dtype == "float32"
end

---@param typing Typing
---@param layer Layer
---@param place integer
---@return string the type that the layer reads that input in
local function read_type(typing, layer, place)
  return typing.plans and typing.plans[layer.node].inputs[place] or layer.weights.dtype
end

---The merged layers must agree on the type of their weights, and no rule may have fixed one of the results,
---unless the whole block is bfloat16.
---@param typing Typing
---@param match UpBlockMatch
---@return boolean
local function suits_precision(typing, match)
  local differs = list.find({ match.up, match.skip }, function(layer)
    return read_type(typing, layer, 2) ~= read_type(typing, match.conv, 2)
  end)
  local plans = typing.plans and list.pick(typing.plans, match.nodes) or {}
  local is_bfloat16 = not list.find(plans, function(plan)
    return (plan.planned_dtype or plan.dtype) ~= "bfloat16"
  end)
  local is_fixed = list.find(plans, function(plan, index)
    local is_rounded = dtypes[plan.dtype].compute ~= plan.dtype and match.nodes[index] ~= match.conv.node
    return plan.scalar_reason or plan.is_pinned and is_rounded and not is_bfloat16
  end)
  return not differs and not is_fixed
end

---@param b Builder
---@param match UpBlockMatch
---@param extents integer[]
---@return UpBlock
---@return Composed
local function compose(b, match, extents)
  local from = {}
  local function wide(weights)
    if weights then
      local place = list.join(weights.shape, weights.strides, { weights.offset })
      list.extend(from, { weights.tensor.data, table.concat(place, " ") })
    end
    return weights and b:cast(weights, "float32")
  end
  local up, skip, conv = match.up, match.skip, match.conv
  local block = {
    up_weights = wide(up.weights),
    skip_weights = wide(skip and skip.weights),
    inner_biases = list.join({ wide(up.bias) }, { wide(skip and skip.bias) }),
    weights = wide(conv.weights:slice(2, match.first_channel, up.weights.shape[2])),
    bias = wide(conv.bias),
    pads = match.pads,
    extents = extents,
  }
  local known = composed_for[conv.node]
  if not (known and list.equal(known.from, from)) then
    composed_for[conv.node] = { from = from, composed = subpixel.compose(conv.node.name, block) }
  end
  return block, composed_for[conv.node].composed
end

---A part of the block takes its types, its terms and its other knobs from one of the model's layers.
---@param typing Typing
---@param layer Layer
---@param weights View in float32, or in the model's type
---@param form PhaseForm? which then decides whether terms are stacked
---@return View weights rounded, unless they are to be split
---@return Convolve
local function part_of(typing, layer, weights, form)
  local b, terms = typing.builder, typing.plans and typing.plans[layer.node].terms
  if terms and form and terms.stack ~= "merged" then
    terms = graph.changed(terms, { stack = form.stacks_terms and "stacked" or "separate" })
  end
  local multiplier = Multiplier.new(typing, terms)
  local function convolve(x, taps, geometry, counts)
    local first = #b.nodes + 1
    local sums = multiplier:conv(x, taps, 1, geometry, counts)
    for index = first, #b.nodes do
      b.nodes[index].origin = b.nodes[index].geometry and layer.node or b.nodes[index].origin
    end
    return sums
  end
  local is_split = terms and terms.weights == 2
  return is_split and weights or typing:rounded_weights(weights, read_type(typing, layer, 2)), convolve
end

---@param typing Typing
---@param scope Scopes
---@param match UpBlockMatch
---@param extents integer[]
---@return Operand
local function lower(typing, scope, match, extents)
  local b, conv = typing.builder, match.conv
  local block, composed = compose(b, match, extents)
  local function convolved(layer, known, whole, pads)
    local x = typing:read(known, read_type(typing, layer, 1), scope)
    local weights, convolve = part_of(typing, layer, whole)
    return convolve(x, weights, subpixel.geometry(3, pads), extents)
  end
  block.x = typing:read(match.up.x, read_type(typing, match.up, 1), scope)
  local form = FORMS[knobs.of(b.settings, conv.node).subpixel_form]
  local phases, convolve = part_of(typing, match.up, composed.phases, form)
  local sum = subpixel.phases(b, block, phases, form, convolve) --[[@as Operand]]
  if match.skip then
    sum = sum + convolved(match.skip, match.skip.x, composed.skip, match.pads)
  end
  for _, other in ipairs(match.others) do
    local weights = constants.compact(conv.weights:slice(2, other.first_channel, other.x.view.shape[2]))
    sum = sum + convolved(conv, other.x, weights, conv.pads)
  end
  return sum + subpixel.bias(b, block, composed.biases)
end

---@param typing Typing
---@param scope Scopes
---@param node SourceNode
---@param ordinary Operand what the node's own lowering gave
---@return Operand
function up_blocks.better_result(typing, scope, node, ordinary)
  local b = typing.builder
  local match = node.op == "Conv" and knobs.of(b.settings, node).subpixel and match_up_block(scope, node)
  if not (match and may_compose(match) and is_worthwhile(match) and suits_precision(typing, match)) then
    return ordinary
  end
  local extents, first = list.slice(b.shape_of(ordinary), 3), #b.nodes + 1
  if math.min(table.unpack(extents)) < 2 then
    return ordinary
  end
  b.rule = up_blocks.RULE.name
  local result = lower(typing, scope, match, extents)
  for index = first, #b.nodes do
    b.nodes[index].sources, b.nodes[index].up_block = match.nodes, node
  end
  return result
end

return up_blocks
