-- TFLite's softmax, and its other operators that combine the elements along axes.
local E = require("ir.expr")
local S = require("ir.size")
local common = require("ops.common")
local dtypes = require("ir.dtypes")
local fixed = require("ops.tflite.fixed_point")
local grids = require("ops.tflite.grids")
local operators = require("ops.tflite.operators")

local define = operators.define

-- The integer bits of a softmax's differences, and of its sum.
local DIFFERENCE_BITS, SUM_BITS = 5, 12

---@param b Builder
---@param scale number of a difference
---@return View the exponential for each distance below the largest byte, and 0 for those too far to count
local function exponentials(b, scale)
  local point = 31 - DIFFERENCE_BITS
  local multiplier, exponent = fixed.split(math.min(scale * (1 << point), dtypes.int32.highest))
  common.demand(exponent >= 0 and multiplier > 0, "its input's scale times beta is only %s", scale)
  local farthest = ((1 << DIFFERENCE_BITS) - 1 << point) >> exponent
  local distance = E.cast(E.coordinate({ 256 }, 1), "int32")
  local power = fixed.exp(fixed.scaled(-E.min(distance, farthest), multiplier, exponent), DIFFERENCE_BITS)
  return b:map(E.where(E.le(distance, farthest), power, 0))
end

---@param b Builder
---@param node TfliteCall
---@param x View int8
---@return View
local function softmax_of_bytes(b, node, x)
  local axis, dtype = #x.shape, node.output.dtype == "int16" and dtypes.int16 or dtypes.int8
  local level = grids.centred(b, x, -128)
  local distance = b:reduce("max", level, { axis }) - level
  local entries = exponentials(b, node.beta * node.grids[1].scale)
  local powers = E.gather(entries:select(1, 0):broadcast(x.shape), distance)
  local sum = b:reduce("add", fixed.halved(powers, SUM_BITS), { axis })
  local bits, one = E.const("int32", 0), 1 << 31 - SUM_BITS -- the sum is from 2^bits up to twice that
  for bit = 1, SUM_BITS - 1 do
    bits = 1 << bit <= S.high(x.shape[axis]) and bits + E.cast(E.le(one << bit, sum), "int32") or bits
  end
  local excess = b:map(bits)
  local fraction = E.band(E.cast(E.shl(E.cast(sum, "uint32"), E.cast(SUM_BITS - excess, "uint32")), "int32"), dtypes.int32.highest)
  local places = excess + (31 - 8 * dtype.bytes)
  local reciprocal = b:map(E.where(E.le(places, 31), fixed.doubled(fixed.two_over_one_plus(fraction), 1), 0))
  local output = { dtype = node.output.dtype, scale = node.output.scale, zero = dtype.lowest }
  return grids.stored(b, E.rescale(powers, reciprocal, E.min(places, 31)), output)
end

define("SOFTMAX", "normalisation", {
  inputs = "N",
  options = "9 beta:float",
  types = "int8 float32",
  scores = "made",
  lower = function(b, node, x)
    common.check_rank(x, "input", 1)
    if x.dtype == "int8" then
      return softmax_of_bytes(b, node, x)
    end
    return operators.as_onnx(b, "Softmax", { axis = -1 }, node.beta == 1 and x or b:map(x * node.beta))
  end,
})
