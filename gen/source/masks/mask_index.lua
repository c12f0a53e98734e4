-- Recognises x[mask]: a gather at the coordinates that a NonZero found. Its full form is a view of x.
local Draft = require("source.masks.draft")
local S = require("ir.size")
local common = require("ops.common")
local list = require("base.list")
local selected = require("source.masks.selected")
local view = require("ir.view")

local need = Draft.need

---A position along one axis of x, as a function of the mask's place.
---@class AffinePosition
---@field first integer
---@field steps integer[] for each axis of the mask

---@param samples View of one index, as a vector
---@param grid Size[]
---@param size Size of the axis that it indexes
---@return AffinePosition that is in range at every place, so that no check is lost
local function position_of(samples, grid, size)
  local values = common.values(samples, "indices")
  local first = values[1] --[[@as integer]]
  local lowest, highest = first, first ---@type Size, Size
  local steps = list.map(grid, function(extent, axis)
    local step = extent ~= 1 and values[axis + 1] - first or 0
    need(-S.high(size) < step and step < S.high(size))
    lowest, highest = lowest + math.min(step, 0) * (extent - 1), highest + math.max(step, 0) * (extent - 1)
    return step
  end)
  need(
    first >= 0 and first < S.high(size) and S.never_exceeds(0, lowest) and S.never_exceeds(highest, size - 1)
  )
  return { first = first, steps = steps }
end

---@param x View
---@param axis integer the first of those that the positions index
---@param places AffinePosition[]
---@param grid Size[]
---@return View with the grid's axes instead of those
local function at_every_place(x, axis, places, grid)
  local offset, strides = x.offset, list.repeated(0, #grid)
  for index, place in ipairs(places) do
    local stride = x.strides[axis + index - 1]
    offset = offset + place.first * stride
    strides = list.map(strides, function(sum, along)
      return sum + place.steps[along] * stride
    end)
  end
  local function spliced(own, middle)
    return list.join(list.slice(own, 1, axis - 1), middle, list.slice(own, axis + #places))
  end
  return view.new(x.tensor, spliced(x.shape, grid), spliced(x.strides, strides), offset)
end

---@param draft MaskDraft
---@param node SourceNode a Gather or a GatherND of a static tensor, with selected indices
return function(draft, node)
  local x, indices = draft:static(node.inputs[1]), need(draft.selected[node.inputs[2]])
  local samples, grid, axis = need(indices.samples), indices.selection.grid, 1
  local call = draft:call(node)
  if node.op == "Gather" then
    axis, samples = common.axis(call.axis, #x.shape), samples:insert_axis(#samples.shape + 1)
  end
  local rank = #samples.shape
  local count = S.fixed(samples.shape[rank], "a tuple's length")
  need((node.op == "Gather" or call.batch_dims == 0) and indices.axis < rank and count > 0)
  need(axis + count - 1 <= #x.shape and x:count() ~= 0)
  local tuples = draft.builder:reshape(samples, { #grid + 1, count })
  local places = list.map(list.range(1, count), function(part)
    return position_of(tuples:select(2, part - 1), grid, x.shape[axis + part - 1])
  end)
  local shape = list.join(
    list.slice(x.shape, 1, axis - 1),
    list.slice(samples.shape, 1, rank - 1),
    list.slice(x.shape, axis + count)
  )
  local slot_axis = axis + indices.axis - 1
  selected.follow(draft, node, {
    selection = indices.selection,
    axis = slot_axis,
    gathers = true,
    inputs = { node.inputs[1] },
    recipe = function(b, slots, source)
      return b:reshape(at_every_place(source, axis, places, grid), list.with(shape, slot_axis, slots))
    end,
  })
end
