-- TFLite's resizing of images.
local E = require("ir.expr")
local S = require("ir.size")
local common = require("ops.common")
local fixed = require("ops.tflite.fixed_point")
local grids = require("ops.tflite.grids")
local levels = require("ops.levels")
local list = require("base.list")
local operators = require("ops.tflite.operators")

local define = operators.define

-- The steps between two pixels of bytes. With sides up to the next, no position passes int32.
local ONE, LONGEST_SIDE = 1 << 10, 1 << 20

---@class ResizedAxis
---@field size integer of the input
---@field count integer of the output
---@field from integer the length that becomes
---@field to integer this one
---@field place Expr int32: each output's number

---@param node TfliteCall
---@param x View
---@param given View
---@return ResizedAxis[] the rows' and the columns'
---@return Size[] shape of the result
local function resized_axes(node, x, given)
  common.check_rank(x, "input", 4, 4)
  local counts = operators.integers(given, "size", 2)
  local shape = { x.shape[1], counts[1], counts[2], x.shape[4] }
  return list.map(counts, function(count, index)
    local size = S.fixed(x.shape[index + 1], "the size of its input")
    local fits = math.min(size, count) > 0 and math.max(size, count) <= LONGEST_SIDE
    common.check(fits, "it cannot resize %s to %s", x.shape, counts)
    local ends = node.align_corners ~= 0 and count > 1 and 1 or 0
    local place = E.cast(E.coordinate(shape, index + 1), "int32")
    return { size = size, count = count, from = size - ends, to = count - ends, place = place }
  end),
    shape
end

---@param b Builder
---@param axis ResizedAxis
---@param place Expr
---@return View # int64, inside the input
local function inside(b, axis, place)
  return b:map(E.cast(E.clamp(E.cast(place, "int32"), 0, axis.size - 1), "int64"))
end

---@param x View
---@param shape Size[]
---@param row Value
---@param column Value
---@return Expr
local function pixel(x, shape, row, column)
  return E.element(x, { E.coordinate(shape, 1), row, column, E.coordinate(shape, 4) })
end

define("RESIZE_NEAREST_NEIGHBOR", "resizing", {
  inputs = "NI",
  options = "74 align_corners:byte half_pixel_centers:byte",
  steering = { 2 },
  lower = function(b, node, x, size)
    local axes, shape = resized_axes(node, x, size)
    local places = list.map(axes, function(axis)
      local real = (E.cast(axis.place, "float32") + (node.half_pixel_centers ~= 0 and 0.5 or 0))
        * (axis.from / axis.to)
      return inside(b, axis, node.align_corners ~= 0 and fixed.nearest(real) or real)
    end)
    return grids.copied(b, { x }, function(inputs)
      return b:map(pixel(inputs[1], shape, places[1], places[2]), { shape = shape })
    end)
  end,
})

---@param b Builder
---@param node TfliteCall
---@param axis ResizedAxis
---@param one integer the weight of a whole pixel, which is 1 for floats
---@return { place: View, weight: View }[] the two neighbours of each output
local function neighbours(b, node, axis, one)
  local is_centred = node.half_pixel_centers ~= 0
  local position, low, high
  if one == 1 then
    local shift = is_centred and 0.5 or 0
    position = (E.cast(axis.place, "float32") + shift) * (axis.from / axis.to) - shift
    low, high = inside(b, axis, E.floor(position)), inside(b, axis, E.ceil(position))
  else
    local step = (one * axis.from + axis.to // 2) // axis.to
    position = axis.place * step + (is_centred and step // 2 - one // 2 or 0)
    low, high = inside(b, axis, position / one), inside(b, axis, (position + (one - 1)) / one)
  end
  local past = position - E.cast(low, position.dtype) * one
  return { { place = low, weight = b:map(one - past) }, { place = high, weight = b:map(past) } }
end

define("RESIZE_BILINEAR", "resizing", {
  inputs = "NI",
  options = "15 - - align_corners:byte half_pixel_centers:byte",
  types = "int8 float32",
  steering = { 2 },
  lower = function(b, node, x, size)
    local axes, shape = resized_axes(node, x, size)
    local is_float, total = common.is_float(x), nil
    local rows, columns =
      neighbours(b, node, axes[1], is_float and 1 or ONE), neighbours(b, node, axes[2], is_float and 1 or ONE)
    local source = is_float and x or levels.unsigned(b, x)
    for _, column in ipairs(columns) do
      for _, row in ipairs(rows) do
        local value = pixel(source, shape, row.place, column.place)
        local term = (is_float and value or E.cast(value, "int32") - 128) * row.weight * column.weight
        total = total and total + term or term
      end
    end
    return is_float and total or grids.stored(b, fixed.halved(total, 20) - node.output.zero, node.output)
  end,
})
