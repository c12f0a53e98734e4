-- `ingot knobs`: every knob, with the value that a build with the same options would give it.

local declarations = require("options.knobs.declarations")
local errors = require("base.errors")
local forms = require("options.knobs.forms")
local list = require("base.list")
local mapping = require("options.knobs.mapping")
local paths = require("base.paths")
local resolver = require("options.settings")
local values = require("options.knobs.values")

---@class KnobEntry
---@field name string
---@field declared_by "generator"|"model"
---@field value KnobValue
---@field source SettingSource
---@field default KnobValue
---@field choices KnobValue[]? if they can be listed
---@field syntax string what may be written
---@field needs string[]
---@field kind "exact"|"gated"|"inert"
---@field help string
---@field groups {target: string, value: KnobValue, source: SettingSource}[] its values for some nodes
---@field sets {name: string, target: string?, value: KnobValue}[] what a model's knob does to the generator's

local BFLOAT16 = "bfloat16"
local DECIDING = { "model", "config", "exact", "knob", "ignore_env", "json", "log" }

---@param knob Knob
---@return KnobValue[]?
local function choices_of(knob)
  return knob.choices or type(knob.default) == "boolean" and { false, true } or nil
end

---@param choices KnobValue[]
---@return string
local function alternatives(choices)
  return table.concat(list.map(choices, values.show), "|")
end

---@param knob Knob
---@return string
local function syntax_of(knob)
  local choices = choices_of(knob)
  return choices and alternatives(choices) or knob.syntax or "a whole number"
end

---@param knob Knob
---@return table
local function generator_entry(knob)
  return {
    name = knob.name,
    declared_by = "generator",
    default = knob.default,
    choices = choices_of(knob),
    syntax = syntax_of(knob),
    needs = list.join(knob.needs or {}, { knob.needs_bfloat16 and BFLOAT16 or nil }),
    kind = knob.kind,
    help = knob.help,
  }
end

---A model's knob is what the knobs that it sets are.
---@param knob ModelKnob
---@return table
local function model_entry(knob)
  local kinds, needs = {}, { knob.within }
  for _, template in ipairs(mapping.templates(knob)) do
    local underlying = generator_entry(values.knobs[template.name])
    kinds[underlying.kind] = underlying.kind
    list.extend(needs, underlying.needs)
  end
  local passing = mapping.passing_template(knob)
  local handed_to = passing and values.knobs[passing.name]
  local word = knob.words and alternatives(knob.words) or handed_to and syntax_of(handed_to) or ""
  return {
    name = knob.name,
    declared_by = "model",
    default = mapping.typed(knob, knob.default.text),
    choices = knob.form == "value" and (knob.words or handed_to and choices_of(handed_to)) or nil,
    syntax = forms[knob.form].syntax(knob.parts, word),
    needs = list.unique(needs),
    kind = kinds.gated or kinds.exact or "inert",
    help = knob.help,
  }
end

---A build's whole command line is accepted, but the graph is not read.
---@param settings Settings
local function report_unchecked(settings)
  local idle = list.filter(resolver.listed(), function(declaration)
    return settings.request.given[declaration.name] and not list.index_of(DECIDING, declaration.name)
  end)
  if idle[1] then
    errors.notice("this listing does not depend on %s", table.concat(list.map(idle, resolver.flag), ", "))
  end
  for _, request in ipairs(settings.knobs.requests) do
    if request.target and not settings.knobs.groups[request.target] then
      errors.notice("`ingot inspect` checks that %s matches a node", errors.quote(request.target))
    end
  end
end

---@param settings Settings
---@param record SettingsRecord
---@return {knobs: KnobEntry[]}
local function run(settings, record)
  if settings.model then
    errors.within(errors.plain(settings.model), paths.map_input, settings.model)
  end
  report_unchecked(settings)
  local entries = list.map(settings.knobs.model_knobs, model_entry)
  for _, knob in ipairs(declarations) do
    local is_shadowed = list.find(entries, function(entry)
      return entry.name == knob.name
    end)
    entries[#entries + 1] = not is_shadowed and generator_entry(knob) or nil
  end
  for _, entry in ipairs(entries) do
    entry.value, entry.source = record[entry.name].value, record[entry.name].source
    entry.groups, entry.sets = {}, {}
    for _, item in ipairs(settings.knobs.assignments) do
      if item.via == entry.name then
        table.insert(entry.sets, { name = item.name, target = item.target, value = item.value })
      elseif item.name == entry.name and item.target and not item.via then
        table.insert(entry.groups, { target = item.target, value = item.value, source = item.source })
      end
    end
  end
  return { knobs = entries }
end

---@param value KnobValue
---@return string
local function shown(value)
  return value == "" and "''" or values.show(value)
end

---@param entry KnobEntry
---@return string[] lines one for each value that it gives
local function effect_lines(entry)
  local effects, targets = {}, {}
  for index, item in ipairs(entry.sets) do
    local effect = item.name .. "=" .. shown(item.value)
    effects[index], targets[effect] =
      effect, list.join(targets[effect] or {}, { item.target or "the whole model" })
  end
  return list.map(list.unique(effects), function(effect)
    return ("  sets %s for %s"):format(effect, table.concat(targets[effect], ", "))
  end)
end

---@param entry KnobEntry
---@return string
local function describe_entry(entry)
  local lines = { ("%s = %s (%s)"):format(entry.name, shown(entry.value), entry.source) }
  for _, group in ipairs(entry.groups) do
    lines[#lines + 1] = ("%s@%s = %s (%s)"):format(entry.name, group.target, shown(group.value), group.source)
  end
  local facts = {
    entry.kind == "inert" and "no effect on a CPU" or entry.kind,
    "default " .. shown(entry.default),
    "takes " .. entry.syntax,
    entry.needs[1] and "needs " .. table.concat(entry.needs, ", "),
  }
  lines[#lines + 1] = "  " .. table.concat(facts, "; ")
  lines[#lines + 1] = entry.help ~= "" and "  " .. entry.help or nil
  return table.concat(list.join(lines, effect_lines(entry)), "\n") .. "\n"
end

---@type Command
return {
  name = "knobs",
  summary = "List every knob: its value, where that came from, its choices and needs, and exact or gated.",
  examples = { "ingot knobs", "ingot knobs model.json --config fast --knob EPI=0 --json" },
  model_is_optional = true,
  run = run,
  describe = function(result)
    return table.concat(list.map(result.knobs, describe_entry), "\n")
  end,
}
