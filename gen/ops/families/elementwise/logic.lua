-- Comparisons, logic, bitwise operations and choice.
local E = require("ir.expr")
local codes = require("ir.expr.codes")
local common = require("ops.common")
local dtypes = require("ir.dtypes")
local elementwise = require("ops.elementwise")
local registry = require("ops.registry")

local define = registry.family("Logic and comparison")

---@param compare fun(x: Value, y: Value): Expr
---@return fun(x: Value, y: Value): Expr
local function swapped(compare)
  return function(x, y)
    return compare(y, x)
  end
end

define("Equal", "abrupt", elementwise.binary("AT", E.eq))
define("Less", "abrupt", elementwise.binary("NT", E.lt))
define("Greater", "abrupt", elementwise.binary("NT", swapped(E.lt)))
define("LessOrEqual", "abrupt", elementwise.operator("NT", E.le))
define("GreaterOrEqual", "abrupt", elementwise.operator("NT", swapped(E.le)))

for name, op in pairs({ And = E.band, Or = E.bor, Xor = E.bxor }) do
  define(name, "logic", elementwise.binary("BT", op))
  define("Bitwise" .. name, "logic", elementwise.operator("IT", op))
end
define("Not", "logic", elementwise.operator("B", E.bnot))
define("BitwiseNot", "logic", elementwise.operator("I", E.bnot))

define("BitShift", "logic", {
  inputs = "IT",
  attributes = { direction = { type = "string", required = true, choices = { "LEFT", "RIGHT" } } },
  note = "A shift by a negative amount, or by the type's width or more, shifts every bit out.",
  lower = function(_, node, x, places)
    local shift = node.direction == "LEFT" and E.shl or E.shr
    if dtypes[x.dtype].kind == "uint" then
      return shift(x, places)
    end
    local function unsigned_shift(bits)
      return E.cast(shift(E.cast(bits, "u" .. x.dtype), E.cast(places, "u" .. x.dtype)), x.dtype)
    end
    -- Zeros shifted into the complement are copies of the sign bit.
    return shift == E.shr and E.where(E.lt(x, 0), E.bnot(unsigned_shift(E.bnot(x))), unsigned_shift(x))
      or unsigned_shift(x)
  end,
})

define("Where", "logic", elementwise.operator("BAT", E.where, { scores = "chosen", takes_codes = true }))

---@param x View of a float type, which may be a storage type
---@return Operand
local function real(x)
  local kind = (dtypes[x.dtype].encoding or dtypes[x.dtype]).kind
  common.check(kind == "float", "input 0 is %s but must be a float type", x.dtype)
  return codes.cast(x, dtypes[x.dtype].encoding and "float32" or x.dtype)
end

define("IsNaN", "logic", {
  inputs = "A",
  takes_codes = true,
  lower = function(_, _, x)
    return E.is_nan(real(x))
  end,
})

define("IsInf", "logic", {
  inputs = "A",
  takes_codes = true,
  attributes = { detect_negative = 1, detect_positive = 1 },
  lower = function(b, node, x)
    local negative, positive = node.detect_negative ~= 0, node.detect_positive ~= 0
    local value = real(x)
    if negative and positive then
      return E.eq(E.abs(value), math.huge)
    elseif negative or positive then
      return E.eq(value, positive and math.huge or -math.huge)
    end
    return b:fill("bool", x.shape, 0)
  end,
})
