-- `ingot knobs`: every knob, with the value that a build with the same options would give it.

local errors = require("base.errors")
local forms = require("options.knobs.forms")
local knobs = require("options.knobs")
local list = require("base.list")
local mapping = require("options.knobs.mapping")
local parsers = require("options.parsers")
local paths = require("base.paths")
local spellings = require("options.spellings")

---@class KnobEntry
---@field name string
---@field alias string? only in the listing for people, as the JSON has the released spellings alone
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

---@param spelling Spelling
---@return KnobValue[]? choices
---@return string syntax
local function values_of(spelling)
  local knob = spelling.declaration
  local choices = spelling.words or knob.choices or type(knob.default) == "boolean" and { false, true } or nil
  local syntax = choices and table.concat(list.map(choices, parsers.show), "|")
  return choices, syntax or spelling.syntax or knob.syntax or "a whole number"
end

---@param knob Knob
---@param is_released boolean
---@return Spelling
local function shown_spelling(knob, is_released)
  return is_released and knob.released or knob.spellings[1]
end

---@param request Request
---@param is_released boolean
---@return KnobValue
local function shown_value(request, is_released)
  return is_released and mapping.released(request) or request.value
end

---@param knob Knob
---@param settings Settings
---@return table
local function generator_entry(knob, settings)
  local spelling, alias = shown_spelling(knob, settings.json), assert(knob.released)
  local choices, syntax = values_of(spelling)
  local needs = list.map(knob.needs or {}, function(name)
    return shown_spelling(settings.request.schema.spellings[name].declaration, settings.json).name
  end)
  local own_values = (alias.words or alias.syntax) and "=" .. select(2, values_of(alias)) or ""
  return {
    name = spelling.name,
    alias = spelling ~= alias and alias.name .. own_values or nil,
    declared_by = "generator",
    default = shown_value(spellings.default(knob, ""), settings.json),
    choices = choices,
    syntax = syntax,
    needs = list.join(needs, { knob.needs_bfloat16 and BFLOAT16 or nil }),
    kind = knob.kind,
    help = knob.help,
  }
end

---A model's knob is what the knobs that it sets are.
---@param knob ModelKnob
---@param settings Settings
---@return table
local function model_entry(knob, settings)
  local kinds, needs = {}, { knob.within }
  for _, template in ipairs(knob.templates) do
    local underlying = generator_entry(template.spelling.declaration, settings)
    kinds[underlying.kind] = underlying.kind
    list.extend(needs, underlying.needs)
  end
  local choices, word = knob.words, table.concat(knob.words or {}, "|") ---@type KnobValue[]?, string
  if knob.passing and not choices then
    choices, word = values_of(knob.passing.spelling)
  end
  return {
    name = knob.name,
    declared_by = "model",
    default = mapping.typed(knob, knob.default.text --[[@as string]]),
    choices = knob.form == "value" and choices or nil,
    syntax = forms[knob.form].syntax(knob.parts, word),
    needs = list.unique(needs),
    kind = kinds.gated or kinds.exact or "inert",
    help = knob.help,
  }
end

---A build's whole command line is accepted, but the graph is not read.
---@param settings Settings
local function report_unchecked(settings)
  local idle = {}
  for _, setting in ipairs(settings.request.schema.settings) do
    local use = not list.index_of(DECIDING, setting.name)
      and spellings.uses(setting, settings.request.given)[1]
    idle[#idle + 1] = use and use.spelling.flag or nil
  end
  if idle[1] then
    errors.notice("this listing does not depend on %s", table.concat(idle, ", "))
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
    errors.in_file(settings.model, paths.map_input, settings.model)
  end
  report_unchecked(settings)
  local entries, by_key = {}, {}
  for _, knob in ipairs(list.join(settings.knobs.model_knobs, settings.request.schema.knobs)) do
    local key = knob.released.key
    if not by_key[key] then -- a model's knob may have taken the name
      local entry = (knob.form and model_entry or generator_entry)(knob, settings)
      entry.value, entry.source, entry.groups, entry.sets = record[key].value, record[key].source, {}, {}
      if entry.alias then
        entry.value = knobs.of(settings)[knob.name]
      end
      entries[#entries + 1], by_key[key] = entry, entry
    end
  end
  for _, item in ipairs(settings.knobs.assignments) do
    local part = { target = item.target, value = shown_value(item, settings.json) }
    if item.via then
      part.name = shown_spelling(item.spelling.declaration, settings.json).name
      table.insert(by_key[item.via].sets, part)
    elseif item.target then
      part.source = item.source
      table.insert(by_key[item.spelling.key].groups, part)
    end
  end
  return { knobs = entries }
end

---@param value KnobValue
---@return string
local function shown(value)
  return value == "" and "''" or parsers.show(value)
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
  facts[#facts + 1] = entry.alias and "also " .. entry.alias
  lines[#lines + 1] = "  " .. table.concat(facts, "; ")
  lines[#lines + 1] = entry.help ~= "" and "  " .. entry.help or nil
  return table.concat(list.join(lines, effect_lines(entry)), "\n") .. "\n"
end

---@type Command
return {
  name = "knobs",
  summary = "List every knob: its value, where that came from, its choices and needs, and exact or gated.",
  examples = { "ingot knobs", "ingot knobs model.json --config fast --knob epilogue=0 --json" },
  model_is_optional = true,
  run = run,
  describe = function(result)
    return table.concat(list.map(result.knobs, describe_entry), "\n")
  end,
}
