-- index_to_gather: a GatherND or a GatherElements that picks whole rows reads one index for each row, as
-- Gather does, and copies the row as a block.
local Draft = require("source.masks.draft")
local common = require("ops.common")
local list = require("base.list")
local positions = require("ops.positions")
local uniform = require("source.masks.uniform")

local need = Draft.need

---@param call Call of a GatherND
---@param indices View
---@return Recipe
local function from_tuples(call, indices)
  local rank = #indices.shape
  need(call.batch_dims == 0 and indices.shape[rank] == 1)
  return function(b, x, tuples)
    return positions.take(b, x, 1, tuples:select(rank, 0))
  end
end

---@param call Call of a GatherElements
---@param indices View
---@return Recipe
local function from_elements(call, indices)
  local shape = indices.shape
  local axis = common.axis(call.axis, #shape)
  local repeated = list.without(uniform.axes(indices), { axis })
  need(#list.without(list.range(axis + 1, #shape), repeated) == 0 and list.product(shape, axis + 1) ~= 1)
  return function(b, x, all)
    local chosen = positions.checked(b, uniform.first(all, repeated), x.shape[axis])
    return positions.read(b, x, list.with(positions.own(shape), axis, chosen), shape)
  end
end

---@param draft MaskDraft
---@param node SourceNode with static inputs
return function(draft, node)
  local indices, result = draft:static(node.inputs[2]), draft:static(node.outputs[1])
  need(draft:is_on("index_to_gather") and draft:static(node.inputs[1]))
  need(result:count() ~= 0 and not result:is_constant())
  local recipe = (node.op == "GatherND" and from_tuples or from_elements)(draft:call(node), indices)
  draft:replace(node, { rule = "index_to_gather", recipe = recipe })
end
