-- The way into and out of the levels of TFLite's tensors, with the activations that its operators end in.
local E = require("ir.expr")
local common = require("ops.common")
local dtypes = require("ir.dtypes")
local errors = require("base.errors")
local fixed = require("ops.tflite.fixed_point")
local levels = require("ops.levels")
local list = require("base.list")
local operators = require("ops.tflite.operators")
local quantised = require("ir.expr.quantised")
local tensor = require("ir.tensor")

local grids = {}

-- An activation that no layer can have fused, from 0 to 1.
grids.UNIT = 1000

---@type table<integer, number[]> by their numbers in a file
local ACTIVATIONS =
  { [0] = { -math.huge, math.huge }, { 0, math.huge }, { -1, 1 }, { 0, 6 }, [grids.UNIT] = { 0, 1 } }

---@param activation integer?
---@return number lowest
---@return number highest
local function bounds_of(activation)
  local bounds = ACTIVATIONS[activation or 0]
    or errors.input(
      "its fused activation, number %d, is not supported; make that a layer of its own",
      activation
    )
  return bounds[1], bounds[2]
end

---@param x Operand of floats, or of integers that are no levels
---@param activation integer?
---@return Operand
function grids.activated(x, activation)
  local lowest, highest = bounds_of(activation)
  x = lowest > -math.huge and E.max(x, lowest) or x
  return highest < math.huge and E.min(x, highest) or x
end

---@param grid TfliteGrid
---@return boolean
function grids.has_levels(grid)
  return quantised.is_byte(grid.dtype) or grid.dtype == "int16"
end

---@param node TfliteCall that passes levels on as they are
---@param count integer of its inputs that have them
function grids.check_alike(node, count)
  for _, grid in ipairs(list.slice(node.grids, 1, count)) do
    local is_alike = math.abs(grid.scale - node.output.scale) <= grid.scale * 1e-5
      and grid.zero == node.output.zero
    common.check(is_alike, "an input has another scale or zero point than its result, and needs a QUANTIZE")
  end
end

---@param b Builder
---@param x View
---@param zero integer
---@return Expr int32: x less the zero point
function grids.centred(b, x, zero)
  if x.dtype == "int8" and not x:is_constant() then
    x, zero = levels.unsigned(b, x), zero + 128
  end
  return zero == 0 and E.cast(x, "int32") or E.cast(x, "int32") - zero
end

---@param b Builder
---@param x View
---@param zero integer
---@return Levels for an exact product
function grids.factor(b, x, zero)
  return { levels = x, zero = b:constant(x.dtype, {}, { zero }) }
end

---Dynamic-range quantisation leaves floats beside weights of integers.
---@param b Builder
---@param node TfliteCall
---@param weights View
---@param place integer among the inputs
---@return View the floats that they stand for, which a product keeps packed
function grids.real_weights(b, node, weights, place)
  if common.is_float(weights) then
    return weights
  end
  local grid, is_by_channel = node.grids[place], node.channel_place and node.channel_place[1] == place
  local is_symmetric = (weights.dtype == "int8" or weights.dtype == "int4") and grid.zero == 0
  common.demand(
    is_symmetric and grid.scale > 0,
    "it has floats, and %s weights of no symmetric scale",
    weights.dtype
  )
  local scales = is_by_channel and node.channel_scales or { grid.scale }
  local axis = is_by_channel and node.channel_place[2] or 0
  return operators.as_onnx(
    b,
    "DequantizeLinear",
    { axis = axis },
    weights,
    b:constant("float32", { #scales }, scales)
  )
end

---Bytes are kept unsigned, as products take them.
---@param b Builder
---@param steps Expr int32, counted from the zero point
---@param grid TfliteGrid
---@param activation integer?
---@return View
function grids.stored(b, steps, grid, activation)
  common.check(grids.has_levels(grid), "its result is %s, but its input is quantised", grid.dtype)
  local dtype, shift = dtypes[grid.dtype], grid.dtype == "int8" and 128 or 0
  local level = grid.zero + shift == 0 and steps or steps + (grid.zero + shift)
  local function level_of(bound)
    local is_finite = math.abs(bound) < math.huge and grid.scale > 0
    return is_finite and grid.zero + fixed.round(fixed.single(bound / grid.scale)) or bound
  end
  local lowest, highest = bounds_of(activation)
  lowest, highest = math.min(level_of(lowest), dtype.highest), math.max(level_of(highest), dtype.lowest)
  level = lowest > dtype.lowest and E.max(level, lowest + shift) or level
  level = highest < dtype.highest and E.min(level, highest + shift) or level
  return shift == 0 and b:map(quantised.saturated(level, grid.dtype))
    or levels.signed(b, b:map(quantised.saturated(level, "uint8")))
end

---A function of a byte, through a table that is worked out now.
---@param b Builder
---@param x View of bytes
---@param zero integer
---@param grid TfliteGrid of the result
---@param formula fun(steps: Expr): Expr from x less its zero point, to the steps of the result
---@return View
function grids.tabulated(b, x, zero, grid, formula)
  common.check(grid.dtype == x.dtype, "its result is %s, but its input is %s", grid.dtype, x.dtype)
  local lowest = dtypes[x.dtype].lowest
  local steps = formula(E.cast(E.coordinate({ 256 }, 1), "int32") - (zero - lowest))
  local entries =
    tensor.for_purpose(b:map(quantised.saturated(steps + (grid.zero - lowest), "uint8")), quantised.TABLE)
  local bytes = b:map(quantised.lookup(entries, E.load(levels.unsigned(b, x))))
  return lowest == 0 and bytes or levels.signed(b, bytes)
end

---@param b Builder
---@param inputs View[]
---@param copy fun(inputs: View[]): View
---@return View their elements in other places, still unsigned if a layer has left them so
function grids.copied(b, inputs, copy)
  if not list.find(inputs, levels.has_twin) then
    return copy(inputs)
  end
  return levels.signed(
    b,
    copy(list.map(inputs, function(x)
      return levels.unsigned(b, x)
    end))
  )
end

---@param b Builder
---@param dtype string
---@param values integer[]
---@param purpose string
---@return Value one number if they are all the same
local function by_channel(b, dtype, values, purpose)
  return #list.unique(values) == 1 and values[1]
    or E.cast(tensor.for_purpose(b:constant(dtype, { #values }, values), purpose), "int32")
end

---@param b Builder
---@param sums Operand with the channels last: int32, or int64 for the coarser rule of wide sums
---@param factors number[] one, or one for each channel
---@return Expr int32
function grids.rescaled(b, sums, factors)
  local multipliers, gains, places = {}, {}, {}
  for channel, factor in ipairs(factors) do
    local multiplier, exponent = fixed.split(factor)
    if sums.dtype == "int64" then
      common.demand(exponent < 8, "its scales give a factor of %s", factor)
      multipliers[channel], places[channel] = math.min(multiplier + 0x8000 >> 16, 0x7fff), 15 - exponent
    else
      multipliers[channel], places[channel] = multiplier, math.max(-exponent, 0)
      gains[channel] = 1 << math.max(exponent, 0)
    end
  end
  local multiplier, shift =
    by_channel(b, "int32", multipliers, "multipliers"), by_channel(b, "uint8", places, "shifts")
  if sums.dtype == "int64" then
    local count = E.cast(shift, "uint64")
    local product = E.cast(sums * E.cast(multiplier, "int64"), "uint64")
    -- Only the low 32 bits are kept, and 2^63 makes the shift round down.
    local top = E.const("uint64", math.mininteger)
    return E.cast(
      E.shr(product + E.shl(E.const("uint64", 1), count - 1) + top, count) - E.shr(top, count),
      "int32"
    )
  end
  local gain = by_channel(b, "int32", gains, "gains")
  return E.rescale(gain == 1 and sums or sums * gain, multiplier, shift)
end

return grids
