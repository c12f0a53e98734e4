-- Stores of each constant only what a kernel may read, in the order that it reads it: a few rows of a large
-- table, say, or a bias that the model has channels first.
local E = require("ir.expr")
local S = require("ir.size")
local constants = require("ir.constants")
local graph = require("ir.graph")
local list = require("base.list")
local view = require("ir.view")

---@param source View
---@param order integer[]
---@param made table<string, View> so that equal reads share one copy
---@return View
local function compacted(source, order, made)
  local owner = source.tensor
  if owner.role ~= "constant" or not S.are_fixed(list.join(source.strides, { source.offset })) then
    return source
  end
  local wanted =
    view.new(owner, S.bounds(source.shape), source.strides, source.offset):unbroadcast():permute(order)
  local lowest, highest = wanted:reach()
  local is_compact = wanted:count() > owner.size or wanted:is_contiguous() and wanted:count() == owner.size
  if is_compact or lowest < 0 or highest >= owner.size then -- axes need not all reach their bounds in one run
    return source
  end
  made[wanted:key()] = made[wanted:key()] or constants.compact(wanted)
  local compact = made[wanted:key()]:permute(list.inverse(order))
  return view.new(compact.tensor, source.shape, compact.strides, compact.offset)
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
