-- Operators that add a border to a tensor. Borders are copies of slices, which vectorise.
local common = require("ops.common")
local integers = require("base.integers")
local layout = require("ir.builder.layout")
local limits = require("base.limits")
local list = require("base.list")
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

---@param x View
---@param axis integer
---@param before integer
---@param after integer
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
---@param before integer[] for each axis of x
---@param after integer[]
---@param mode PadMode
---@return View
local function pad_together(b, x, axes, before, after, mode)
  local shape = list.map(x.shape, function(size, axis)
    return list.index_of(axes, axis) and before[axis] + size + after[axis] or size
  end)
  local result, pieces = b:allocate(x.dtype, shape, layout.follow({ x }, #shape)), {}
  local function fill(output, source, index)
    local axis, start = axes[index], 0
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
---@param before integer[] none negative
---@param after integer[]
---@param mode PadMode
---@return View
local function pad_from_itself(b, x, before, after, mode)
  local short = {}
  for axis, size in ipairs(x.shape) do
    local longest = math.max(before[axis], after[axis])
    if size == 1 then
      x = x:slice(axis, 0, before[axis] + 1 + after[axis], 0)
    elseif mode ~= "edge" and longest >= size then
      x = pad_periodically(b, x, axis, before[axis], after[axis], mode)
    elseif longest > 0 then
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
---@param before integer[] for each axis
---@param after integer[]
---@param mode PadMode|"constant"
---@param value View of rank 0
---@return View
local function crop_and_pad(b, x, before, after, mode, value)
  local shape, added_before, added_after = {}, {}, {}
  for axis, size in ipairs(x.shape) do
    local first, last = before[axis], after[axis]
    local is_bounded = math.min(first, last) >= -limits.tensor_bytes
      and math.max(first, last) <= limits.tensor_bytes
    shape[axis] = first + size + last
    local suits = is_bounded and shape[axis] >= 0
    common.check(suits, "pads of %d and %d do not suit a size of %d", first, last, size)
    added_before[axis], added_after[axis] = math.max(first, 0), math.max(last, 0)
    x = x:slice(axis, math.max(-first, 0), math.max(size + math.min(first, 0) + math.min(last, 0), 0))
  end
  local count = tensor.checked_size(x.dtype, shape)
  if x:count() == 0 then
    common.check(mode == "constant" or count == 0, "mode %s has no elements to pad with", mode)
    return value:broadcast(shape)
  elseif mode == "constant" then
    return b:pad(x, added_before, added_after, value)
  end
  return pad_from_itself(b, x, added_before, added_after, mode --[[@as PadMode]])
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
    local pads = common.attribute_or_input(node.pads, pads_input, "pads") or {}
    local axes = axes_input and common.axes(common.values(axes_input, "axes"), rank) or list.range(1, rank)
    common.check(#pads == 2 * #axes, "it has %d pads but needs %d", #pads, 2 * #axes)
    local before, after = list.repeated(0, rank), list.repeated(0, rank)
    for index, axis in ipairs(axes) do
      before[axis], after[axis] = pads[index], pads[index + #axes]
    end
    common.check_given_once(node.value, value_input, "the value")
    -- Some exporters write an empty tensor for an input that they leave out.
    local value = value_input and value_input:count() > 0 and common.scalar(value_input, "constant_value")
    local own, given = node.declared[1].dtype, value and node.declared[3].dtype
    common.check(not value or given == own, "its constant_value is %s but its data is %s", given, own)
    value = b:cast(value or b:constant("float32", {}, { node.value or 0 }), x.dtype)
    return crop_and_pad(b, x, before, after, node.mode, value)
  end,
})

define("CenterCropPad", "movement", {
  inputs = "AI",
  attributes = { axes = registry.optional("ints") },
  scores = "unknown",
  lower = function(b, node, x, shape_input)
    local rank, sizes = #x.shape, common.values(shape_input, "shape")
    local axes = node.axes and common.axes(node.axes, rank) or list.range(1, rank)
    common.check(#sizes == #axes, "its shape has %d sizes for %d axes", #sizes, #axes)
    tensor.checked_size(x.dtype, sizes)
    local before, after = list.repeated(0, rank), list.repeated(0, rank)
    for index, axis in ipairs(axes) do
      local growth = sizes[index] - x.shape[axis]
      before[axis] = growth < 0 and -(-growth // 2) or growth // 2
      after[axis] = growth - before[axis]
    end
    return crop_and_pad(b, x, before, after, "constant", b:fill(x.dtype, {}, 0))
  end,
})
