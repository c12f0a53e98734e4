-- Elementwise arithmetic and mathematical functions.
local E = require("ir.expr")
local common = require("ops.common")
local dtypes = require("ir.dtypes")
local elementwise = require("ops.elementwise")
local list = require("base.list")
local power = require("ops.families.elementwise.power")
local registry = require("ops.registry")

local define = registry.family("Arithmetic")

for name, kind in pairs({ Add = "sum", Mul = "product" }) do
  local traits = { arithmetic = kind, commutes = true, is_affine = true }
  define(name, "arithmetic", elementwise.binary("NT", E[name:lower()], traits))
end
define("Sub", "arithmetic", elementwise.binary("NT", E.sub, { arithmetic = "sum" }))

define(
  "Div",
  "arithmetic",
  elementwise.binary("NT", E.div, {
    note = "Integers round towards zero, and give 0 when divided by 0.",
    arithmetic = "quotient",
    last_bits = function()
      return 2
    end,
  })
)

define(
  "Pow",
  "abrupt",
  elementwise.binary("NN", power.raise, {
    note = "Scalar, unless the exponent is one constant from -16 to 16.",
    precision = "black",
    scores = "kept",
    last_bits = function(node, value_of)
      local exponent = value_of(node.inputs[2])
      return not (exponent and exponent >= 0 and exponent % 1 == 0) and 1 or nil
    end,
  })
)

define("Mod", "abrupt", {
  inputs = "NT",
  attributes = { fmod = registry.choice(0, 1) },
  note = "Scalar on floats. Integers give 0 when divided by 0.",
  lower = function(_, node, x, y)
    local is_floored_float = node.fmod == 0 and common.is_float(x)
    common.check(node.opset >= 28 or not is_floored_float, "on floats it needs fmod=1 before opset 28")
    local remainder = E.rem(x, y)
    if node.fmod == 1 or dtypes[x.dtype].kind == "uint" then
      return remainder
    end
    local opposes_divisor = E.where(E.lt(y, 0), E.lt(0, remainder), E.lt(remainder, 0))
    if is_floored_float then -- A zero takes the divisor's sign too.
      local zero = E.abs(remainder)
      remainder = E.where(E.eq(remainder, 0), E.where(E.lt(y, 0), -zero, zero), remainder)
    end
    return E.where(opposes_divisor, remainder + y, remainder)
  end,
})

-- One expression over thousands of inputs would take quadratic time to fuse, and too much stack to call.
-- Sums that start alike, as those of densely connected layers do, share their first partial results.
local MOST_OPERANDS = 32

---@param b Builder
---@param combine fun(x: Value, y: Value): Expr
---@param operands View[]
---@return Operand
local function combined(b, combine, operands)
  local result = operands[1] --[[@as Operand]]
  for index, operand in ipairs(list.slice(operands, 2)) do
    result = combine(index % MOST_OPERANDS == 0 and b:map_once(result) or result, operand)
  end
  return result
end

for name, combine in pairs({ Sum = E.add, Max = E.max, Min = E.min }) do
  define(name, "smooth", {
    inputs = "Nt+",
    scores = combine == E.add and "mixed" or "chosen",
    lower = function(b, _, ...)
      return combined(b, combine, { ... })
    end,
  })
end

define("Mean", "smooth", {
  inputs = "Ft+",
  scores = "chosen",
  lower = function(b, _, ...)
    return combined(b, E.add, { ... }) / select("#", ...)
  end,
})

define("Abs", "smooth", elementwise.operator("N", E.abs, { scores = "kept" }))
define("Neg", "smooth", elementwise.operator("N", E.neg))
define("Sqrt", "abrupt", elementwise.operator("F", E.sqrt, { scores = "kept" }))
define("Log", "abrupt", elementwise.operator("F", E.log, { precision = "black" }))
define("Log1p", "smooth", elementwise.operator("F", elementwise.log_one_plus))
-- With it, arithmetic finds every way to write out a softmax or a sigmoid.
define("Exp", "smooth", elementwise.operator("F", E.exp, { last_bits = "blurred", scores = "made" }))
define("Expm1", "smooth", elementwise.operator("F", elementwise.exp_minus_one))

for name in ("Ceil Floor Round"):gmatch("%S+") do
  define(name, "abrupt", elementwise.operator("F", E[name:lower()]))
end

define("Sin", "smooth", elementwise.operator("F", E.sin))
define("Cos", "smooth", elementwise.operator("F", E.cos))

local FROM_LIBRARY = { abrupt = "Acos Acosh Asin Atanh", smooth = "Asinh Atan Cosh Sinh Tan" }
for class, names in pairs(FROM_LIBRARY) do
  for name in names:gmatch("%S+") do
    define(name, class, elementwise.operator("F", E[name:lower()], { note = "Scalar, from the C library." }))
  end
end

-- An activation, because exporters write a GELU with it.
define("Erf", "activation", {
  inputs = "N",
  lower = function(_, _, x)
    return elementwise.on_reals(x, E.erf)
  end,
})

define("Reciprocal", "abrupt", {
  inputs = "F",
  lower = function(_, _, x)
    return 1 / x
  end,
})

define("Sign", "abrupt", {
  inputs = "N",
  lower = function(_, _, x)
    local not_positive = dtypes[x.dtype].kind == "uint" and x or E.where(E.lt(x, 0), E.const(x.dtype, -1), x)
    return E.where(E.lt(0, x), 1, not_positive)
  end,
})
