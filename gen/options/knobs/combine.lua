-- Turns the requests for knobs into a list of assignments, of which the last that concerns a node wins.
local errors = require("base.errors")
local is_later = require("options.sources").is_later
local list = require("base.list")
local mapping = require("options.knobs.mapping")
local names = require("options.knobs.names")
local needs = require("options.knobs.needs")
local spellings = require("options.spellings")

---@class KnobSettings
---@field assignments Request[] the strongest last; each of the generator's knobs has one for the whole model
---@field requests {name: string, target: string?, text: string, source: SettingSource}[] for the manifest
---@field model_knobs ModelKnob[]
---@field groups table<string, string[]>

local WHOLE_MODEL, MAPPED, WRITTEN = 1, 2, 3

---@param request Request for one of the generator's knobs
---@return boolean
local function changes_rounding(request)
  local allowed = request.spelling.declaration.under_exact
  return allowed ~= nil and not list.index_of(allowed, request.value)
end

---@param asked Request
---@param value any
---@param exact Request
---@return Request request for the value, if the knob may follow --exact
local function yield_to_exact(asked, value, exact)
  local place = exact.source == "command line" and "--exact" or ('"exact" in the %s'):format(exact.source)
  if not needs.follows(asked, exact) then
    local conflict = "%s: %q changes rounding, which %s forbids; drop one of the two"
    errors.input(conflict, asked.place, asked.text, place)
  elseif asked.source ~= "default" then
    local key, text = names.key(asked.spelling.name, asked.target), errors.plain(asked.text --[[@as string]])
    errors.notice("%s=%s from the %s gives way to %s", key, text, asked.source, place)
  end
  return needs.overruled(asked, value, { source = exact.source, place = place })
end

---@param knob ModelKnob
---@param chosen Request which loses the parts that `outer` has not chosen
---@param outer Request
local function keep_within(knob, chosen, outer)
  local lost = {}
  for _, part in ipairs(knob.parts) do
    local word = chosen.value[part]
    if word and not outer.value[part] then
      chosen.value[part] = nil
      lost[#lost + 1] = (knob.sets[1] or knob.cases[word][1]) and part
    end
  end
  if lost[1] and chosen.source ~= "default" then
    errors.notice(
      "%s does not apply to %s, which %s leaves out",
      knob.name,
      table.concat(lost, ", "),
      outer.name
    )
  end
end

---@param model_knobs ModelKnob[]
---@param asked Request[]
---@param exact Request?
---@return table<string, Request> chosen by knob
---@return Request[] mapped what those make of the generator's knobs
local function choose_for_model(model_knobs, asked, exact)
  local chosen, mapped = {}, {}
  for _, knob in ipairs(model_knobs) do
    local latest = list.named(list.reversed(asked), knob.name) or knob.default
    if exact and list.find(mapping.expand(knob, latest), changes_rounding) then
      latest = yield_to_exact(latest, {}, exact)
      latest.text = "off"
    end
    if knob.within then
      keep_within(knob, latest, chosen[knob.within])
    end
    local for_chosen, for_others = mapping.expand(knob, latest)
    chosen[knob.name], mapped = latest, list.join(mapped, for_others, for_chosen)
  end
  return chosen, mapped
end

---Within a source, the whole model comes first, then the model's knobs, then what is written for some nodes.
---A model's knob refines those declared before it, so it is never placed ahead of them.
---@param assignments Request[]
---@return Request[] those that no later one wholly replaces
local function in_order(assignments)
  local ranks, reached, last = {}, {}, {}
  for arrival, item in ipairs(assignments) do
    if item.via and is_later(item.source, reached[item.name] or "default") then
      reached[item.name] = item.source
    end
    local step = item.via and MAPPED or item.target and WRITTEN or WHOLE_MODEL
    ranks[item] = { source = item.via and reached[item.name] or item.source, step = step, arrival = arrival }
  end
  table.sort(assignments, function(one, other)
    local a, b = ranks[one], ranks[other]
    if a.source ~= b.source then
      return is_later(b.source, a.source)
    end
    return a.step < b.step or a.step == b.step and a.arrival < b.arrival
  end)
  for index, item in ipairs(assignments) do
    last[names.key(item.name, item.target)] = index
  end
  return list.filter(assignments, function(item, index)
    return index == last[names.key(item.name, item.target)] and index >= last[item.name]
  end)
end

---@param record SettingsRecord
---@param request Request
---@param value KnobValue
local function note(record, request, value)
  record[names.key(request.spelling.key, request.target)] = { value = value, source = request.source }
end

---@param request Request
---@return table request in the released spelling, with its text as it was typed unless only ingot says so
local function for_manifest(request)
  local released = not request.word and spellings.released(request.spelling.declaration, request.value)
  local is_translated = released and released ~= request.value
  return {
    name = request.spelling.key,
    target = request.target,
    text = is_translated and released or request.text,
    source = request.source,
  }
end

---@param settings Settings
---@param origins Origins
---@param record SettingsRecord which gets every knob, under a key that --knob takes
---@param all Request[] of settings too
---@param model_knobs ModelKnob[]
---@return KnobSettings
return function(settings, origins, record, all, model_knobs)
  local knobs, exact = settings.request.schema.knobs, settings.exact and origins.exact or nil
  local groups = settings.description and settings.description.groups or {}
  local asked = list.filter(all, function(request)
    return not origins[request.name]
  end)
  local defaults = list.map(knobs, function(knob)
    return spellings.default(knob, "its default")
  end)
  local chosen, mapped = choose_for_model(model_knobs, asked, exact)
  local direct = list.filter(asked, function(request)
    return not chosen[request.name]
  end)
  local assignments = list.map(in_order(list.join(defaults, direct, mapped)), function(item)
    if exact and changes_rounding(item) then
      local wanted = item.value
      item = yield_to_exact(item, item.spelling.declaration.under_exact[1], exact)
      item.wanted = wanted
    end
    item.globs = item.target and (groups[item.target] or { item.target })
    if item.target and not item.via then
      note(record, item, mapping.released(item))
    end
    return item
  end)

  local winners, unmet = needs.settle(knobs, list.filter_by(assignments, "target", nil))
  for _, need in ipairs(unmet) do
    needs.judge(need)
  end
  for _, knob in ipairs(knobs) do
    note(record, winners[knob.name], mapping.released(winners[knob.name]))
    if knob.kind == "inert" and winners[knob.name].source ~= "default" then
      errors.notice("%s has no effect on a CPU", knob.name)
    end
  end
  for _, knob in ipairs(model_knobs) do
    note(record, chosen[knob.name], mapping.typed(knob, chosen[knob.name].text --[[@as string]]))
  end
  return {
    assignments = assignments,
    requests = list.map(asked, for_manifest),
    model_knobs = model_knobs,
    groups = groups,
  }
end
