-- Resize and Upsample. They work axis by axis in the input's memory order, with a table of places for each.
local E = require("ir.expr")
local S = require("ir.size")
local common = require("ops.common")
local integers = require("base.integers")
local interpolation = require("ops.families.signals.interpolation")
local limits = require("base.limits")
local list = require("base.list")
local positions = require("ops.positions")
local registry = require("ops.registry")

local define = registry.family("Resizing")

local LARGEST_DENOMINATOR = 1024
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
local function exact_size(resizing)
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

function transformations.tf_half_pixel_for_nn(place, resizing)
  return unscaled(place + 0.5, resizing)
end

function transformations.half_pixel(place, resizing)
  return unscaled(place + 0.5, resizing) - 0.5
end

function transformations.half_pixel_symmetric(place, resizing)
  return unscaled(place + (0.5 + (exact_size(resizing) - resizing.to) / 2), resizing) - 0.5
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
local function resize(b, x, method, resizings)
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

---A float32 scale stands for a simple fraction if one rounds to it: 10 elements by 0.7 are 7, not 6.9999999.
---@param scale number
---@return number numerator
---@return number denominator
local function as_fraction(scale)
  for denominator = 1, LARGEST_DENOMINATOR do
    local numerator = math.floor(scale * denominator + 0.5)
    if string.unpack("f", string.pack("f", numerator / denominator)) == scale then
      return numerator, denominator
    end
  end
  return scale, 1
end

---@param b Builder
---@param resizing Resizing
---@param half 0|1 that is added before rounding down
---@return Size the output's
local function scaled_size(b, resizing, half)
  local from, numerator, denominator = resizing.from, resizing.numerator, resizing.denominator
  local most = S.high(from) * 1.0 * S.high(numerator) / math.max(S.low(denominator), 1) + half / 2
  common.demand(most <= limits.tensor_bytes, "an output axis of %g elements is far too long", most)
  if S.are_fixed({ from, numerator, denominator }) then
    return math.floor(most)
  elseif math.type(numerator) == "float" then
    return b:measure(
      E.cast(exact_size(resizing), "int64"),
      math.floor(S.low(from) * S.low(numerator)),
      math.floor(most)
    )
  end
  return (2 * from * numerator + half * denominator) // (2 * denominator)
end

---@param b Builder
---@param x View
---@param axes integer[]
---@param scales number[]
---@return Resizing[]
local function by_scales(b, x, axes, scales)
  common.check(#scales == #axes, "it has %d scales for %d axes", #scales, #axes)
  return list.map(axes, function(axis, index)
    local scale = scales[index]
    common.check(scale > 0 and scale < math.huge, "a scale is %g but must be positive and finite", scale)
    local resizing = { axis = axis, from = x.shape[axis] }
    resizing.numerator, resizing.denominator = as_fraction(scale)
    resizing.to = scaled_size(b, resizing, 0)
    return resizing
  end)
end

---@param b Builder
---@param x View
---@param axes integer[]
---@param operand View the sizes
---@param policy string
---@return Resizing[]
local function by_sizes(b, x, axes, operand, policy)
  local sizes = common.sizes(b, operand, "sizes")
  common.check(#sizes == #axes, "it has %d sizes for %d axes", #sizes, #axes)
  for index, from in ipairs(list.pick(x.shape, axes)) do
    local to = sizes[index]
    local is_possible = S.all(S.at_most(0, to), from == to or S.any(S.equal(to, 0), S.less(0, from)))
    common.check(is_possible, "it cannot resize an axis of %d to %d", from, to)
  end
  local leader
  local resizings = list.map(common.shape(b, sizes, operand, "sizes"), function(to, index)
    local from = x.shape[axes[index]]
    common.demand(
      S.high(to) <= limits.tensor_bytes,
      "an output axis of %g elements is far too long",
      S.high(to)
    )
    local factor = from ~= 0 and S.quotient(to, from)
    local own = {
      axis = axes[index],
      from = from,
      to = to,
      numerator = factor or to,
      denominator = factor and 1 or from,
    }
    if policy ~= "stretch" and from ~= 0 then
      leader = leader or own
      local is_smaller = S.less(own.numerator * leader.denominator, leader.numerator * own.denominator)
      local leads = policy == "not_larger" and is_smaller or policy == "not_smaller" and S.negated(is_smaller)
      leader = {
        numerator = S.choose(leads, own.numerator, leader.numerator),
        denominator = S.choose(leads, own.denominator, leader.denominator),
      }
    end
    return own
  end)
  for _, resizing in ipairs(leader and resizings or {}) do
    resizing.numerator, resizing.denominator = leader.numerator, leader.denominator
    local to = scaled_size(b, resizing, 1)
    resizing.to = policy == "not_larger" and S.least(to, resizing.to) or to
  end
  return resizings
end

---@param resizings Resizing[]
---@param roi View?
local function crop(resizings, roi)
  common.check(roi, "tf_crop_and_resize needs the input roi")
  ---@cast roi View
  common.check_shape(roi, "roi", { 2 * #resizings })
  local known = roi:is_constant() and common.values(roi, "roi") or {}
  for index, resizing in ipairs(resizings) do
    local is_whole = known[index] == 0 and known[index + #resizings] == 1
    if not is_whole or resizing.numerator ~= resizing.denominator then
      resizing.start = E.cast(roi:select(1, index - 1), "float64")
      resizing.finish = E.cast(roi:select(1, index - 1 + #resizings), "float64")
    end
  end
end

---The meaning that resizing had up to opset 10.
---@param b Builder
---@param x View
---@param mode string
---@param scales number[]?
---@return View
local function resize_by_old_rules(b, x, mode, scales)
  common.check(scales, "it has no scales")
  local method =
    { mode = mode, coordinate_transformation_mode = "asymmetric", nearest_mode = "before_opset_11" }
  return resize(b, x, method, by_scales(b, x, list.range(1, #x.shape), scales or {}))
end

define("Upsample", "resizing", {
  inputs = "Af",
  attributes = { mode = registry.choice("nearest", "linear"), scales = registry.optional("floats") },
  steering = { 2 },
  lower = function(b, node, x, scales)
    return resize_by_old_rules(b, x, node.mode, common.attribute_or_input(node.scales, scales, "scales"))
  end,
})

local resize_attributes = {
  mode = registry.choice("nearest", "linear", "cubic"),
  coordinate_transformation_mode = registry.choice(
    "half_pixel",
    table.unpack(list.without(list.sorted_keys(transformations), { "half_pixel" }))
  ),
  nearest_mode = registry.choice("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"),
  keep_aspect_ratio_policy = registry.choice("stretch", "not_larger", "not_smaller"),
  antialias = registry.choice(0, 1),
  exclude_outside = registry.choice(0, 1),
  cubic_coeff_a = -0.75,
  extrapolation_value = 0.0,
  axes = registry.optional("ints"),
}

define("Resize", "resizing", {
  inputs = "Affi",
  attributes = resize_attributes,
  note = "Interpolated integers are rounded to the nearest. Unless the mode is cubic, "
    .. "scales that change no size copy the input, as in PyTorch and ONNX Runtime.",
  steering = { 2, 3 },
  image_axes = "kept",
  lower = function(b, node, x, roi, scales, sizes)
    if node.opset < 11 then
      local newer = list.find(list.sorted_keys(resize_attributes), function(name)
        local spec = resize_attributes[name]
        return name ~= "mode" and node[name] ~= (type(spec) == "number" and spec or spec.default)
      end)
      common.check(not (newer or scales or sizes), "%s needs opset 11 or later", newer or "a third input")
      return resize_by_old_rules(b, x, node.mode, roi and common.values(roi, "scales"))
    end
    -- An empty tensor stands for an omitted one.
    scales, sizes = scales and scales:count() ~= 0 and scales, sizes and sizes:count() ~= 0 and sizes
    common.check(not scales ~= not sizes, "it needs either scales or sizes, and not both")
    local axes = node.axes and common.axes(node.axes, #x.shape) or list.range(1, #x.shape)
    local resizings = scales and by_scales(b, x, axes, common.values(scales, "scales"))
      or by_sizes(b, x, axes, sizes, node.keep_aspect_ratio_policy)
    if node.coordinate_transformation_mode == "tf_crop_and_resize" then
      crop(resizings, roi)
    end
    return resize(b, x, node --[[@as ResizeMethod]], resizings)
  end,
})
