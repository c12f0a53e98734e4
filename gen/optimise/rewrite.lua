-- The rewrite engine. A rule matches nodes by kind, and gives one replacement or an edit of several nodes.
-- The engine keeps the use lists, and each node's memory of the user's nodes and of the rules applied.
local Uses = require("optimise.uses")
local graph = require("ir.graph")
local list = require("base.list")

---A rule that gives a node may also give earlier nodes that it absorbs, and is then tried on its result. The
---nodes of an edit keep the provenance that the rule gave them.
---@class Rule
---@field name string as the manifest lists it
---@field exact boolean whether the outputs keep their bits; --exact turns the others off
---@field kinds string[]
---@field forwards boolean? it sees producers before their consumers, and not the other way round
---@field shares boolean? a node that it absorbs stays for as long as others read its result
---@field rewrite fun(node: Node, uses: Uses, entry: Entry): (Node|Edit)?, ...: Node?

local rewrite = {}

---@param replacement Node
---@param replaced Node[]
---@param rule string?
---@return Node replacement with their provenance
function rewrite.inherit(replacement, replaced, rule)
  local sources, rules = graph.provenance(replaced)
  replacement.sources = sources
  replacement.rules = list.unique(list.join(rules, { rule }, replacement.rules or {}))
  return replacement
end

---@param rule Rule
---@param node Node
---@param uses Uses
---@param entry Entry
local function exhaust(rule, node, uses, entry)
  while list.index_of(rule.kinds, node.kind) and (rule.exact or not node.is_exact) do
    local results = { rule.rewrite(node, uses, entry) }
    local result, absorbed = results[1], list.slice(results, 2)
    if not (result and result.kind) then
      return result and uses:edit(result --[[@as Edit]])
    end
    ---@cast result Node
    uses:replace(node, { rewrite.inherit(result, list.join(absorbed, { node }), rule.name) })
    for _, earlier in ipairs(absorbed) do
      if not rule.shares or uses:reader_count(earlier.output.tensor) == 0 then
        uses:replace(earlier, {})
      end
    end
    node = result
  end
end

---Applies a rule wherever it matches.
---@param entry Entry
---@param rule Rule
function rewrite.apply(entry, rule)
  if entry.settings.exact and not rule.exact then
    return
  end
  entry.rules[rule.name] = rule
  local uses, nodes = Uses.of(entry), graph.flatten(entry.nodes)
  for index = 1, #nodes do
    local node = uses:latest_form(nodes[rule.forwards and index or #nodes + 1 - index])
    if node then
      exhaust(rule, node, uses, entry)
    end
  end
  uses:write_back()
end

---@param rule Rule
---@return fun(entry: Entry)
function rewrite.pass(rule)
  return function(entry)
    rewrite.apply(entry, rule)
  end
end

return rewrite
