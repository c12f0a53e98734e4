-- Slice and Split of an axis with a run-time extent or at run-time positions, and Range of a run-time length.
local E = require("ir.expr")
local common = require("ops.common")
local cuts = require("ops.extents.cuts")
local dtypes = require("ir.dtypes")
local elements = require("ops.extents.elements")
local extents = require("ops.extents")
local limits = require("base.limits")
local list = require("base.list")
local positions = require("ops.positions")
local rules = require("ops.extents.rules")

---@class Span
---@field start Size
---@field stop Size
---@field step Size

---@param ... View?
---@return boolean
local function any_varies(...)
  local inputs = table.pack(...)
  for index = 1, inputs.n do
    if inputs[index] and not inputs[index]:is_constant() then
      return true
    end
  end
  return false
end

---How many steps fit before the stop. The distance between two int64 values needs all 64 bits.
---@param start Expr
---@param stop Expr
---@param step Expr
---@return Expr
local function step_count(start, stop, step)
  local rises = E.lt(0, step)
  local low, high = E.where(rises, start, stop), E.where(rises, stop, start)
  local count = (E.cast(high - low, "uint64") - 1) / E.cast(E.abs(step), "uint64") + 1
  return E.where(E.lt(low, high), E.cast(E.min(count, math.maxinteger), "int64"), 0)
end

---@param span Span
---@param bound integer of the axis
---@return integer the most elements that the span can take
local function longest(span, bound)
  local start, stop, step = span.start, span.stop, span.step
  if step.low > 0 then
    local last = stop.low >= 0 and math.min(stop.high, bound) or bound
    local length = start.high < 0 and math.min(last, -math.max(start.low, -bound))
      or math.max(last - math.max(start.low, 0), 0)
    return length > 0 and (length - 1) // step.low + 1 or 0
  end
  return step.high < 0 and bound > 0 and (1 - bound) // step.high + 1 or bound
end

---@param b Builder
---@param x View
---@param axis integer
---@param first Expr the first position
---@param step Size
---@param count Size
---@return View
local function strided(b, x, axis, first, step, count)
  local sizes = list.with(extents.of(x), axis, count)
  local shape, start = extents.bounds(sizes), b:map(first)
  local result
  if list.product(shape) == 0 or x:count() == 0 then
    result = b:fill(x.dtype, shape, 0)
  elseif start:is_constant() and not step.value then
    local position = common.value(start, "start") --[[@as integer]]
    local room = step.low > 0 and (x.shape[axis] - position - 1) // step.low + 1 or -position // step.low + 1
    result = x:slice(axis, position, math.max(math.min(count.high, room), 0), room > 1 and step.low or 1)
  else
    local position = start + E.coordinate(shape, axis) * extents.value(step)
    local places = list.with(positions.own(shape), axis, E.clamp(position, 0, x.shape[axis] - 1))
    result = positions.read(b, x, places, shape)
  end
  return extents.attach(b, result, sizes)
end

---@param b Builder
---@param x View
---@param axis integer
---@param span Span
---@return View
local function sliced(b, x, axis, span)
  local size, step = extents.of(x)[axis], extents.value(span.step)
  common.check(not extents.is(span.step, 0), "a step is 0")
  if span.step.low <= 0 and span.step.high >= 0 then
    extents.require(b, E.bnot(E.eq(step, 0)))
  end
  local reaches_end = span.stop.low >= size.high or extents.same(span.stop, size)
  if extents.is(span.start, 0) and extents.is(span.step, 1) and reaches_end then
    return x
  end
  local length, backwards =
    extents.value(size), span.step.low > 0 and E.const("int64", 0) or E.cast(E.lt(step, 0), "int64")
  local function clamped(place, lowest)
    local position = extents.value(place)
    position = place.low >= 0 and position or E.where(E.lt(position, 0), position + length, position)
    return E.clamp(position, lowest, length - backwards)
  end
  local start, stop = clamped(span.start, 0), clamped(span.stop, -backwards)
  local count = extents.is(span.step, 1) and E.max(stop - start, 0) or step_count(start, stop, step)
  local bound, is_cut = longest(span, size.high), span.start.value or span.stop.value or span.step.value
  local taken = is_cut and (cuts.steady(b, count) or cuts.extent(b, count, bound))
    or extents.computed(b, count, bound)
  -- Where a fixed start lies beyond the extent, nothing is taken, so it needs no clamp.
  local is_fixed = not span.start.value and span.start.low >= 0 and span.step.low > 0
  return strided(b, x, axis, is_fixed and extents.value(span.start) or start, span.step, taken)
end

---Gives every axis a span, when only the run tells which axes are meant.
---@param b Builder
---@param rank integer
---@param axes Size[]
---@param spans Span[]
---@return Span[]
local function spans_of_any_axis(b, rank, axes, spans)
  local meant = list.map(axes, function(axis)
    return b:map(E.where(E.lt(extents.value(axis), 0), extents.value(axis) + rank, extents.value(axis)))
  end)
  local are_valid = E.const("bool", 1)
  for index, axis in ipairs(meant) do
    are_valid = E.band(are_valid, E.band(E.le(0, axis), E.lt(axis, rank)))
    for earlier = 1, index - 1 do
      are_valid = E.band(are_valid, E.bnot(E.eq(axis, meant[earlier])))
    end
  end
  extents.require(b, are_valid)
  return list.map(list.range(0, rank - 1), function(axis)
    local function chosen(field, default)
      local value, low, high = E.const("int64", default), default, default
      for index, span in ipairs(spans) do
        value = E.where(E.eq(meant[index], axis), extents.value(span[field]), value)
        low, high = math.min(low, span[field].low), math.max(high, span[field].high)
      end
      return { low = low, high = high, value = low < high and b:map(value) or nil }
    end
    return { start = chosen("start", 0), stop = chosen("stop", math.maxinteger), step = chosen("step", 1) }
  end)
end

---@param attribute integer[]?
---@param input View?
---@param what string
---@return Size[]?
local function operand(attribute, input, what)
  common.check_given_once(attribute, input, what)
  local is_short = not input or input:count() <= limits.rank
  common.check(is_short, "its %s has more elements than there are axes", what)
  return attribute and list.map(attribute, extents.fixed) or input and elements.of(input)
end

rules.define("Slice", {
  takes = { 1 },
  also = function(_, ...)
    return any_varies(...)
  end,
  lower = function(b, node, _, x, starts_input, ends_input, axes_input, steps_input)
    local starts, ends = operand(node.starts, starts_input, "starts"), operand(node.ends, ends_input, "ends")
    common.check(starts and ends, "it needs both starts and ends")
    ---@cast starts -?
    ---@cast ends -?
    local axes = operand(node.axes, axes_input, "axes") or list.map(list.range(0, #starts - 1), extents.fixed)
    local steps = operand(nil, steps_input, "steps") or list.repeated(extents.fixed(1), #starts)
    common.check(
      #ends == #starts and #axes == #starts and #steps == #starts,
      "its starts, ends, axes and steps differ in length"
    )
    local spans = list.map(starts, function(start, index)
      return { start = start, stop = ends[index], step = steps[index] }
    end)
    local is_known = #extents.varying(axes) == 0
    spans = is_known and spans or spans_of_any_axis(b, #x.shape, axes, spans)
    for index, axis in
      ipairs(is_known and common.axes(extents.bounds(axes), #x.shape) or list.range(1, #x.shape))
    do
      x = sliced(b, x, axis, spans[index])
    end
    return x
  end,
})

rules.define("Split", {
  takes = { 1 },
  also = function(_, split)
    return split and split.elements
  end,
  lower = function(b, node, ordinary, x, split_input)
    local axis, sizes = common.axis(node.axis, #x.shape), extents.of(x)
    local lengths = split_input and split_input.elements
    if not (lengths or sizes[axis].value) then
      return table.unpack(list.map({ ordinary(x, split_input) }, function(part)
        return extents.attach(b, part, list.with(sizes, axis, extents.fixed(part.shape[axis])))
      end))
    end
    if not lengths then
      local given = common.attribute_or_input(node.split, split_input, "split") or rules.refuse("input", axis)
      lengths = list.map(given --[[@as integer[] ]], extents.fixed)
    end
    local outputs = node.output_count
    common.check(#lengths == outputs, "split has %d sizes for %d outputs", #lengths, outputs)
    local parts, starts, total = {}, {}, E.const("int64", 0)
    for index, length in ipairs(lengths) do
      lengths = list.with(lengths, index, elements.as_extent(b, length))
      starts[index], total = total, total + extents.value(lengths[index])
    end
    extents.require(b, E.eq(total, extents.value(sizes[axis])))
    for index, length in ipairs(lengths) do
      parts[index] =
        strided(b, x, axis, starts[index], extents.fixed(1), extents.at_most(length, x.shape[axis]))
    end
    return table.unpack(parts)
  end,
})

---@param x View one of Range's operands
---@return Size?
local function range_of(x)
  common.scalar(x, "operand")
  if x.elements or not common.is_float(x) then
    return elements.of(x)[1]
  end
  local whole = x:is_constant() and math.tointeger(common.value(x, "operand"))
  return whole and extents.fixed(whole) or nil
end

---@param start Size
---@param limit Size
---@param delta Size
---@return integer?
local function longest_range(start, limit, delta)
  if delta.low <= 0 and delta.high >= 0 then
    return nil
  end
  local distance = delta.low > 0 and limit.high + 0.0 - start.low or start.high + 0.0 - limit.low
  local length = math.max(distance / math.min(math.abs(delta.low + 0.0), math.abs(delta.high + 0.0)), 0)
  -- Beyond the limit, the floats above may have been rounded.
  local is_exact = math.max(math.abs(delta.low > 0 and start.low + 0.0 or start.high + 0.0), distance)
    <= limits.fold_elements
  return is_exact and math.ceil(length) or nil
end

---@param start View
---@param limit View
---@param delta View
---@return Expr
local function range_length(start, limit, delta)
  if not common.is_float(start) then
    return step_count(E.cast(start, "int64"), E.cast(limit, "int64"), E.cast(delta, "int64"))
  end
  local distance = E.cast(limit - start, "float64")
  return E.max(E.cast(E.ceil(distance / E.cast(delta, "float64")), "int64"), 0)
end

rules.define("Range", {
  takes = {},
  also = any_varies,
  lower = function(b, _, _, start, limit, delta)
    common.check(dtypes[start.dtype].kind ~= "uint", "its inputs are %s but must be signed", start.dtype)
    local first, size, step = range_of(start), range_of(limit), range_of(delta)
    start, limit, delta =
      common.scalar(start, "start"), common.scalar(limit, "limit"), common.scalar(delta, "delta")
    local natural = first and size and step and longest_range(first, size, step)
    local bound = cuts.bound(b, natural)
    -- Counting up to an extent keeps that extent, which saves later checks.
    local counts_up = first and step and extents.is(first, 0) and extents.is(step, 1)
    if not (size and counts_up and size.low >= 0 and bound == natural) then
      extents.require(b, E.bnot(E.eq(delta, 0)))
      size = cuts.within(b, range_length(start, limit, delta), bound, natural)
    end
    local steps = E.cast(E.coordinate({ bound }, 1), dtypes[start.dtype].compute)
    return extents.attach(b, b:map(start + steps * delta), { size })
  end,
})
