-- Lowers a typed source graph to the core, unless the lowering that annotated it still holds.
local graph = require("ir.graph")
local lower_model = require("ops.lowering.model")
local source_graph = require("ir.source")

---@param typed TypedGraph after its passes, and of no further use
---@param observer Observer?
---@return Entry without what later passes add
---@return Finding[] problems
return function(typed, observer)
  local entry, problems = typed.entry, typed.problems
  if not problems[1] and (observer or not entry) then
    entry, problems = lower_model(typed, observer)
  end
  ---@cast entry Entry
  entry.settings, entry.plans, entry.source_nodes = typed.settings, typed.plans, typed.users
  -- From here on there are only the user's nodes.
  for _, facts in ipairs(typed.facts) do
    facts.node = source_graph.user_of(facts.node)
  end
  for _, node in ipairs(graph.flatten(entry.nodes)) do
    if (node.kind == "matmul" or node.geometry) and node.origin.has_exact_sums then
      node.is_exact = true
    end
  end
  return entry, problems
end
