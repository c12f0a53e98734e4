-- What the elementwise families share: the forms of their declarations, and real functions of integers.
local E = require("ir.expr")
local common = require("ops.common")
local registry = require("ops.registry")
local view = require("ir.view")

local elementwise = {}

---@param inputs string as in Operator
---@param formula fun(...: View): Operand
---@param more table<string, any>? its note and its own traits
---@return Operator with no attributes
function elementwise.operator(inputs, formula, more)
  local operator = more or {}
  operator.inputs = inputs
  function operator.lower(_, _, ...)
    return formula(...)
  end
  return operator
end

---Before opset 7 only the second operand broadcasts, on request, and from an axis of the model's choice.
---@param b Builder
---@param node Call
---@param x View
---@param y View
---@return View
local function aligned(b, node, x, y)
  if node.opset >= 7 then
    common.check(not (node.broadcast or node.axis), "the attributes broadcast and axis ended with opset 6")
    return y
  elseif (node.broadcast or 0) == 0 then
    local fitted = b.fitted(y, x.shape)
    common.check(fitted, "its shapes differ, which needs broadcast=1 before opset 7")
    return fitted --[[@as View]]
  elseif node.axis then
    local first = common.axis(node.axis, #x.shape)
    local fits = first + #y.shape - 1 <= #x.shape
    common.check(fits, "%s does not fit %s from axis %d", y.shape, x.shape, node.axis)
    y = y:align(first, #x.shape)
  end
  return y:broadcast(x.shape)
end

---An operator of two operands that is older than NumPy's broadcasting in ONNX.
---@param inputs string
---@param formula fun(x: View, y: View): Operand
---@param more table<string, any>? its note and its own traits
---@return Operator
function elementwise.binary(inputs, formula, more)
  local operator = elementwise.operator(inputs, formula, more)
  operator.attributes = { broadcast = registry.optional("int"), axis = registry.optional("int") }
  function operator.lower(b, node, x, y)
    y = aligned(b, node, x, y)
    local result = formula(x, y)
    -- A formula may have no need of an operand, whose shape still counts.
    return b:map(E.cast(result, result.dtype == "bool" and "bool" or E.of(x).dtype), {
      shape = view.common_shape({ x.shape, y.shape }),
    })
  end
  return operator
end

---Integers go through float64, and the result is rounded towards zero.
---@param x Operand
---@param formula fun(real: Operand): Operand
---@return Operand
function elementwise.on_reals(x, formula)
  return common.is_float(x) and formula(x) or E.cast(formula(E.cast(x, "float64")), x.dtype)
end

---e^x - 1 without the cancellation near 0.
---@param x Operand not positive
---@return Expr
function elementwise.negative_exp_minus_one(x)
  local tangent = E.tanh(x * 0.5)
  return (tangent + tangent) / (1 - tangent)
end

---The same for either sign.
---@param x Operand
---@return Expr
function elementwise.exp_minus_one(x)
  local mirrored = elementwise.negative_exp_minus_one(E.neg(E.abs(x)))
  -- This near 0 the result is x even in float64, and halving x could lose it.
  return E.where(E.lt(E.abs(x), 0x1p-60), x, E.where(E.lt(x, 0), mirrored, -mirrored * E.exp(x)))
end

---log(1 + x), also where that sum would round x away.
---@param x Operand
---@return Expr
function elementwise.log_one_plus(x)
  local sum = 1 + x
  -- The ratio makes up for the sum's rounding.
  return E.where(E.bor(E.eq(sum, 1), E.eq(x, math.huge)), x, E.log(sum) * (x / (sum - 1)))
end

return elementwise
