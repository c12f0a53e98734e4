-- Changes a number, a word, a mark or a line of a text.

local pool = require("mutators.pool")

-- stylua: ignore
local MARKS = {
  "", " ", "\t", "\r", "\n", ",", ";", ":", "::", "=", "@", "*", "?", "%", "%s", ".", "-", "/", "\\",
  "(", ")", "[", "]", "{", "}", "'", '"', "#", "//", "*/", "\0", "\xff", "é", "\xef\xbb\xbf",
  "-1", "1e999", "0.5", "0x10", "nan", ("9"):rep(20),
}

---@param text string
---@param pattern string
---@return string[] matches
---@return integer[] positions
local function find_all(text, pattern)
  local matches, positions = {}, {}
  for position, match in text:gmatch("()(" .. pattern .. ")") do
    matches[#matches + 1], positions[#positions + 1] = match, position
  end
  return matches, positions
end

local WORD, LINE = "[%a_][%w_]*", "[^\n]+\n?"

local function borrowed(text, pattern)
  return pool.one_of((find_all(text, pattern))) or ""
end

local function repeated(item)
  return item:rep(pool.one_of({ 0, 2, 20 }), pool.one_of({ "", ",", ";" }))
end

-- stylua: ignore
local CHANGES = {
  { "%d+", function(digits) return pool.integer(math.tointeger(tonumber(digits)) or 0) end },
  { WORD, pool.word },
  { WORD, function(_, text) return borrowed(text .. " " .. pool.donor(), WORD) end },
  { "%w+", function(word) return pool.one_of({ word, "" }) .. pool.one_of(MARKS) end },
  { "%p", function() return pool.one_of(MARKS) end },
  { "[^,;\n]+[,;]?", repeated },
  { LINE, function(line) return line:rep(pool.one_of({ 0, 2 })) end },
  { LINE, function(line) return line:gsub("\n?$", "\n", 1) .. borrowed(pool.donor(), LINE) end },
}

---@param text string
---@return string
return function(text)
  for _ = 1, #CHANGES do
    local pattern, change = table.unpack(pool.one_of(CHANGES))
    local matches, positions = find_all(text, pattern)
    if #matches > 0 then
      local index = math.random(#matches)
      local match, position = matches[index], positions[index]
      return text:sub(1, position - 1) .. change(match, text) .. text:sub(position + #match)
    end
  end
  return text .. pool.word()
end
