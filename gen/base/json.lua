-- JSON text that is the same on every run, and valid whatever bytes a model's names hold.

local cjson = require("host.json")
local errors = require("base.errors")
local list = require("base.list")

local json = {}

---@param value any
---@return any ordered in the form that host.json prints
local function ordered(value)
  if type(value) == "string" then
    return errors.valid_utf8(value)
  elseif value ~= value then
    return "NaN"
  elseif value == math.huge or value == -math.huge then
    return value > 0 and "Infinity" or "-Infinity"
  elseif type(value) ~= "table" then
    return value
  end
  local result, keys = {}, list.sorted_keys(value)
  for i, key in ipairs(keys) do
    result[i] = ordered(value[key])
  end
  if type(keys[1]) == "string" then
    result.keys = ordered(keys)
  end
  return result
end

---A table with string keys is an object, sorted by key; any other, an empty one too, is a list.
---A number that JSON lacks is the text "NaN", "Infinity" or "-Infinity".
---@param value any
---@return string
function json.encode(value)
  return cjson.print(ordered(value)) .. "\n"
end

---@param value any
---@return string text on one line, for people
function json.line(value)
  return (json.encode(value):gsub("\n\t*", ""):gsub("\t", " "))
end

---@param a any
---@param b any
---@return boolean whether they have the same text, or are both nil
function json.same(a, b)
  return json.encode({ a }) == json.encode({ b })
end

-- From here on, doubles skip whole numbers.
json.FIRST_INEXACT = 2.0 ^ 53

local LARGEST_UNSIGNED = "18446744073709551615"

---cJSON's numbers are doubles, so large ones are read again from their text.
---@param numeral string
---@return number value a float, unless it is an int64 too large for one
---@return integer? unsigned the bits of plain digits that only uint64 holds
function json.number(numeral)
  local rounded = tonumber(numeral:find("[.eE]") and numeral or numeral .. ".0") --[[@as number]]
  if math.abs(rounded) < json.FIRST_INEXACT or math.abs(rounded) > 2.0 ^ 64 then
    return rounded
  end
  local sign, whole, fraction, exponent = numeral:match("^(-?)(%d*)%.?(%d*)[eE]?(.*)")
  local digits, point = whole .. fraction .. ("0"):rep(#LARGEST_UNSIGNED), #whole + (tonumber(exponent) or 0)
  local exact = not digits:find("[1-9]", point + 1) and tonumber(sign .. digits:sub(1, point))
  if math.type(exact) == "integer" then
    return exact --[[@as integer]]
  elseif numeral:find("^[1-9]%d*$") and (#numeral < #LARGEST_UNSIGNED or numeral <= LARGEST_UNSIGNED) then
    return rounded, tonumber(numeral:sub(1, -2)) * 10 + tonumber(numeral:sub(-1))
  end
  return rounded
end

---cJSON ends a text at \u0000, and takes any \u without four hexadecimal digits for that.
---@param text string
---@return integer? at the first such escape
function json.find_zero_escape(text)
  return (text:gsub("\\\\", "  "):gsub("\\u(%x%x%x%x)", function(code)
    return code ~= "0000" and "      " or nil
  end)):find("\\u") or nil
end

-- Stands for U+0000 inside cJSON. It is not UTF-8, so no JSON has it.
local ZERO = "\xc0\x80"

---@param value any in the form that host.json parses to
---@param next_numeral fun(): string
---@return any
local function plain(value, next_numeral)
  if type(value) == "userdata" then
    return nil
  elseif type(value) == "number" then
    return (json.number(next_numeral()))
  elseif type(value) == "string" then
    return (value:gsub(ZERO, "\0"))
  elseif type(value) ~= "table" then
    return value
  end
  local result = {}
  for i, item in ipairs(value) do
    result[value.keys and plain(value.keys[i], next_numeral) or i] = plain(item, next_numeral)
  end
  return result
end

---For files that programs wrote; base/text/json_file.lua reads those of people.
---@param text string
---@return any value nil unless the text is JSON; numbers are as `json.number` gives them
function json.decode(text)
  text = text:gsub("\\[\\u]0?0?0?0?", { ["\\u0000"] = ZERO })
  if json.find_zero_escape(text) or text:find("\0[^\0%s]") then
    return nil
  end
  return plain((cjson.parse(text)), text:gsub("\\.", ""):gsub('"[^"]*"', ""):gmatch("[%d-][%d.eE+-]*"))
end

return json
