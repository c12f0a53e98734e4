-- The rewrite engine. A rule matches nodes by kind and gives a replacement, which may absorb earlier nodes.
-- The engine keeps the use lists, and each node's memory of the user's nodes and of the rules applied.
local Uses = require("optimise.uses")
local graph = require("ir.graph")
local list = require("base.list")

---@class Rule
---@field name string as the manifest lists it
---@field exact boolean whether the outputs keep their bits; --exact turns the others off
---@field kinds string[]
---@field forwards boolean? it sees producers before their consumers, and not the other way round
---@field shares boolean? a node that it absorbs stays for as long as others read its result
---@field rewrite fun(node: Node, uses: Uses): Node?, ...: Node? the replacement, and nodes that it absorbs

local rewrite = {}

---@param rule Rule
---@param node Node
---@param uses Uses
---@return Node
local function exhaust(rule, node, uses)
  while list.index_of(rule.kinds, node.kind) and (rule.exact or not node.is_exact) do
    local results = { rule.rewrite(node, uses) }
    local replacement, absorbed = results[1], list.slice(results, 2)
    if not replacement then
      break
    end
    local sources, rules = graph.provenance(list.join(absorbed, { node }))
    replacement.rules = list.unique(list.join(rules, { rule.name }, replacement.rules or {}))
    replacement.sources = sources
    uses:replace(node, replacement)
    for _, earlier in ipairs(absorbed) do
      if not rule.shares or uses:reader_count(earlier.output.tensor) == 0 then
        uses:remove(earlier)
      end
    end
    node = replacement
  end
  return node
end

---Applies a rule wherever it matches.
---@param program Program
---@param rule Rule
function rewrite.apply(program, rule)
  if program.settings.exact and not rule.exact then
    return
  end
  program.rules[rule.name] = rule
  local uses, nodes, latest = Uses.of(program), graph.flatten(program.nodes), {}
  for index = 1, #nodes do
    local node = nodes[rule.forwards and index or #nodes + 1 - index]
    latest[node] = uses.block[node] and exhaust(rule, node, uses)
  end
  program.nodes = graph.rebuild_backwards(program.nodes, function(node)
    return uses.block[latest[node]] and latest[node]
  end)
end

return rewrite
