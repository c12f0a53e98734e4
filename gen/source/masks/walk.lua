-- Drafts the rewrites of a source graph. It lowers the nodes in order and throws the result away, so that
-- each rule sees the shapes and constants before its node, even those that an earlier rewrite made static.
local Builder = require("ir.builder")
local Draft = require("source.masks.draft")
local Lowering = require("ops.lowering")
local Typing = require("ops.lowering.typing")
local defer_extract = require("source.masks.defer_extract")
local dtypes = require("ir.dtypes")
local errors = require("base.errors")
local extents = require("source.masks.extents")
local index_put_to_mask = require("source.masks.index_put_to_mask")
local index_to_gather = require("source.masks.index_to_gather")
local list = require("base.list")
local mask_index = require("source.masks.mask_index")
local mask_put_to_where = require("source.masks.mask_put_to_where")
local masked_reduce = require("source.masks.masked_reduce")
local moves = require("source.masks.moves")
local registry = require("ops.registry")
local selected = require("source.masks.selected")
local selections = require("source.masks.selections")
local tensor = require("ir.tensor")
local view = require("ir.view")

---How a tensor was computed.
---@class Maker
---@field node SourceNode
---@field inputs table<integer, View>
---@field place integer among the node's outputs
---@field result View
---@field signature string

---@class DraftWalk: Lowering
---@field names table<string, true> of the model's tensors
---@field makers table<Tensor, Maker>
---@field by_scope table<Scopes, Draft>
---@field drafts table<SourceGraph, Draft|false>
---@field misfits table<Scopes, UserError> the first of each graph
---@field visited integer
local Walk = setmetatable({}, Lowering)
Walk.__index = Walk

---What to try on a node whose inputs are all static. Every rewrite starts at one of these.
---@type table<string, fun(draft: Draft, node: SourceNode)>
Walk.STARTS = {
  GatherElements = index_to_gather,
  GatherND = index_to_gather,
  NonZero = selected.start,
  ScatterElements = index_put_to_mask,
  ScatterND = index_put_to_mask,
}

---A problem in the model is left for the real lowering to report.
---@param action function
---@return boolean succeeded
---@return UserError? failure
local function try(action, ...)
  local succeeded, failure = xpcall(action, errors.trace, ...)
  if not (succeeded or errors.is(failure)) then
    error(failure, 0)
  end
  return succeeded, not succeeded and failure or nil
end

---A stand-in takes any type and attribute, so a faulty node has to stay, for the lowering to report it.
---@param draft Draft
---@param node SourceNode
local function check_declaration(draft, node)
  local declared = {}
  for place, name in ipairs(node.inputs) do
    if name ~= "" then
      local chosen, shape = draft.selected[name], draft.extents[name]
      local known = draft.scope[chosen and chosen.full or name]
      declared[place] = Draft.need(known and known.facts or chosen and chosen.samples or shape and shape.view)
    end
  end
  registry.bind(assert(registry.find(node)), node, declared)
end

---@param draft Draft
---@param node SourceNode
local function rewrite(draft, node)
  local op, first = node.op, draft.selected[node.inputs[1]]
  local function reads(known)
    return list.find(node.inputs, function(name)
      return known[name]
    end)
  end
  if not reads(draft.selected) then
    if not reads(draft.extents) then
      return Walk.STARTS[op] and Walk.STARTS[op](draft, node)
    elseif op ~= "Expand" and op ~= "ConstantOfShape" then
      return extents.follow(draft, node)
    end
  end
  if op == "Shape" and first then
    extents.start(draft, node)
  elseif op == "GatherND" or op == "Gather" and not first then
    mask_index.gather(draft, node)
  elseif op == "ScatterND" or op == "ScatterElements" then
    mask_put_to_where.scatter(draft, node)
  elseif moves[op] then
    selected.follow(draft, node, moves[op](draft, node, first))
  elseif registry.of(node).combine then
    masked_reduce.rewrite(draft, node)
  elseif defer_extract.is_elementwise(node) then
    if not try(defer_extract.elementwise, draft, node) and op == "Where" then
      mask_put_to_where.where(draft, node)
    end
  end
end

---@param node SourceNode
---@param scope Scopes
function Walk:note_makers(node, scope)
  local inputs, is_read = {}, {}
  for place, name in ipairs(node.inputs) do
    if name ~= "" then
      inputs[place] = scope[name].view
      is_read[inputs[place].tensor] = true
    end
  end
  local signature
  for place, name in ipairs(node.outputs) do
    local result = name ~= "" and scope[name].view
    if result and not (is_read[result.tensor] or self.makers[result.tensor]) then
      signature = signature or selections.sign(self.makers, node, inputs)
      self.makers[result.tensor] =
        { node = node, inputs = inputs, place = place, result = result, signature = signature }
    end
  end
end

---@param node SourceNode
---@param scope Scopes
function Walk:node(node, scope)
  self.visited = self.visited + 1
  node.position = node.position or self.visited
  local is_lowered, failure = try(Lowering.node, self, node, scope)
  self.misfits[scope] = self.misfits[scope] or failure and failure.is_misfit and failure or nil
  if (node.outputs[1] or "") ~= "" and registry.find(node) then
    if is_lowered and scope[node.outputs[1]] then
      self:note_makers(node, scope)
    elseif not try(check_declaration, self.by_scope[scope], node) then
      return
    end
    try(rewrite, self.by_scope[scope], node)
  end
end

---@param source SourceGraph
---@param inputs (Known|false)[]
---@param scope table
---@param outer Scopes?
---@return (Known|false)[]
function Walk:graph(source, inputs, scope, outer)
  self.by_scope[scope] = Draft.new(self, scope)
  -- The shapes and constants of an unrolled loop may differ from turn to turn, so its body stays as it is.
  self.drafts[source] = self.drafts[source] == nil and self.by_scope[scope]
  local results = Lowering.graph(self, source, inputs, scope, outer)
  if outer and self.misfits[scope] then
    error(self.misfits[scope], 0) -- its If or Loop may do without it
  end
  Draft.need(not outer or not list.index_of(results, false))
  return results
end

---@param source SourceGraph
---@param settings Settings
---@param names table<string, true> of the model's tensors
---@return table<SourceGraph, Draft|false>
function Walk.drafts_of(source, settings, names)
  local walk = setmetatable(Lowering.new(Typing.new(Builder.new(settings))), Walk) --[[@as DraftWalk]]
  walk.names, walk.makers, walk.by_scope, walk.drafts, walk.visited = names, {}, {}, {}, 0
  walk.misfits = {}
  local inputs, scope = {}, {}
  for index, input in ipairs(source.inputs) do
    inputs[index] = false
    try(function()
      local dtype, shape = Draft.need(rawget(dtypes, input.dtype)).name, input.shape --[[@as integer[] ]]
      local owner = tensor.new("input", input.name, dtype, tensor.checked_size(dtype, shape))
      inputs[index] = Typing.known(input.name, view.dense(owner, shape), scope)
    end)
  end
  walk:graph(source, inputs, scope)
  return walk.drafts
end

return Walk
