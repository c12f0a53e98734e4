-- TFLite Micro's arithmetic on int32 with a binary point, as expressions. Every constant and every rounding
-- here decides bits of a result.
local E = require("ir.expr")
local errors = require("base.errors")

local fixed = {}

local LOWEST, HIGHEST = -(1 << 31), (1 << 31) - 1

---@param x number
---@return number the nearest float32
function fixed.single(x)
  return E.const("float32", x).value
end

---@param x number
---@return number the nearest whole one, half away from zero
function fixed.round(x)
  return x < 0 and -math.floor(0.5 - x) or math.floor(x + 0.5)
end

---@param real number
---@return integer multiplier 0, or from 2^30 up in size
---@return integer exponent the real is multiplier * 2^(exponent - 31)
function fixed.split(real)
  if real ~= real or math.abs(real) >= 2 ^ 31 then
    errors.input("its scales are missing, or give a factor of %s; quantise the model again", real)
  end
  local exponent = 31
  while exponent > -33 and math.abs(real) < 2.0 ^ (exponent - 1) do
    exponent = exponent - 1
  end
  local multiplier = fixed.round(real * 2.0 ^ (31 - exponent)) --[[@as integer]]
  if multiplier == 1 << 31 then
    multiplier, exponent = 1 << 30, exponent + 1
  end
  if exponent < -31 then
    return 0, 0
  end
  return multiplier, math.min(exponent, 30)
end

---@param x Value int32, like every operand here
---@param multiplier integer
---@param exponent integer
---@return Expr
function fixed.scaled(x, multiplier, exponent)
  return E.rescale(exponent > 0 and E.mul(x, 1 << exponent) or x, multiplier, math.max(-exponent, 0))
end

---@param x Value
---@param real number
---@return Expr
function fixed.times(x, real)
  return fixed.scaled(x, fixed.split(real))
end

---@param a Value
---@param b Value
---@return Expr their product, whose integer bits are those of both
function fixed.product(a, b)
  return E.rescale(a, b, 0)
end

---@param x Value above -2^31
---@param places Value
---@return Expr x / 2^places, rounded half away from zero
function fixed.halved(x, places)
  return E.rescale(E.neg(x), LOWEST, places)
end

---@param x Expr
---@param places integer
---@return Expr x * 2^places, saturated
function fixed.doubled(x, places)
  local most = HIGHEST >> places
  return E.where(E.lt(most, x), HIGHEST, E.max(x, -most - 1) * (1 << places))
end

---@param x Value not negative
---@param places Value
---@return Expr
function fixed.shifted_right(x, places)
  return E.cast(E.shr(E.cast(x, "uint32"), E.cast(places, "uint32")), "int32")
end

---@param x Value
---@param places integer
---@return Expr x / 2^places, rounded down
function fixed.floored(x, places)
  return places == 0 and E.of(x) or fixed.shifted_right(E.bxor(x, LOWEST), places) - (1 << 31 - places)
end

---@param x Value
---@param places Value
---@return Expr
function fixed.shifted_left(x, places)
  return E.cast(E.shl(E.cast(x, "uint32"), E.cast(places, "uint32")), "int32")
end

---@param x Operand
---@param first integer
---@param last integer
---@return Expr how many of the powers of two from 2^first to 2^last it reaches
function fixed.powers_reached(x, first, last)
  local count = E.const("int32", 0)
  for power = first, math.min(last, 30) do
    count = count + E.cast(E.le(1 << power, x), "int32")
  end
  return count
end

---@param x Operand float32
---@return Expr # int32, rounded half away from zero
function fixed.nearest(x)
  local real = E.tame(x)
  local whole = E.cast(real, "int32")
  local rest = real - E.cast(whole, "float32")
  return whole + E.cast(rest + rest, "int32")
end

---@param real number
---@param integer_bits integer
---@return integer
local function constant(real, integer_bits)
  return fixed.round(real * 2.0 ^ (31 - integer_bits)) --[[@as integer]]
end

---Four terms of the series around -1/8.
---@param x Expr from -1/4 up to 0, with no integer bits
---@return Expr
local function small_exp(x)
  local at_centre, distance = constant(math.exp(-1 / 8), 0), x + constant(1 / 8, 0)
  local square = fixed.product(distance, distance)
  local higher = fixed.halved(fixed.product(square, square), 2) + fixed.product(square, distance)
  local curve = fixed.halved(fixed.product(higher, constant(1 / 3, 0)) + square, 1)
  return fixed.product(distance + curve, at_centre) + at_centre
end

---@param x Expr not positive
---@param integer_bits integer at most 5
---@return Expr with no integer bits
function fixed.exp(x, integer_bits)
  local point = 31 - integer_bits
  local quarter = 1 << point - 2
  local small = E.band(x, quarter - 1) - quarter
  local result, rest = small_exp(fixed.doubled(small, integer_bits)), small - x
  for power = -2, integer_bits - 1 do
    local smaller = fixed.product(result, constant(math.exp(-2.0 ^ power), 0))
    result = E.where(E.eq(E.band(rest, 1 << point + power), 0), result, smaller)
  end
  return E.where(E.eq(x, 0), HIGHEST, result)
end

---Three of Newton's steps.
---@param x Expr from 0 to 1, with no integer bits
---@return Expr 2 / (1 + x), with two
function fixed.two_over_one_plus(x)
  local half = fixed.shifted_right(x, 1) + constant(1 / 2, 0)
  local guess = fixed.product(half, constant(-32 / 17, 2)) + constant(48 / 17, 2)
  for _ = 1, 3 do
    local miss = constant(1, 2) - fixed.product(half, guess)
    guess = guess + fixed.product(guess, miss) * 4
  end
  return guess
end

---@param x Expr with four integer bits, like the next
---@return Expr with none
function fixed.logistic(x)
  local upper = fixed.doubled(fixed.two_over_one_plus(fixed.exp(E.neg(E.abs(x)), 4)), 1)
  return E.where(E.eq(x, 0), constant(1 / 2, 0), E.where(E.lt(0, x), upper, HIGHEST - upper))
end

---@param x Expr
---@return Expr
function fixed.tanh(x)
  local size = fixed.doubled(fixed.two_over_one_plus(fixed.exp(E.neg(E.abs(x)), 5)) - constant(1, 2), 2)
  return E.where(E.eq(x, 0), 0, E.where(E.lt(x, 0), -size, size))
end

---A quotient of polynomials around the fourth root of 1/2.
---@param x Operand from 1 up, with 12 integer bits
---@return Expr with 5
function fixed.log(x)
  local root_half, fourth_root, times = constant(math.sqrt(1 / 2), 0), 2 ^ (1 / 4), fixed.product
  local whole = fixed.powers_reached(x, 20, 30)
  local normal = fixed.shifted_left(x, 11 - whole)
  local is_high = E.le(fixed.shifted_left(1 << 19, whole), times(x, root_half))
  local rest = E.where(is_high, normal, fixed.doubled(times(normal, root_half), 1))
  local octaves = whole * constant(1, 6)
    + E.where(is_high, E.const("int32", constant(3 / 4, 6)), constant(1 / 4, 6))
  local centre = constant(1 / fourth_root, 0)
  local mean, distance = fixed.shifted_right(rest + centre + 1, 1), (rest - centre) * 2
  local square = times(distance, distance)
  local above = times(distance, rest) + times(times(distance, square), constant(11 / 240 * fourth_root, 0))
  local bend = distance
    + times(square, constant(fourth_root / 20, 0))
    + constant(2 / fourth_root - fourth_root, 0)
  local below = times(mean, bend) + times(distance, constant(fourth_root / 4, 0))
  local quotient = times(fixed.halved(above, 6), fixed.doubled(fixed.two_over_one_plus(below), 1))
  return fixed.doubled(times(octaves, constant(math.log(2), 0)) + quotient, 1)
end

---Five of Newton's steps.
---@param x Operand not negative
---@return Expr multiplier
---@return Expr places 1 / sqrt(x) is multiplier / 2^(31 + places)
function fixed.inverse_root(x)
  local pairs_of_bits = fixed.shifted_right(fixed.powers_reached(x, 1, 30) + 1, 1) -- 14 from 2^27 to 2^29
  local normal = fixed.shifted_left(
    fixed.shifted_right(x, E.max(pairs_of_bits - 14, 0) * 2),
    E.max(14 - pairs_of_bits, 0) * 2
  )
  local half, root = fixed.halved(fixed.shifted_right(normal, 1), 1), E.const("int32", constant(1, 3))
  for _ = 1, 5 do
    local cube = fixed.doubled(fixed.product(fixed.product(root, root), root), 6)
    root = fixed.doubled(fixed.product(root, constant(3 / 2, 3)) - fixed.product(half, cube), 3)
  end
  local places, is_small = pairs_of_bits - 3, E.le(x, 1)
  root = fixed.shifted_left(fixed.product(root, constant(math.sqrt(1 / 2), 0)), E.max(-places, 0))
  return E.where(is_small, HIGHEST, root), E.max(places, 0)
end

return fixed
