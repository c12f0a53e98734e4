-- The pass for indices and masks: it hands each node to the rule that may take it.
local Draft = require("source.masks.draft")
local S = require("ir.size")
local defer_extract = require("source.masks.defer_extract")
local errors = require("base.errors")
local index_put_to_mask = require("source.masks.index_put_to_mask")
local index_to_gather = require("source.masks.index_to_gather")
local list = require("base.list")
local mask_index = require("source.masks.mask_index")
local mask_put_to_where = require("source.masks.mask_put_to_where")
local masked_reduce = require("source.masks.masked_reduce")
local moves = require("source.masks.moves")
local registry = require("ops.registry")
local rewriting = require("source.rewriting")
local selected = require("source.masks.selected")
local selections = require("source.masks.selections")
local shapes = require("source.masks.shapes")

---What to try on a node whose inputs are all static. Every rewrite starts at one of these.
---@type table<string, fun(draft: MaskDraft, node: SourceNode)>
local STARTS = {
  GatherElements = index_to_gather,
  GatherND = index_to_gather,
  NonZero = selected.start,
  ScatterElements = index_put_to_mask,
  ScatterND = index_put_to_mask,
}

---@param draft MaskDraft
---@param node SourceNode
local function match(draft, node)
  -- A rule that holds only for some sizes does not apply.
  local _ <close> = S.checking(function()
    Draft.need(false)
  end)
  if draft.scope[node.outputs[1]] then
    selections.note_makers(draft, node)
  else
    draft:call(node) -- a stand-in takes anything, so a faulty node has to stay, for the lowering to report it
  end
  local op, first = node.op, draft.selected[node.inputs[1]]
  local fills = op == "Expand" or op == "ConstantOfShape"
  local function reads(known)
    return list.find(node.inputs, function(name)
      return known[name]
    end)
  end
  if not (fills or reads(draft.selected)) then
    if reads(draft.shapes) then
      return shapes.follow(draft, node)
    end
    return STARTS[op] and STARTS[op](draft, node)
  end
  if op == "Shape" and first then
    shapes.start(draft, node)
  elseif op == "GatherND" or op == "Gather" and not first then
    mask_index(draft, node)
  elseif op == "ScatterND" or op == "ScatterElements" then
    mask_put_to_where.scatter(draft, node)
  elseif moves[op] then
    Draft.need(first or fills)
    selected.follow(draft, node, moves[op](draft, node, first))
  elseif registry.of(node).combine then
    masked_reduce.rewrite(draft, node)
  elseif defer_extract.is_elementwise(node) then
    local _, failure = errors.attempt(defer_extract.elementwise, draft, node)
    if failure and op == "Where" then
      mask_put_to_where.where(draft, node)
    end
  end
end

---@param typed TypedGraph whose problems it may remove
---@return TypedGraph
return function(typed)
  local makers = {}
  return rewriting.apply(typed, {
    starts = list.sorted_keys(STARTS),
    prepare = function(draft)
      Draft.extend(draft, makers)
    end,
    match = match,
    revise = masked_reduce.unless_extracted,
  })
end
