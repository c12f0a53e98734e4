-- Operators that add a border to a tensor. Borders are copies of slices, which vectorise.
local E = require("ir.expr")
local S = require("ir.size")
local common = require("ops.common")
local integers = require("base.integers")
local layout = require("ir.builder.layout")
local limits = require("base.limits")
local list = require("base.list")
local positions = require("ops.positions")
local registry = require("ops.registry")
local tensor = require("ir.tensor")

local define = registry.family("Slicing and padding")

-- Each axis triples a copy's pieces, and so its kernels.
local AXES_PER_COPY = 2

---@alias PadMode "edge"|"reflect"|"wrap"

---Pads an axis by more than its length, by repeating one period.
---@param b Builder
---@param x View
---@param axis integer
---@param before integer
---@param after integer
---@param mode PadMode
---@return View
local function pad_periodically(b, x, axis, before, after, mode)
  local size = x.shape[axis]
  local period = mode == "wrap" and x or b:concat({ x, x:slice(axis, size - 2, size - 2, -1) }, axis)
  local length, total = period.shape[axis], before + size + after
  local start = -before % length
  local repeats = integers.ceil_div(start + total, length)
  local repeated = b:reshape(period:insert_axis(axis, repeats), list.with(x.shape, axis, repeats * length))
  return repeated:slice(axis, start, total)
end

---The same where a run chooses the period or the pads. Each element of a border works out its source.
---@param b Builder
---@param x View
---@param axis integer
---@param before Size
---@param after Size
---@param mode PadMode
---@return View
local function pad_by_positions(b, x, axis, before, after, mode)
  local size = x.shape[axis]
  local period = S.most(mode == "wrap" and size or 2 * size - 2, 1)
  local function border(start, length)
    local shape = list.with(x.shape, axis, length)
    local own = positions.own(shape)
    local phase = E.rem(own[axis] + start % period, period)
    own[axis] = b:map(mode == "wrap" and phase or E.min(phase, period - phase))
    return positions.read(b, x, own, shape)
  end
  return b:concat({ border(before * (period - 1), before), x, border(size, after) }, axis)
end

---@param x View
---@param axis integer
---@param before Size
---@param after Size
---@param mode PadMode
---@return View[] what goes before x along the axis, x, and what goes after
local function with_borders(x, axis, before, after, mode)
  local size = x.shape[axis]
  if mode == "edge" then
    return { x:slice(axis, 0, before, 0), x, x:slice(axis, size - 1, after, 0) }
  elseif mode == "reflect" then
    return { x:slice(axis, before, before, -1), x, x:slice(axis, size - 2, after, -1) }
  end
  return { x:slice(axis, size - before, before), x, x:slice(axis, 0, after) }
end

---Pads several axes in one copy.
---@param b Builder
---@param x View
---@param axes integer[]
---@param before Size[] for each axis of x
---@param after Size[]
---@param mode PadMode
---@return View
local function pad_together(b, x, axes, before, after, mode)
  local shape = list.map(x.shape, function(size, axis)
    return list.index_of(axes, axis) and before[axis] + size + after[axis] or size
  end)
  local result, pieces = b:allocate(x.dtype, shape, layout.follow({ x }, #shape)), {}
  local function fill(output, source, index)
    local axis, start = axes[index], 0 ---@type integer?, Size
    if not axis then
      pieces[#pieces + 1] = b.assignment(output, source)
      return
    end
    for _, part in ipairs(with_borders(source, axis, before[axis], after[axis], mode)) do
      fill(output:slice(axis, start, part.shape[axis]), part, index + 1)
      start = start + part.shape[axis]
    end
  end
  fill(result, x, 1)
  return b:commit(result, pieces)
end

---@param b Builder
---@param x View not empty
---@param before Size[] none negative
---@param after Size[]
---@param mode PadMode
---@return View
local function pad_from_itself(b, x, before, after, mode)
  local short = {}
  for axis, size in ipairs(x.shape) do
    local longest = S.most(before[axis], after[axis])
    if size == 1 then
      x = x:slice(axis, 0, before[axis] + 1 + after[axis], 0)
    elseif longest ~= 0 and mode ~= "edge" and S.at_most(size, longest) then
      local pad = S.are_fixed({ size, before[axis], after[axis] }) and pad_periodically or pad_by_positions
      x = pad(b, x, axis, before[axis], after[axis], mode)
    elseif longest ~= 0 then
      short[#short + 1] = axis
    end
  end
  for first = 1, #short, AXES_PER_COPY do
    x = pad_together(b, x, list.slice(short, first, first + AXES_PER_COPY - 1), before, after, mode)
  end
  return x
end

---Negative pads crop, before anything is added.
---@param b Builder
---@param x View
---@param before Size[] for each axis
---@param shape Size[] of the result
---@param mode PadMode|"constant"
---@param value View of rank 0
---@return View
local function crop_and_pad(b, x, before, shape, mode, value)
  local added_before, added_after, has_elements = {}, {}, true ---@type Size[], Size[], Test
  for axis, size in ipairs(x.shape) do
    local first, total = before[axis], shape[axis]
    local is_whole = S.low(first) >= 0 and S.never_exceeds(first + size, total)
    local kept = is_whole and size or S.most(S.least(size, total - first) + S.least(first, 0), 0)
    added_before[axis] = is_whole and first or S.clamp(first, 0, total)
    added_after[axis] = total - kept - added_before[axis]
    has_elements = S.all(has_elements, kept == total or S.less(0, kept))
    x = x:slice(axis, S.most(-first, 0), kept)
  end
  local is_empty = S.equal(tensor.checked_size(x.dtype, shape), 0)
  common.check(
    mode == "constant" or S.any(has_elements, is_empty),
    "mode %s has no elements to pad with",
    mode
  )
  if x:count() == 0 then
    return value:broadcast(shape)
  elseif mode == "constant" then
    return b:pad(x, added_before, added_after, value)
  end
  return pad_from_itself(b, x, added_before, added_after, mode --[[@as PadMode]])
end

---@param size Size
---@param first Size
---@param last Size
---@return Size first with a range in which no sum wraps
---@return Size total
local function padded_size(size, first, last)
  local misfit, most = "pads of %d and %d do not suit a size of %d", limits.tensor_bytes
  local before, after = S.clamp(first, -most, most), S.clamp(last, -most, most)
  common.check(S.all(S.equal(before, first), S.equal(after, last)), misfit, first, last, size)
  common.check(S.at_most(0, before + size + after), misfit, first, last, size)
  return before, before + size + after
end

define("Pad", "movement", {
  inputs = "Aiai",
  attributes = {
    mode = registry.choice("constant", "edge", "reflect", "wrap"),
    pads = registry.optional("ints"),
    value = registry.optional("float"),
  },
  note = "Negative pads crop first, so the other modes take their borders from what is left.",
  image_axes = "kept",
  lower = function(b, node, x, pads_input, value_input, axes_input)
    local rank = #x.shape
    local pads = common.attribute_or_input(node.pads, pads_input, "pads", b) or {}
    local axes = axes_input and common.axes(common.values(axes_input, "axes"), rank) or list.range(1, rank)
    common.check(#pads == 2 * #axes, "it has %d pads but needs %d", #pads, 2 * #axes)
    local before, shape = list.repeated(0, rank), list.slice(x.shape) ---@type Size[], Size[]
    for index, axis in ipairs(axes) do
      before[axis], shape[axis] = padded_size(x.shape[axis], pads[index], pads[index + #axes])
    end
    common.check_given_once(node.value, value_input, "the value")
    -- Some exporters write an empty tensor for an input that they leave out.
    local value = value_input and value_input:count() > 0 and common.scalar(value_input, "constant_value")
    local own, given = node.declared[1].dtype, value and node.declared[3].dtype
    common.check(not value or given == own, "its constant_value is %s but its data is %s", given, own)
    value = b:cast(value or b:constant("float32", {}, { node.value or 0 }), x.dtype)
    return crop_and_pad(b, x, before, common.shape(b, shape, pads_input, "pads"), node.mode, value)
  end,
})

define("CenterCropPad", "movement", {
  inputs = "AI",
  attributes = { axes = registry.optional("ints") },
  scores = "unknown",
  lower = function(b, node, x, shape_input)
    local rank, sizes = #x.shape, common.sizes(b, shape_input, "shape")
    local axes = node.axes and common.axes(node.axes, rank) or list.range(1, rank)
    common.check(#sizes == #axes, "its shape has %d sizes for %d axes", #sizes, #axes)
    sizes = common.shape(b, sizes, shape_input, "shape")
    tensor.checked_size(x.dtype, sizes)
    local before, shape = list.repeated(0, rank), list.slice(x.shape) ---@type Size[], Size[]
    for index, axis in ipairs(axes) do
      local growth = sizes[index] - x.shape[axis]
      before[axis], shape[axis] = S.most(growth, 0) // 2 - S.most(-growth, 0) // 2, sizes[index]
    end
    return crop_and_pad(b, x, before, shape, "constant", b:fill(x.dtype, {}, 0))
  end,
})
