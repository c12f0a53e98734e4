-- The values of the generator's knobs, from text and back.
local declarations = require("options.knobs.declarations")
local list = require("base.list")
local parsers = require("options.parsers")

local values = {}

local LARGEST_COUNT = (1 << 31) - 1

---@type table<string, Knob> by name
values.knobs = {}
for _, knob in ipairs(declarations) do
  values.knobs[knob.name] = knob
end

---@param knob Knob
---@param text string
---@return KnobValue
function values.parse(knob, text)
  if knob.choices then
    local texts = list.map(knob.choices, values.show)
    return knob.choices[list.index_of(texts, parsers.one_of(texts)(text))]
  elseif type(knob.default) == "boolean" then
    return parsers.boolean(text)
  elseif type(knob.default) == "number" then
    return parsers.count(LARGEST_COUNT, 0)(text)
  end
  knob.check(text)
  return text
end

---@param value KnobValue
---@return string text that parses to it
function values.show(value)
  return value == true and "1" or value == false and "0" or tostring(value)
end

---@param knob Knob
---@return KnobValue
function values.off(knob)
  return knob.off or false
end

---@param knob Knob
---@param value KnobValue
---@return boolean
function values.suits_exact(knob, value)
  return not knob.under_exact or list.index_of(knob.under_exact, value) ~= nil
end

return values
