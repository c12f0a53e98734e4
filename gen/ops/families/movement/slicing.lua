-- Operators that take part of a tensor. All are views.
local common = require("ops.common")
local integers = require("base.integers")
local list = require("base.list")
local registry = require("ops.registry")

local define = registry.family("Slicing and padding")

---The arithmetic holds for every int64, because exporters write the extremes for "to the end".
---@param x View
---@param axis integer
---@param start integer
---@param stop integer
---@param step integer
---@return View
local function slice(x, axis, start, stop, step)
  common.check(step ~= 0, "a step is 0")
  local size = x.shape[axis]
  local function bound(position, lowest)
    position = position < 0 and position + size or position
    return math.min(math.max(position, lowest), step > 0 and size or size - 1)
  end
  local direction = step > 0 and 1 or -1
  start, stop = bound(start, 0), bound(stop, math.min(direction, 0))
  local count = (stop - start) * direction > 0 and (stop - start - direction) // step + 1 or 0
  return x:slice(axis, start, count, count > 1 and step or 1)
end

define("Slice", "movement", {
  inputs = "Aiiii",
  attributes = {
    starts = registry.optional("ints"),
    ends = registry.optional("ints"),
    axes = registry.optional("ints"),
  },
  image_axes = "kept",
  keeps_indices = true,
  passes_sizes = { 1 },
  lower = function(_, node, x, starts_input, ends_input, axes_input, steps_input)
    local starts = common.attribute_or_input(node.starts, starts_input, "starts")
    local ends = common.attribute_or_input(node.ends, ends_input, "ends")
    common.check(starts and ends, "it needs both starts and ends")
    ---@cast starts -?
    ---@cast ends -?
    local axes = common.attribute_or_input(node.axes, axes_input, "axes") or list.range(0, #starts - 1)
    local steps = steps_input and common.values(steps_input, "steps") or list.repeated(1, #starts)
    common.check(
      #ends == #starts and #axes == #starts and #steps == #starts,
      "its starts, ends, axes and steps differ in length"
    )
    for index, axis in ipairs(common.axes(axes, #x.shape)) do
      x = slice(x, axis, starts[index], ends[index], steps[index])
    end
    return x
  end,
})

---@param node Call
---@param size integer
---@return integer[]
local function equal_parts(node, size)
  local count = node.output_count
  common.check(count > 0, "it has no outputs")
  local agrees = (node.num_outputs or count) == count
  common.check(agrees, "num_outputs is %s but it has %d outputs", node.num_outputs, count)
  local length = integers.ceil_div(size, count)
  local last = size - length * (count - 1)
  local splits = last == length or node.num_outputs and last >= 0
  common.check(splits, "a size of %d does not split into %d", size, count)
  return list.with(list.repeated(length, count), count, last)
end

define("Split", "movement", {
  inputs = "Ai",
  attributes = { axis = 0, split = registry.optional("ints"), num_outputs = registry.optional("int") },
  lower = function(_, node, x, split_input)
    local axis = common.axis(node.axis, #x.shape)
    local size, given = x.shape[axis], common.attribute_or_input(node.split, split_input, "split")
    common.check(not (given and node.num_outputs), "it has both split and num_outputs")
    local lengths = given or equal_parts(node, size)
    local outputs = node.output_count
    common.check(#lengths == outputs, "split has %d sizes for %d outputs", #lengths, outputs)
    local parts, start = {}, 0
    for index, length in ipairs(lengths) do
      if length < 0 or length > size - start then
        break
      end
      parts[index], start = x:slice(axis, start, length), start + length
    end
    common.check(#parts == #lengths and start == size, "a size of %d does not split into %s", size, lengths)
    return table.unpack(parts)
  end,
})
