-- Finds the knob that a name means: the generator's in any spelling, or the model's own.
local errors = require("base.errors")
local list = require("base.list")
local wording = require("base.wording")

local names = {}

---@param name string
---@param target string?
---@return string key as --knob takes it
function names.key(name, target)
  return target and name .. "@" .. target or name
end

---@param schema Schema
---@param model_knobs ModelKnob[]
---@return string[] the model's first
function names.all(schema, model_knobs)
  local found = list.names(model_knobs)
  for _, knob in ipairs(schema.knobs) do
    list.extend(found, list.reversed(list.names(knob.spellings)))
  end
  return found
end

---A model's knob may take the name of the generator's, in all its spellings. That one remains for targets.
---@param schema Schema
---@param model_knobs ModelKnob[]
---@param key string NAME or NAME@TARGET
---@return Spelling
---@return string? target
function names.find(schema, model_knobs, key)
  local name, target = key:match("^[^@]*"), key:match("@(.*)$")
  local spelling = schema.spellings[name]
  local general = spelling and spelling.declaration.kind and spelling
  local own = list.find(model_knobs, function(knob)
    return knob.name == (general and general.key or name)
  end)
  if own and not target then
    return own.released
  elseif own and not general then
    errors.input("a model's own knob chooses its nodes itself; drop the @ and what follows")
  elseif not general then
    local hint = wording.suggestion(name, names.all(schema, model_knobs))
    errors.input("%q is not a knob%s; `ingot knobs` lists them", name, hint)
  elseif target and general.declaration.is_global then
    errors.input("%s has one value for the whole model; drop the @ and what follows", name)
  elseif target == "" then
    errors.input("nothing follows the @; name a group, or write a glob of nodes")
  end
  return spelling, target
end

return names
