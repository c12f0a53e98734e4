-- mask_put_to_where: x[mask] = y becomes a Where, if y has a full form: one value, or the result of work on
-- what the same mask selects.
local Draft = require("source.masks.draft")
local E = require("ir.expr")
local constants = require("ir.constants")
local list = require("base.list")
local selected = require("source.masks.selected")
local selections = require("source.masks.selections")

local need = Draft.need

local mask_put_to_where = {}

---@param value number?
---@return boolean whether all of its bits are zero, as mask_zero needs
function mask_put_to_where.is_zero(value)
  return value == 0 and 1 / value > 0
end

---@param draft MaskDraft
---@param node SourceNode
---@param places { x: integer, mask: integer, updates: integer } of its inputs, which precision rules count
---@param selection MaskSelection
---@param axis integer the first of x's that the mask covers
local function put(draft, node, places, selection, axis)
  local updates = draft.selected[node.inputs[places.updates]]
  local x, full = draft:static(node.inputs[places.x]), draft:static(updates.full)
  local last = axis + #selection.grid - 1
  need(selections.are_equal(updates.selection, selection) and updates.axis == axis and full.dtype == x.dtype)
  need(list.equal(list.slice(x.shape, axis, last), selection.grid))
  local before, after = list.slice(x.shape, 1, axis - 1), list.slice(x.shape, last + 1)
  need(list.equal(full.shape, list.join(before, { full.shape[axis] }, after)))
  local single = full:unbroadcast()
  local is_zero = single:count() == 1
    and single:is_constant()
    and mask_put_to_where.is_zero(constants.values(single)[1])
  local is_left_to_mask_zero = is_zero and draft:is_on("mask_zero")
  need(is_left_to_mask_zero or draft:is_on("mask_put_to_where"))
  draft:refine(node, {
    inputs = {
      [places.x] = node.inputs[places.x],
      [places.mask] = selection.mask,
      [places.updates] = updates.full,
    },
    rule = is_left_to_mask_zero and "mask_zero" or "mask_put_to_where",
    absorbed = selected.behind(draft, node),
    recipe = function(b, ...)
      local inputs = { ... }
      local data = inputs[places.x]
      local mask = selections.aligned(selection, inputs[places.mask], axis, #data.shape)
      local values = inputs[places.updates]:split_axis(axis, selection.grid)
      return b:map(E.where(mask, values, data), { shape = data.shape, like = data })
    end,
  })
end

---Checks that indices are [..., slots, k] and name each selected place itself, under every leading position.
---@param b Builder
---@param samples View
---@param axis integer
---@param grid Size[]
local function need_own_places(b, samples, axis, grid)
  need(#samples.shape == axis + 1 and samples.shape[axis + 1] == axis - 1 + #grid and samples:count() ~= 0)
  local shape = list.slice(samples.shape, 1, axis)
  for part = 1, samples.shape[axis + 1] do
    local own = part < axis and E.coordinate(shape, part)
      or E.cast(E.eq(E.coordinate(shape, axis), part - axis + 1), "int64")
    need(b:always(E.eq(samples:select(axis + 1, part - 1), own)))
  end
end

---@param draft MaskDraft
---@param node SourceNode a ScatterND or a ScatterElements with selected indices
function mask_put_to_where.scatter(draft, node)
  local indices, updates = need(draft.selected[node.inputs[2]]), need(draft.selected[node.inputs[3]])
  local samples, axis = need(indices.samples), indices.axis
  need(draft:call(node).reduction == "none")
  if node.op == "ScatterElements" then
    need(#samples.shape == 1 and #updates.shape == 1)
    samples = samples:insert_axis(2)
  end
  need_own_places(draft.builder, samples, axis, indices.selection.grid)
  need(list.equal(list.slice(samples.shape, 1, axis - 1), list.slice(updates.shape, 1, axis - 1)))
  put(draft, node, { x = 1, mask = 2, updates = 3 }, indices.selection, axis)
end

---Older dynamo exporters write x[mask] = f(x[mask]) as Where(mask, f(x[mask]), x). With a mask along one
---axis, those shapes broadcast only if it selects one place or all, and then ONNX means the assignment too.
---Any other mask has a count that broadcasts to other values, so its Where stays.
---@param draft MaskDraft
---@param node SourceNode a Where whose second input alone is selected
function mask_put_to_where.where(draft, node)
  local condition, x = draft:static(node.inputs[1]), draft:static(node.inputs[3])
  local selection = need(draft.selected[node.inputs[2]]).selection
  local length = selection.grid[#selection.grid]
  need(length ~= 1 and length == list.product(selection.grid))
  need(condition.dtype == "bool" and selections.core(draft, condition:broadcast(x.shape)) == selection.core)
  put(draft, node, { mask = 1, updates = 2, x = 3 }, selection, 1)
end

return mask_put_to_where
