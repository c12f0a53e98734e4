---@meta host.noise
-- Pseudo-random weights and inputs that are the same on every machine: noise.c.

local noise = {}

---@param seed integer
---@param count integer
---@param centre number
---@param reach number the farthest that a value lies from the centre
---@return Buffer float32
function noise.uniform(seed, count, centre, reach) end

---@param seed integer
---@param count integer
---@param width integer bytes in an element
---@param bound integer
---@return Buffer values from 0 to below the bound
function noise.integers(seed, count, width, bound) end

return noise
