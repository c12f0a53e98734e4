-- Resize and Upsample. They work axis by axis in the input's memory order, with constant tables.
local E = require("ir.expr")
local common = require("ops.common")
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
---@field from integer the input's size
---@field to integer the output's size
---@field numerator number
---@field denominator number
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
---@return number the output's size before it was rounded
local function exact_size(resizing)
  return resizing.from * 1.0 * resizing.numerator / resizing.denominator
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
  return resizing.to > 1 and transformations.half_pixel(place, resizing) or place
end

function transformations.align_corners(place, resizing)
  return resizing.to > 1 and place * (resizing.from - 1) / (resizing.to - 1) or place
end

function transformations.tf_crop_and_resize(place, resizing)
  local start, length = E.of(resizing.start), E.sub(resizing.finish, resizing.start)
  if resizing.to == 1 then
    return place + (start + length / 2) * (resizing.from - 1)
  end
  return start * (resizing.from - 1) + place * length * (resizing.from - 1) / (resizing.to - 1)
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
  return transformations[method.coordinate_transformation_mode](E.cast(place, "float64"), resizing)
end

---@param b Builder
---@param index View
---@param resizing Resizing
---@return boolean whether the index only repeats each element equally often
local function only_repeats(b, index, resizing)
  if resizing.to % resizing.from ~= 0 or not index:is_constant() then
    return false
  end
  local repeating = E.coordinate(index.shape, resizing.axis) / (resizing.to // resizing.from)
  return common.value(b:reduce("max", E.abs(index - repeating), { resizing.axis }), "index") == 0
end

---@param b Builder
---@param x View
---@param method ResizeMethod
---@param resizings Resizing[]
---@param shape integer[]
---@return View
local function nearest(b, x, method, resizings, shape)
  local places, factors, repeats = positions.own(shape), list.repeated(1, #shape), true
  for _, resizing in ipairs(resizings) do
    local rounded = roundings[method.nearest_mode](positions_of(method, resizing, #shape), resizing)
    local index = b:map(E.clamp(E.cast(rounded, "int64"), 0, resizing.from - 1))
    places[resizing.axis], factors[resizing.axis] = index, resizing.to // resizing.from
    repeats = repeats and only_repeats(b, index, resizing)
  end
  if not repeats then
    return b:map(E.element(x, places), { shape = shape, like = x })
  end
  for axis = #shape, 1, -1 do
    x = factors[axis] > 1 and x:insert_axis(axis + 1, factors[axis]) or x
  end
  return b:reshape(x, shape)
end

---@param b Builder
---@param x View
---@param method ResizeMethod
---@param resizing Resizing
---@return View in a float type
local function filter_axis(b, x, method, resizing)
  local rank, working = #x.shape, interpolation.working_type(x.dtype)
  local stretch = method.antialias == 1 and math.max(resizing.denominator / resizing.numerator, 1) or 1
  local filter = { mode = method.mode, cubic_a = method.cubic_coeff_a, stretch = stretch }
  local index, weight = interpolation.neighbours(positions_of(method, resizing, rank), rank, filter)
  if method.exclude_outside == 1 then
    weight = E.where(interpolation.is_inside(index, resizing.from), weight, 0)
  end
  if method.exclude_outside == 1 or stretch > 1 then
    weight = weight / b:reduce("add", weight, { 1 })
  end
  local taps = interpolation.taps(b, x, resizing.axis, index, E.cast(weight, working))
  local shape, count = list.with(x.shape, resizing.axis, resizing.to), taps.index.shape[1]
  if count <= MOST_UNROLLED_TAPS then
    local sample = interpolation.sample(x, positions.own(shape), { taps })
    return b:map(E.cast(sample, working), { shape = shape, like = x })
  end
  local terms = E.cast(E.element(x, list.with(positions.own(shape), resizing.axis, taps.index)), working)
    * taps.weight
  return b:reduce("add", terms, { 1 }, list.join({ count }, shape)):select(1, 0)
end

---@param b Builder
---@param x View
---@param method ResizeMethod
---@param resizings Resizing[]
---@return View in a float type
local function filtered(b, x, method, resizings)
  -- Shrinking first, then growing from the last axis, leaves the least work for the slow gathers along a row.
  for _, resizing in ipairs(resizings) do
    x = resizing.to <= resizing.from and filter_axis(b, x, method, resizing) or x
  end
  for index = #resizings, 1, -1 do
    local resizing = resizings[index]
    x = resizing.to > resizing.from and filter_axis(b, x, method, resizing) or x
  end
  return x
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
  local is_copy = method.mode ~= "cubic"
    and list.all(resizings, function(resizing)
      return resizing.to == resizing.from
    end)
  resizings = list.filter(resizings, function(resizing)
    return resizing.start or not is_copy and resizing.numerator ~= resizing.denominator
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
    local numerator = (scale * denominator + 0.5) // 1
    if string.unpack("f", string.pack("f", numerator / denominator)) == scale then
      return numerator, denominator
    end
  end
  return scale, 1
end

---@param size number
---@return integer rounded down
local function checked_size(size)
  common.demand(size <= limits.tensor_bytes, "an output axis of %g elements is far too long", size)
  return math.floor(size)
end

---@param x View
---@param axes integer[]
---@param scales number[]
---@return Resizing[]
local function by_scales(x, axes, scales)
  common.check(#scales == #axes, "it has %d scales for %d axes", #scales, #axes)
  return list.map(axes, function(axis, index)
    local scale = scales[index]
    common.check(scale > 0 and scale < math.huge, "a scale is %g but must be positive and finite", scale)
    local resizing = { axis = axis, from = x.shape[axis] }
    resizing.numerator, resizing.denominator = as_fraction(scale)
    resizing.to = checked_size(exact_size(resizing))
    return resizing
  end)
end

---@param x View
---@param axes integer[]
---@param sizes integer[]
---@param policy string
---@return Resizing[]
local function by_sizes(x, axes, sizes, policy)
  common.check(#sizes == #axes, "it has %d sizes for %d axes", #sizes, #axes)
  local leader
  local resizings = list.map(axes, function(axis, index)
    local from, to = x.shape[axis], sizes[index]
    common.check(to == 0 or to > 0 and from > 0, "it cannot resize an axis of %d to %d", from, to)
    local resizing = { axis = axis, from = from, to = checked_size(to), numerator = to, denominator = from }
    if
      from > 0
      and (not leader or (to / from < leader.numerator / leader.denominator) == (policy == "not_larger"))
    then
      leader = resizing
    end
    return resizing
  end)
  for _, resizing in ipairs(policy ~= "stretch" and leader and resizings or {}) do
    resizing.numerator, resizing.denominator = leader.numerator, leader.denominator
    resizing.to = checked_size(exact_size(resizing) + 0.5)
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
  return resize(b, x, method, by_scales(x, list.range(1, #x.shape), scales or {}))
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
    scales, sizes = scales and scales:count() > 0 and scales, sizes and sizes:count() > 0 and sizes
    common.check(not scales ~= not sizes, "it needs either scales or sizes, and not both")
    local axes = node.axes and common.axes(node.axes, #x.shape) or list.range(1, #x.shape)
    local resizings = scales and by_scales(x, axes, common.values(scales, "scales"))
      or by_sizes(x, axes, common.values(sizes, "sizes"), node.keep_aspect_ratio_policy)
    if node.coordinate_transformation_mode == "tf_crop_and_resize" then
      crop(resizings, roi)
    end
    return resize(b, x, node --[[@as ResizeMethod]], resizings)
  end,
})
