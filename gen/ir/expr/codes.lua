-- What the codes of the storage types mean: their conversions, as expressions made from a type's record.
-- The rest of the compiler only moves such an element, as a byte.
local E = require("ir.expr")
local constants = require("ir.constants")
local dtypes = require("ir.dtypes")
local list = require("base.list")

---What ONNX's attributes of these names ask of a conversion to a small float.
---@class CastOptions
---@field saturate integer
---@field round_mode ("up"|"down"|"nearest")?

local codes = {}

local NAN = math.abs(0 / 0)
local FRACTION_BITS, BIAS, EXPONENT_FIELD = 23, 127, 0x7f800000 -- of float32
local ROUNDING_ADDEND = { up = (1 << FRACTION_BITS) - 1, nearest = 1 << FRACTION_BITS - 1, down = 0 }

---@param format Encoding of a float
---@param code integer without a sign
---@return number
local function magnitude(format, code)
  local exponent, fraction = code >> format.fraction_bits, code % (1 << format.fraction_bits)
  local is_denormal = exponent == 0 and not format.is_power
  return (fraction / (1 << format.fraction_bits) + (is_denormal and 0 or 1))
    * 2.0 ^ ((is_denormal and 1 or exponent) - format.bias)
end

---@param dtype string a storage type
---@return number[] the value of each code, from 0
local function values_of(dtype)
  local count, format = 1 << dtypes[dtype].bits, assert(dtypes[dtype].encoding)
  return list.map(list.range(0, count - 1), function(code)
    if format.kind ~= "float" then
      return code > format.highest and code - count or code
    end
    local rest = format.is_power and code or code % (count // 2)
    local value = rest <= format.top and magnitude(format, rest)
      or rest == format.top + 1 and format.has_infinity and math.huge
    return (not value or code == format.nan) and NAN or rest == code and value or -value
  end)
end

---@param x Expr of a storage type
---@return Expr its code, as int32
function codes.number(x)
  local byte, bits = E.cast(E.bitcast(x, x.dtype, "uint8"), "int32"), dtypes[x.dtype].bits
  return bits < 8 and E.band(byte, (1 << bits) - 1) or byte
end

---@param number Expr
---@param dtype string a storage type
---@return Expr its element with that code
function codes.of_number(number, dtype)
  return E.bitcast(E.cast(number, "uint8"), "uint8", dtype)
end

---@type table<string, View>
local value_tables = {}

---@param dtype string a storage type
---@return View float32: the value of each code
function codes.values(dtype)
  value_tables[dtype] = value_tables[dtype]
    or constants.from_values(dtype .. " values", "float32", { 1 << dtypes[dtype].bits }, values_of(dtype))
  return value_tables[dtype]
end

---@param x Expr of a storage type
---@return Expr int32 or float32
local function decode(x)
  local dtype, count = dtypes[x.dtype], 1 << dtypes[x.dtype].bits
  local code = codes.number(x)
  if dtype.encoding.kind ~= "float" then
    return dtype.encoding.kind == "int" and E.bxor(code, count // 2) - count // 2 or code
  end
  return E.gather(codes.values(x.dtype):select(1, 0), code)
end

---@param x Expr float32
---@return Expr int32
local function bits_of(x)
  return E.bitcast(x, "float32", "int32")
end

---@param x Expr int32
---@param places integer
---@return Expr with zeros shifted in
local function shifted_right(x, places)
  return E.cast(E.shr(E.cast(x, "uint32"), places), "int32")
end

---@param x Expr float32
---@param format Encoding
---@param rounding CastOptions
---@return Expr the code of a power of two near its magnitude
local function power_code(x, format, rounding)
  local bits, largest = bits_of(E.abs(x)), format.top << FRACTION_BITS
  -- The least power is a denormal in float32; this gives it the bits of a normal one with a field of 0.
  local normal = bits + E.min(bits - (1 << FRACTION_BITS), 0)
  local bounded = E.clamp(normal, 0, largest)
  local code = shifted_right(bounded + ROUNDING_ADDEND[rounding.round_mode or "up"], FRACTION_BITS)
  return E.where(rounding.saturate ~= 0 and E.eq(x, x) or E.eq(bounded, normal), code, format.nan)
end

---@param x Expr float32
---@param dtype Dtype
---@param rounding CastOptions
---@return Expr the nearest code, with ties to the even one
local function float_code(x, dtype, rounding)
  local format, sign = assert(dtype.encoding), 1 << dtype.bits - 1
  local dropped = FRACTION_BITS - format.fraction_bits
  -- The code after the largest number's is the type's infinity or NaN.
  local last = format.top + (rounding.saturate == 0 and format.nan and 1 or 0)
  local size = E.min(E.abs(x), magnitude(format, last))
  local power = E.band(bits_of(E.max(size, 2.0 ^ (1 - format.bias))), EXPONENT_FIELD)
  -- Adding a float whose last place is the code's leaves the rounded count of such places in its low bits.
  local anchor = power + (dropped << FRACTION_BITS)
  local places = bits_of(size + E.bitcast(anchor, "int32", "float32")) - anchor
  local code = places + shifted_right(power, dropped) - (BIAS + 1 - format.bias << format.fraction_bits)
  local signed = E.bor(code, E.band(shifted_right(bits_of(x), 32 - dtype.bits), sign))
  signed = format.nan == sign and E.where(E.eq(code, 0), 0, signed) or signed
  return E.where(E.eq(x, x), signed, format.nan or 0)
end

---@param x Expr not of a storage type
---@param dtype Dtype
---@param rounding CastOptions
---@return Expr int32
local function encode(x, dtype, rounding)
  local format = assert(dtype.encoding)
  if format.kind == "float" then
    local single = E.cast(x.dtype ~= "float32" and dtypes[x.dtype].bytes >= 4 and E.sticky(x) or x, "float32")
    return format.is_power and power_code(single, format, rounding) or float_code(single, dtype, rounding)
  end
  return E.band(E.cast(x, "int32"), (1 << dtype.bits) - 1)
end

---As E.cast, for the storage types too. A small integer takes the low bits of the int32.
---@param x Value
---@param dtype string
---@param rounding CastOptions? by default, ONNX's
---@return Expr
function codes.cast(x, dtype, rounding)
  local expr = E.of(x, dtype)
  if E.stored_dtype(expr) == dtype then
    return expr
  end
  expr = dtypes[expr.dtype].encoding and decode(expr) or expr
  if not dtypes[dtype].encoding then
    return E.cast(expr, dtype)
  end
  return codes.of_number(encode(expr, dtypes[dtype], rounding or { saturate = 1 }), dtype)
end

return codes
