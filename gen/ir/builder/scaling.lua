-- Whether a scale may move into a layer's weights, and change nothing but the last places of its results.
local constants = require("ir.constants")
local dtypes = require("ir.dtypes")

local scaling = {}

-- Far enough inside float32's range for the sums and transforms of a kernel.
local SMALLEST_WEIGHT, LARGEST_WEIGHT = 0x1p-100, 0x1p48
-- Whole numbers up to this, times a power of two, have exact sums, zeros and ties, which a scale would spoil.
local LARGEST_WHOLE = 0x1p12

---@param weights View a float32 constant
---@param factors View a float32 constant without zeros
---@param dtype string? that the products are rounded to
---@return boolean
function scaling.is_harmless(weights, factors, dtype)
  local smallest, largest, grain = constants.magnitudes(weights)
  local least, most = constants.magnitudes(factors)
  -- A short range loses the smallest weights anyway, so they need only stay as accurate as the largest.
  local stored = dtypes[dtype or "float32"]
  local fits = not stored.smallest_normal
    or largest * least >= stored.smallest_normal and largest * most <= stored.highest
  return fits
    and largest > grain * LARGEST_WHOLE
    and smallest * least >= SMALLEST_WEIGHT
    and largest * most <= LARGEST_WEIGHT
end

return scaling
