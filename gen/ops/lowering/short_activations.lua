-- arithmetic=approximate: activations take polynomials that are only as accurate as bfloat16.
local E = require("ir.expr")
local knobs = require("options.knobs")
local primitives = require("ir.expr.primitives")
local registry = require("ops.registry")

local short_activations = {}

short_activations.RULE = { name = "short_activations", exact = false }

---@param expr Expr
---@param args Expr[]
---@return Expr?
local function shortened(expr, args)
  local short = "short_" .. expr.op
  return primitives[short] and expr.dtype == "float32" and E[short](args[1]) or nil
end

---@param b Builder
---@param node SourceNode
---@param result Operand what the node's lowering gave
---@return Operand
function short_activations.result(b, node, result)
  local is_activation = registry.of(node).class == "activation"
  if not (is_activation and b.settings and knobs.of(b.settings, node).arithmetic == "approximate") then
    return result
  end
  local short = E.substitute(E.of(result), shortened)
  if short == E.of(result) then
    return result
  end
  b.rule = short_activations.RULE.name
  return short
end

return short_activations
