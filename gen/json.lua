-- JSON text that is the same on every run, and valid whatever bytes a model's names hold.

local cjson = require("host.json")
local errors = require("errors")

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
  local result, keys = {}, {}
  for key in pairs(value) do
    keys[#keys + 1] = key
  end
  table.sort(keys)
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

---@param value any in the form that host.json parses to
---@return any
local function plain(value)
  if type(value) == "userdata" then
    return nil
  elseif type(value) ~= "table" then
    return value
  end
  local result = {}
  for i, item in ipairs(value) do
    result[value.keys and value.keys[i] or i] = plain(item)
  end
  return result
end

---For files that programs wrote; config/readers/json_file.lua reads those of people.
---@param text string
---@return any value nil unless the text is JSON; numbers are floats
function json.decode(text)
  return plain((cjson.parse(text)))
end

return json
