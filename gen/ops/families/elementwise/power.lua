-- Raising to a power. The C library's pow has no vector form, so a constant exponent avoids it.
local E = require("ir.expr")
local common = require("ops.common")
local dtypes = require("ir.dtypes")

local power = {}

-- The rounding error of the forms below grows with the exponent, by about one last place for each unit.
local LARGEST_EXPONENT = 16

---@param x Operand
---@param exponent integer 1 or more
---@return Operand
local function by_squaring(x, exponent)
  if exponent == 1 then
    return x
  end
  local half = by_squaring(x, exponent // 2)
  return exponent % 2 == 0 and half * half or half * half * x
end

---e^(exponent log x), with the rounding errors of the logarithm and of the product put back.
---@param x Operand
---@param exponent number not an integer
---@return Expr
local function by_logarithm(x, exponent)
  local logarithm = E.log(x)
  local product = logarithm * exponent
  local lost = E.fma(x / E.exp(logarithm) - 1, exponent, E.fma(logarithm, exponent, -product))
  -- Only at zero and at the ends of the range is the estimate large or NaN, and then it means nothing.
  return E.exp(product) * (1 + E.where(E.lt(E.abs(lost), 0x1p-10), lost, 0))
end

---@param x Operand a float
---@param exponent number
---@return Operand? nil if the exponent has no form of its own
local function with_constant(x, exponent)
  local whole = math.tointeger(exponent)
  if exponent ~= exponent or exponent > LARGEST_EXPONENT or exponent < -LARGEST_EXPONENT then
    return nil
  elseif whole == 0 then
    return E.const(x.dtype, 1)
  elseif whole == -1 then
    return 1 / x
  elseif whole and whole < 0 then
    -- The reciprocal of a power that overflows may still be a denormal.
    local product = by_squaring(x, -whole)
    return E.where(E.eq(E.abs(product), math.huge), by_squaring(1 / x, -whole), 1 / product)
  elseif whole then
    return by_squaring(x, whole)
  end
  -- IEEE 754 gives a fractional power of -0 or -infinity no sign, unlike a square root.
  local base = E.where(E.eq(x, -math.huge), math.huge, x)
  if math.abs(exponent) == 0.5 then
    local root = E.abs(E.sqrt(base))
    return exponent > 0 and root or 1 / root
  end
  return dtypes[x.dtype].compute == "float32" and by_logarithm(base, exponent) or nil
end

---@param y View
---@return number? its only value, if that is known
local function single_value(y)
  local single = y:unbroadcast()
  local value = y:is_constant() and single:count() == 1 and common.value(single, "exponent") or nil
  -- Lua reads the upper half of uint64 as negative.
  return value and not (y.dtype == "uint64" and value < 0) and value or nil
end

---@param x View
---@param y View of any numeric type
---@return Operand in a type that holds x's
function power.raise(x, y)
  local exponent = common.is_float(x) and single_value(y)
  local quick = exponent and with_constant(x, exponent)
  if quick then
    return quick
  elseif dtypes[x.dtype].compute == dtypes[y.dtype].compute then
    return E.pow(x, y)
  end
  local wide = (common.is_float(x) or common.is_float(y)) and "float64" or dtypes[y.dtype].kind .. "64"
  return E.pow(E.cast(x, wide), E.cast(y, wide))
end

return power
