-- Guesses for the sizes that the user has not chosen, and the flags that would choose the same.

local list = require("base.list")
local wording = require("base.wording")

local trial_sizes = {}

---@class Guess
---@field size integer for each open size
---@field leading integer for each first dimension that is 1 by default

---Exporters name a size by how it follows from others, as in "past_length + length".
---@param symbol string
---@param known table<string, integer>
---@param size integer for each term that is not known
---@return integer
local function size_of(symbol, known, size)
  local total = 0
  for term in (symbol .. "+"):gmatch("%s*(.-)%s*%+") do
    total = total + (known[term] or term:find("^%d%d?%d?%d?$") and tonumber(term) or size)
  end
  return symbol:find("%S%s*%+%s*%S") and total or size
end

---@param input UnsizedInput
---@param known table<string, integer>
---@param guess Guess
---@return integer[] shape
---@return string[][] flags that give it, each with its value
local function guessed_shape(input, known, guess)
  local shape, flags, needs_whole = list.slice(input.shape or { 1, guess.size }), {}, not input.shape
  for axis, symbol in ipairs(input.symbols) do
    local is_open = type(shape[axis]) == "string"
    if is_open or input.is_default[axis] and guess.leading ~= 1 then
      shape[axis] = is_open and size_of(symbol, known, guess.size) or guess.leading
      flags[#flags + 1] = { "--dim", ("%s=%d"):format(wording.spelled(symbol), shape[axis]) }
      needs_whole = needs_whole or symbol == ""
    end
  end
  local whole = { "--input_shape", wording.spelled(input.name, ";") .. ":" .. table.concat(shape, ",") }
  return shape, needs_whole and { whole } or flags
end

---@param source SourceGraph
---@param guess Guess
---@return SourceGraph trial whose inputs all have fixed shapes
---@return string[] flags that give them those
function trial_sizes.apply(source, guess)
  local shapes, flags, is_given = {}, {}, {}
  for _, input in ipairs(source.sizing and source.sizing.unsized or {}) do
    local shape, own = guessed_shape(input, source.sizing.known, guess)
    shapes[input.name] = shape
    for _, flag in ipairs(own) do
      list.extend(flags, is_given[flag[2]] and {} or wording.flag(flag[1], flag[2]))
      is_given[flag[2]] = true
    end
  end
  local inputs = list.map(source.inputs, function(input)
    return list.changed(input, { shape = shapes[input.name] })
  end)
  return list.changed(source, { inputs = inputs }), flags
end

return trial_sizes
