-- masked_reduce: a reduction of x[mask] runs over all of x, with its identity at the unselected places.
-- Those are selected away and not multiplied, which would let their infinities and NaNs through.
local Draft = require("source.masks.draft")
local E = require("ir.expr")
local common = require("ops.common")
local defer_extract = require("source.masks.defer_extract")
local dtypes = require("ir.dtypes")
local graph = require("ir.graph")
local list = require("base.list")
local registry = require("ops.registry")
local selected = require("source.masks.selected")
local selections = require("source.masks.selections")

local need = Draft.need

local masked_reduce = {}

---@param b Builder
---@param node SourceNode
---@param x View
---@param mask View ready to broadcast
---@param axes integer[] which include the mask's
---@return Operand
local function reduce(b, node, x, mask, axes)
  local op, combine, is_float = node.op, assert(registry.of(node).combine), common.is_float(x)
  -- An integer mean fits its type even where the sum does not.
  local value = op == "ReduceMean" and not is_float and E.cast(x, dtypes[x.dtype].kind .. "64") or E.of(x)
  local terms = combine == "add" and E.keep(mask, value)
    or E.where(mask, value, graph.identity(combine, dtypes[value.dtype]))
  local total = b:reduce(combine, terms, axes, x.shape)
  if op ~= "ReduceMean" then
    return total
  end
  local places = mask:unbroadcast()
  local repeats = list.product(list.pick(x.shape, axes)) // places:count()
  local count = b:reduce("add", E.cast(places, value.dtype), axes)
  local mean = total / (repeats == 1 and count or count * repeats)
  return is_float and mean or E.cast(mean, x.dtype)
end

---@param draft MaskDraft
---@param node SourceNode a reduction of a selected tensor
function masked_reduce.rewrite(draft, node)
  local x = need(draft.selected[node.inputs[1]])
  local call, all = draft:call(node), list.range(1, #x.shape)
  local axes, keeps = common.axes(draft:list(node, "axes", 2) or {}, #all), call.keepdims ~= 0
  if #axes == 0 then
    need(call.noop_with_empty_axes == 0)
    axes = all
  end
  local selection, axis = x.selection, x.axis
  if not list.index_of(axes, axis) then
    local place = keeps and axis or list.index_of(list.without(all, axes), axis)
    return defer_extract.follow(draft, node, { selection = selection, axis = need(place) })
  end
  local combine, full = assert(registry.of(node).combine), draft:static(x.full)
  local rounds = common.is_float(full) and (combine == "add" or combine == "mul")
  need(draft:is_on("masked_reduce", not rounds))
  local rank, spread = #all + #selection.grid - 1, {}
  for _, each in ipairs(axes) do
    local last = each < axis and each or each + rank - #all
    list.extend(spread, list.range(each == axis and axis or last, last))
  end
  local kept = list.map(x.shape, function(extent, each)
    return list.index_of(axes, each) and 1 or extent
  end)
  draft:refine(node, {
    inputs = { x.full, selection.mask },
    rule = "masked_reduce",
    rounds = rounds,
    absorbed = list.join({ selection.node }, selected.behind(draft, node)),
    recipe = function(b, data, mask)
      local chosen = selections.aligned(selection, mask, axis, rank)
      local result = reduce(b, node, data:split_axis(axis, selection.grid), chosen, spread)
      return b:reshape(b:map(result), keeps and kept or list.pick(kept, list.without(all, axes)))
    end,
  })
end

---Takes the rule back where x[mask] is extracted anyway, since there is then less to reduce.
---@param nodes SourceNode[]
---@return SourceNode[]
function masked_reduce.unless_extracted(nodes)
  local is_made = {}
  return list.map(nodes, function(node)
    list.merge(is_made, list.inverse(node.outputs))
    return node.rule == "masked_reduce" and is_made[node.user.inputs[1]] and node.user or node
  end)
end

return masked_reduce
