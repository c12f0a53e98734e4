-- Elementwise arithmetic and mathematical functions.
local E = require("ir.expr")
local common = require("ops.common")
local dtypes = require("ir.dtypes")
local elementwise = require("ops.elementwise")
local list = require("base.list")
local power = require("ops.power")
local registry = require("ops.registry")

local define = registry.family("Arithmetic")

define("Add", elementwise.binary("NT", E.add))
define("Sub", elementwise.binary("NT", E.sub))
define("Mul", elementwise.binary("NT", E.mul))
define("Div", elementwise.binary("NT", E.div, "Integers round towards zero, and give 0 when divided by 0."))
define(
  "Pow",
  elementwise.binary("NN", power.raise, "Scalar, unless the exponent is one constant from -16 to 16.")
)

define("Mod", {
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
  define(name, {
    inputs = "Nt+",
    lower = function(b, _, ...)
      return combined(b, combine, { ... })
    end,
  })
end

define("Mean", {
  inputs = "Ft+",
  lower = function(b, _, ...)
    return combined(b, E.add, { ... }) / select("#", ...)
  end,
})

for name in ("Abs Neg"):gmatch("%S+") do
  define(name, elementwise.operator("N", E[name:lower()]))
end

for name in ("Ceil Exp Floor Log Round Sqrt"):gmatch("%S+") do
  define(name, elementwise.operator("F", E[name:lower()]))
end

for name in ("Acos Acosh Asin Asinh Atan Atanh Cos Cosh Sin Sinh Tan"):gmatch("%S+") do
  define(name, elementwise.operator("F", E[name:lower()], "Scalar, from the C library."))
end

define("Erf", {
  inputs = "N",
  lower = function(_, _, x)
    return elementwise.on_reals(x, E.erf)
  end,
})

define("Expm1", elementwise.operator("F", elementwise.exp_minus_one))
define("Log1p", elementwise.operator("F", elementwise.log_one_plus))

define("Reciprocal", {
  inputs = "F",
  lower = function(_, _, x)
    return 1 / x
  end,
})

define("Sign", {
  inputs = "N",
  lower = function(_, _, x)
    local not_positive = dtypes[x.dtype].kind == "uint" and x or E.where(E.lt(x, 0), E.const(x.dtype, -1), x)
    return E.where(E.lt(0, x), 1, not_positive)
  end,
})
