-- Computes a resized tensor, axis by axis in the input's memory order, with a table of places for each.
local E = require("ir.expr")
local S = require("ir.size")
local integers = require("base.integers")
local interpolation = require("ops.families.signals.interpolation")
local list = require("base.list")
local positions = require("ops.positions")

local resampling = {}

local MOST_UNROLLED_TAPS = 8

---How one axis changes. Its scale is a fraction, so that positions which should be whole or halves are.
---@class Resizing
---@field axis integer
---@field from Size the input's size
---@field to Size the output's size
---@field numerator Size|number
---@field denominator Size|number
---@field is_idle Test? the axis is left as it is
---@field start Value? of the region to crop, in float64
---@field finish Value?

---The attributes that decide the values.
---@class ResizeMethod
---@field mode string
---@field coordinate_transformation_mode string
---@field nearest_mode string
---@field cubic_coeff_a number?
---@field antialias integer?
---@field exclude_outside integer?
---@field extrapolation_value number?

---@param resizing Resizing
---@return Expr the output's size before it was rounded
function resampling.exact_size(resizing)
  return E.of(resizing.from, "float64") * resizing.numerator / resizing.denominator
end

---@param place Expr
---@param resizing Resizing
---@return Expr
local function unscaled(place, resizing)
  return place * resizing.denominator / resizing.numerator
end

---From a place in the output to a position in the input.
---@type table<string, fun(place: Expr, resizing: Resizing): Expr>
local transformations = { asymmetric = unscaled }
resampling.transformations = transformations

function transformations.tf_half_pixel_for_nn(place, resizing)
  return unscaled(place + 0.5, resizing)
end

function transformations.half_pixel(place, resizing)
  return unscaled(place + 0.5, resizing) - 0.5
end

function transformations.half_pixel_symmetric(place, resizing)
  return unscaled(place + (0.5 + (resampling.exact_size(resizing) - resizing.to) / 2), resizing) - 0.5
end

function transformations.pytorch_half_pixel(place, resizing)
  return E.choose(S.less(1, resizing.to), transformations.half_pixel(place, resizing), place)
end

function transformations.align_corners(place, resizing)
  return place * (resizing.from - 1) / S.most(resizing.to - 1, 1)
end

function transformations.tf_crop_and_resize(place, resizing)
  local start, length = E.of(resizing.start), E.sub(resizing.finish, resizing.start)
  local last = resizing.from - 1
  local spread = start * last + place * length * last / (resizing.to - 1)
  return E.choose(S.less(1, resizing.to), spread, place + (start + length / 2) * last)
end

---@type table<string, fun(position: Expr, resizing: Resizing): Expr>
local roundings = {
  round_prefer_floor = function(position)
    return E.ceil(position - 0.5)
  end,
  round_prefer_ceil = function(position)
    return E.floor(position + 0.5)
  end,
  floor = function(position)
    return E.floor(position)
  end,
  ceil = function(position)
    return E.ceil(position)
  end,
  before_opset_11 = function(position, resizing)
    return resizing.numerator < resizing.denominator and E.ceil(position) or E.floor(position)
  end,
}

---@param method ResizeMethod
---@param resizing Resizing
---@param rank integer
---@return Expr positions in float64 along the resized axis
local function positions_of(method, resizing, rank)
  local place = E.coordinate(list.with(list.repeated(1, rank), resizing.axis, resizing.to), resizing.axis)
  place = E.cast(place, "float64")
  local position = transformations[method.coordinate_transformation_mode](place, resizing)
  return E.choose(resizing.is_idle or false, place, position)
end

---@param b Builder
---@param method ResizeMethod
---@param resizing Resizing
---@param rank integer
---@return View
local function nearest_places(b, method, resizing, rank)
  local rounded = roundings[method.nearest_mode](positions_of(method, resizing, rank), resizing)
  return b:map(E.clamp(E.cast(rounded, "int64"), 0, resizing.from - 1))
end

---@param b Builder
---@param method ResizeMethod
---@param resizing Resizing
---@return Size? how often the nearest places repeat each element, if that is all that they do
local function repeats_of(b, method, resizing)
  local factor = S.quotient(resizing.to, resizing.from)
  if math.type(factor) ~= "integer" or resizing.start then
    return nil
  end
  local trial = list.changed(resizing, { axis = 1 })
  if S.is_symbolic(trial.from) then
    -- Unless corners are aligned, every element has the places of the middle one of three.
    local is_periodic = method.coordinate_transformation_mode ~= "align_corners"
    trial.from, trial.to = 3, 3 * factor
    if not is_periodic or trial.is_idle or trial.numerator ~= factor * trial.denominator then
      return nil
    end
  end
  local repeating = E.coordinate({ trial.to }, 1) / factor
  return b:always(E.eq(nearest_places(b, method, trial, 1), repeating)) and factor or nil
end

---@param b Builder
---@param x View
---@param method ResizeMethod
---@param resizings Resizing[]
---@param shape Size[]
---@return View
local function nearest(b, x, method, resizings, shape)
  local factors = list.repeated(1, #shape) ---@type Size[]
  local only_repeats = list.all(resizings, function(resizing)
    factors[resizing.axis] = repeats_of(b, method, resizing)
    return factors[resizing.axis]
  end)
  if not only_repeats then
    local places = positions.own(shape)
    for _, resizing in ipairs(resizings) do
      places[resizing.axis] = nearest_places(b, method, resizing, #shape)
    end
    return b:map(E.element(x, places), { shape = shape, like = x })
  end
  for axis = #shape, 1, -1 do
    x = factors[axis] > 1 and x:insert_axis(axis + 1, factors[axis]) or x
  end
  return b:reshape(x, shape)
end

---For two orders of a sum, between which the sizes choose.
---@param b Builder
---@param test Test
---@param first fun(): View where it holds
---@param second fun(): View of the same type and shape
---@return View
local function either(b, test, first, second)
  if type(test) == "boolean" then
    return test and first() or second()
  end
  local result
  local blocks = list.map({ first, second }, function(compute)
    return b:block(function()
      local value = compute()
      result = result or b:allocate(value.dtype, value.shape)
      b:assign(result, value)
    end)
  end)
  b:branch(b:map(E.of(test, "bool")), blocks[1], blocks[2])
  return result
end

---@param method ResizeMethod
---@param resizing Resizing
---@return Filter
local function filter_of(method, resizing)
  local reach, denominator, numerator =
    method.mode == "cubic" and 2 or 1, resizing.denominator, resizing.numerator
  local filter = { mode = method.mode, cubic_a = method.cubic_coeff_a, reach = reach }
  if method.antialias == 1 and S.less(numerator, denominator) then
    filter.stretch = E.max(E.of(denominator, "float64") / numerator, 1)
    filter.reach = S.are_fixed({ numerator, denominator }) and math.ceil(reach * (denominator / numerator))
      or S.most(integers.ceil_div(reach * denominator, S.most(numerator, 1)), reach)
    filter.taps = S.most(2 * filter.reach, math.min(2 * S.high(filter.reach), MOST_UNROLLED_TAPS))
  end
  return filter
end

---@param b Builder
---@param x View
---@param method ResizeMethod
---@param resizing Resizing
---@return View in a float type
local function filter_axis(b, x, method, resizing)
  local rank, working, filter = #x.shape, interpolation.working_type(x.dtype), filter_of(method, resizing)
  local index, weight = interpolation.neighbours(positions_of(method, resizing, rank), rank, filter)
  local shape, count = list.with(x.shape, resizing.axis, resizing.to), 2 * filter.reach
  if method.exclude_outside == 1 then
    weight = E.where(interpolation.is_inside(index, resizing.from), weight, 0)
  end
  local is_stretched = filter.stretch ~= nil and S.less(resizing.numerator, resizing.denominator)
  if method.exclude_outside == 1 or is_stretched then
    local total = b:reduce("add", b:map(weight):slice(1, 0, count), { 1 })
    weight = E.choose(method.exclude_outside == 1 or is_stretched, weight / total, weight)
  end
  local taps = interpolation.taps(b, x, resizing.axis, index, E.cast(weight, working))
  local function first_taps(number)
    return {
      axis = taps.axis,
      index = taps.index:slice(1, 0, number),
      weight = taps.weight:slice(1, 0, number),
    }
  end
  local function element(place)
    return E.cast(E.element(x, list.with(positions.own(shape), resizing.axis, place)), working)
  end
  return either(b, S.at_most(count, MOST_UNROLLED_TAPS), function()
    local used = first_taps(math.min(S.high(count), MOST_UNROLLED_TAPS))
    used.inside = S.is_symbolic(count) and b:map(E.lt(E.coordinate(used.index.shape, 1), count)) or nil
    local sample = E.cast(interpolation.sample(x, positions.own(shape), { used }), working)
    -- A weight of 0 would not hide an infinite neighbour.
    local own = resizing.is_idle and element(used.index:select(1, S.low(filter.reach) - 1))
    return b:map(E.choose(resizing.is_idle or false, own or sample, sample), { shape = shape, like = x })
  end, function()
    local used = first_taps(count)
    return b:reduce("add", element(used.index) * used.weight, { 1 }, list.join({ count }, shape)):select(1, 0)
  end)
end

---Shrinking first, then growing from the last axis, leaves the least work for the slow gathers along a row.
---@param b Builder
---@param x View
---@param method ResizeMethod
---@param resizings Resizing[]
---@return View in a float type
local function filtered(b, x, method, resizings)
  local first, rest = resizings[1], list.slice(resizings, 2)
  if not rest[1] then
    return first and filter_axis(b, x, method, first) or x
  end
  -- An idle axis gives the same in either order.
  local never_shrinks = first.is_idle and S.never_exceeds(first.from, first.to)
  return either(b, not never_shrinks and S.at_most(first.to, first.from), function()
    return filtered(b, filter_axis(b, x, method, first), method, rest)
  end, function()
    return filter_axis(b, filtered(b, x, method, rest), method, first)
  end)
end

---@param b Builder
---@param x View
---@param method ResizeMethod
---@param resizings Resizing[]
---@return View
function resampling.resize(b, x, method, resizings)
  local order = x:memory_order()
  local restored, shape = list.inverse(order), list.pick(x.shape, order)
  -- Scales too near 1 to change any size copy the input in PyTorch and ONNX Runtime. On cubic they disagree.
  local is_copy = method.mode ~= "cubic" ---@type Test
  for _, resizing in ipairs(resizings) do
    local factor = S.quotient(resizing.to, resizing.from) or S.quotient(resizing.from, resizing.to)
    is_copy =
      S.all(is_copy, factor and S.equal(factor, 1) or not factor and S.equal(resizing.to, resizing.from))
  end
  resizings = list.filter(resizings, function(resizing)
    resizing.is_idle = not resizing.start
      and S.any(is_copy, S.equal(resizing.numerator, resizing.denominator))
    return resizing.is_idle ~= true
  end)
  for _, resizing in ipairs(resizings) do
    resizing.axis = restored[resizing.axis]
    shape[resizing.axis] = resizing.to
  end
  local zeros = b:fill(x.dtype, shape, 0)
  if zeros:count() == 0 then
    return zeros:permute(restored)
  end
  x = x:permute(order)
  local resized = method.mode == "nearest" and nearest(b, x, method, resizings, shape)
    or filtered(b, x, method, resizings)
  local value = interpolation.stored_as(resized, x.dtype)
  for _, resizing in ipairs(resizings) do
    if resizing.start then
      local inside = b:map(interpolation.is_inside(positions_of(method, resizing, #shape), resizing.from))
      local outside = interpolation.stored_as(E.const("float32", method.extrapolation_value), x.dtype)
      value = E.where(inside, value, outside)
    end
  end
  return b:map(E.cast(value, x.dtype), { shape = shape, like = resized }):permute(restored)
end

return resampling
