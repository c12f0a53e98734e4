-- mask_zero: a choice between a value and +0 is a bitwise AND with the mask. Unlike a product with the mask,
-- it clears infinities and NaNs too. It works on the core, where the other rules have left such choices.
local E = require("ir.expr")
local graph = require("ir.graph")
local list = require("base.list")
local registry = require("ops.registry")

local mask_zero = {}

---@param value number?
---@return boolean whether all of its bits are zero
function mask_zero.is_zero(value)
  return value == 0 and 1 / value > 0
end

---@param nodes Node[]
function mask_zero.apply(nodes)
  for _, node in ipairs(graph.flatten(nodes)) do
    local origin = node.kind == "map" and node.expr.op == "where" and node.origin
    if origin and (origin.op == "Where" or registry.of(origin).class == "scatter") then
      local mask, chosen, other = table.unpack(node.expr.args)
      local kept = mask_zero.is_zero(chosen.value) and E.keep(E.bnot(mask), other)
        or mask_zero.is_zero(other.value) and E.keep(mask, chosen)
      if kept then
        node.expr, node.rules = kept, list.unique(list.join(node.rules or {}, { "mask_zero" }))
      end
    end
  end
end

return mask_zero
