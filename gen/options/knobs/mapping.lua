-- Turns the value of a model's knob into assignments to the generator's knobs.
local assignment = require("options.knobs.assignment")
local errors = require("base.errors")
local forms = require("options.knobs.forms")
local list = require("base.list")
local parsers = require("options.parsers")
local values = require("options.knobs.values")

local mapping = {}

local VALUE = "{value}"

---@param text string
---@param fields table<string, string?>
---@return string
local function filled(text, fields)
  return (
    text:gsub("{(.-)}", function(field)
      return fields[field]
        or errors.input("{%s} means nothing here; use {part}, or {value} as a value", field)
    end)
  )
end

---@param knob ModelKnob
---@return KnobRequest[]
function mapping.templates(knob)
  local templates = list.join(knob.sets, knob.otherwise)
  for _, word in ipairs(knob.words or {}) do
    list.extend(templates, knob.cases[word])
  end
  return templates
end

---@param knob ModelKnob
---@return KnobRequest? template that hands a part's word on to one of the generator's knobs
function mapping.passing_template(knob)
  return list.find(knob.sets, function(template)
    return template.text:find(VALUE, 1, true)
  end)
end

---@param knob ModelKnob
---@param text string
---@return KnobValue value for reports: that of the generator's knob, if this one only hands its value on
function mapping.typed(knob, text)
  local template = knob.form == "value" and not knob.words and mapping.passing_template(knob)
  if not template or template.text ~= VALUE or text == "off" then
    return text
  end
  return values.parse(values.knobs[template.name], text)
end

---@param knob ModelKnob
---@param template KnobRequest
---@param part string
---@return string?
function mapping.target(knob, template, part)
  return template.target and filled(template.target, { part = knob.stand_ins[part] })
end

---Finds the mistakes in a declaration at once, and not when some value first meets them.
---@param knob ModelKnob
function mapping.check(knob)
  local has_words = forms[knob.form].has_words
  for _, template in ipairs(mapping.templates(knob)) do
    errors.within(template.place, function()
      local target = mapping.target(knob, template, knob.parts[1])
      local may_pass = has_words and not list.index_of(knob.otherwise, template)
      local text = filled(template.text, { part = "{part}", value = may_pass and VALUE or nil })
      assignment.knob_for(template.name, target)
      if not text:find("{", 1, true) then
        assignment.of({ name = template.name, text = text, source = "default", place = template.place }, {})
      end
    end)
  end
  if has_words and not knob.words and not mapping.passing_template(knob) then
    errors.input(
      '%s: nothing uses this knob\'s value; write {value} in "sets", or give "cases"',
      knob.default.place
    )
  end
end

---@param knob ModelKnob
---@param words PartWords
---@param origin KnobOrigin
---@param groups table<string, string[]>
---@return KnobAssignment[] chosen for the parts that have a word
---@return KnobAssignment[] others
function mapping.expand(knob, words, origin, groups)
  local chosen, others = {}, {}
  for _, part in ipairs(knob.parts) do
    local word = words[part]
    if word and knob.words then
      word = parsers.one_of(knob.words)(word)
    end
    for _, template in ipairs(word and list.join(knob.sets, knob.cases[word] or {}) or knob.otherwise) do
      local request = {
        name = template.name,
        target = mapping.target(knob, template, part),
        text = filled(template.text, { part = knob.stand_ins[part], value = word }),
        source = origin.source,
        place = origin.place,
      }
      local made = assignment.of(request, groups)
      made.via = knob.name
      table.insert(word and chosen or others, made)
    end
  end
  return chosen, others
end

return mapping
