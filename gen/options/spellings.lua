-- The ways to write one setting or knob. Whichever is used, a request has the plain name and the plain value.

local errors = require("base.errors")
local list = require("base.list")
local parsers = require("options.parsers")
local wording = require("base.wording")

local spellings = {}

---Another tool's name for a setting or a knob. Manifests have the first alias of each.
---@class Alias
---@field name string
---@field of string the plain name
---@field key string? the alias that it only renames
---@field values string[][]? each of its own words, with the plain value; the first for a value is the usual
---@field read (fun(text: string): string?)? the plain value, where its own are too many to list
---@field write (fun(value: string): string)? the reverse
---@field syntax string? of those

---@class Spelling: Alias
---@field declaration any a Setting, a Knob or a ModelKnob
---@field key string in a manifest
---@field flag string
---@field words string[]? those of `values`
local Spelling = {}
Spelling.__index = Spelling

---@alias Use {spelling: Spelling, text: string|true}

---By plain name: each use, which is only its text if it has the plain spelling, or true for a switch. false
---keeps the default, whatever the other sources say. `knob_variables` stands in for the environment.
---@alias GivenSettings table<string, (string|Use)[]|boolean>

---@param declarations Declaration[] which get their spellings
---@param aliases Alias[]
---@return table<string, Spelling> by name
function spellings.declare(declarations, aliases)
  local by_name = {}
  local function add(alias, declaration, flag)
    local spelling = { declaration = declaration, key = alias.name, flag = flag or ("--" .. alias.name) }
    list.merge(spelling, alias)
    spelling.words = alias.values and list.field(alias.values, 1)
    assert(not by_name[alias.name], alias.name)
    by_name[alias.name] = setmetatable(spelling, Spelling)
    table.insert(declaration.spellings, spelling)
    declaration.released = declaration.spellings[2] or spelling
    declaration.spellings[1].key = declaration.released.key
  end
  for _, declaration in ipairs(declarations) do
    declaration.spellings = {}
    add({ name = declaration.name }, declaration, declaration --[[@as Setting]].flag)
  end
  for _, alias in ipairs(aliases) do
    add(alias, by_name[alias.of].declaration)
  end
  return by_name
end

---@param declaration Declaration
---@param value any
---@return any value as manifests have it
function spellings.released(declaration, value)
  for _, alias in ipairs(declaration.spellings) do
    local pair = list.find_by(alias.values or {}, 2, value)
    if pair or alias.write then
      return pair and pair[1] or alias.write(value)
    end
  end
  return value
end

---@param setting Setting
---@param given GivenSettings
---@return Use[]
function spellings.uses(setting, given)
  local uses = given[setting.name] or {}
  return list.map(uses == true and { true } or uses --[[@as table]], function(use)
    return type(use) == "table" and use or { spelling = setting.spellings[1], text = use }
  end)
end

---@param setting Setting
---@return string help that ends with its aliases
function spellings.help(setting)
  local others = list.map(list.slice(setting.spellings, 2), function(alias)
    local has_words = alias.words and alias.key == alias.name
    return alias.flag .. (has_words and (" (%s)"):format(table.concat(alias.words, ", ")) or "")
  end)
  return setting.help .. (others[1] and (" Also %s."):format(table.concat(others, ", ")) or "")
end

---Every spelling takes the plain values, and the plain one those of every alias.
---@param text string
---@return any value
---@return string? word of an alias, if the text is one
function Spelling:parse(text)
  for _, alias in ipairs(list.join({ self }, self.declaration.spellings)) do
    local word = alias.words and wording.meant(text, alias.words)
    local value = word and alias.values[list.index_of(alias.words, word)][2]
      or alias.read and alias.read(text)
    if value and self.words and alias.key ~= self.key then
      errors.input("%q belongs to the other flag; write %s=%s", text, alias.flag, text)
    elseif value then
      return value, word or text
    end
  end
  if self.words and not pcall(self.declaration.parse, text) then
    parsers.one_of(self.words)(text) -- so that the error lists the words of this spelling
  end
  return (self.declaration.parse(text))
end

---@param value any which the user did not write
---@param origin Origin
---@param target string?
---@return Request
function Spelling:imply(value, origin, target)
  return {
    name = self.declaration.name,
    spelling = self,
    target = target,
    value = value,
    source = origin.source,
    place = origin.place,
  }
end

---@param text string|boolean
---@param origin Origin
---@param target string?
---@return Request
function Spelling:request(text, origin, target)
  local request = self:imply(text, origin, target)
  request.text = text
  if type(text) == "string" then
    request.value, request.word = self:parse(text)
  end
  return request
end

---@param declaration Declaration
---@param place string
---@return Request
function spellings.default(declaration, place)
  return declaration.spellings[1]:imply(declaration.default, { source = "default", place = place })
end

return spellings
