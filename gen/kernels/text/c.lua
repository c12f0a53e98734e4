-- C literals, names and comments. Everything from a model that reaches C text goes through here.
local S = require("ir.size")
local dtypes = require("ir.dtypes")
local host = require("host")

local c = {}

local LONGEST_NAME, LONGEST_COMMENT_TEXT = 56, 160

---The C type that arithmetic on a dtype has.
---@param dtype string
---@return string
function c.value_type(dtype)
  return dtype == "bool" and "bool" or dtypes[dtypes[dtype].compute].c
end

---A compiler rounds a decimal straight to float32, which can differ where its double lands on a tie.
---@param parsed number
---@param value number
---@return boolean whether the doubles on both sides of `parsed` round to the float32 value
local function rounds_safely_to(parsed, value)
  local below, above = string.unpack("ff", string.pack("ff", parsed * (1 - 2 ^ -52), parsed * (1 + 2 ^ -52)))
  return below == value and above == value
end

---@param value number
---@param single boolean
---@return string the shortest decimal that reads back as the value
local function float_literal(value, single)
  local suffix = single and "f" or ""
  if value ~= value then
    return ('__builtin_nan%s("")'):format(suffix)
  elseif math.abs(value) == math.huge then
    return ("%s__builtin_inf%s()"):format(value < 0 and "-" or "", suffix)
  elseif value == math.floor(value) and math.abs(value) < 1e7 then
    return ("%.1f%s"):format(value, suffix)
  end
  local text
  for digits = 1, 17 do
    text = ("%." .. digits .. "g"):format(value)
    local parsed = assert(tonumber(text)) + 0.0
    if single and rounds_safely_to(parsed, value) or parsed == value then
      break
    end
  end
  return text .. (text:find("[.e]") and "" or ".0") .. suffix
end

---@param dtype string
---@param value number
---@return string
function c.literal(dtype, value)
  local kind = dtypes[dtype].kind
  local text
  if kind == "float" then
    -- Adding 0.0 would make it a float too, but lose the sign of -0.
    text = float_literal(value * 1.0, dtype ~= "float64")
  elseif kind == "bool" then
    text = value ~= 0 and "true" or "false"
  elseif kind == "uint" then
    text = value < 0 and ("0x%xu"):format(value) or value .. "u"
  else
    text = value == math.mininteger and "INT64_MIN" or ("%d"):format(value)
  end
  return text:find("^%-") and "(" .. text .. ")" or text
end

---@param text string
---@return string
function c.string(text)
  local escaped = text:gsub("[^%w _.,:;/()%[%]+=<>'-]", function(byte)
    return ("\\%03o"):format(byte:byte())
  end)
  return '"' .. escaped .. '"'
end

---Text for inside a comment, in which nothing can end the comment or the line, or reorder what a reader sees.
---@param text string
---@return string
function c.comment_text(text)
  if #text > LONGEST_COMMENT_TEXT then
    text = text:sub(1, LONGEST_COMMENT_TEXT // 2) .. "..." .. text:sub(-LONGEST_COMMENT_TEXT // 2)
  end
  return (text:gsub("[%c\\*?\128-\255]", function(byte)
    return ("\\x%02x"):format(byte:byte())
  end))
end

---@param size Size
---@return string for a comment
function c.amount(size)
  return (S.is_symbolic(size) and "up to " or "") .. S.high(size)
end

---@param axes { [1]: Size, [2]: string }[] each extent and what it counts, the outermost first
---@return string such as "[3 rows][8 channels]", without the axes that have one element
function c.layout(axes)
  local text = ""
  for _, axis in ipairs(axes) do
    text = S.high(axis[1]) > 1 and ("%s[%s %s]"):format(text, c.amount(axis[1]), axis[2]) or text
  end
  return text == "" and "[1]" or text
end

---Gives out identifiers that resemble the model's names and never collide.
---@class Namer
---@field owners table<string, string> the text that each identifier was given for
---@field repeats table<string, integer>
---@field reserved string?
local Namer = {}
Namer.__index = Namer

---@param reserved string? a prefix that no identifier may have
---@return Namer
function c.namer(reserved)
  return setmetatable({ owners = {}, repeats = {}, reserved = reserved }, Namer)
end

---Exporters repeat a scope's name in its children's, as in layer1/layer1.0, which a long name can do without.
---@param words string joined by underscores
---@return string shortened
---@return boolean is_cut whether more than repeats had to go
local function shorten(words)
  if #words > LONGEST_NAME then
    local previous
    words = (words .. "_"):gsub("(%w+)_", function(word)
      local is_repeat = word == previous and word:find("^%a")
      previous = word
      return is_repeat and "" or nil
    end)
    words = words:sub(1, -2)
  end
  if #words <= LONGEST_NAME then
    return words, false
  end
  return words:sub(-LONGEST_NAME - 1):match("_(.*)") or words:sub(-LONGEST_NAME), true
end

---Different texts that look alike are told apart by a hash, and repeats of one text by a count of their own,
---so a change elsewhere in the model renames nothing.
---@param prefix string
---@param text string
---@return string
function Namer:fresh(prefix, text)
  local words, is_cut = shorten((text:gsub("[^%w]+", "_"):gsub("^_", ""):gsub("_$", "")))
  local stem = prefix .. words
  if self.reserved and stem:sub(1, #self.reserved) == self.reserved then
    stem = "own_" .. stem
  end
  if words == "" or is_cut or (self.owners[stem] or text) ~= text then
    stem = (words == "" and stem or stem .. "_") .. host.sha256(text):sub(1, 6)
  end
  local identifier = stem
  while self.owners[identifier] do
    self.repeats[stem] = (self.repeats[stem] or 1) + 1
    identifier = stem .. "_" .. self.repeats[stem]
  end
  self.owners[identifier] = text
  return identifier
end

---@param identifiers string[] that were made some other way
---@return boolean whether all were free, and so are now taken
function Namer:claim(identifiers)
  for _, identifier in ipairs(identifiers) do
    if self.owners[identifier] then
      return false
    end
  end
  for _, identifier in ipairs(identifiers) do
    self.owners[identifier] = identifier
  end
  return true
end

return c
