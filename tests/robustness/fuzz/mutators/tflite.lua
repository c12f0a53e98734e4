-- Changes one number of a TFLite file in place, which leaves its offsets whole more often than not.

local pool = require("mutators.pool")

local TRIES = 20

---@param input string
---@param start integer
---@param bytes string
---@return string
local function with(input, start, bytes)
  return input:sub(1, start - 1) .. bytes .. input:sub(start + #bytes)
end

---@param input string
---@return string?
return function(input)
  for _ = 1, #input >= 4 and TRIES or 0 do
    local start = 4 * math.random(#input // 4) - 3
    local whole, real = string.unpack("<i4", input, start), math.abs(string.unpack("<f", input, start))
    if whole >= -8 and whole < 256 and (whole % 4 ~= 0 or whole <= 8) then -- a size, an index or a code
      local other = math.random(6) == 1 and math.random(0, 161) or pool.integer(whole)
      return with(input, start, string.pack("<I4", other & 0xffffffff))
    elseif real > 1e-7 and real < 100 and math.random(3) == 1 then -- a scale
      local other = math.random(2) == 1 and pool.float() or real * 2.0 ^ math.random(-24, 24)
      return with(input, start, string.pack("<f", other))
    elseif whole & 0xffffff == 0 then -- a type or an option of one byte
      return with(input, start + 3, string.char(math.random(0, 18)))
    end
  end
end
