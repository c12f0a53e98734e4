-- The ways to write the value of a model's knob. Each chooses some of the knob's parts, with a word for each.
local errors = require("base.errors")
local list = require("base.list")
local parsers = require("options.parsers")
local wording = require("base.wording")

---@alias PartWords table<string, string> by part; "" where a form has no words

---@class KnobForm
---@field parse fun(text: string, parts: string[]): PartWords
---@field syntax fun(parts: string[], word: string): string what may be written, given what a word may be
---@field has_words boolean?

---@param text string
---@return boolean
local function is_off(text)
  return text == "" or text == "off"
end

---@param parts string[]
---@return boolean whether a list of them needs no commas
local function are_characters(parts)
  return list.all(parts, function(part)
    return #part == 1
  end)
end

---@param text string
---@param parts string[]
---@param word string
---@return PartWords
local function listed(text, parts, word)
  local named = text == "all" and parts or is_off(text) and {} or parsers.slots(text)
  if #named == 1 and are_characters(parts) and text:find("^%d+$") then
    named = list.matches(text, ".")
  end
  local words = {}
  for _, part in ipairs(named) do
    if not list.index_of(parts, part) then
      local wrong = "%q is not a choice%s; list some of %s, or write all or off"
      errors.input(wrong, part, wording.suggestion(part, parts), table.concat(parts, ", "))
    end
    words[part] = word
  end
  return words
end

---@type table<string, KnobForm>
local forms = {}

forms.value = {
  has_words = true,
  parse = function(text, parts)
    return listed("all", parts, text)
  end,
  syntax = function(_, word)
    return word
  end,
}

forms.list = {
  parse = function(text, parts)
    return listed(text, parts, "")
  end,
  syntax = function(parts)
    return ("all, off, or some of %s"):format(table.concat(parts, are_characters(parts) and "" or ","))
  end,
}

forms.letters = {
  has_words = true,
  parse = function(text, parts)
    if #text ~= #parts then
      local wrong = "%q is not %s; give one for each of %s"
      errors.input(wrong, text, wording.count(#parts, "letter"), table.concat(parts, ", "))
    end
    local words = {}
    for index, letter in ipairs(list.matches(text, ".")) do
      words[parts[index]] = letter
    end
    return words
  end,
  syntax = function(parts, word)
    return ("%s, each %s"):format(wording.count(#parts, "letter"), word)
  end,
}

forms.pairs = {
  has_words = true,
  parse = function(text, parts)
    local words = {}
    for _, item in ipairs(is_off(text) and {} or parsers.slots(text)) do
      local part, word = item:match("^(.-)%s*=%s*(.*)$")
      if not part then
        errors.input("%q is not TAG=VALUE; use the tags %s", item, table.concat(parts, ", "))
      end
      part = parsers.one_of(parts)(part)
      if words[part] then
        errors.input("%q is given twice; keep one", part)
      end
      words[part] = word
    end
    return words
  end,
  syntax = function(parts, word)
    return ("off, or TAG=VALUE,... with TAG of %s and VALUE %s"):format(table.concat(parts, ","), word)
  end,
}

forms.scoped = {
  has_words = true,
  parse = function(text, parts)
    local word, scope = text:match("^([^:]*):(.*)$")
    if scope and is_off(scope) then
      errors.input("%q names no part; list some of %s", text, table.concat(parts, ", "))
    end
    return is_off(text) and {} or listed(scope or "all", parts, word or text)
  end,
  syntax = function(parts, word)
    return ("off, or VALUE[:some of %s] with VALUE %s"):format(table.concat(parts, ","), word)
  end,
}

return forms
