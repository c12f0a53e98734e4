-- The operators that move the elements of a selected tensor and keep its slots apart and in order.
local Draft = require("source.masks.draft")
local S = require("ir.size")
local common = require("ops.common")
local list = require("base.list")
local selections = require("source.masks.selections")
local shapes = require("source.masks.shapes")
local view = require("ir.view")

local need = Draft.need

---x is the first input. Only Expand and ConstantOfShape are tried where that is not selected.
---@type table<string, fun(draft: MaskDraft, node: SourceNode, x: Selected): SlotStep>
local moves = {}

---@param x Selected
---@param axis integer?
---@return SlotStep
local function to_axis(x, axis)
  return { selection = x.selection, axis = need(axis), is_affine = true }
end

---@param call Call
---@param x Selected
---@return integer the axis that the node works along, which is not that of the slots
local function other_axis(call, x)
  local axis = common.axis(call.axis, #x.shape)
  need(axis ~= x.axis)
  return axis
end

function moves.Identity(_, _, x)
  return to_axis(x, x.axis)
end

function moves.Transpose(draft, node, x)
  local perm = draft:call(node).perm
  local order = perm and common.axes(perm, #x.shape)
  return to_axis(x, order and list.index_of(order, x.axis) or #x.shape + 1 - x.axis)
end

function moves.Squeeze(draft, node, x)
  local axes = common.axes(need(draft:list(node, "axes", 2)), #x.shape)
  return to_axis(x, list.index_of(list.without(list.range(1, #x.shape), axes), x.axis))
end

function moves.Unsqueeze(draft, node, x)
  local axes = need(draft:list(node, "axes", 2))
  local rank = #x.shape + #axes
  return to_axis(x, list.without(list.range(1, rank), common.axes(axes, rank))[x.axis])
end

function moves.Split(draft, node, x)
  other_axis(draft:call(node), x)
  return to_axis(x, x.axis)
end

function moves.Gather(draft, node, x)
  local indices = draft:static(node.inputs[2])
  need(indices:is_constant())
  return to_axis(x, other_axis(draft:call(node), x) < x.axis and x.axis + #indices.shape - 1 or x.axis)
end

function moves.Concat(draft, node, x)
  other_axis(draft:call(node), x)
  for _, name in ipairs(node.inputs) do
    local part = need(draft.selected[name])
    need(part.axis == x.axis and selections.are_equal(part.selection, x.selection))
  end
  return to_axis(x, x.axis)
end

function moves.Slice(draft, node, x)
  local starts, step = need(draft:list(node, "starts", 2)), to_axis(x, x.axis)
  local axes = common.axes(draft:list(node, "axes", 4) or list.range(0, #starts - 1), #x.shape)
  if list.index_of(axes, x.axis) then
    -- PyTorch cuts the updates of x[mask] = y to the number of selected places.
    local last = need(selections.of_token(draft, need(shapes.values(draft, node.inputs[3])[1])))
    need(#axes == 1 and starts[1] == 0 and (draft:list(node, "steps", 5) or { 1 })[1] == 1)
    need(selections.are_equal(last, x.selection))
    step.inputs, step.recipe = { node.inputs[1] }, function(_, _, whole)
      return whole
    end
  end
  return step
end

---@param draft MaskDraft
---@param shape Size[]
---@return integer? axis of its token
---@return MaskSelection? selection
local function find_token(draft, shape)
  local axes = list.filter(list.range(1, #shape), function(axis)
    return selections.of_token(draft, shape[axis])
  end)
  need(#axes <= 1)
  return axes[1], axes[1] and selections.of_token(draft, shape[axes[1]])
end

function moves.ConstantOfShape(draft, node)
  local shape = shapes.values(draft, node.inputs[1])
  local axis, selection = find_token(draft, shape)
  local given = draft:call(node).value
  return {
    selection = need(selection),
    axis = need(axis),
    is_affine = true,
    inputs = {},
    recipe = function(b, slots)
      local value = given and common.scalar(common.constant(node.name, given), "value")
        or b:fill("float32", {}, 0)
      return b:map(value, { shape = list.with(shape, need(axis), slots) })
    end,
  }
end

function moves.Expand(draft, node, x)
  local shape = shapes.values(draft, node.inputs[2])
  local place, selection = find_token(draft, shape)
  local own = x and x.shape or draft:static(node.inputs[1]).shape
  -- Broadcasting lines axes up from the last.
  local after = x and #own - x.axis or #shape - need(place)
  if x then
    selection = selection or x.selection
    need(selections.are_equal(selection, x.selection))
    need(place == #shape - after or not place and (shape[#shape - after] or 1) == 1)
  else
    need((own[#own - after] or 1) == 1)
  end
  return {
    selection = x and x.selection or need(selection),
    axis = math.max(#own, #shape) - after,
    is_affine = true,
    inputs = { node.inputs[1] },
    recipe = function(b, slots, source)
      local wanted = place and list.with(shape, place, slots) or shape
      return b:map(source, { shape = view.common_shape({ source.shape, wanted }) })
    end,
  }
end

function moves.Reshape(draft, node, x)
  local copies = draft:call(node).allowzero == 0
  local shape = list.map(shapes.values(draft, node.inputs[2]), function(extent, axis)
    return extent == 0 and copies and (axis == x.axis and x.selection.token or need(x.shape[axis])) or extent
  end)
  local place, stated = find_token(draft, shape)
  local free = list.index_of(shape, -1)
  local axis = need(place or free)
  -- For each element of the mask's core, the input has this many elements in a row.
  local run = x.selection.repeats * list.product(x.shape, x.axis + 1)
  need(not stated or stated.core == x.selection.core)
  shape[axis] = stated and stated.repeats or 1
  local outer = list.product(x.shape, 1, x.axis - 1)
  if free then
    local given = list.product(list.with(shape, free, 1))
    shape[free] = need(S.quotient(outer * run, given))
  end
  need(outer * run ~= 0 and S.high(shape[axis]) > 0)
  need(list.product(shape, 1, axis - 1) == outer and list.product(shape, axis) == run)
  return {
    selection = selections.regrouped(draft, x.selection, shape[axis]),
    axis = axis,
    is_affine = true,
    inputs = { node.inputs[1] },
    recipe = function(b, slots, source)
      return b:reshape(source, list.with(shape, axis, slots))
    end,
  }
end

return moves
