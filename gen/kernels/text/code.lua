-- Pieces of C that know which names they ask for: variables, parameters, helpers, and fields as ".field".
-- A piece is a form, which is text of the generator's own, and the values that fill its places $1, $2 ...
local S = require("ir.size")
local list = require("base.list")

---A string is one name, type or literal. A list is joined by commas.
---@alias Piece Size|string|Code|Index|Piece[]
---@alias Names table<string, boolean>

---@class Code
---@field form string
---@field values Piece[]
---@field text string
---@field binds string? the constant that it declares, which is written only if something asks for it
local Code = {}
Code.__index = Code

local code = {}

---@param make fun(key: string): any
---@return table<string, any> which makes each value when it is first read
function code.cache(make)
  return setmetatable({}, {
    __index = function(made, key)
      made[key] = make(key)
      return made[key]
    end,
  })
end

---@param form string
---@return string
function code.without_comments(form)
  return (form:gsub("/%*.-%*/", ""):gsub("/%*.*", ""):gsub("^%s*%*[ /].*", ""))
end

-- A form for string.format, with the place of each of its arguments.
local spellings = code.cache(function(form)
  local places = {}
  places.format = form:gsub("%%", "%%%%"):gsub("%$(%d+)", function(place)
    places[#places + 1] = tonumber(place)
    return "%s"
  end)
  return places
end)

-- A form's words outside comments: the fixed ones, those that are only a place, and those made with places.
local words = code.cache(function(form)
  local found = { fixed = {}, places = {}, composed = {} }
  for word in code.without_comments(form):gsub("%->", "."):gmatch("%.?[%w_$]+") do
    local place = tonumber(word:match("^%$(%d+)$"))
    table.insert(place and found.places or word:find("%$") and found.composed or found.fixed, place or word)
  end
  return found
end)

-- The name in a string, such as `p` in `p.input`. It is not searched for more, so it must not have more.
local name_in = code.cache(function(word)
  if word:find("[,;[]") or word:find("%(%a") or word:find(" %p+ ") then
    error(("'%s' is more than a name or a literal: make it with code.format"):format(word))
  end
  return word:match("%f[%w_.][%a_][%w_]*") or word
end)

---What a size is made of reaches a kernel as fields of its operands, which Kernel:expand names.
---@type table<string, Atom> by the mark that stands for one until then
code.marked = {}

---@param atom Atom
---@return string
function code.field(atom)
  local mark = ("SIZE@%07d"):format(atom.id) -- of one length, as a text's length may decide its form
  code.marked[mark] = atom
  return "p." .. mark
end

---@param size Size
---@return string its C in a kernel, without brackets
function code.size(size)
  return math.type(size) and tostring(size) or S.in_c(size, code.field)
end

---@param value Piece
---@return string|integer
function code.text(value)
  if type(value) == "string" or math.type(value) == "integer" then
    return value --[[@as string|integer]]
  elseif S.is_symbolic(value) then
    return (S.atom(value --[[@as Size]]) and "%s" or "(%s)"):format(code.size(value --[[@as Size]]))
  elseif type(value) == "table" and (getmetatable(value) or value[1]) then
    return getmetatable(value) and (value.text or tostring(value))
      or table.concat(list.map(value, code.text), ", ")
  end
  error(("a template cannot show the value %s"):format(value), 2)
end

---@param form string
---@param values Piece[]
---@return string
function code.spell(form, values)
  local places, texts = spellings[form], {}
  for number = 1, #places do
    texts[number] = code.text(values[places[number]])
  end
  return places[1] and places.format:format(table.unpack(texts)) or form
end

---Adds the names that a piece asks for.
---@param value Piece
---@param names Names
function code.ask(value, names)
  if type(value) == "string" then
    names[name_in[value]] = true
  elseif S.is_symbolic(value) then
    names.p = true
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
  local found, values = words[self.form], self.values
  for _, word in ipairs(found.fixed) do
    names[word] = true
  end
  for _, place in ipairs(found.places) do
    code.ask(values[place], names)
  end
  for _, word in ipairs(found.composed) do
    names[code.spell(word, values)] = true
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
  return setmetatable({ form = form, values = values, text = code.spell(form, values) }, Code)
end

local numbered = code.cache(function(form)
  local count = 0
  return (
    form:gsub("%%([sd%%])", function(letter)
      count = count + (letter == "%" and 0 or 1)
      return letter == "%" and "%" or "$" .. count
    end)
  )
end)

---As string.format, with %s, %d and %%.
---@param form string
---@param ... Piece
---@return Code
function code.format(form, ...)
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
