-- A layer's convolutions and matrix products. Where the plan asks for terms, a float32 operand becomes the
-- bfloat16 terms hi and lo, and the result is hi hi + (hi lo + lo hi). The fourth product would be as small
-- as what the two terms leave out.
local Builder = require("ir.builder")
local E = require("ir.expr")
local constants = require("ir.constants")
local evaluate = require("ir.builder.evaluate")
local layout = require("ir.builder.layout")
local list = require("base.list")
local tensor = require("ir.tensor")

---@class Multiplier
---@field typing Typing
---@field terms TermPlan? without it, operands are taken as they are
---@field inputs table<string, View[]> the terms of each input, which the phases of a layer share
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
---@param terms TermPlan?
---@return Multiplier
function Multiplier.new(typing, terms)
  return setmetatable({ typing = typing, terms = terms, inputs = {} }, Multiplier)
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
local function low_term(whole, high)
  return E.cast(whole - high, NARROW)
end

---@param x View
---@return View[] its two terms, or their sum
function Multiplier:split(x)
  local b, key = self.typing.builder, x:key()
  if not self.inputs[key] then
    local high = E.cast(x, NARROW)
    self.inputs[key] = self.terms.stack == "merged" and { b:map(corrected(high, low_term(x, high))) }
      or {
        tensor.for_purpose(b:cast(x, NARROW), "input_hi"),
        tensor.for_purpose(b:map(low_term(x, high)), "input_lo"),
      }
  end
  return self.inputs[key]
end

---@param weights View a constant
---@return View[] its two terms, or their sum
function Multiplier:split_constant(weights)
  local name, is_merged = weights.tensor.name, self.terms.stack == "merged"
  local high = self.typing:rounded_weights(weights, NARROW)
  local made =
    constants.new(name .. (is_merged and "" or " lo"), is_merged and "float32" or NARROW, weights.shape)
  local low = low_term(weights, high)
  -- Padding would spread a NaN in the low term to outputs that the infinite weight does not reach.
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

---A product, and how to do it for two terms of weights at once.
---@class Multiplication
---@field multiply fun(x: View, weights: View): View
---@field axis integer? of the weights, along which the terms may be stacked
---@field groups integer
---@field half fun(sums: View, term: integer): View one term's part of a stacked result, from 0

---A layer in an unrolled loop comes here once for each turn, and must store its weights only once.
---@param weights View
---@param how Multiplication
---@return View[] terms
---@return View? stacked
function Multiplier:weight_terms(weights, how)
  if self.terms.weights == 1 then
    return { weights }
  elseif weights.tensor.role ~= "constant" or weights:count() == 0 then
    return self:split(weights)
  end
  local axis, made = self.terms.stack == "stacked" and how.axis, self.typing.split_weights
  local key = ("%s %s %s %d"):format(weights:key(), self.terms.stack, axis, how.groups)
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
function Multiplier:by_terms(x, weights, how)
  local b, terms = self.typing.builder, self.terms
  if not terms then
    return how.multiply(x, weights)
  end
  local first = #b.nodes + 1
  local inputs = terms.activations == 2 and self:split(x) or { x }
  local parts, stacked = self:weight_terms(weights, how)
  local products
  if stacked then
    local sums = tensor.for_purpose(how.multiply(inputs[1], stacked), "products")
    for index = first, #b.nodes do
      b.nodes[index].stacked_terms = b.nodes[index].kind == "conv" and 2 or nil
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
    { terms.weights == 2 and "weight_terms" or nil },
    { terms.activations == 2 and "act_terms" or nil },
    { stacked and "stack_terms" or terms.stack == "merged" and "merge_terms" or nil }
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
---@param extents integer[]
---@return View
function Multiplier:conv(x, weights, groups, geometry, extents)
  local b, filters, rank = self.typing.builder, weights.shape[1], #x.shape
  -- Stacked, a depthwise convolution would lose its kernel, whose lanes run across the groups.
  local stacks = x:count() > 0 and not (weights.shape[2] == 1 and filters == groups)
  return self:by_terms(x, weights, {
    multiply = function(input, term)
      return b:conv(input, term, groups, geometry, extents)
    end,
    axis = stacks and 1 or nil,
    groups = groups,
    half = function(sums, term)
      local own =
        layout.channels_last(sums):split_axis(rank, { groups, 2, filters // groups }):select(rank + 1, term)
      return layout.channels_first(b:reshape(own, list.join({ x.shape[1] }, extents, { filters })))
    end,
  })
end

---As Builder:matmul.
---@param left View
---@param right View
---@return View
function Multiplier:matmul(left, right)
  local b, is_swapped = self.typing.builder, self.terms and self.terms.weights_place == 1
  local x, weights = is_swapped and right or left, is_swapped and left or right
  local from_end = is_swapped and 1 or 0
  local length = weights.shape[#weights.shape - from_end]
  return self:by_terms(x, weights, {
    multiply = function(input, term)
      return is_swapped and b:matmul(term, input) or b:matmul(input, term)
    end,
    axis = x:count() > 0 and #weights.shape - from_end or nil,
    groups = 1,
    half = function(sums, term)
      return sums:slice(#sums.shape - from_end, term * length, length)
    end,
  })
end

return Multiplier
