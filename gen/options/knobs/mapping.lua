-- Turns the value of a model's knob into requests for the generator's knobs.
local errors = require("base.errors")
local list = require("base.list")
local parsers = require("options.parsers")
local spellings = require("options.spellings")

local mapping = {}

mapping.VALUE = "{value}"

---A request in which {part} and {value} are yet to be replaced.
---@class KnobTemplate
---@field spelling Spelling
---@field target string?
---@field text string
---@field place string

---@param text string
---@param fields table<string, string?>
---@return string
function mapping.filled(text, fields)
  return (
    text:gsub("{(.-)}", function(field)
      return fields[field]
        or errors.input("{%s} means nothing here; use {part}, or {value} as a value", field)
    end)
  )
end

---@param request Request for one of the generator's knobs
---@return KnobValue value as manifests have it
function mapping.released(request)
  return request.word or spellings.released(request.spelling.declaration, request.value)
end

---@param knob ModelKnob
---@param text string
---@return KnobValue value for reports: that of the generator's knob, if this one only hands its value on
function mapping.typed(knob, text)
  local template = knob.form == "value" and not knob.words and knob.passing
  if not template or template.text ~= mapping.VALUE or text == "off" then
    return text
  end
  return mapping.released(template.spelling:request(text, knob.default))
end

---@param knob ModelKnob
---@param template KnobTemplate
---@param part string
---@return string?
function mapping.target(knob, template, part)
  return template.target and mapping.filled(template.target, { part = knob.stand_ins[part] })
end

---@param knob ModelKnob
---@param request {value: PartWords, source: SettingSource, place: string}
---@return Request[] chosen for the parts that have a word
---@return Request[] others
function mapping.expand(knob, request)
  local chosen, others = {}, {}
  for _, part in ipairs(knob.parts) do
    local word = request.value[part]
    if word and knob.words then
      word = parsers.one_of(knob.words)(word)
    end
    for _, template in ipairs(word and list.join(knob.sets, knob.cases[word] or {}) or knob.otherwise) do
      local text = mapping.filled(template.text, { part = knob.stand_ins[part], value = word })
      local made = template.spelling:request(text, request, mapping.target(knob, template, part))
      made.via = knob.name
      table.insert(word and chosen or others, made)
    end
  end
  return chosen, others
end

return mapping
