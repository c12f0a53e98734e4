-- A layer's convolutions and matrix products. Where the plan asks for halves, a float32 operand becomes the
-- bfloat16 halves hi and lo, and the result is hi hi + (hi lo + lo hi). The fourth product would be as small
-- as what the two halves leave out.
local Builder = require("ir.builder")
local E = require("ir.expr")
local constants = require("ir.constants")
local evaluate = require("ir.builder.evaluate")
local layout = require("ir.builder.layout")
local list = require("base.list")
local tensor = require("ir.tensor")

---@class Multiplier
---@field typing Typing
---@field halves HalvesPlan? without it, operands are taken as they are
---@field sum_type string? of one that multiplies integers
---@field inputs table<string, View[]> the halves of each input, which the phases of a layer share
local Multiplier = {}
Multiplier.__index = Multiplier

local NARROW = "bfloat16"

Multiplier.RULES = {
  { name = "weight_terms", exact = false },
  { name = "act_terms", exact = false },
  { name = "stack_terms", exact = true },
  { name = "merge_terms", exact = false },
}

---@param typing Typing
---@param halves HalvesPlan?
---@return Multiplier
function Multiplier.new(typing, halves)
  return setmetatable({ typing = typing, halves = halves, inputs = {} }, Multiplier)
end

---For weights that a rewrite has made from a layer's.
---@param layer SourceNode
---@param weights View a float32 constant
---@return Multiplier with its own copy of that layer's halves
---@return View weights rounded as that layer's, unless they are to be split
function Multiplier:as_layer(layer, weights)
  local typing = self.typing
  local plan = typing.plans[layer] or { inputs = {} }
  local is_split = plan.halves and plan.halves.weights == 2
  return Multiplier.new(typing, plan.halves and list.changed(plan.halves, {})),
    is_split and weights or typing:rounded_weights(weights, plan.inputs[2] or weights.dtype)
end

---An infinite high part stands alone: the rest is then NaN, or an infinity of either sign.
---@param high Operand
---@param rest Operand
---@return Expr
local function corrected(high, rest)
  return E.where(E.eq(E.abs(high), math.huge), high, high + rest)
end

---@param whole View
---@param high Operand
---@return Expr
local function low_half(whole, high)
  return E.cast(whole - high, NARROW)
end

---@param x View
---@return View[] its two halves, or their sum
function Multiplier:split(x)
  local b, key = self.typing.builder, x:key()
  if not self.inputs[key] then
    local high = E.cast(x, NARROW)
    self.inputs[key] = self.halves.stack == "merged" and { b:map(corrected(high, low_half(x, high))) }
      or {
        tensor.for_purpose(b:cast(x, NARROW), "input_hi"),
        tensor.for_purpose(b:map(low_half(x, high)), "input_lo"),
      }
  end
  return self.inputs[key]
end

---@param weights View a constant
---@return View[] its two halves, or their sum
function Multiplier:split_constant(weights)
  local name, is_merged = weights.tensor.name, self.halves.stack == "merged"
  local high = self.typing:rounded_weights(weights, NARROW)
  local made =
    constants.new(name .. (is_merged and "" or " lo"), is_merged and "float32" or NARROW, weights.shape)
  local low = low_half(weights, high)
  -- Padding would spread a NaN in the low half to outputs that the infinite weight does not reach.
  evaluate.node(
    Builder.assignment(made, is_merged and corrected(high, low) or E.where(E.is_nan(low), 0, low))
  )
  return is_merged and { made } or { high, made }
end

---@param parts View[] two constants
---@param axis integer
---@param groups integer along that axis, each of which gets its own part of both
---@return View
local function side_by_side(parts, axis, groups)
  local shape, length = parts[1].shape, parts[1].shape[axis] // groups
  local both = constants.new(parts[1].tensor.name, NARROW, list.with(shape, axis, 2 * shape[axis]))
  for index, part in ipairs(parts) do
    local places = both:split_axis(axis, { groups, 2, length }):select(axis + 1, index - 1)
    constants.copy(places, part:split_axis(axis, { groups, length }))
  end
  return tensor.for_purpose(both, "hi_lo")
end

---A product, and how to do it for two halves of weights at once.
---@class Multiplication
---@field multiply fun(x: View, weights: View): View
---@field axis integer? of the weights, along which the halves may be stacked
---@field groups integer
---@field half fun(sums: View, half: integer): View one half's part of a stacked result, from 0

---A layer in an unrolled loop comes here once for each turn, and must store its weights only once.
---@param weights View
---@param how Multiplication
---@return View[] halves
---@return View? stacked
function Multiplier:weight_halves(weights, how)
  if self.halves.weights == 1 then
    return { weights }
  elseif weights.tensor.role ~= "constant" or weights.is_symbolic or weights:count() == 0 then
    return self:split(weights)
  end
  local axis, made = self.halves.stack == "stacked" and how.axis, self.typing.split_weights
  local key = ("%s %s %s %d"):format(weights:key(), self.halves.stack, axis, how.groups)
  if not made[key] then
    local parts = self:split_constant(weights)
    made[key] = { parts = parts, stacked = axis and side_by_side(parts, axis, how.groups) or nil }
  end
  return made[key].parts, made[key].stacked
end

---@param x View
---@param weights View
---@param how Multiplication
---@return View
function Multiplier:by_halves(x, weights, how)
  local b, halves = self.typing.builder, self.halves
  if not halves then
    return how.multiply(x, weights)
  end
  local first = #b.nodes + 1
  local inputs = halves.activations == 2 and self:split(x) or { x }
  local parts, stacked = self:weight_halves(weights, how)
  local products
  if stacked then
    local sums = tensor.for_purpose(how.multiply(inputs[1], stacked), "products")
    for index = first, #b.nodes do
      b.nodes[index].stacked_halves = b.nodes[index].kind == "conv" and 2 or nil
    end
    products = { how.half(sums, 0), how.half(sums, 1) }
  else
    products = list.map(parts, function(part)
      return how.multiply(inputs[1], part)
    end)
  end
  if inputs[2] then
    local first_low = #b.nodes + 1
    products[#products + 1] = how.multiply(inputs[2], parts[1])
    for index = first_low, #b.nodes do
      b.nodes[index].purpose = "lo"
    end
  end
  for _, product in ipairs(products[2] and products or {}) do
    tensor.for_purpose(product, "products")
  end
  local rest = products[3] and products[2] + products[3] or products[2]
  local result = rest and b:map(corrected(products[1], rest)) or products[1]
  local rules = list.join(
    { halves.weights == 2 and "weight_terms" or nil },
    { halves.activations == 2 and "act_terms" or nil },
    { stacked and "stack_terms" or halves.stack == "merged" and "merge_terms" or nil }
  )
  for index = first, #b.nodes do
    b.nodes[index].rules = list.join(b.nodes[index].rules or {}, rules)
  end
  return result
end

---As Builder:conv.
---@param x View
---@param weights View
---@param groups integer
---@param geometry Geometry
---@param counts Size[]
---@return View
function Multiplier:conv(x, weights, groups, geometry, counts)
  local b, filters, rank = self.typing.builder, weights.shape[1], #x.shape
  -- Stacked, a depthwise convolution would lose its kernel, whose lanes run across the groups.
  local stacks = x:count() ~= 0 and not (weights.shape[2] == 1 and filters == groups)
  return self:by_halves(x, weights, {
    multiply = function(input, half)
      return b:conv(input, half, groups, geometry, counts)
    end,
    axis = stacks and 1 or nil,
    groups = groups,
    half = function(sums, half)
      local own =
        layout.channels_last(sums):split_axis(rank, { groups, 2, filters // groups }):select(rank + 1, half)
      return layout.channels_first(b:reshape(own, list.join({ x.shape[1] }, counts, { filters })))
    end,
  })
end

---As Builder:matmul.
---@param left View
---@param right View
---@return View
function Multiplier:matmul(left, right)
  local b, is_swapped = self.typing.builder, self.halves and self.halves.weights_place == 1
  local x, weights = is_swapped and right or left, is_swapped and left or right
  local from_end = is_swapped and 1 or 0
  local length = weights.shape[#weights.shape - from_end]
  return self:by_halves(x, weights, {
    multiply = function(input, half)
      return is_swapped and b:matmul(half, input) or b:matmul(input, half)
    end,
    axis = x:count() ~= 0 and #weights.shape - from_end or nil,
    groups = 1,
    half = function(sums, half)
      return sums:slice(#sums.shape - from_end, half * length, length)
    end,
  })
end

return Multiplier
