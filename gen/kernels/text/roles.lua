-- Names the operands of an expression for the part that they play in it.
local E = require("ir.expr")
local list = require("base.list")

-- For each argument of an operation, if it is constant or repeats.
local FACTORS = {
  add = { "bias", "bias" },
  sub = { false, "offset" },
  mul = { "scale", "scale" },
  div = { false, "divisor" },
  max = { "lowest", "lowest" },
  min = { "highest", "highest" },
}

---@param expr Expr
---@param place integer of an argument that is a load
---@param follows_result table<Expr, boolean>
---@return string?
local function role_in(expr, place, follows_result)
  local source, other = assert(expr.args[place].view), expr.args[3 - place]
  local is_constant = source.tensor.role == "constant"
  if expr.op == "add" and is_constant and other.op == "result" then
    return "bias"
  elseif source.tensor.purpose then
    return nil
  elseif expr.op == "add" and not is_constant and follows_result[other] then
    return "residual"
  elseif expr.op == "checked" or expr.op == "gather" then
    return "indices"
  elseif expr.op == "where" and place == 1 then
    return "mask"
  end
  local is_factor = (is_constant or source:is_broadcast()) and source.dtype ~= "int64" -- those are positions
  return is_factor and FACTORS[expr.op] and FACTORS[expr.op][place] or nil
end

---@param root Expr
---@param roles table<Tensor, string> takes them
return function(root, roles)
  local follows_result = {}
  for _, expr in ipairs(E.walk(root)) do
    follows_result[expr] = expr.op == "result"
      or list.find(expr.args, function(argument)
        return follows_result[argument]
      end) ~= nil
    if expr.op == "gather" and expr.view.tensor.role == "constant" and not expr.view.tensor.purpose then
      roles[expr.view.tensor] = "table"
    end
    for place, argument in ipairs(expr.args) do
      if argument.op == "load" then
        roles[argument.view.tensor] = roles[argument.view.tensor] or role_in(expr, place, follows_result)
      end
    end
  end
end
