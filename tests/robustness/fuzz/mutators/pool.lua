-- What the mutators draw from: awkward numbers, the reader's own words, and inputs that it accepted.

local pool = { words = {} }

local MOST_DONORS = 2000
local donors = {}

-- stylua: ignore
local EDGES = {
  16, 17, 33, 64, 255, 256, 1000, 65536, 1 << 24, (1 << 31) - 1, 1 << 31, 1 << 32, 1 << 40, 1 << 53, 1 << 62,
  math.maxinteger, math.mininteger, -(1 << 31), -100,
}
local FLOATS = { 0.0, -0.0, 0.5, 1.0, -1.0, 2.0, 1e-9, 1e-45, 1e9, 3e38, -3e38, math.huge, -math.huge, 0 / 0 }

function pool.one_of(items)
  return items[math.random(math.max(#items, 1))]
end

---@param near integer
---@return integer
function pool.integer(near)
  return pool.one_of({ math.random(-2, 8), math.random(0, 3), near + 1, near - 1, pool.one_of(EDGES) })
end

---@return number
function pool.float()
  return pool.one_of(FLOATS)
end

---@return string
function pool.word()
  return pool.one_of(pool.words)
end

---@param input string
function pool.remember(input)
  donors[#donors < MOST_DONORS and #donors + 1 or math.random(MOST_DONORS)] = input
end

---@return string
function pool.donor()
  return pool.one_of(donors) or ""
end

return pool
