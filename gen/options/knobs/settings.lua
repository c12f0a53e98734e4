-- Resolves the knobs of one run into a list of assignments, of which the last that concerns a node wins.
local assignment = require("options.knobs.assignment")
local declarations = require("options.knobs.declarations")
local errors = require("base.errors")
local forms = require("options.knobs.forms")
local is_later = require("options.sources").is_later
local list = require("base.list")
local mapping = require("options.knobs.mapping")
local model_declarations = require("options.knobs.model_declarations")
local model_values = require("options.knobs.model_values")
local needs = require("options.knobs.needs")
local precision = require("options.precision")
local requests = require("options.knobs.requests")
local values = require("options.knobs.values")

local settings = {}

---@class KnobSettings
---@field assignments KnobAssignment[] the strongest last; each knob has one for the whole model
---@field requests KnobRequest[] as the sources gave them
---@field model_knobs ModelKnob[]
---@field groups table<string, string[]>
---@field precision_source SettingSource the strongest that had a say in the layers' types

local WHOLE_MODEL, MAPPED, WRITTEN = 1, 2, 3

---@type SettingDeclaration[]
settings.declarations = {
  {
    name = "knob",
    argument = "NAME=VALUE",
    help = "Set a knob; `ingot knobs` lists them. NAME@GROUP=VALUE sets it for a group or a glob of nodes.",
    parse = function(text)
      return { text }
    end,
    repeats = true,
    record = false,
  },
}

---@param model_knobs ModelKnob[]
---@param names string[] of all knobs
---@param asked KnobRequest[]
---@return KnobRequest[] of_generator
---@return KnobRequest[] of_model
local function by_owner(model_knobs, names, asked)
  local own_names, of_generator, of_model = list.names(model_knobs), {}, {}
  for _, request in ipairs(asked) do
    if not list.index_of(names, request.name) then
      errors.within(request.place, assignment.refuse_name, request.name, names)
    elseif request.target and not values.knobs[request.name] then
      errors.input(
        "%s: a model's own knob chooses its nodes itself; drop the @ and what follows",
        request.place
      )
    end
    local is_own = not request.target and list.index_of(own_names, request.name)
    table.insert(is_own and of_model or of_generator, request)
  end
  return of_generator, of_model
end

---Checks every configuration, so that a slip shows before someone builds that one.
---@param model_knobs ModelKnob[]
---@param names string[] of all knobs
---@param description Description?
local function check_configurations(model_knobs, names, description)
  local of_generator, of_model = by_owner(model_knobs, names, requests.of_configurations(description))
  for _, request in ipairs(of_generator) do
    errors.within(request.place, assignment.of, request, {})
  end
  for _, request in ipairs(of_model) do
    local knob = model_knobs[list.index_of(list.names(model_knobs), request.name)]
    errors.within(request.place, function()
      mapping.expand(knob, forms[knob.form].parse(request.text, knob.parts), request, {})
    end)
  end
end

---Within a source, the whole model comes first, then the model's knobs, then what is written for some nodes.
---A model's knob refines those declared before it, so it is never placed ahead of them.
---@param direct KnobAssignment[]
---@param chosen ModelValue[]
---@return KnobAssignment[]
local function in_order(direct, chosen)
  local queue, reached = {}, {}
  local function add(item, source, step)
    queue[#queue + 1] = { item = item, source = source, step = step, arrival = #queue }
  end
  for _, item in ipairs(direct) do
    add(item, item.source, item.target and WRITTEN or WHOLE_MODEL)
  end
  for _, value in ipairs(chosen) do
    for _, item in ipairs(value.assignments) do
      local so_far = reached[item.name] or "default"
      reached[item.name] = is_later(item.source, so_far) and item.source or so_far
      add(item, reached[item.name], MAPPED)
    end
  end
  table.sort(queue, function(a, b)
    if a.source ~= b.source then
      return is_later(b.source, a.source)
    end
    return a.step < b.step or a.step == b.step and a.arrival < b.arrival
  end)
  return list.map(queue, function(entry)
    return entry.item
  end)
end

---@param item KnobAssignment
---@return string key as --knob takes it
local function key_of(item)
  return item.target and item.name .. "@" .. item.target or item.name
end

---@param ordered KnobAssignment[]
---@return KnobAssignment[] those that no later one wholly replaces
local function still_standing(ordered)
  local last = {}
  for index, item in ipairs(ordered) do
    last[key_of(item)] = index
  end
  return list.filter(ordered, function(item, index)
    return index == last[key_of(item)] and index >= last[item.name]
  end)
end

---@param assignments KnobAssignment[]
---@param exact KnobOrigin
local function hold_to_exact(assignments, exact)
  for _, item in ipairs(assignments) do
    local knob = values.knobs[item.name]
    if not values.suits_exact(knob, item.value) then
      needs.yield_to_exact(key_of(item), values.show(item.value), item, exact)
      item.value, item.source, item.place = knob.under_exact[1], exact.source, exact.place
    end
  end
end

---@param assignments KnobAssignment[]
---@param record SettingsRecord
local function settle_whole_model(assignments, record)
  local winners, unmet = needs.settle(list.filter(assignments, function(item)
    return not item.target
  end))
  for _, need in ipairs(unmet) do
    errors.notice("%s", needs.judge(need))
  end
  for _, knob in ipairs(declarations) do
    local winner = winners[knob.name]
    record[knob.name] = { value = winner.value, source = winner.source }
    if knob.kind == "inert" and winner.source ~= "default" then
      errors.notice("%s has no effect on a CPU", knob.name)
    end
  end
end

---@param record SettingsRecord
---@return SettingSource
local function precision_source(record)
  local strongest = "default"
  for _, name in ipairs(list.names(precision.declarations)) do
    local source = record[name] and record[name].source or "default"
    strongest = is_later(source, strongest) and source or strongest
  end
  return strongest
end

---@param resolved Settings
---@param record SettingsRecord which gets every knob, under the key that --knob takes
---@param _ GivenSettings
---@param description Description?
---@return KnobSettings
function settings.combine(resolved, record, _, description)
  local groups, model_knobs = description and description.groups or {}, model_declarations(description)
  local names = list.unique(list.join(list.names(declarations), list.names(model_knobs)))
  local asked = requests.collect(resolved, description, names)
  local of_generator, of_model = by_owner(model_knobs, names, asked)
  local exact_source = resolved.exact and record.exact.source
  local exact_place = exact_source == "command line" and "--exact"
    or ('"exact" in the %s'):format(exact_source)
  local exact = exact_source and { source = exact_source, place = exact_place } or nil

  local direct = list.map(declarations, function(knob)
    return { name = knob.name, value = knob.default, source = "default", place = "its default" }
  end)
  for _, request in ipairs(of_generator) do
    direct[#direct + 1] = errors.within(request.place, assignment.of, request, groups)
  end
  local chosen = model_values(model_knobs, of_model, groups, exact)
  check_configurations(model_knobs, names, description)
  local assignments = still_standing(in_order(direct, chosen))
  if exact then
    hold_to_exact(assignments, exact)
  end

  settle_whole_model(assignments, record)
  for _, value in ipairs(chosen) do
    record[value.knob.name] = { value = mapping.typed(value.knob, value.text), source = value.source }
  end
  for _, item in ipairs(assignments) do
    if item.target and not item.via then
      record[key_of(item)] = { value = item.value, source = item.source }
    end
  end
  return {
    assignments = assignments,
    requests = asked,
    model_knobs = model_knobs,
    groups = groups,
    precision_source = precision_source(record),
  }
end

return settings
