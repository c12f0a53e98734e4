-- The points at which Winograd's transforms evaluate polynomials, and what whole points cost in bits.
local integers = require("base.integers")
local list = require("base.list")

local points = {}

-- By their number. In floats, points near 1 lose the fewest bits, and these have exact squares.
local PAIRS, WHOLE_PAIRS = { { 1 }, { 0.625, 1.5 }, { 0.5, 1, 2 } }, { { 1 }, { 1, 2 } }

---@param size integer of a transform along one axis
---@param is_whole boolean
---@return number[] the finite points: each positive one before its opposite, then 0 if the size is even
function points.of(size, is_whole)
  local found = {}
  for _, point in ipairs((is_whole and WHOLE_PAIRS or PAIRS)[(size - 1) // 2] or {}) do
    list.extend(found, { point, -point })
  end
  return list.extend(found, { size % 2 == 0 and 0 or nil })
end

---@param size integer
---@param point integer one of the whole points
---@return integer the product of its differences from the others
function points.divisor(size, point)
  return list.product(list.map(list.without(points.of(size, true), { point }), function(other)
    return point - other
  end)) --[[@as integer]]
end

---@param size integer
---@return integer by which the outputs are multiplied, so that their transform needs no division
function points.scale(size)
  local scale = 1
  for _, point in ipairs(points.of(size, true)) do
    local divisor = math.abs(points.divisor(size, point --[[@as integer]]))
    scale = scale * divisor // integers.common_divisor(scale, divisor)
  end
  return scale
end

---The odd part of a scale has an inverse modulo 2^32, but its power of two pushes the top bits out.
---@param sizes integer[] along both axes
---@param taps integer[]
---@return integer that the size of every sum must stay below; 0 if the transforms would leave int16
function points.exact_limit(sizes, taps)
  local scale, largest_weight = 1, 128
  for axis, size in ipairs(sizes) do
    local pairs_of_points = (size - 1) // 2
    if pairs_of_points > #WHOLE_PAIRS then
      return 0
    end
    -- An input grows at most tenfold along an axis, which always fits.
    largest_weight = largest_weight * (pairs_of_points > 1 and (1 << taps[axis]) - 1 or taps[axis])
    scale = scale * points.scale(size)
  end
  return largest_weight < 1 << 15 and (1 << 31) // (scale & -scale) or 0
end

return points
