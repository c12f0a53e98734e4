-- arithmetic=approximate: activations take polynomials that are only as accurate as bfloat16.
local E = require("ir.expr")
local knobs = require("options.knobs")
local list = require("base.list")
local primitives = require("ir.expr.primitives")
local registry = require("ops.registry")

local short_activations = {}

short_activations.RULE = { name = "short_activations", exact = false }

---@param root Expr
---@return Expr
local function shortened(root)
  local made = {}
  for _, expr in ipairs(E.walk(root)) do
    local args, short = list.pick(made, expr.args), "short_" .. expr.op
    made[expr] = primitives[short] and expr.dtype == "float32" and E[short](args[1])
      or E.with_args(expr, args)
  end
  return made[root]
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
  local short = shortened(E.of(result))
  if short == E.of(result) then
    return result
  end
  b.rule = short_activations.RULE.name
  return short
end

return short_activations
