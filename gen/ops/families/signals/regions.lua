-- Pooling over regions of interest. How many samples a bin has is data, so a loop takes one sample of every
-- bin at a time, and ends as soon as the region's bins are done.
local E = require("ir.expr")
local S = require("ir.size")
local common = require("ops.common")
local dtypes = require("ir.dtypes")
local graph = require("ir.graph")
local interpolation = require("ops.families.signals.interpolation")
local layout = require("ir.builder.layout")
local list = require("base.list")
local registry = require("ops.registry")
local sliding = require("ops.sliding")

local define = registry.family("Pooling")

local MOST_SAMPLING_RATIO = 1024

---How a region's bins are sampled along the rows or the columns.
---@class BinWalk
---@field steps Operand one int64, which is bounded however large the region is
---@field taps fun(step: Expr): Taps
---@field takes fun(step: Expr): Operand whether each bin has such a sample

---Combines the samples of each bin of one region.
---@param b Builder
---@param image View [N, H, W, C]
---@param batch_index Operand
---@param walks BinWalk[] for the rows and the columns
---@param combine "add"|"max"
---@param shape Size[] [bin rows, bin columns, C]
---@return View
local function combine_bins(b, image, batch_index, walks, combine, shape)
  local rows, columns, working = walks[1], walks[2], interpolation.working_type(image.dtype)
  local positions =
    { b:map(E.checked(E.cast(batch_index, "int64"), image.shape[1])), 0, 0, E.coordinate(shape, 3) }
  local total = b:variable(b:fill(working, shape, graph.identity(combine, dtypes[working])))
  local turn, turns = b:variable(b:fill("int64", {}, 0)), b:map(E.mul(rows.steps, columns.steps))
  local goes_on = b:variable(b:map(E.lt(0, turns)))
  b:loop(nil, function()
    local row, column = turn / columns.steps, E.rem(turn, columns.steps)
    local sample = interpolation.sample(image, positions, { rows.taps(row), columns.taps(column) }, combine)
    local is_taken = b:map(E.band(rows.takes(row), columns.takes(column)))
    b:assign(total, E.where(is_taken, E[combine](total, sample), total))
    b:assign(turn, turn + 1)
    b:assign(goes_on, E.lt(turn, turns))
    return goes_on
  end)
  return total
end

---@param b Builder
---@param x View
---@param rois View
---@param bins integer[]
---@param pool fun(image: View, shape: Size[], at: fun(x: View, axis: integer): View): Operand
---@return View [regions, C, bins...]
local function each_region(b, x, rois, bins, pool)
  common.check_rank(x, "input", 4, 4)
  local shape = list.join(sliding.sizes(bins, "the pooled shape", 2, 1), { x.shape[2] })
  local pooled = b:allocate(x.dtype, list.join({ rois.shape[1] }, shape))
  if pooled:count() ~= 0 then
    common.check(
      S.any(S.less(0, x:count()), S.equal(pooled:count(), 0)),
      "its input of %s has no pixels",
      x.shape
    )
    local image = interpolation.pixels(b, x)
    b:loop(rois.shape[1], function(at)
      b:assign(at(pooled, 1), pool(image, shape, at))
    end)
  end
  return layout.channels_first(pooled)
end

---@param b Builder
---@param node Call
---@param image View
---@param roi View x1, y1, x2, y2
---@param shape Size[]
---@param axis integer 1 for the rows, 2 for the columns
---@return BinWalk walk
---@return View samples in each bin, as a float
local function aligned_walk(b, node, image, roi, shape, axis)
  local size, is_adaptive = image.shape[axis + 1], node.sampling_ratio == 0
  local is_shifted = (node.coordinate_transformation_mode or node.opset >= 16 and "half_pixel")
    == "half_pixel"
  local function corner(place)
    return roi:select(1, place) * node.spatial_scale - (is_shifted and 0.5 or 0)
  end
  local start = corner(2 - axis)
  local length = corner(4 - axis) - start
  local bin, dtype = (is_shifted and length or E.max(length, 1)) / shape[axis], start.dtype
  local samples = b:map(is_adaptive and E.max(E.ceil(bin), 0) or E.const(dtype, node.sampling_ratio))
  local bin_start = start + E.cast(E.coordinate(shape, axis), dtype) * bin
  -- Adaptive samples are over half a pixel apart. Those outside the image are 0, and one at each end will do.
  local most = is_adaptive and 2 * size + 8 or node.sampling_ratio
  local skipped = is_adaptive and E.clamp(E.floor((-1 - bin_start) * samples / bin) - 1, 0, samples - 1) or 0
  local function ordinal(step)
    return E.cast(step, dtype) + skipped
  end
  local walk = { steps = b:map(E.min(E.cast(samples, "int64"), most)) }
  function walk.takes(step)
    return E.lt(ordinal(step), samples)
  end
  function walk.taps(step)
    local position = bin_start + (ordinal(step) + 0.5) * bin / samples
    local index, weight =
      interpolation.neighbours(E.clamp(position, 0, size - 1), #shape, { mode = "linear" })
    local taps = interpolation.taps(b, image, axis + 1, index, weight)
    taps.inside = b:map(E.band(E.le(-1, position), E.le(position, size)), { shape = taps.index.shape })
    return taps
  end
  return walk, samples
end

define("RoiAlign", "sampling", {
  inputs = "FTI",
  attributes = {
    mode = registry.choice("avg", "max"),
    -- The default depends on the opset.
    coordinate_transformation_mode = { type = "string" },
    output_height = 1,
    output_width = 1,
    sampling_ratio = 0,
    spatial_scale = 1.0,
  },
  note = ("sampling_ratio is at most %d."):format(MOST_SAMPLING_RATIO),
  coordinates = 2,
  lower = function(b, node, x, rois, batch_indices)
    local ratio, transformation = node.sampling_ratio, node.coordinate_transformation_mode or "half_pixel"
    local is_in_range = ratio >= 0 and ratio <= MOST_SAMPLING_RATIO
    common.demand(is_in_range, "sampling_ratio is %d but must be 0 to %d", ratio, MOST_SAMPLING_RATIO)
    common.check(
      transformation == "half_pixel" or transformation == "output_half_pixel",
      "coordinate_transformation_mode must be half_pixel or output_half_pixel"
    )
    rois = common.check_shape(rois, "rois", { rois.shape[1] or 1, 4 })
    batch_indices = common.check_shape(batch_indices, "batch_indices", { rois.shape[1] })
    return each_region(b, x, rois, { node.output_height, node.output_width }, function(image, shape, at)
      local rows, row_samples = aligned_walk(b, node, image, at(rois, 1), shape, 1)
      local columns, column_samples = aligned_walk(b, node, image, at(rois, 1), shape, 2)
      local combine = node.mode == "avg" and "add" or "max"
      local total = combine_bins(b, image, at(batch_indices, 1), { rows, columns }, combine, shape)
      local samples = row_samples * column_samples
      return E.where(E.lt(0, samples), node.mode == "avg" and total / samples or total, 0)
    end)
  end,
})

---@param b Builder
---@param node Call
---@param image View
---@param roi View the batch index, x1, y1, x2, y2
---@param shape Size[]
---@param axis integer 1 for the rows, 2 for the columns
---@return BinWalk walk
---@return View pixels in each bin
local function whole_pixel_walk(b, node, image, roi, shape, axis)
  local size = image.shape[axis + 1]
  local function corner(place)
    local scaled = roi:select(1, place) * node.spatial_scale
    return E.where(E.lt(scaled, 0), E.ceil(scaled - 0.5), E.floor(scaled + 0.5))
  end
  local start = corner(3 - axis)
  local bin = E.max(corner(5 - axis) - start + 1, 1) / shape[axis]
  local place = E.cast(E.coordinate(shape, axis), start.dtype)
  local function edge(offset)
    return E.clamp(E.cast(start + offset, "int64"), 0, size)
  end
  local first = b:map(edge(E.floor(place * bin)))
  local pixels = b:map(E.max(edge(E.ceil((place + 1) * bin)) - first, 0))
  local walk = { steps = common.scalar(b:reduce("max", pixels, { axis }), "steps") }
  function walk.takes(step)
    return E.lt(step, pixels)
  end
  function walk.taps(step)
    return interpolation.taps(b, image, axis + 1, first:insert_axis(1) + step)
  end
  return walk, pixels
end

define("MaxRoiPool", "sampling", {
  inputs = "FT",
  attributes = { pooled_shape = registry.required("ints"), spatial_scale = 1.0 },
  coordinates = 2,
  lower = function(b, node, x, rois)
    rois = common.check_shape(rois, "rois", { rois.shape[1] or 1, 5 })
    return each_region(b, x, rois, node.pooled_shape, function(image, shape, at)
      local roi = at(rois, 1)
      local rows, heights = whole_pixel_walk(b, node, image, roi, shape, 1)
      local columns, widths = whole_pixel_walk(b, node, image, roi, shape, 2)
      local largest = combine_bins(b, image, roi:select(1, 0), { rows, columns }, "max", shape)
      return E.where(E.lt(0, heights * widths), largest, 0)
    end)
  end,
})
