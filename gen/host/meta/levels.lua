---@meta host.levels
-- Weights as levels in blocks. Every buffer is [lines, depth], or [lines, what the depth becomes].
local levels = {}

---@param owners Buffer int32
---@param depth integer
---@return integer the longest blocks within which no line changes; 0 if none ever does
function levels.block_length(owners, depth) end

---@param bytes Buffer a level in each
---@param depth integer
---@param words integer for a line, which ends in zeros
---@param bits integer
---@param offset integer to add to each level, of which only those bits count
---@return Buffer words in int32, as a Coding describes them
function levels.pack(bytes, depth, words, bits, offset) end

return levels
