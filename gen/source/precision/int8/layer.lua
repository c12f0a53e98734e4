-- The nodes whose weights can be int8, and the rounding of those: symmetric, with a scale for each result.
local Builder = require("ir.builder")
local E = require("ir.expr")
local constants = require("ir.constants")
local grids = require("source.precision.int8.grids")
local list = require("base.list")
local registry = require("ops.registry")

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

local TOP, SHORTEST_ROW = 127, 8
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
---@return boolean
function layer.is_finite(weights)
  return select(2, constants.magnitudes(weights)) < math.huge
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
      and bias:count() == results
      and bias.shape[#bias.shape] == results
      and bias:try_reshape({ results })
    or nil
end

---@param found Layer with its weights and its input
---@param node SourceNode
---@param scope Scopes
local function describe_product(found, node, scope)
  local shape, place = found.weights.shape, found.place
  local function is(name, usual)
    return layer.attribute(node, name, usual) == usual
  end
  if node.op == "Conv" then
    found.axis, found.groups = 1, layer.attribute(node, "group", 1) --[[@as integer]]
    found.bias = plain_bias(node, scope, shape[1] --[[@as integer]])
    found.channel_axis, found.channels = found.bias and 2, shape[2] * found.groups
  elseif registry.of(node).filters then
    found.axis = 2
  else
    local is_last = is(place == 1 and "transA" or "transB", 0) == (place == 2)
    found.axis = is_last and #shape or #shape - 1
    if place == 2 and #shape == 2 and is("transA", 0) and is("alpha", 1) and is("beta", 1) then
      found.channel_axis, found.channels = #scope[found.input].view.shape, shape[3 - found.axis]
      found.bias = node.op == "Gemm" and plain_bias(node, scope, shape[found.axis] --[[@as integer]]) or nil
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
    return nil, "some weights are not finite"
  elseif is_table then
    found.axis = layer.attribute(node, "axis") % #found.weights.shape + 1
    local is_long = found.weights:count() >= SHORTEST_ROW * found.weights.shape[found.axis]
    return is_long and found or nil, not is_long and "its rows are too short to share a scale" or nil
  end
  found.input, found.input_place = node.inputs[3 - place], 3 - place
  describe_product(found, node, scope)
  return found
end

---@param found Layer
---@param values number[] one for each channel of its input
---@return View ready to broadcast against its weights
local function by_channel(found, values)
  local b, shape = Builder.new(), found.weights.shape
  if not found.groups then
    return b:constant("float32", { #values }, values):align(3 - found.axis, 2)
  end
  local grouped = b:constant("float32", { found.groups, 1, shape[2] }, values)
  return b:reshape(
    grouped:broadcast({ found.groups, shape[1] // found.groups, shape[2] }),
    { shape[1], shape[2] }
  ):align(1, #shape)
end

---@class RoundedLayer
---@field levels View int8
---@field scales View ready to broadcast against those
---@field real Expr the weights that they stand for, with the gains taken out again
---@field shift View? [results]: what the rounding takes from the mean of each

---@param found Layer
---@param means number[]? of its input's channels
---@param grid Grid? of its input, if the product is one of integers
---@return RoundedLayer
function layer.round(found, means, grid)
  local b, weights, rank = Builder.new(), found.weights, #found.weights.shape
  local others = list.without(list.range(1, rank), { found.axis })
  local gains = grid and grid.gains and by_channel(found, grid.gains)
  local wanted = gains and weights / gains or weights
  local scales = E.max(b:reduce("max", E.abs(wanted), others) / TOP, grids.LEAST_SCALE)
  if grid and found.bias then
    scales = E.max(scales, E.abs(found.bias:align(found.axis, rank)) / (grid.scale * MOST_BIAS_STEPS))
  end
  scales = b:map(scales)
  local levels = b:map(E.cast(E.round(wanted / scales), "int8"))
  local real = E.cast(levels, "float32") * scales
  real = gains and real * gains or real
  local shift = means and b:reduce("add", (weights - real) * by_channel(found, means), others)
  shift = shift and constants.compact(shift):try_reshape({ weights.shape[found.axis] })
  return { levels = levels, scales = scales, real = real, shift = shift }
end

return layer
