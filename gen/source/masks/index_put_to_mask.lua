-- index_put_to_mask: x[idx] = c with many indices marks them in a mask, and is then a Where, which passes
-- over x once and fuses with its neighbours. The mask of constant indices is made at build time.
local Draft = require("source.masks.draft")
local E = require("ir.expr")
local S = require("ir.size")
local common = require("ops.common")
local list = require("base.list")
local positions = require("ops.positions")
local uniform = require("source.masks.uniform")

local need = Draft.need

-- Below either bound, writing the few places costs less than making and reading a mask.
local FEWEST_INDICES, MOST_PLACES_FOR_EACH = 8, 8

---What a scatter writes, with one index for each mark.
---@class Marking
---@field shape Size[] of the mask, which broadcasts to x
---@field count Size of indices
---@field same integer[] the axes along which the updates must not change
---@field places fun(b: Builder, mask: View, indices: View): Expr[]

---@param x View
---@param tuples View a ScatterND's indices
---@return Marking
local function of_tuples(x, tuples)
  local rank = #tuples.shape
  local outer = list.slice(tuples.shape, 1, rank - 1)
  local indexed = S.fixed(tuples.shape[rank], "a tuple's length")
  need(indexed > 0)
  return {
    shape = list.slice(x.shape, 1, indexed),
    count = list.product(outer),
    same = list.range(1, rank - 1),
    places = function(b, mask, indices)
      return positions.of_tuples(b, mask, indices, 0, outer)
    end,
  }
end

---@param x View
---@param all View a ScatterElements's indices
---@param axis integer
---@return Marking
local function of_elements(x, all, axis)
  -- An index that repeats along the whole of another axis marks it at once.
  local whole = list.filter(uniform.axes(all), function(each)
    return each ~= axis and all.shape[each] == x.shape[each]
  end)
  local shape = uniform.first(all, whole).shape
  return {
    shape = uniform.first(x, whole).shape,
    count = list.product(shape),
    same = list.range(1, #shape),
    places = function(b, _, indices)
      local chosen = positions.checked(b, uniform.first(indices, whole), x.shape[axis])
      return list.with(positions.own(shape), axis, chosen)
    end,
  }
end

---@param draft MaskDraft
---@param node SourceNode a ScatterND or a ScatterElements with static inputs
return function(draft, node)
  local x, indices, updates =
    draft:static(node.inputs[1]), draft:static(node.inputs[2]), draft:static(node.inputs[3])
  local call = draft:call(node)
  need(draft:is_on("index_put_to_mask") and call.reduction == "none")
  need(not draft:static(node.outputs[1]):is_constant() and updates:count() ~= 0)
  local marking = node.op == "ScatterND" and of_tuples(x, indices)
    or of_elements(x, indices, common.axis(call.axis, #x.shape))
  -- A Where fuses, which changes what a mode rounds, so no bound may decide.
  local count, places = marking.count, list.product(marking.shape)
  need(S.is_symbolic(count) or count >= FEWEST_INDICES)
  need(not S.are_fixed({ count, places }) or count * MOST_PLACES_FOR_EACH >= places)
  local repeated = uniform.axes(updates:unbroadcast())
  need(#list.without(marking.same, repeated) == 0)
  draft:replace(node, {
    rule = "index_put_to_mask",
    recipe = function(b, data, given, values)
      local unmarked = b:fill("bool", marking.shape, 0)
      local mask = b:scatter(unmarked, marking.places(b, unmarked, given), b:fill("bool", {}, 1))
      local row = uniform.first(values, repeated):permute(list.range(#marking.same + 1, #values.shape))
      return b:map(E.where(mask:align(1, #data.shape), row, data), { shape = data.shape, like = data })
    end,
  })
end
