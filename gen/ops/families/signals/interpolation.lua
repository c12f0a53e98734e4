-- Reading a tensor between its elements, for the operators that resize and sample. Each axis has tables of
-- taps, which are worked out once and then serve every channel.
local E = require("ir.expr")
local S = require("ir.size")
local common = require("ops.common")
local dtypes = require("ir.dtypes")
local layout = require("ir.builder.layout")
local limits = require("base.limits")
local list = require("base.list")

local interpolation = {}

-- Positions are clamped to this, so that infinite ones lie far outside and still have weights.
local FARTHEST = 2.0 ^ 40

---@class Filter
---@field mode "linear"|"cubic"
---@field cubic_a number? the slope of the cubic at distance 1
---@field stretch Value? widens the filter, against aliasing
---@field reach Size? how many elements it then covers on each side
---@field taps Size? at least twice that; any others weigh nothing

---What one axis contributes to each sample. The first axis of every table counts the taps.
---@class Taps
---@field axis integer of the tensor
---@field index View int64, in range
---@field weight View?
---@field inside View? where false, the tap reads 0

---@param dtype string
---@return string the float type that holds its values best
function interpolation.working_type(dtype)
  return (dtype == "float32" or dtypes[dtype].bytes <= 2) and "float32" or "float64"
end

---@param value Operand
---@param dtype string
---@return Expr integers are rounded to the nearest, and saturate
function interpolation.stored_as(value, dtype)
  return E.cast(common.is_float(value) and dtypes[dtype].kind ~= "float" and E.round(value) or value, dtype)
end

---@param distance Expr not negative
---@param filter Filter
---@return Expr
local function weight_at(distance, filter)
  if filter.mode == "linear" then
    return E.max(1 - distance, 0)
  end
  local a = assert(filter.cubic_a)
  local near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
  local far = (((distance - 5) * distance + 8) * distance - 4) * a
  return E.where(E.le(distance, 1), near, E.where(E.le(2, distance), 0, far))
end

---The elements that a filter covers around each position, along a new first axis.
---@param position Operand
---@param rank integer of the positions
---@param filter Filter
---@return Expr index int64, which may be out of range
---@return Expr weight
function interpolation.neighbours(position, rank, filter)
  local stretch = filter.stretch or 1
  local reach = filter.reach or filter.mode == "cubic" and 2 or 1
  local offset = E.coordinate(list.with(list.repeated(1, rank + 1), 1, filter.taps or (2 * reach)), 1)
    - (reach - 1)
  local bounded = E.clamp(position, -FARTHEST, FARTHEST)
  local below = E.floor(bounded)
  local distance = E.abs(E.cast(offset, below.dtype) - (bounded - below))
  return E.cast(below, "int64") + offset, weight_at(stretch == 1 and distance or distance / stretch, filter)
end

---@param position Operand
---@param size Size
---@return Expr whether it lies from an axis's first element to its last
function interpolation.is_inside(position, size)
  return E.band(E.le(0, position), E.le(position, size - 1))
end

---@param b Builder
---@param x View
---@param axis integer
---@param index Operand
---@param weight Operand?
---@param inside Operand? of the same shape as the index
---@return Taps whose indices are clamped to the axis
function interpolation.taps(b, x, axis, index, weight, inside)
  return {
    axis = axis,
    index = b:map(E.clamp(index, 0, x.shape[axis] - 1)),
    weight = weight and b:map(weight),
    inside = inside and b:map(inside),
  }
end

---Combines the weighted elements at every choice of one tap for each axis.
---@param x View
---@param positions Value[] for the axes that have no taps; the others' are placeholders
---@param all_taps Taps[]
---@param combine ("add"|"max")?
---@return Expr in the type of the weights, if there are any
function interpolation.sample(x, positions, all_taps, combine)
  local corners = list.product(list.map(all_taps, function(taps)
    return taps.index.shape[1]
  end))
  local most = limits.sample_corners
  common.demand(corners <= most, "each sample reads %d elements, above the limit of %d", corners, most)
  local function from(depth, chosen)
    local taps, total = all_taps[depth], nil
    if not taps then
      return E.element(x, chosen)
    end
    for tap = 0, taps.index.shape[1] - 1 do
      local term = from(depth + 1, list.with(chosen, taps.axis, taps.index:select(1, tap)))
      term = taps.weight and E.cast(term, taps.weight.dtype) * taps.weight:select(1, tap) or term
      term = taps.inside and E.where(taps.inside:select(1, tap), term, 0) or term
      total = total and E[combine or "add"](total, term) or term
    end
    return total
  end
  return from(1, positions)
end

---@param b Builder
---@param x View [N, C, spatial...]
---@return View [N, spatial..., C] with the channels side by side, so that one tap serves a whole vector
function interpolation.pixels(b, x)
  local pixels = layout.channels_last(x)
  return S.high(x.strides[2]) > 1 and b:copy(pixels) or pixels
end

return interpolation
