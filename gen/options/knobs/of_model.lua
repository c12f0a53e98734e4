-- Reads the knobs that a description declares, which map their values onto the generator's knobs.
local errors = require("base.errors")
local forms = require("options.knobs.forms")
local list = require("base.list")
local mapping = require("options.knobs.mapping")
local names = require("options.knobs.names")
local parsers = require("options.parsers")
local spellings = require("options.spellings")
local written = require("options.knobs.written")

---@class ModelKnob: Declaration
---@field form string
---@field default Request
---@field parts string[]
---@field stand_ins table<string, string> what {part} stands for, by part
---@field sets KnobTemplate[] for each chosen part
---@field words string[]? all that a part may be given, unless the generator's knobs decide that
---@field cases table<string, KnobTemplate[]> for each chosen part, by its word
---@field otherwise KnobTemplate[] for each other part
---@field templates KnobTemplate[] all of those
---@field passing KnobTemplate? one that hands a part's word on
---@field within string? an earlier knob: only the parts that it chooses may be chosen

local KEYS = { "help", "form", "default", "parts", "sets", "cases", "otherwise", "within" }

---@param declared JsonValue
---@return table<string, JsonValue>
local function members_of(declared)
  local members = declared:members('{"default": 1, "sets": {...}}', KEYS)
  if not members.default or not (members.sets or members.cases) then
    declared:fail('the knob %s is incomplete; give it "default", and "sets" or "cases"', declared.key)
  end
  return members
end

---@param declared JsonValue?
---@return string[] parts
---@return table<string, string> stand_ins
local function read_parts(declared)
  if not declared then
    return { "" }, { [""] = "" }
  elseif #declared == 0 then
    declared:fail('"parts" names no part; write for example ["a", "b"] or {"a": "conv1*"}')
  end
  local stand_ins = {}
  local parts = list.map(declared, function(member)
    local text = written.word(member)
    local part = member.key or text
    if not part:find("^[%w_.-]+$") or part == "all" or part == "off" or stand_ins[part] then
      member:fail("%q cannot name a part; use a new name of letters and digits, other than all and off", part)
    end
    stand_ins[part] = text
    return part
  end)
  return parts, stand_ins
end

---@param member JsonValue?
---@param choices string[]
---@return string?
local function read_choice(member, choices)
  if not member then
    return nil
  end
  return errors.within(member:key_place(), parsers.one_of(choices), written.word(member))
end

---@param member JsonValue?
---@param knob ModelKnob
---@param earlier ModelKnob[]
---@return string?
local function read_within(member, knob, earlier)
  local name = member and written.word(member)
  local other = list.named(earlier, name)
  if member and not (other and #list.without(knob.parts, other.parts) == 0) then
    member:fail("%q is no earlier knob of this model with the parts of %s; declare it first", name, knob.name)
  end
  return name
end

---Finds the mistakes at once, and not when some value first meets them.
---@param schema Schema
---@param object JsonValue?
---@param has_word boolean whether {value} means something here
---@param knob ModelKnob which gains them
---@return KnobTemplate[]
local function read_templates(schema, object, has_word, knob)
  local templates = list.map(written.assignments(object), function(item)
    return errors.within(item.place, function()
      names.find(schema, {}, mapping.filled(item.key, { part = knob.stand_ins[knob.parts[1]] }))
      local spelling, target = names.find(schema, {}, item.key)
      local text = mapping.filled(item.text, { part = "{part}", value = has_word and mapping.VALUE or nil })
      if not text:find("{", 1, true) then
        spelling:parse(text)
      end
      return { spelling = spelling, target = target, text = text, place = item.place }
    end)
  end)
  list.extend(knob.templates, templates)
  return templates
end

---@param schema Schema
---@param declared JsonValue
---@param earlier ModelKnob[]
---@return ModelKnob
local function read_knob(schema, declared, earlier)
  local name = declared.key --[[@as string]]
  if not name:find("^%u[%u%d_]*$") then
    declared:fail("%q cannot name a knob; use a capital, then capitals, digits and underscores", name)
  end
  local members = members_of(declared)
  local knob = {
    name = name,
    help = members.help and members.help:text('"What it does."') or "",
    form = read_choice(members.form, list.sorted_keys(forms)) or "value",
    cases = {},
    templates = {},
  }
  local form = forms[knob.form]
  if knob.form ~= "value" and not members.parts then
    declared:fail('the form %s chooses among parts; give %s its "parts"', knob.form, name)
  end
  knob.parts, knob.stand_ins = read_parts(members.parts)
  knob.within = read_within(members.within, knob, earlier)
  knob.sets = read_templates(schema, members.sets, form.has_words, knob)
  knob.otherwise = read_templates(schema, members.otherwise, false, knob)
  knob.passing = list.find(knob.sets, function(template)
    return template.text:find(mapping.VALUE, 1, true)
  end)
  local origin = { source = "default", place = members.default:place() .. ": " .. name }
  if members.cases and not form.has_words then
    members.cases:fail('a list gives its parts no value to have "cases" of; write "sets"')
  elseif members.cases then
    members.cases:members('{"a": {"epilogue": false}, "b": {}}')
    knob.words = list.map(members.cases, function(case)
      knob.cases[case.key] = read_templates(schema, case, true, knob)
      return case.key
    end)
  elseif form.has_words and not knob.passing then
    errors.input(
      '%s: nothing uses this knob\'s value; write {value} in "sets", or give "cases"',
      origin.place
    )
  end
  function knob.parse(text)
    local words = form.parse(text, knob.parts)
    mapping.expand(knob, { value = words, source = origin.source, place = origin.place }) -- checks each word
    return words
  end
  local spelling = spellings.declare({ knob }, {})[name]
  knob.default =
    errors.within(origin.place, spelling.request, spelling, written.word(members.default), origin)
  return knob
end

---@param schema Schema
---@param description Description?
---@return ModelKnob[]
return function(schema, description)
  local knobs, declared = {}, description and description.members.knobs
  if description and declared then
    declared:members('{"NAME": {...}}')
    for index, member in ipairs(declared) do
      knobs[index] = read_knob(schema, member, knobs)
    end
  end
  return knobs
end
