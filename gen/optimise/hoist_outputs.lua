-- Moves the copy to an output from the end of the graph to just after the map that it copies. The two become
-- one node in the copy's place, which would otherwise part the last step of a softmax from the rest.
local Uses = require("optimise.uses")
local list = require("base.list")

---@param program Program
return function(program)
  local uses, followers, is_hoisted = Uses.of(program), {}, {}
  for _, node in ipairs(program.nodes) do
    local is_copy = node.kind == "map" and #node.sources == 0 and node.expr.op == "load"
    local producer = is_copy
      and node.output.tensor.role == "output"
      and uses.writers[node.output.tensor].count == 1
      and uses:private_producer(node.expr.view.tensor, node)
    if producer and producer.kind == "map" then
      followers[producer], is_hoisted[node] = node, true
    end
  end
  local nodes = {}
  for _, node in ipairs(program.nodes) do
    list.extend(nodes, is_hoisted[node] and {} or { node, followers[node] })
  end
  program.nodes = nodes
end
