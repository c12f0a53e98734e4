-- Operators that read an image at positions which are data. Every position is clamped before it is read.
local Builder = require("ir.builder")
local E = require("ir.expr")
local S = require("ir.size")
local common = require("ops.common")
local interpolation = require("ops.families.signals.interpolation")
local layout = require("ir.builder.layout")
local list = require("base.list")
local registry = require("ops.registry")
local sliding = require("ops.sliding")

local define = registry.family("Sampling")

local LINEAR, CUBIC = { mode = "linear" }, { mode = "cubic", cubic_a = -0.75 }

---@param b Builder
---@param value Operand
---@param dtype string
---@param shape Size[]
---@return View samples in row-major order whatever the order of the tables that it reads
local function store_samples(b, value, dtype, shape)
  local samples = b:allocate(dtype, shape)
  return b:commit(samples, { Builder.assignment(samples, interpolation.stored_as(value, dtype)) })
end

---@param index Expr
---@param size Size
---@param about_centres boolean the mirrors run through the outermost elements instead of beside them
---@return Expr
local function reflected(index, size, about_centres)
  local period = about_centres and 2 * size - 2 or 2 * size
  local mirror = about_centres and 0 or -1
  local place = E.rem(E.max(index, mirror - index), S.most(period, 1))
  return E.min(place, period + mirror - place)
end

---@param b Builder
---@param node Call
---@param pixels View
---@param axis integer
---@param normalised Expr from -1 to 1 across the axis, under an axis of size 1 for the taps
---@return Taps
local function grid_taps(b, node, pixels, axis, normalised)
  local size, aligned = pixels.shape[axis], node.align_corners == 1
  local position = aligned and (normalised + 1) / 2 * (size - 1) or ((normalised + 1) * size - 1) / 2
  local index, weight
  if node.mode == "nearest" then
    index = E.cast(E.round(position), "int64")
  else
    index, weight =
      interpolation.neighbours(position, #pixels.shape, node.mode:find("cubic") and CUBIC or LINEAR)
  end
  if node.padding_mode == "reflection" then
    index = reflected(index, size, aligned)
  end
  local inside = node.padding_mode == "zeros" and interpolation.is_inside(index, size) or nil
  return interpolation.taps(b, pixels, axis, index, weight, inside)
end

define("GridSample", "sampling", {
  inputs = "AF",
  attributes = {
    mode = registry.choice("linear", "nearest", "cubic", "bilinear", "bicubic"),
    padding_mode = registry.choice("zeros", "border", "reflection"),
    align_corners = registry.choice(0, 1),
  },
  sets_types = true,
  note = "Up to 8 spatial axes when linear and 4 when cubic. Interpolated integers are rounded.",
  coordinates = 2,
  lower = function(b, node, x, grid)
    common.check_rank(x, "input", 3)
    local rank = #x.shape
    common.check_rank(grid, "grid", rank, rank)
    grid = common.check_shape(grid, "grid", list.with(list.with(grid.shape, 1, x.shape[1]), rank, rank - 2))
    local shape = list.with(grid.shape, rank, x.shape[2])
    if x:count() == 0 or grid:count() == 0 then
      return layout.channels_first(b:fill(x.dtype, shape, 0))
    end
    local has_pixels = S.any(S.less(0, list.product(x.shape, 3)), S.equal(list.product(shape), 0))
    common.check(has_pixels, "its input of %s has no pixels", x.shape)
    local pixels = interpolation.pixels(b, x)
    local working = grid.dtype == "float64" and "float64" or interpolation.working_type(x.dtype)
    local taps = list.map(list.range(2, rank - 1), function(axis)
      -- The grid lists a point's coordinates from the last axis to the first.
      local normalised = grid:slice(rank, rank - 1 - axis, 1):insert_axis(1)
      return grid_taps(b, node, pixels, axis, E.cast(normalised, working))
    end)
    local positions = list.with(list.repeated(E.coordinate(shape, 1), rank), rank, E.coordinate(shape, rank))
    return layout.channels_first(
      store_samples(b, interpolation.sample(pixels, positions, taps), x.dtype, shape)
    )
  end,
})

define("AffineGrid", "generator", {
  inputs = "FI",
  attributes = { align_corners = registry.choice(0, 1) },
  note = "An axis of one point lies at 0, as in PyTorch.",
  keeps_types = "coordinates keep the model's types",
  lower = function(b, node, theta, size)
    local sizes = common.shape(b, common.sizes(b, size, "size"), size, "size")
    local count = #sizes - 2
    common.check(count == 2 or count == 3, "its size is %s but must have 4 or 5 elements", sizes)
    theta = common.check_shape(theta, "theta", { sizes[1], count, count + 1 })
    local shape = list.join({ sizes[1] }, list.slice(sizes, 3), { count })
    local grid = b:allocate(theta.dtype, shape)
    for _ = 1, count do
      theta = theta:insert_axis(2)
    end
    local point = E.of(theta:select(count + 3, count))
    for axis = 2, count + 1 do
      local place, length = E.cast(E.coordinate(shape, axis), "float64"), shape[axis]
      local is_aligned = node.align_corners == 1 and S.less(1, length)
      local normalised = E.choose(is_aligned, 2 * place / (length - 1), (2 * place + 1) / length) - 1
      point = point + theta:select(count + 3, count + 1 - axis) * b:map(E.cast(normalised, point.dtype))
    end
    return b:commit(grid, { Builder.assignment(grid, point) })
  end,
})

---Where each tap of each window lies along one axis before it is moved.
---@param b Builder
---@param geometry Geometry
---@param shape Size[] [N, counts..., taps, offset groups, channels]
---@param axis integer
---@param dtype string
---@return View
local function regular_positions(b, geometry, shape, axis, dtype)
  local tap =
    E.rem(E.coordinate(shape, #shape - 2) / list.product(geometry.kernel, axis + 1), geometry.kernel[axis])
  local start = E.coordinate(shape, axis + 1) * geometry.strides[axis] - geometry.pads[axis]
  return b:map(E.cast(start + tap * geometry.dilations[axis], dtype))
end

define("DeformConv", "product", {
  inputs = "FTTtt",
  attributes = sliding.attributes({ group = 1, offset_group = 1 }),
  coordinates = 3,
  lower = function(b, node, input, weights, offsets, bias, mask)
    local geometry, counts, x = sliding.conv_geometry(node, input, weights)
    local batch, channels, groups = x.shape[1], x.shape[2], node.offset_group
    local count, tap_count, working =
      #counts, list.product(geometry.kernel), interpolation.working_type(x.dtype)
    local divides = groups > 0 and groups <= channels and channels % groups == 0
    common.check(divides, "%d channels do not fit in %d offset groups", channels, groups)
    common.check(S.less(0, list.product(x.shape, 3)), "its input of %s has no pixels", x.shape)
    local shape = list.join({ batch }, counts, { tap_count, groups, channels // groups })
    local function by_tap(values, what, components)
      values = common.check_shape(values, what, list.join({ batch, groups * tap_count * components }, counts))
      return layout
        .channels_last(values)
        :split_axis(count + 2, { groups, tap_count, components })
        :move_axis(count + 2, count + 3)
    end
    offsets = by_tap(offsets, "offset", count)
    local pixels = interpolation.pixels(b, x):split_axis(count + 2, { groups, channels // groups })
    local taps = list.map(counts, function(_, axis)
      local position = regular_positions(b, geometry, shape, axis, working)
        + offsets:slice(#shape, axis - 1, 1)
      local index, weight = interpolation.neighbours(position, #shape, LINEAR)
      local inside = interpolation.is_inside(index, x.shape[axis + 2])
      return interpolation.taps(b, pixels, axis + 1, index, weight, inside)
    end)
    local positions = list.repeated(E.coordinate(shape, 1), count + 1)
    list.extend(positions, { E.coordinate(shape, #shape - 1), E.coordinate(shape, #shape) })
    local sample = interpolation.sample(pixels, positions, taps)
    local samples = store_samples(b, mask and sample * by_tap(mask, "mask", 1) or sample, working, shape)
    -- With each window's samples in a row, what remains is a convolution whose windows do not overlap.
    local windows = list.product(counts)
    local rows = layout.channels_first(b:reshape(samples, { batch, windows * tap_count, channels }))
    local taps_in_a_row = b:reshape(weights, { weights.shape[1], weights.shape[2], tap_count })
    local in_a_row = { kernel = { tap_count }, strides = { tap_count }, dilations = { 1 }, pads = { 0 } }
    local sums = b:conv(rows, taps_in_a_row, node.group, in_a_row, { windows }):split_axis(3, counts)
    return common.biased(sums, bias)
  end,
})
