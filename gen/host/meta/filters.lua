---@meta host.filters
-- What a convolution's weights look like.
local filters = {}

---@class FilterFigures
---@field largest number the size of its largest weight; NaN if it has one
---@field is_regular boolean its weights have one sign, or are small whole numbers times a power of two

---@param weights Buffer float32 [filters, channels, taps]
---@param count integer of filters
---@param taps integer
---@param bits integer of a small whole number
---@return FilterFigures[]
---@return boolean has_idle_tap one that is zero in every filter and channel
function filters.survey(weights, count, taps, bits) end

---@param weights Buffer float32 [..., channels]
---@param channels integer
---@return number[] the size of each channel's largest weight
function filters.channel_peaks(weights, channels) end

---@param weights Buffer float32 [rows, columns]
---@param columns integer
---@return number[] of_rows the sum of each one's squares
---@return number[] of_halves the same for each column, in the first half of the rows and then in the second
---@return integer most_zeros in a row that has other weights too
function filters.squares(weights, columns) end

---@param weights Buffer int8 [filters, depth]
---@param depth integer
---@param zero integer the bytes' zero point. 0 gives a bound for all the others too
---@return integer the largest size that a filter's sum of products can have, whatever the bytes
function filters.largest_sum(weights, depth, zero) end

return filters
