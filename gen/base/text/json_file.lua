-- JSON as people write it: comments are allowed, and every value keeps its line.

local cjson = require("host.json")
local errors = require("base.errors")
local json = require("base.json")
local limits = require("base.limits")
local wording = require("base.wording")

local json_file = {}

---@class JsonValue
---@field kind "object"|"list"|"string"|"number"|"boolean"|"null"
---@field line integer where its key is, or else where it starts
---@field key string? in an object
---@field value any of a string, a number or a boolean
---@field unsigned integer? the bits of a number that only uint64 holds; `value` is then rounded
---@field [integer] JsonValue the members in the file's order, repeated keys included

-- The start of a key, a value, a comment or a line.
local NOTABLE = '[%w"{%[/\n-]'

local NO_SUCH_ESCAPE = "JSON knows no such escape; write / between folders, and \\\\ for a backslash"

local KIND_NAMES = {
  object = "an object in { }",
  list = "a list in [ ]",
  string = "text in quotes",
  number = "a number",
  boolean = "true or false",
  null = "null",
}

---@param file UserFile
---@param at integer an index into its text
---@param cause string
local function fail_at(file, at, cause)
  local before = file.text:sub(1, at - 1)
  local _, line_ends = before:gsub("\n", "")
  local _, characters = (before:match(".*\n(.*)") or before):gsub("[^\x80-\xbf]", "")
  file:fail(("%d:%d"):format(line_ends + 1, characters + 1), "%s", cause)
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
      file:require_utf8(line, text:sub(at + 1, to - 1))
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

---@param parsed any from host.json
---@param lines integer[]
---@param words table<integer, string>
---@return JsonValue
local function locate(parsed, lines, words)
  local seen = 0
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
    return located
  end
  return visit(parsed)
end

---@param file UserFile
---@return JsonValue
function json_file.parse(file)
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
  return locate(parsed, lines, words)
end

---@param file UserFile
---@param value JsonValue
---@param kind string
---@param example string
---@return JsonValue value
function json_file.expect(file, value, kind, example)
  if value.kind ~= kind then
    local subject = value.key and "the value of " .. errors.quote(value.key) or "this"
    local wrong = "%s is %s, not %s; write for example %s"
    file:fail(value.line, wrong, subject, KIND_NAMES[value.kind], KIND_NAMES[kind], example)
  end
  return value
end

---@param file UserFile
---@param member JsonValue
---@param keys string[] in lower case
---@return string key which of them the member's is, in any letter case
function json_file.known_key(file, member, keys)
  for _, key in ipairs(keys) do
    if member.key:lower() == key then
      return key
    end
  end
  local unknown, hint = "%s is not a key here%s; use one of %s", wording.suggestion(member.key, keys)
  return file:fail(member.line, unknown, errors.quote(member.key), hint, table.concat(keys, ", "))
end

return json_file
