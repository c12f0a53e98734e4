-- Resize and Upsample: from their scales, sizes and regions to how each axis changes.
local E = require("ir.expr")
local S = require("ir.size")
local common = require("ops.common")
local limits = require("base.limits")
local list = require("base.list")
local registry = require("ops.registry")
local resampling = require("ops.families.signals.resampling")

local define = registry.family("Resizing")

local LARGEST_DENOMINATOR = 1024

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
      E.cast(resampling.exact_size(resizing), "int64"),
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
  return resampling.resize(b, x, method, by_scales(b, x, list.range(1, #x.shape), scales or {}))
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
    table.unpack(list.without(list.sorted_keys(resampling.transformations), { "half_pixel" }))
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
  picks = function(node)
    return node.mode == "nearest" and node.coordinate_transformation_mode ~= "tf_crop_and_resize"
  end,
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
    return resampling.resize(b, x, node --[[@as ResizeMethod]], resizings)
  end,
})
