-- Stores of each constant only what a kernel reads, in the order that it reads it: a few rows of a large
-- table, say, or a bias that the model has channels first.
local E = require("ir.expr")
local constants = require("ir.constants")
local graph = require("ir.graph")
local list = require("base.list")

---@param source View
---@param order integer[]
---@param made table<string, View> so that equal reads share one copy
---@return View
local function compacted(source, order, made)
  local wanted = source:unbroadcast():permute(order)
  local size = source.tensor.size
  local is_compact = wanted:count() > size or wanted:is_contiguous() and wanted:count() == size
  if source.tensor.role ~= "constant" or is_compact then
    return source
  end
  made[wanted:key()] = made[wanted:key()] or constants.compact(wanted)
  return made[wanted:key()]:permute(list.inverse(order)):broadcast(source.shape)
end

---@param entry Entry
return function(entry)
  local made = {}
  for _, node in ipairs(graph.flatten(entry.nodes)) do
    for _, field in ipairs(graph.kinds[node.kind].exprs) do
      node[field] = E.map_views(node[field], function(source, expr)
        local order = node.kind == "map" and node.output:memory_order() or list.range(1, #source.shape)
        return expr.op == "load" and compacted(source, order, made) or source
      end)
    end
  end
end
