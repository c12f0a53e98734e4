-- The rewrite engine. A rule matches nodes by kind, and gives one replacement or an edit of several nodes.
-- The engine keeps the use lists, and each node's memory of the user's nodes and of the rules applied.
local Uses = require("optimise.uses")
local graph = require("ir.graph")
local list = require("base.list")

---A rule, and the nodes that it is tried on.
---@class RulePattern: Rule
---@field kinds string[]
---@field forwards boolean? it sees producers before their consumers, and not the other way round
---@field shares boolean? a node that it absorbs stays for as long as others read its result

---One that gives a node may also give earlier nodes that it absorbs, and is then tried on its result. The
---nodes of an edit keep the provenance that it gave them.
---@alias Rewrite fun(node: Node, uses: Uses, entry: Entry): Node|Edit|nil, ...: Node?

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

---@param rule RulePattern
---@param change Rewrite
---@param node Node
---@param uses Uses
---@param entry Entry
local function exhaust(rule, change, node, uses, entry)
  while list.index_of(rule.kinds, node.kind) and (rule.exact or not node.is_exact) do
    local results = { change(node, uses, entry) }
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

---@param rule RulePattern
---@param change Rewrite
---@return fun(entry: Entry) pass that applies the rule wherever it matches
function rewrite.pass(rule, change)
  return function(entry)
    if entry.settings.exact and not rule.exact then
      return
    end
    entry.rules[rule.name] = rule
    local uses, nodes = Uses.of(entry), graph.flatten(entry.nodes)
    for _, first_form in ipairs(rule.forwards and nodes or list.reversed(nodes)) do
      local node = uses:latest_form(first_form)
      if node then
        exhaust(rule, change, node, uses, entry)
      end
    end
    uses:write_back()
  end
end

return rewrite
