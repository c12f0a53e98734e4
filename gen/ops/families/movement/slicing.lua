-- Operators that take part of a tensor. All are views.
local S = require("ir.size")
local common = require("ops.common")
local cuts = require("ops.cuts")
local integers = require("base.integers")
local limits = require("base.limits")
local list = require("base.list")
local positions = require("ops.positions")
local registry = require("ops.registry")

local define = registry.family("Slicing and padding")

---@alias Span { start: Size, stop: Size, step: Size }

---Exporters write int64's extremes for "to the end", and data may hold anything. Sums of those would wrap.
---@param value Size
---@param size Size of the axis
---@return Size one that takes the same elements
local function tamed(value, size)
  local beyond = S.high(size) + 1
  local is_tame = S.is_symbolic(value) and S.magnitude(value) <= limits.tensor_bytes
  return is_tame and value or S.clamp(value, -beyond, beyond)
end

---@param b Builder
---@param x View
---@param axis integer
---@param span Span
---@return View
local function slice(b, x, axis, span)
  local size = x.shape[axis]
  local function from_start(position)
    position = tamed(position, size)
    return S.choose(S.less(position, 0), position + size, position)
  end
  local start, stop, step = from_start(span.start), from_start(span.stop), tamed(span.step, size)
  common.check(S.negated(S.equal(step, 0)), "a step is 0")
  -- In these forms x[1:] and x[:-1] have one formula, and so have x[:3] and x[-3:].
  local rises, ending, highest = S.less(0, step), S.least(stop, size), S.clamp(start, 0, size - 1)
  local distance = S.choose(rises, S.least(ending - start, ending), highest - S.most(stop, -1))
  local count, first = positions.count(S.most(distance, 0), step), S.choose(rises, S.most(start, 0), highest)
  count = cuts.steady(b, count) or cuts.bounded(b, count, size)
  return x:slice(axis, first, count, S.high(count) > 1 and step or 1)
end

---Gives every axis a span, where only a run can tell which axes are meant.
---@param shape Size[]
---@param axes Size[]
---@param spans Span[]
---@return Span[]
local function spans_of_every_axis(shape, axes, spans)
  local rank, meant = #shape, {}
  for index, axis in ipairs(axes) do
    common.check(
      S.all(S.at_most(-rank, axis), S.less(axis, rank)),
      "an axis is out of range for rank %d",
      rank
    )
    meant[index] = S.clamp(axis, -rank, rank - 1) % rank
    for earlier = 1, index - 1 do
      common.check(S.negated(S.equal(meant[earlier], meant[index])), "its axes name one twice")
    end
  end
  return list.map(shape, function(size, axis)
    local chosen = { start = 0, stop = size, step = 1 }
    for index, span in ipairs(spans) do
      for _, field in ipairs({ "start", "stop", "step" }) do
        chosen[field] = S.choose(S.equal(meant[index], axis - 1), span[field], chosen[field])
      end
    end
    return chosen
  end)
end

define("Slice", "movement", {
  inputs = "Aiiii",
  follows_counters = true,
  attributes = {
    starts = registry.optional("ints"),
    ends = registry.optional("ints"),
    axes = registry.optional("ints"),
  },
  image_axes = "kept",
  keeps_indices = true,
  picks = true,
  lower = function(b, node, x, starts_input, ends_input, axes_input, steps_input)
    local starts = common.attribute_or_input(node.starts, starts_input, "starts", b)
    local ends = common.attribute_or_input(node.ends, ends_input, "ends", b)
    common.check(starts and ends, "it needs both starts and ends")
    ---@cast starts -?
    ---@cast ends -?
    local axes = common.attribute_or_input(node.axes, axes_input, "axes", b) or list.range(0, #starts - 1)
    local steps = steps_input and common.sizes(b, steps_input, "steps") or list.repeated(1, #starts)
    common.check(
      #ends == #starts and #axes == #starts and #steps == #starts,
      "its starts, ends, axes and steps differ in length"
    )
    local spans = list.map(starts, function(start, index)
      return { start = start, stop = ends[index], step = steps[index] }
    end)
    if not S.are_fixed(axes) then
      common.check(#axes <= #x.shape, "it has %d axes for rank %d", #axes, #x.shape)
      spans, axes = spans_of_every_axis(x.shape, axes, spans), list.range(0, #x.shape - 1)
    end
    for index, axis in ipairs(common.axes(axes, #x.shape)) do
      x = slice(b, x, axis, spans[index])
    end
    return x
  end,
})

---@param node Call
---@param size Size
---@return Size[]
local function equal_parts(node, size)
  local count = node.output_count
  common.check(count > 0, "it has no outputs")
  local agrees = (node.num_outputs or count) == count
  common.check(agrees, "num_outputs is %s but it has %d outputs", node.num_outputs, count)
  local length = node.num_outputs and integers.ceil_div(size, count) or size // count
  local last = node.num_outputs and size - length * (count - 1) or length
  local splits = S.all(S.at_most(0, last), S.equal(length * (count - 1) + last, size))
  common.check(splits, common.UNSPLIT, size, count)
  return list.with(list.repeated(length, count), count, last)
end

define("Split", "movement", {
  inputs = "Ai",
  attributes = { axis = 0, split = registry.optional("ints"), num_outputs = registry.optional("int") },
  picks = true,
  lower = function(b, node, x, split_input)
    local axis = common.axis(node.axis, #x.shape)
    local size, given = x.shape[axis], common.attribute_or_input(node.split, split_input, "split", b)
    common.check(not (given and node.num_outputs), "it has both split and num_outputs")
    local lengths = given or equal_parts(node, size)
    local outputs = node.output_count
    common.check(#lengths == outputs, "split has %d sizes for %d outputs", #lengths, outputs)
    return table.unpack(common.pieces(b, x, axis, lengths, not given))
  end,
})
