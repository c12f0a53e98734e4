-- The nodes whose weights can be int8, and the rounding of those: symmetric, with a scale for each result.
local Builder = require("ir.builder")
local E = require("ir.expr")
local S = require("ir.size")
local constants = require("ir.constants")
local grids = require("source.precision.int8.grids")
local list = require("base.list")
local registry = require("ops.registry")
local rounding = require("host.rounding")

local layer = {}

---A product with constant weights, or a Gather from a table.
---@class Layer
---@field weights View
---@field place integer of those among the node's inputs
---@field axis integer of the weights, along which the scale changes
---@field input string? what a product multiplies them by
---@field input_place integer?
---@field channel_axis integer? of that input, if each result is a plain sum over its channels
---@field channels integer? along that axis
---@field groups integer? of a convolution with such sums
---@field bias View? [results], in the node's third input; zeros if it could have one there

local SHORTEST_ROW = 8
-- A bias takes at most this many steps of a sum, which leaves the rest of 32 bits to the products.
local MOST_BIAS_STEPS = 0x1p28

---@param scope Scopes
---@param name string?
---@return View? a float32 constant with elements
function layer.constant(scope, name)
  local x = name and name ~= "" and scope[name].view
  return x
      and x.tensor.role == "constant"
      and x.dtype == "float32"
      and not x.is_symbolic
      and x:count() > 0
      and x
    or nil
end

---@param weights View
---@return boolean whether they are, with room for a gain
function layer.is_finite(weights)
  return select(2, constants.magnitudes(weights)) < 0x1p100
end

---@param node SourceNode
---@param name string
---@param absent number?
---@return number
function layer.attribute(node, name, absent)
  return node.attributes[name] and node.attributes[name].value or absent or 0
end

---@param node SourceNode
---@param scope Scopes
---@param results integer
---@return View?
local function plain_bias(node, scope, results)
  if (node.inputs[3] or "") == "" then
    return Builder.new():fill("float32", { results }, 0)
  end
  local bias = layer.constant(scope, node.inputs[3])
  return bias
      and layer.is_finite(bias)
      and bias:count() == results
      and bias.shape[#bias.shape] == results
      and bias:try_reshape({ results })
    or nil
end

---@param found Layer with its weights and its input
---@param node SourceNode
---@param scope Scopes
local function describe_product(found, node, scope)
  local shape, place = S.bounds(found.weights.shape), found.place
  local function is(name, usual)
    return layer.attribute(node, name, usual) == usual
  end
  if node.op == "Conv" then
    found.axis, found.groups = 1, layer.attribute(node, "group", 1) --[[@as integer]]
    found.bias = plain_bias(node, scope, shape[1])
    found.channel_axis, found.channels = found.bias and 2, shape[2] * found.groups
  elseif registry.of(node).filters then
    found.axis = 2
  else
    local is_last = is(place == 1 and "transA" or "transB", 0) == (place == 2)
    found.axis = is_last and #shape or #shape - 1
    if place == 2 and #shape == 2 and is("transA", 0) and is("alpha", 1) and is("beta", 1) then
      found.channel_axis, found.channels = #scope[found.input].view.shape, shape[3 - found.axis]
      found.bias = node.op == "Gemm" and plain_bias(node, scope, shape[found.axis]) or nil
    end
  end
end

---@param facts NodeFacts of a node of the main graph
---@param scope Scopes
---@return Layer?
---@return string? why it is none, though its operator can be
function layer.of(facts, scope)
  local node, is_table = facts.node, facts.node.op == "Gather"
  local places = is_table and { 1 }
    or registry.of(node).class == "product" and registry.of(node).weights
    or {}
  local place = list.find(places, function(each)
    return layer.constant(scope, node.inputs[each]) and #facts.inputs[each].shape > 1
  end)
  if not place then
    return nil, places[1] and not is_table and "it has no constant weights" or nil
  end
  local maker = facts.inputs[place].producer
  local found = { weights = scope[node.inputs[place]].view, place = place }
  if maker and registry.of(maker.node).class == "quantisation" then
    return nil, "the model has quantised its weights"
  elseif not layer.is_finite(found.weights) then
    return nil, "some weights are huge or not finite"
  elseif is_table then
    found.axis = layer.attribute(node, "axis") % #found.weights.shape + 1
    local is_long = found.weights:count() >= SHORTEST_ROW * found.weights.shape[found.axis]
    return is_long and found or nil, not is_long and "its rows are too short to share a scale" or nil
  end
  found.input, found.input_place = node.inputs[3 - place], 3 - place
  describe_product(found, node, scope)
  return found
end

---@class RoundedLayer
---@field levels View int8
---@field scales View ready to broadcast against those
---@field gains View likewise; the weights are the product of the three
---@field shift View? [results]: what the rounding takes from the mean of each

---@param found Layer
---@param means number[]? of its input's channels
---@param grid Grid? of its input, if the product is one of integers
---@return RoundedLayer
function layer.round(found, means, grid)
  local b, lines = Builder.new(), found.weights:move_axis(found.axis, 1)
  local results, depth = S.high(lines.shape[1]), S.bounds(list.slice(lines.shape, 2))
  local function along_depth(values, absent)
    local groups = values and found.groups or 1
    local channels = values and b:constant("float32", { groups, depth[1] }, values):align(1, #lines.shape)
    return (channels or b:fill("float32", {}, absent)):broadcast(list.join({ groups }, depth))
  end
  local gains, least = along_depth(grid and grid.gains, 1), grids.LEAST_SCALE
  local floors = grid and found.bias and E.max(E.abs(found.bias) / (grid.scale * MOST_BIAS_STEPS), least)
    or E.of(least, "float32")
  local operands = list.map(
    { lines, b:map(floors, { shape = { results } }), gains, along_depth(means, 0) },
    function(x)
      return constants.compact(x).tensor.data
    end
  )
  local levels, scales, shifts = rounding.by_lines(table.unpack(operands))
  return {
    levels = constants.new("levels", "int8", lines.shape, levels):move_axis(1, found.axis),
    scales = constants.new("scales", "float32", { results }, scales):align(found.axis, #lines.shape),
    gains = gains:move_axis(1, found.axis),
    shift = means and constants.new("shift", "float32", { results }, shifts),
  }
end

return layer
