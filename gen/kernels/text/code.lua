-- Pieces of C that know which names they ask for: variables, parameters, helpers, and fields as ".field".
-- A piece is a form, which is text of the generator's own, and the values that fill its places $1, $2 ...
local list = require("base.list")

---A string is one name, type or literal. A list is joined by commas.
---@alias Piece integer|string|Code|Index|Piece[]
---@alias Names table<string, boolean>

---@class Code
---@field form string
---@field values Piece[]
---@field text string
---@field binds string? the constant that it declares, which is written only if something asks for it
local Code = {}
Code.__index = Code

local code = {}

---@type table<string, (string|integer)[]>
local words_by_form = {}

---@param form string
---@return string
function code.without_comments(form)
  return (form:gsub("/%*.-%*/", ""):gsub("/%*.*", ""):gsub("^%s*%*[ /].*", ""))
end

---@param form string
---@return (string|integer)[] its words outside comments; one that is only a place is the place's number
local function words_of(form)
  if not words_by_form[form] then
    local words = {}
    for word in code.without_comments(form):gsub("%->", "."):gmatch("%.?[%w_$]+") do
      words[#words + 1] = tonumber(word:match("^%$(%d+)$")) or word
    end
    words_by_form[form] = words
  end
  return words_by_form[form]
end

---@param value Piece
---@return string|integer
function code.text(value)
  if type(value) == "table" and (getmetatable(value) or value[1]) then
    return getmetatable(value) and tostring(value) or table.concat(list.map(value, code.text), ", ")
  elseif type(value) ~= "string" and math.type(value) ~= "integer" then
    error(("a template cannot show the value %s"):format(value), 2)
  end
  return value
end

---@param form string
---@param values Piece[]
---@return string
local function spell(form, values)
  return (form:gsub("%$(%d+)", function(place)
    return code.text(values[tonumber(place)])
  end))
end

---A string is not searched for names, so it must not be an expression.
---@param word string a literal, a type, or a name that may have a field, as `p.input` has
---@return string
local function name_in(word)
  local is_expression = word:find("[,;[]") or word:find("%(%a") or word:find(" %p+ ")
  if is_expression then
    error(("'%s' is more than a name or a literal: make it with code.format"):format(word))
  end
  return word:match("%f[%w_.][%a_][%w_]*") or word
end

---Adds the names that a piece asks for.
---@param value Piece
---@param names Names
function code.ask(value, names)
  if type(value) == "string" then
    names[name_in(value)] = true
  elseif type(value) == "table" and value.ask then
    value:ask(names)
  elseif type(value) == "table" then
    for _, item in ipairs(value) do
      code.ask(item, names)
    end
  end
end

---@param names Names
function Code:ask(names)
  for _, word in ipairs(words_of(self.form)) do
    if type(word) == "number" then
      code.ask(self.values[word], names)
    else
      names[word:find("$", 1, true) and spell(word, self.values) or word] = true
    end
  end
end

---@param name string that the statement declares
---@return Code which a template writes only if something after it asks for the name
function Code:binding(name)
  self.binds = name
  return self
end

function Code:__tostring()
  return self.text
end

---@param form string
---@param values Piece[]
---@return Code
function code.fill(form, values)
  return setmetatable({ form = form, values = values, text = spell(form, values) }, Code)
end

---@type table<string, string>
local numbered = {}

---As string.format, with %s, %d and %%.
---@param form string
---@param ... Piece
---@return Code
function code.format(form, ...)
  local count = 0
  numbered[form] = numbered[form]
    or form:gsub("%%([sd%%])", function(letter)
      count = count + (letter == "%" and 0 or 1)
      return letter == "%" and "%" or "$" .. count
    end)
  return code.fill(numbered[form], { ... })
end

---@param pieces Piece[]
---@param separator string
---@return Code
function code.join(pieces, separator)
  return code.fill("$" .. table.concat(list.range(1, #pieces), separator .. "$"), pieces)
end

---@param type Piece such as "vf" or "ptrdiff_t"
---@param name string
---@param value Piece
---@return Code
function code.binding(type, name, value)
  return code.format("const %s %s = %s;", type, name, value):binding(name)
end

return code
