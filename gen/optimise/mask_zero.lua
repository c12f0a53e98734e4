-- mask_zero: a choice between a value and +0 is a bitwise AND with the mask. Unlike a product with the mask,
-- it clears infinities and NaNs too. The rules for masks leave such choices.
local E = require("ir.expr")
local graph = require("ir.graph")
local list = require("base.list")
local mask_put_to_where = require("source.masks.mask_put_to_where")
local registry = require("ops.registry")
local rules = require("source.masks.rules")

local is_zero = mask_put_to_where.is_zero

---@param entry Entry
return function(entry)
  entry.rules.mask_zero = rules.get("mask_zero")
  for _, node in ipairs(rules.is_on(entry.settings, "mask_zero") and graph.flatten(entry.nodes) or {}) do
    local origin = node.kind == "map" and node.expr.op == "where" and node.origin
    if origin and (origin.op == "Where" or registry.of(origin).class == "scatter") then
      local mask, chosen, other = table.unpack(node.expr.args)
      local kept = is_zero(chosen.value) and E.keep(E.bnot(mask), other)
        or is_zero(other.value) and E.keep(mask, chosen)
      if kept then
        node.expr, node.rules = kept, list.unique(list.join(node.rules or {}, { "mask_zero" }))
      end
    end
  end
end
