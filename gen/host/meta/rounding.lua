---@meta host.rounding
-- Quantises weights to few levels. The same weights give the same bytes on every machine.
local rounding = {}

---In blocks of 32, without data.
---@param weights Buffer float32 [lines, depth], none above 2^100 in size
---@param depth integer
---@param channels integer of which the depth has whole taps
---@param bits integer
---@return Buffer levels int8 [lines, depth]
---@return Buffer scales bfloat16 [lines, blocks], of either sign
function rounding.in_blocks(weights, depth, channels, bits) end

---To the nearest of -127 to 127, with a scale for each line. All but the levels are float32.
---@param weights Buffer [lines, depth], finite
---@param floors Buffer [lines]: the least scales, above 0
---@param gains Buffer [depth], by which the weights are divided first
---@param means Buffer [groups, depth] of what each group of lines is multiplied by
---@return Buffer levels int8 [lines, depth]
---@return Buffer scales [lines]
---@return Buffer shifts [lines]: what the rounding takes from each line's product with its means
function rounding.by_lines(weights, floors, gains, means) end

return rounding
