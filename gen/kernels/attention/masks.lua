-- Whether a score is its product plus masks, so that the masks alone tell which keys have no weight.
local E = require("ir.expr")
local list = require("base.list")

-- With queries and keys up to 2^12 and heads up to 2^10, a scaled product stays within 2^40. A mask of
-- -2^100 then leaves nothing of it.
local LARGEST_GAIN = 1 << 6

---@param expr Expr
---@return boolean
local function has_product(expr)
  return list.find_by(E.walk(expr), "op", "result") ~= nil
end

---@param expr Expr
---@param gain number of the product
---@return number? the most that this multiplies it by, if it only scales or caps it
local function gain_of(expr, gain)
  local first, second = table.unpack(expr.args)
  if expr.op == "mul" and first.value then
    first, second = second, first
  end
  local inner = first and gain_of(first, gain)
  local factor = expr.op == "tanh" and 1
    or expr.op == "mul" and second.value
    or expr.op == "div" and second.value and 1 / second.value
  return expr.op == "result" and gain or inner and factor and inner * math.abs(factor) or nil
end

---@param expr Expr
---@param gain number
---@return boolean
local function is_masked_product(expr, gain)
  if not has_product(expr) or (gain_of(expr, gain) or math.huge) <= LARGEST_GAIN then
    return true
  end
  local varying = list.filter(expr.args, has_product)
  local adds = expr.op == "add" and #varying == 1 or expr.op == "where" and varying[1] ~= expr.args[1]
  return adds and list.all(varying, function(arg)
    return is_masked_product(arg, gain)
  end)
end

---@param node Node of attention
---@return boolean
return function(node)
  local gain = gain_of(node.key, 1)
  return gain ~= nil and E.views(node.score)[1] ~= nil and is_masked_product(node.score, gain)
end
