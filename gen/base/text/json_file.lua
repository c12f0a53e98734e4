-- JSON as people write it: comments are allowed, and every value keeps its line.

local JsonValue = require("base.text.json_value")
local cjson = require("host.json")
local errors = require("base.errors")
local json = require("base.json")
local limits = require("base.limits")

-- The start of a key, a value, a comment or a line.
local NOTABLE = '[%w"{%[/\n-]'

local NO_SUCH_ESCAPE = "JSON knows no such escape; write / between folders, and \\\\ for a backslash"

---@param file UserFile
---@param at integer an index into its text
---@param cause string
local function fail_at(file, at, cause)
  local before = file.text:sub(1, at - 1)
  local _, line_ends = before:gsub("\n", "")
  local _, characters = (before:match(".*\n(.*)") or before):gsub("[^\x80-\xbf]", "")
  file:at(("%d:%d"):format(line_ends + 1, characters + 1)):fail("%s", cause)
end

---@param file UserFile
---@param from integer the opening quote
---@return integer to the closing one
local function string_end(file, from)
  local to = file.text:find('["\\\n]', from + 1)
  while to and file.text:sub(to, to) == "\\" do
    to = file.text:find('["\\\n]', to + 2)
  end
  if not to or file.text:sub(to, to) == "\n" then
    fail_at(file, from, "this quote is not closed on its line; add the missing '\"'")
  end
  return to --[[@as integer]]
end

---cJSON knows neither comments nor lines. Comments become spaces, so that its positions stay true.
---@param file UserFile
---@return string json
---@return integer[] lines on which the keys and values start, in order
---@return table<integer, string> words the text of those without quotes, such as numbers
local function scan(file)
  local text, parts, lines, words, line, copied = file.text, {}, {}, {}, 1, 0
  local at = text:find(NOTABLE)
  while at do
    local pair, to = text:sub(at, at + 1), at
    if pair:find("^\n") then
      line = line + 1
    elseif pair:find('^"') then
      lines[#lines + 1], to = line, string_end(file, at)
      file:at(line):require_utf8(text:sub(at + 1, to - 1))
    elseif pair == "//" or pair == "/*" then
      to = select(2, text:find(pair == "//" and "[^\n]*" or "%*/", at + 2))
      if not to then
        fail_at(file, at, "this comment never ends; close it with */")
      end
      local blank, blanked = text:sub(at, to):gsub("[^\n]", " ")
      parts[#parts + 1] = text:sub(copied + 1, at - 1) .. blank
      line, copied = line + #blank - blanked, to
    else
      lines[#lines + 1], to = line, math.max(at, text:match("^[%w.+-]*()", at) - 1)
      words[#lines] = text:sub(at, to)
    end
    at = text:find(NOTABLE, to + 1)
  end
  return table.concat(parts) .. text:sub(copied + 1), lines, words
end

---@param text string valid JSON so far
---@return integer how many of its brackets are open
local function depth_after(text)
  local bare = text:gsub("\\.", ""):gsub('"[^"]*"', "")
  return select(2, bare:gsub("[{%[]", "")) - select(2, bare:gsub("[}%]]", ""))
end

---@param text string without comments
---@param at integer where cJSON stopped
---@return integer at
---@return string cause
local function diagnose(text, at)
  -- cJSON stops one character into a key that lacks its quote.
  at = text:sub(1, at - 1):match('^.*[{,]%s*()[^%s%d"{%[]$') or at
  local previous_at, previous = text:sub(1, at - 1):match("^.*()(%S)")
  local rest = text:sub(at)
  if rest:find("^[{%[]") and depth_after(text:sub(1, at)) > limits.json_nesting then
    return at,
      ("the brackets are nested deeper than the limit of %d; flatten them"):format(limits.json_nesting)
  elseif not rest:find("%S") then
    local cause = previous and "the file ends early; close every { and ["
      or "the file is empty; write at least {}"
    return (previous_at or 0) + 1, cause
  elseif previous == "," and rest:find("^[%]}]") then
    return previous_at, "JSON allows no comma after the last item; remove it"
  elseif rest:find("^```") then
    return at, "this is a Markdown fence, not JSON; remove the lines with ```"
  elseif rest:find("^\\") then
    return at, NO_SUCH_ESCAPE
  elseif rest:find("^#") then
    return at, "'#' starts no comment in JSON; write //"
  end
  local found = errors.quote(rest:match('^"[^"]*"') or rest:match("^[%w_%-\x80-\xff]+") or rest:sub(1, 1))
  if rest:find("^[\x80-\xff]") then
    return at, found .. " is not JSON; use plain ASCII quotes, commas, colons and spaces"
  elseif rest:lower():find("^true%f[^%w_]") or rest:lower():find("^false%f[^%w_]") then
    return at, found .. " is not JSON; write true or false in lower case"
  elseif rest:find("^%-?Infinity") or rest:find("^NaN") then
    return at, found .. " is not JSON; write a number, such as 1e999 for infinity"
  elseif rest:find("^[%a_']") and (previous or ""):find("[{%[,:]") then
    return at, found .. " is not JSON; put names in double quotes"
  elseif cjson.parse(text:sub(1, at - 1)) ~= nil then
    return at, found .. " comes after the end of the JSON; remove it, or the bracket that closes too early"
  elseif rest:find('^["{%[]') and (previous or ""):find('[%w"}%]]') then
    return at, ("a comma or a colon is missing before %s; add it"):format(found)
  end
  return at, found .. " is not valid JSON here; check the brackets, commas and colons before it"
end

---@param file UserFile
---@param parsed any from host.json
---@param lines integer[]
---@param words table<integer, string>
---@return JsonValue
local function locate(file, parsed, lines, words)
  local seen, of_this_file = 0, { __index = setmetatable({ file = file }, JsonValue) }
  local function visit(value, key)
    local kind = type(value)
    local located = { key = key, line = lines[seen + 1] }
    seen = seen + (key and 2 or 1)
    if kind == "table" then
      located.kind = value.keys and "object" or "list"
      for i, member in ipairs(value) do
        located[i] = visit(member, value.keys and value.keys[i])
      end
    elseif kind == "userdata" then
      located.kind = "null"
    elseif kind == "number" then
      located.kind, located.value, located.unsigned = kind, json.number(words[seen])
    else
      located.kind, located.value = kind, value
    end
    return setmetatable(located, of_this_file)
  end
  return visit(parsed)
end

---@param file UserFile
---@return JsonValue
return function(file)
  local text, lines, words = scan(file)
  local parsed, stopped_at = cjson.parse(text)
  if stopped_at then
    fail_at(file, diagnose(text, stopped_at))
  end
  local zero_at = json.find_zero_escape(text)
  if zero_at then
    local is_zero = text:find("^\\u0000", zero_at)
    fail_at(file, zero_at, is_zero and "no name or path can hold \\u0000; remove it" or NO_SUCH_ESCAPE)
  end
  return locate(file, parsed, lines, words)
end
