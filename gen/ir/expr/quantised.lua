-- The expressions that make the integer levels of a quantised tensor, and how passes and kernels know them.
local E = require("ir.expr")
local dtypes = require("ir.dtypes")

local quantised = {}

---The purpose of the entries of a `lookup`.
quantised.TABLE = "byte_table"
---A sum with this has no fraction, and taking it away again never leaves -0.
quantised.ROUNDER = 1.5 * 2 ^ 23

---@param dtype string
---@return boolean
function quantised.is_byte(dtype)
  return dtype == "uint8" or dtype == "int8"
end

---@param x Value int32
---@param dtype string a narrower integer
---@return Expr the nearest value of that type
function quantised.saturated(x, dtype)
  return E.cast(E.clamp(x, dtypes[dtype].lowest, dtypes[dtype].highest), dtype)
end

---@param expr Expr
---@return Expr? x of which it is `saturated`
function quantised.unsaturated(expr)
  local type, upper = dtypes[expr.dtype], expr.op == "cast" and expr.args[1]
  if not (upper and upper.dtype == "int32" and upper.op == "min" and upper.args[1].value == type.highest) then
    return nil
  end
  local lower = upper.args[2]
  return lower.op == "max" and lower.args[1].value == type.lowest and lower.args[2] or nil
end

---@param steps Value float32, as `tame` leaves it
---@param zero Value int32
---@param dtype string of at most 16 bits
---@return Expr the steps rounded half to even, counted from the zero point, and saturated
function quantised.level(steps, zero, dtype)
  local whole = E.nearest(steps)
  return quantised.saturated(E.of(zero).value == 0 and whole or whole + zero, dtype)
end

---@param expr Expr
---@return Expr? steps of which it is the `level`
---@return Expr zero
function quantised.parts(expr)
  local whole, zero = quantised.unsaturated(expr), E.const("int32", 0)
  if whole and whole.op == "add" then
    whole, zero = whole.args[1], whole.args[2]
  end
  return whole and whole.op == "nearest" and whole.args[1] or nil, zero
end

---@param x Expr
---@param high number
---@param low number what that lacks of a divisor's reciprocal
---@return Expr
function quantised.quotient(x, high, low)
  return E.fma(x, high, x * low)
end

---@param expr Expr
---@return number? high of which it is a `quotient`
---@return number low
function quantised.reciprocal(expr)
  local x, high, rest = table.unpack(expr.args)
  local low = expr.op == "fma" and rest.op == "mul" and rest.args[1] == x and rest.args[2].value
  return low and high.value or nil, low or 0
end

---@param x Operand int8 or uint8
---@return Expr the other of those types, with the lowest value for the lowest
function quantised.shifted(x)
  local is_signed = x.dtype == "int8"
  return E.cast(E.cast(x, "int32") + (is_signed and 128 or -128), is_signed and "uint8" or "int8")
end

---@param expr Expr
---@return Expr? x of which it is `shifted`
function quantised.unshifted(expr)
  local sum = expr.op == "cast" and expr.args[1]
  local x = sum and sum.op == "add" and sum.args[1].op == "cast" and sum.args[1].args[1]
  return x and quantised.is_byte(x.dtype) and quantised.shifted(x) == expr and x or nil
end

---@param entries View a uint8 constant with an element for each pattern of 8 bits
---@param byte Expr a load
---@return Expr
function quantised.lookup(entries, byte)
  return E.gather(entries:select(1, 0):broadcast(byte.view.shape), E.cast(E.cast(byte, "uint8"), "int32"))
end

---@param expr Expr
---@return View? entries of which it is a `lookup`
---@return View? bytes unless they are int8
function quantised.looked_up(expr)
  if expr.op ~= "gather" or expr.view.tensor.purpose ~= quantised.TABLE then
    return nil
  end
  return expr.view, expr.args[1].args[1].view
end

return quantised
