-- The nodes that a rewrite puts into the source graph. Each stands in for a node of the user's.
local list = require("base.list")
local registry = require("ops.registry")
local source_graph = require("ir.source")

local stand_ins = {}

---A lowering for one node alone, which may rely on the shapes that its rule has seen.
---@alias Recipe fun(b: Builder, ...: View): Operand

registry.family("Rewrites", registry.INTERNAL)("Recipe", "mixing", {
  inputs = "a+",
  attributes = { recipe = registry.required("other") },
  lower = function(b, node, ...)
    return node.recipe(b, ...)
  end,
})

---@param node SourceNode
---@return boolean
function stand_ins.is_recipe(node)
  return node.domain == registry.INTERNAL and node.op == "Recipe"
end

---@param node SourceNode
---@param changes table<string, any> fields of a SourceNode, or a `recipe` in place of the operator
---@return SourceNode
function stand_ins.new(node, changes)
  local made = list.changed(node, changes) --[[@as SourceNode|{ recipe: Recipe? }]]
  made.user, made.recipe = source_graph.user_of(node), nil
  if changes.recipe then
    made.op, made.domain = "Recipe", registry.INTERNAL
    made.attributes = { recipe = { type = "other", value = changes.recipe } }
  end
  return made
end

return stand_ins
