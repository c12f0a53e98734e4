-- Reads the knobs that a description declares, which map their values onto the generator's knobs.
local errors = require("base.errors")
local fields = require("options.description.fields")
local forms = require("options.knobs.forms")
local list = require("base.list")
local parsers = require("options.parsers")
local requests = require("options.knobs.requests")

---Its requests are templates, in which {part} and {value} are replaced.
---@class ModelKnob
---@field name string
---@field help string
---@field form string
---@field default KnobRequest
---@field parts string[]
---@field stand_ins table<string, string> what {part} stands for, by part
---@field sets KnobRequest[] for each chosen part
---@field words string[]? all that a part may be given, unless the generator's knobs decide that
---@field cases table<string, KnobRequest[]> for each chosen part, by its word
---@field otherwise KnobRequest[] for each other part
---@field within string? an earlier knob: only the parts that it chooses may be chosen

local KEYS = { "help", "form", "default", "parts", "sets", "cases", "otherwise", "within" }

---@param file UserFile
---@param declared JsonValue
---@return table<string, JsonValue>
local function members_of(file, declared)
  local members = fields.of(file, declared, '{"default": 1, "sets": {...}}', KEYS)
  if not members.default or not (members.sets or members.cases) then
    file:fail(
      declared.line,
      'the knob %s is incomplete; give it "default", and "sets" or "cases"',
      declared.key
    )
  end
  return members
end

---@param file UserFile
---@param declared JsonValue?
---@return string[] parts
---@return table<string, string> stand_ins
local function read_parts(file, declared)
  if not declared then
    return { "" }, { [""] = "" }
  elseif #declared == 0 then
    file:fail(declared.line, '"parts" names no part; write for example ["a", "b"] or {"a": "conv1*"}')
  end
  local stand_ins = {}
  local parts = list.map(declared, function(member)
    local text = requests.text_of(file, member)
    local part = member.key or text
    if not part:find("^[%w_.-]+$") or part == "all" or part == "off" or stand_ins[part] then
      local wrong = "%s cannot name a part; use a new name of letters and digits, other than all and off"
      file:fail(member.line, wrong, errors.quote(part))
    end
    stand_ins[part] = text
    return part
  end)
  return parts, stand_ins
end

---@param file UserFile
---@param member JsonValue?
---@param choices string[]
---@return string?
local function read_choice(file, member, choices)
  if not member then
    return nil
  end
  local place = fields.place(file, member.line) .. ": " .. member.key
  return errors.within(place, parsers.one_of(choices), requests.text_of(file, member))
end

---@param file UserFile
---@param member JsonValue?
---@param knob ModelKnob
---@param earlier ModelKnob[]
---@return string?
local function read_within(file, member, knob, earlier)
  local name = member and requests.text_of(file, member)
  local other = list.find(earlier, function(candidate)
    return candidate.name == name
  end)
  if member and not (other and #list.without(knob.parts, other.parts) == 0) then
    local wrong = "%s is no earlier knob of this model with the parts of %s; declare it first"
    file:fail(member.line, wrong, errors.quote(name --[[@as string]]), knob.name)
  end
  return name
end

---@param file UserFile
---@param declared JsonValue
---@param earlier ModelKnob[]
---@return ModelKnob
local function read_knob(file, declared, earlier)
  local name = declared.key --[[@as string]]
  if not name:find("^%u[%u%d_]*$") then
    local wrong = "%s cannot name a knob; use a capital, then capitals, digits and underscores"
    file:fail(declared.line, wrong, errors.quote(name))
  end
  local members = members_of(file, declared)
  local place = fields.place(file, members.default.line) .. ": " .. name
  local knob = {
    name = name,
    help = members.help and fields.text(file, members.help, '"What it does."') or "",
    form = read_choice(file, members.form, list.sorted_keys(forms)) or "value",
    default = {
      name = name,
      text = requests.text_of(file, members.default),
      source = "default",
      place = place,
    },
    sets = requests.from_json(file, members.sets, "default"),
    otherwise = requests.from_json(file, members.otherwise, "default"),
    cases = {},
  }
  if knob.form ~= "value" and not members.parts then
    file:fail(declared.line, 'the form %s chooses among parts; give %s its "parts"', knob.form, name)
  end
  knob.parts, knob.stand_ins = read_parts(file, members.parts)
  knob.within = read_within(file, members.within, knob, earlier)
  if members.cases and not forms[knob.form].has_words then
    file:fail(members.cases.line, 'a list gives its parts no value to have "cases" of; write "sets"')
  elseif members.cases then
    fields.of(file, members.cases, '{"a": {"EPI": false}, "b": {}}')
    knob.words = list.map(members.cases, function(case)
      knob.cases[case.key] = requests.from_json(file, case, "default")
      return case.key
    end)
  end
  return knob
end

---@param description Description?
---@return ModelKnob[]
return function(description)
  local knobs, declared = {}, description and description.members.knobs
  if description and declared then
    fields.of(description.file, declared, '{"NAME": {...}}')
    for index, member in ipairs(declared) do
      knobs[index] = read_knob(description.file, member, knobs)
    end
  end
  return knobs
end
