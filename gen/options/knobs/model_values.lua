-- Chooses the value of each of a model's own knobs, and gives the assignments that follow from it.
local errors = require("base.errors")
local forms = require("options.knobs.forms")
local list = require("base.list")
local mapping = require("options.knobs.mapping")
local needs = require("options.knobs.needs")
local values = require("options.knobs.values")

---@class ModelValue: KnobOrigin
---@field knob ModelKnob
---@field text string
---@field words PartWords
---@field assignments KnobAssignment[]

---@param knob ModelKnob
---@param request KnobRequest
---@param groups table<string, string[]>
---@return ModelValue
local function read(knob, request, groups)
  local words = forms[knob.form].parse(request.text, knob.parts)
  return {
    knob = knob,
    text = request.text,
    words = words,
    assignments = mapping.expand(knob, words, request, groups),
    source = request.source,
    place = request.place,
  }
end

---@param chosen ModelValue
---@param exact KnobOrigin
local function hold_to_exact(chosen, exact)
  local changes_rounding = list.find(chosen.assignments, function(candidate)
    return not values.suits_exact(values.knobs[candidate.name], candidate.value)
  end)
  if changes_rounding then
    needs.yield_to_exact(chosen.knob.name, chosen.text, chosen, exact)
    chosen.text, chosen.words, chosen.source, chosen.place = "off", {}, exact.source, exact.place
  end
end

---@param chosen ModelValue
---@param outer ModelValue
local function keep_within(chosen, outer)
  local knob, lost = chosen.knob, {}
  for _, part in ipairs(knob.parts) do
    local word = chosen.words[part]
    if word and not outer.words[part] then
      chosen.words[part] = nil
      lost[#lost + 1] = (knob.sets[1] or knob.cases[word][1]) and part
    end
  end
  if lost[1] and chosen.source ~= "default" then
    local parts = table.concat(lost, ", ")
    errors.notice("%s does not apply to %s, which %s leaves out", knob.name, parts, outer.knob.name)
  end
end

---@param knobs ModelKnob[]
---@param asked KnobRequest[] the strongest last
---@param groups table<string, string[]>
---@param exact KnobOrigin?
---@return ModelValue[]
return function(knobs, asked, groups, exact)
  local by_name = {}
  return list.map(knobs, function(knob)
    mapping.check(knob)
    local chosen -- the last wins, but each must be valid
    for _, request in ipairs(list.join({ knob.default }, asked)) do
      if request.name == knob.name then
        chosen = errors.within(request.place, read, knob, request, groups)
      end
    end
    if exact then
      hold_to_exact(chosen, exact)
    end
    if knob.within then
      keep_within(chosen, by_name[knob.within])
    end
    local for_chosen, for_others = mapping.expand(knob, chosen.words, chosen, groups)
    chosen.assignments, by_name[knob.name] = list.join(for_others, for_chosen), chosen
    return chosen
  end)
end
