---@meta host.compare
-- The sums behind the accuracy metrics, in float64, over tensors of any two types: compare.c.

local compare = {}

---Positions with a NaN or an infinity are counted, and are in no sum. The four sums may share a scale.
---@class Differences
---@field nans integer on either side
---@field infinities integer that the other side does not match
---@field unequal integer positions whose values differ
---@field same_bits boolean
---@field max_abs number
---@field max_rel number
---@field products number
---@field actual_squares number
---@field expected_squares number
---@field error_squares number

---@param actual Buffer
---@param actual_dtype string
---@param expected Buffer with as many elements
---@param expected_dtype string
---@return Differences
function compare.differences(actual, actual_dtype, expected, expected_dtype) end

---The first of equal scores wins.
---@param actual Buffer
---@param actual_dtype string
---@param expected Buffer
---@param expected_dtype string
---@param classes integer the size of the axis to choose along
---@param stride integer of that axis
---@return integer positions at which both choose the same class
function compare.same_choices(actual, actual_dtype, expected, expected_dtype, classes, stride) end

---@param elements Buffer
---@param dtype string
---@return {least: number?, most: number?, nans: integer, infinities: integer} range of the finite values
function compare.range(elements, dtype) end

return compare
