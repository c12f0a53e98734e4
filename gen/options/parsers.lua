-- Turns the text of a setting into its value. The caller puts the flag in front of an error.

local dtype_name = require("options.aliases.dtype_names")
local errors = require("base.errors")
local home = require("options.home")
local limits = require("base.limits")
local list = require("base.list")
local wording = require("base.wording")

local parsers = {}

---@alias Parser fun(text: string): any

---@param text string
---@return integer?
local function to_size(text)
  local digits = text:match("^%s*(%d+)%s*$")
  return digits and math.tointeger(tonumber(digits))
end

---@param text string
---@return string
function parsers.trimmed(text)
  return text:match("%S.*%S") or text:match("%S") or ""
end

---@param text string "a, b,,c"
---@return string[] slots trimmed, and with the empty ones
function parsers.slots(text)
  return list.map(list.matches(text .. ",", "([^,]*),"), parsers.trimmed)
end

---@param choices string[]
---@return Parser parser which takes any letter case, and gives the choice as it is spelled here
function parsers.one_of(choices)
  return function(text)
    return wording.meant(text, choices)
      or errors.input("%q is not a choice%s", text, wording.choices(text, choices))
  end
end

---@param most integer
---@param least integer? 1 by default
---@return Parser
function parsers.count(most, least)
  least = least or 1
  return function(text)
    local count = to_size(text)
    if not count or count < least or count > most then
      errors.input("%q is not a whole number from %d to %d", text, least, most)
    end
    return count
  end
end

---@param parse Parser
---@return Parser parser of one use of a setting that repeats
function parsers.listed(parse)
  return function(text)
    return { (parse(text)) }
  end
end

---@param parse_item Parser
---@return Parser parser of "a,b", which may be empty; an item that is repeated counts once
function parsers.list_of(parse_item)
  return function(text)
    return list.unique(list.map(list.matches(text, "[^,%s]+"), parse_item))
  end
end

---@param text string
---@return string
function parsers.path(text)
  return text ~= "" and text or errors.input("the path is empty; name a folder")
end

---@param text string
---@return string
function parsers.file(text)
  return text ~= "" and text or errors.input("the path is empty; name a file")
end

local TRUTH = { ["0"] = false, ["1"] = true, ["false"] = false, ["true"] = true }

---@param text string
---@return boolean
function parsers.boolean(text)
  local truth = TRUTH[text:lower()]
  if truth == nil then
    errors.input("%q is not a choice; use one of 0, 1, false, true", text)
  end
  return truth == true
end

---@param value any a truth value, a number or a text
---@return string text that parses to it
function parsers.show(value)
  return value == true and "1" or value == false and "0" or tostring(value)
end

---Splits at white space outside quotes. Nothing else that a shell does happens.
---@param text string
---@return string[]
function parsers.words(text)
  local words, word, open_quote = {}, nil, nil
  for character in (text .. " "):gmatch(".") do
    if character == open_quote then
      open_quote = nil
    elseif not open_quote and character:find("['\"]") then
      open_quote, word = character, word or ""
    elseif not open_quote and character:find("%s") then
      words[#words + 1], word = word, nil
    else
      word = (word or "") .. character
    end
  end
  if open_quote then
    errors.input("%q has an unclosed quote; close it", text)
  end
  return words
end

---@param text string
---@return string[]
function parsers.command(text)
  local words = parsers.words(text)
  if (words[1] or "") == "" then
    errors.input("no program is named; name one, such as gcc")
  end
  return list.map(words, home.expand)
end

---@param text string "a;b"
---@return string[]
function parsers.names(text)
  local names = list.map(list.matches(text, "[^;%s][^;]*"), parsers.trimmed)
  return #names > 0 and names or errors.input("the list is empty; give names with ';' between them")
end

---A size, or a range as the text "LOW..HIGH".
---@alias GivenSize integer|string

---@param text string "8", "1..8" or "1~8"
---@return GivenSize? nil if it is none of those
function parsers.size_or_range(text)
  local low, high = text:gsub("~", ".."):match("^%s*(%d+)%s*%.%.%s*(%d+)%s*$")
  if not low then
    return to_size(text)
  elseif tonumber(high) > limits.range_bound then
    local large = "the range %q is too large; end it at the largest size that you need, and at most at %d"
    errors.input(large, text, limits.range_bound)
  elseif tonumber(low) > tonumber(high) then
    errors.input("the range %q is empty; put the smaller size first, as in %s..%s", text, high, low)
  end
  return ("%d..%d"):format(low, high)
end

---@param range string a GivenSize
---@return integer low
---@return integer high
function parsers.ends(range)
  local low, high = range:match("(%d+)%.%.(%d+)")
  return assert(to_size(low)), (assert(to_size(high)))
end

---@param text string "a:1,3;b:8", where a name may hold colons
---@return {name: string, shape: GivenSize[]}[]
function parsers.shapes(text)
  local entries = {}
  for i, entry in ipairs(parsers.names(text)) do
    local name, sizes = entry:match("^(.+):([^:]*)$")
    if not name then
      errors.input("%q is not NAME:SIZE,SIZE,...; write for example image:1,3,224,224", entry)
    end
    local shape = {}
    for _, size in ipairs(sizes == "" and {} or parsers.slots(sizes)) do
      local wrong = "%q in %q is not a size; give whole numbers from 0, a range such as 1..512, "
        .. "or -1 for a --dynamic_* flag to fill"
      shape[#shape + 1] = parsers.size_or_range(size)
        or size == "-1" and -1
        or errors.input(wrong, size, entry)
    end
    entries[i] = { name = name, shape = shape }
  end
  return entries
end

---@param text string "h_out:h;c_out:c"
---@return string[]
function parsers.state_pairs(text)
  return list.map(parsers.names(text), function(pair)
    local wrong = "%q is not OUTPUT:INPUT; write for example new_state:state"
    return pair:find(".:.") and pair or errors.input(wrong, pair)
  end)
end

---@param text string
---@return string the plain name
function parsers.state_type(text)
  return parsers.one_of({ "float16", "bfloat16", "float32" })(dtype_name(text))
end

---@param form string as the help writes it
---@param example string
---@param takes_ranges boolean?
---@return fun(text: string): {name: string, size: GivenSize}[] parser of "batch=1", where a name may hold "="
function parsers.named_size(form, example, takes_ranges)
  return function(text)
    local name, typed = text:match("^(.+)=(.*)$")
    local size = name and (takes_ranges and parsers.size_or_range or to_size)(typed)
    if not size then
      errors.input("%q is not %s; write for example %s", text, form, example)
    end
    return { { name = name, size = size } }
  end
end

---@param entry {name: string, size: GivenSize}
---@return string
function parsers.show_named_size(entry)
  return entry.name .. "=" .. entry.size
end

---@param text string "mask=mask.npy"
---@return {name: string, file: string}[]
function parsers.named_file(text)
  local name, file = text:match("^([^=]+)=(.+)$")
  if not name then
    errors.input("%q is not NAME=FILE; write for example mask=mask.npy", text)
  end
  return { { name = name, file = file } }
end

---@param setting Setting
---@param text string its value
---@param change fun(path: string): string
---@return string text with the path in it changed, if it has one
function parsers.change_path(setting, text, change)
  local name, file = text:match("^([^=]+=)(.+)$")
  if setting.takes_path or setting.parse == parsers.path or setting.parse == parsers.file then
    return text ~= "" and change(text) or text
  end
  return name and setting.parse == parsers.named_file and name .. change(file) or text
end

return parsers
