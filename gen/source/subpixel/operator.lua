-- The operator that gives an up-block's result from the block's own inputs.
local common = require("ops.common")
local constants = require("ir.constants")
local knobs = require("options.knobs")
local list = require("base.list")
local registry = require("ops.registry")
local subpixel = require("source.subpixel.compose")

local define = registry.family("Rewrites", registry.INTERNAL)

---@type table<string, PhaseForm>
local FORMS = {
  joined = { is_stacked = true, halves = "stacked", kernel = 2 },
  by_half = { is_stacked = true, halves = "separate", kernel = 2 },
  by_phase = { is_stacked = false, halves = "stacked", kernel = 2 },
  joined_3x3 = { is_stacked = true, halves = "stacked", kernel = 3 },
  by_half_3x3 = { is_stacked = true, halves = "separate", kernel = 3 },
  by_phase_3x3 = { is_stacked = false, halves = "stacked", kernel = 3 },
}

---Gears and tools lower a model again, but its initializers stay the same. The turns of an unrolled loop may
---each take another slice of them, so `from` has each buffer and the place in it.
---@type table<SourceNode, { from: (Buffer|string)[], composed: Composed }>
local composed_for = setmetatable({}, { __mode = "k" })

---@param conv SourceNode
---@param block UpBlock
---@return Composed
local function composed_once(conv, block)
  local from = {}
  local of_layers = list.join({ block.up_weights, block.weights, block.bias }, { block.skip_weights })
  for _, weights in ipairs(list.join(of_layers, block.inner_biases)) do
    -- A loop first tries the form in which its counter is no constant.
    common.demand(weights.tensor.role == "constant", "its weights are not the same at each turn")
    local place = list.join(weights.shape, weights.strides, { weights.offset })
    list.extend(from, { weights.tensor.data, table.concat(place, " ") })
  end
  if not (composed_for[conv] and list.equal(composed_for[conv].from, from)) then
    composed_for[conv] = { from = from, composed = subpixel.compose(conv.name, block) }
  end
  return composed_for[conv].composed
end

---A part of the block takes its types, its halves and its other knobs from one of the model's layers.
---@param b Builder
---@param layer SourceNode
---@param whole View its weights, in float32
---@param form PhaseForm? which then decides whether halves are stacked
---@return View weights
---@return Convolve
local function part_of(b, layer, whole, form)
  local multiplier, weights = b.multiplier:as_layer(layer, whole)
  if form and multiplier.halves and multiplier.halves.stack ~= "merged" then
    multiplier.halves.stack = form.halves
  end
  return weights,
    function(x, taps, geometry, counts)
      local first = #b.nodes + 1
      local sums = multiplier:conv(x, taps, 1, geometry, counts)
      for _, made in ipairs(list.slice(b.nodes, first)) do
        made.origin = made.geometry and layer or made.origin
      end
      return sums
    end
end

-- Its inputs are the weights and the bias of the 3x3 convolution; the weights, the bias and the input of the
-- transposed one, and likewise of the skip; and the other maps, of which `place` come before the doubled one.
-- `block` starts with the transposed convolution and the skip's. `zeros` lie before the doubled map, and the
-- result is longer than that map by `growth`.
define("SubpixelConv", "product", {
  inputs = "FfFfFffff+",
  attributes = {
    block = registry.required("nodes"),
    place = registry.required("int"),
    pads = registry.required("ints"),
    zeros = registry.required("ints"),
    growth = registry.required("ints"),
  },
  lower = function(b, node, weights, bias, up_weights, up_bias, x, skip_weights, skip_bias, skip, ...)
    local conv, first, others, starts = assert(b.source), #b.nodes + 1, { ... }, { 0 }
    local parts =
      list.join(list.slice(others, 1, node.place), { up_weights }, list.slice(others, node.place + 1))
    for index, part in ipairs(parts) do
      starts[index + 1] = starts[index] + part.shape[2]
    end
    local block = {
      x = x,
      up_weights = up_weights,
      skip_weights = skip_weights,
      inner_biases = list.join({ up_bias }, { skip_bias }),
      weights = weights:slice(2, table.remove(starts, node.place + 1), up_weights.shape[2]),
      bias = bias,
      pads = { node.pads[1] + node.zeros[1], node.pads[2] + node.zeros[2] },
      counts = { 2 * x.shape[3] + node.growth[1], 2 * x.shape[4] + node.growth[2] },
    }
    local composed, form = composed_once(conv, block), FORMS[knobs.of(b.settings, conv).subpixel_form]
    local function convolved(layer, input, whole, pads)
      local taps, convolve = part_of(b, layer, whole)
      return convolve(input, taps, subpixel.geometry(3, pads), block.counts)
    end
    local phases, convolve = part_of(b, node.block[1], composed.phases, form)
    local sum = subpixel.phases(b, block, phases, form, convolve) --[[@as Operand]]
    if skip then
      skip = skip:broadcast({ x.shape[1], skip.shape[2], 2 * x.shape[3], 2 * x.shape[4] })
      sum = sum + convolved(node.block[2], skip, composed.skip, block.pads)
    end
    for index, other in ipairs(others) do
      local own = constants.compact(weights:slice(2, starts[index], other.shape[2]))
      sum = sum
        + convolved(
          conv,
          common.check_shape(other, "input", list.with(other.shape, 1, x.shape[1])),
          own,
          node.pads
        )
    end
    sum = sum + subpixel.bias(b, block, composed.biases)
    for _, made in ipairs(list.slice(b.nodes, first)) do
      made.sources, made.up_block = node.block, conv
    end
    return sum
  end,
})
