---@meta host.rounding
-- Quantises weights in blocks of 32, without data. The same weights give the same bytes on every machine.
local rounding = {}

---@param weights Buffer float32 [lines, depth], none above 2^100 in size
---@param depth integer
---@param channels integer of which the depth has whole taps
---@param bits integer
---@return Buffer levels int8 [lines, depth]
---@return Buffer scales bfloat16 [lines, blocks], of either sign
function rounding.in_blocks(weights, depth, channels, bits) end

return rounding
