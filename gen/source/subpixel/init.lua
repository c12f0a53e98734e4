-- The sub-pixel rewrite. An up-block is a transposed convolution that doubles a map, then perhaps the sum
-- with a 1x1 convolution of a skip, a border of zeros and a Concat with other maps, and then a 3x3
-- convolution. Where it is less work, that last one is computed from the block's own inputs. The block's
-- other nodes stay in the graph, for other readers and for `verify --layers`.
local Draft = require("source.rewriting.draft")
local S = require("ir.size")
local common = require("ops.common")
local constants = require("ir.constants")
local dtypes = require("ir.dtypes")
local errors = require("base.errors")
local knobs = require("options.knobs")
local list = require("base.list")
local registry = require("ops.registry")
local rewriting = require("source.rewriting")
local sliding = require("ops.sliding")
require("source.subpixel.operator")

local need = Draft.need

-- Multiply-adds for each pixel of the small map and each pair of channels, with Winograd's algorithm.
local DOUBLING_COST, PHASES_COST, LARGE_3X3_COST = 4, 6.25, 9
-- Composing takes 36 multiply-adds for each triple of channels.
local MOST_CHANNEL_TRIPLES = 1 << 33

---A convolution with constant weights in one group.
---@class BlockLayer
---@field node SourceNode
---@field x View
---@field weights View
---@field pads integer[]

---@class DoubledMap
---@field up BlockLayer
---@field skip BlockLayer?
---@field zeros Size[] before it along each axis, which are fixed, then after it
---@field nodes SourceNode[]

---@param draft Draft
---@param node SourceNode?
---@param kernel integer
---@param stride integer
---@return BlockLayer
local function layer_of(draft, node, kernel, stride)
  node = need(node)
  local x, weights = draft:view(node.inputs[1]), need(draft:constant(node, 2))
  draft:constant(node, 3)
  need(x:count() ~= 0 and not x:is_constant() and weights:count() > 0)
  need(list.equal(list.slice(weights.shape, 3), { kernel, kernel }))
  need(not S.is_symbolic(x.shape[2]))
  local call = draft:call(node)
  -- A 3x3 whose window may not fit is never replaced, and the other layers stay, with their checks.
  local _ <close> = S.checking(function() end)
  local geometry, counts
  if node.op == "Conv" then
    geometry, counts = sliding.conv_geometry(call, x, weights)
  else
    geometry, counts = sliding.transposed_geometry(call, x, { kernel, kernel })
  end
  need(call.group == 1)
  need(list.equal(geometry.strides, { stride, stride }) and list.equal(geometry.dilations, { 1, 1 }))
  local is_unpadded = list.equal(geometry.pads, { 0, 0 })
    and list.equal(counts, { stride * x.shape[3], stride * x.shape[4] })
  need(kernel == 3 or is_unpadded)
  return { node = node, x = x, weights = weights, pads = geometry.pads }
end

---Needs a Pad that only puts zeros around the map.
---@param draft Draft
---@param node SourceNode
---@return Size[] those before each spatial axis, then those after
local function zeros_around(draft, node)
  local call, filler = draft:call(node), draft:constant(node, 3)
  local pads = call.pads or common.sizes(draft.builder, draft:static(node.inputs[2]), "pads")
  -- A size that is read from the data belongs to one lowering.
  need(not S.has_extent(pads))
  need(call.mode == "constant" and (call.value or filler and constants.values(filler)[1] or 0) == 0)
  need((node.inputs[4] or "") == "" and math.min(table.unpack(list.map(pads, S.low))) >= 0)
  need(S.are_fixed(list.slice(pads, 3, 4)))
  need(list.equal(list.pick(pads, { 1, 2, 5, 6 }), { 0, 0, 0, 0 }))
  return list.pick(pads, { 3, 4, 7, 8 })
end

---@param draft Draft
---@param name string
---@return DoubledMap
local function doubled_map(draft, name)
  local pad, map = draft:made_by(name, "Pad"), { zeros = { 0, 0, 0, 0 } }
  if pad then
    name, map.zeros = pad.inputs[1], zeros_around(draft, pad)
  end
  local add = draft:made_by(name, "Add")
  if add then
    local side = draft:made_by(add.inputs[1], "ConvTranspose") and 1 or 2
    name, map.skip = add.inputs[side], layer_of(draft, draft:made_by(add.inputs[3 - side], "Conv"), 1, 1)
    -- A doubled axis is never 1, so where a run chooses it the skip can only be broadcast to it.
    local doubled, added = draft:view(name).shape, draft:view(add.inputs[3 - side]).shape
    need(#doubled == #added and list.all(doubled, function(size, axis)
      return size == added[axis] or axis > 2 and S.is_symbolic(size)
    end))
  end
  map.up = layer_of(draft, draft:made_by(name, "ConvTranspose"), 2, 2)
  map.nodes = list.join({ map.up.node }, { map.skip and map.skip.node }, { add }, { pad })
  return map
end

---@param map DoubledMap
---@param filters Size of the 3x3 convolution
---@return boolean
local function is_worthwhile(map, filters)
  local small, doubled = map.up.weights.shape[1], map.up.weights.shape[2]
  local skip = map.skip and map.skip.weights.shape[2] or 0
  local before = (DOUBLING_COST * (small + skip) + LARGE_3X3_COST * filters) * doubled
  return (PHASES_COST * small + LARGE_3X3_COST * skip) * filters < before
    and 1.0 * small * doubled * filters <= MOST_CHANNEL_TRIPLES
end

---The merged layers must agree on the type of their weights, and no rule may have fixed one of the results,
---unless the whole block is bfloat16.
---@param plans NodePlan[] of the block's nodes, its layers but the last first
---@param layers integer how many those are
---@return boolean
local function suits_precision(plans, layers)
  local agree = list.all(list.slice(plans, 1, layers), function(plan)
    return (plan.inputs[2] or "float32") == (plans[#plans].inputs[2] or "float32")
  end)
  local is_bfloat16 = list.all(plans, function(plan)
    return (plan.planned_dtype or plan.dtype) == "bfloat16"
  end)
  local is_fixed = list.find(plans, function(plan, index)
    local is_rounded = dtypes[plan.dtype].compute ~= plan.dtype and index < #plans
    return plan.scalar_reason or plan.is_pinned and is_rounded and not is_bfloat16
  end)
  return agree and not is_fixed
end

---@param draft Draft
---@param parts string[] the tensors that the 3x3 convolution reads side by side
---@return DoubledMap the first among them
---@return string[] others that have channels
---@return integer place how many of those come before it
local function split_parts(draft, parts)
  local map, others, place = nil, {}, nil
  for _, name in ipairs(parts) do
    local found = errors.attempt(doubled_map, draft, name)
    if found and not map then
      map, place = found, #others
    elseif S.fixed(draft:view(name).shape[2], "its channels") > 0 then
      others[#others + 1] = name
    end
  end
  return need(map), others, need(place)
end

---@param draft Draft
---@param node SourceNode
local function match(draft, node)
  need(node.op == "Conv" and knobs.of(draft.settings, node).subpixel)
  local counts, conv = list.slice(draft:view(node.outputs[1]).shape, 3), layer_of(draft, node, 3, 1)
  -- A model that is stored narrow rounds the doubled map, which may overflow there.
  need(conv.x.dtype == "float32")
  local concat = draft:made_by(node.inputs[1], "Concat")
  need(not concat or draft:call(concat).axis % 4 == 1)
  local map, others, place = split_parts(draft, concat and concat.inputs or { node.inputs[1] })
  local growth = list.map(counts, function(count, axis)
    local added = count - conv.x.shape[axis + 2]
    -- Both phases need an output, and the bounds must not decide whether they have one.
    need(S.is_symbolic(count) and not S.is_symbolic(added) and added >= 0 or S.fixed(count, "its size") >= 2)
    return S.fixed(added, "its padding") + map.zeros[axis] + map.zeros[axis + 2]
  end)
  local nodes = list.join(map.nodes, { concat }, { node })
  local plans = list.map(nodes, function(each)
    return need(not each.has_exact_sums and draft.plans[each])
  end)
  need(is_worthwhile(map, conv.weights.shape[1]) and suits_precision(plans, map.skip and 2 or 1))

  local inputs, read_types = { node.inputs[2], node.inputs[3] or "" }, {}
  local function read(name, reader)
    inputs[#inputs + 1], read_types[#inputs + 1] = name, draft.plans[reader].inputs[1]
  end
  for _, layer in ipairs({ map.up.node, map.skip and map.skip.node or false }) do
    if layer then
      list.extend(inputs, { layer.inputs[2], layer.inputs[3] or "" })
      read(layer.inputs[1], layer)
    else
      list.extend(inputs, { "", "", "" })
    end
  end
  for _, name in ipairs(others) do
    read(name, node)
  end
  draft:replace(node, {
    op = "SubpixelConv",
    domain = registry.INTERNAL,
    inputs = inputs,
    attributes = {
      block = { type = "nodes", value = nodes },
      place = { type = "int", value = place },
      pads = { type = "ints", value = conv.pads },
      zeros = { type = "ints", value = list.slice(map.zeros, 1, 2) },
      growth = { type = "ints", value = growth },
    },
    read_types = read_types,
    rule = "subpixel",
    rounds = true,
  })
end

---@param typed TypedGraph with its precision plan
---@return TypedGraph
return function(typed)
  return rewriting.apply(typed, { starts = { "ConvTranspose" }, match = match })
end
