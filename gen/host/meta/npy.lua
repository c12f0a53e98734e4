---@meta host.npy
-- The runtime's reader of .npy files: npy.c.

local npy = {}

---@param file Buffer
---@return integer[]? shape
---@return string? code such as "f4"; without a shape, what is wrong and the remedy, if that is known
---@return integer? offset of the elements
function npy.header(file) end

---@param file Buffer
---@param stored Buffer exactly the elements that its header promises
---@return Buffer elements row-major and little-endian
function npy.in_order(file, stored) end

return npy
