-- Turns the uses of --vary into the settings of each variant that `ingot ab` builds.

local errors = require("base.errors")
local list = require("base.list")
local parsers = require("options.parsers")
local variants = require("options.variants")
local wording = require("base.wording")

local vary = {}

---@class Variant
---@field name string such as "epilogue=0 target=avx2"
---@field values table<string, string> by the name of a setting or a knob
---@field settings Settings
---@field record SettingsRecord

---@class Axis
---@field name string as it was first spelled
---@field setting Setting? absent for a knob
---@field uses {name: string, spelling: Spelling?, text: string}[]

local MOST_VARIANTS = 64
local EXAMPLE = "--vary epilogue=0 --vary epilogue=1"
local SHARED = { "model", "data", "samples", "at", "gate", "vary", "seconds", "json", "log" }

---@param schema Schema
---@param name string as a flag, with or without its dashes, or as an environment variable
---@return Spelling? spelling nil for what can only be a knob
local function find_setting(schema, name)
  local key, found = name:gsub("^%-+", ""):gsub("%-", "_"), schema:setting_spelled(name)
  if found and (list.index_of(SHARED, found.name) or not schema.applies(found.declaration, "ab")) then
    errors.input("--vary: %s is no property of a variant; vary a setting of the build, or a knob", found.name)
  elseif not found and key:find("^[%l%d_]+$") and not schema.spellings[name] then
    local unknown = "--vary: %q is no setting and no knob%s; see `ingot ab --help` and `ingot knobs`"
    errors.input(unknown, name, wording.suggestion(key, list.sorted_keys(schema.spellings)))
  end
  return found
end

---@param schema Schema
---@param key string NAME or NAME@TARGET
---@return string key that all spellings of it share
local function shared_key(schema, key)
  return (
    key:gsub("^[^@]+", function(name)
      return schema.spellings[name] and schema.spellings[name].declaration.name
    end)
  )
end

---@param axis Axis
---@param settings Settings
---@return boolean whether the variants would override a flag
local function is_also_fixed(axis, settings)
  local schema, given = settings.request.schema, settings.request.given
  if axis.setting then
    return given[axis.setting.name] ~= nil and not axis.setting.repeats
  end
  return list.find(settings.knob, function(word)
    return shared_key(schema, word:match("^[^=]*")) == shared_key(schema, axis.name)
  end) ~= nil
end

---@param settings Settings
---@return Axis[]
local function read_axes(settings)
  local schema, axes, by_key = settings.request.schema, {}, {}
  for _, word in ipairs(settings.vary) do
    local name, text = word:match("^([^=]+)=(.*)$")
    if not name then
      errors.input("--vary: %q is not NAME=VALUE; write for example %s", word, EXAMPLE)
    end
    local spelling = find_setting(schema, name)
    name = spelling and spelling.name or name
    local key = shared_key(schema, name)
    if not by_key[key] then
      by_key[key] = { name = name, setting = spelling and spelling.declaration, uses = {} }
      axes[#axes + 1] = by_key[key]
    end
    table.insert(by_key[key].uses, { name = name, spelling = spelling, text = text })
  end
  for _, axis in ipairs(axes) do
    if not axis.uses[2] then
      errors.input("--vary: %q has only one value; give another with a second --vary", axis.name)
    elseif is_also_fixed(axis, settings) then
      errors.input("--vary: %q is also set for all variants; keep one of the two", axis.name)
    end
  end
  return axes
end

---@param axes Axis[]
---@return table[][] uses one of each axis, for every combination; the last axis changes fastest
local function combinations(axes)
  local found = { {} }
  for _, axis in ipairs(axes) do
    found = list.flat_map(found, function(start)
      return list.map(axis.uses, function(use)
        return list.join(start, { use })
      end)
    end)
    if #found > MOST_VARIANTS then
      errors.input("--vary: the values make more than %d combinations; vary fewer at a time", MOST_VARIANTS)
    end
  end
  return found
end

---@param settings Settings
---@param uses table[] one of each axis
---@return Settings
---@return SettingsRecord
local function derive(settings, uses)
  local changes = { vary = false } ---@type table<string, any>
  local function append(name, use)
    changes[name] = list.join(changes[name] or settings.request.given[name] or {}, { use })
  end
  for _, use in ipairs(uses) do
    local setting = use.spelling and use.spelling.declaration
    if not setting then
      append("knob", use.name .. "=" .. use.text)
    elseif use.text ~= "" and setting.argument then
      append(setting.name, use.spelling == setting.spellings[1] and use.text or use)
    elseif use.text ~= "" then
      changes[setting.name] = parsers.boolean(use.text)
    end
  end
  return variants.derive(settings, changes)
end

---Resolves them all, so that a bad value stops the command before any build.
---@param settings Settings as parsed
---@return Variant[] at least two
function vary.variants(settings)
  if not settings.vary[1] then
    errors.input("there is nothing to compare; give two values, as in %s", EXAMPLE)
  end
  return list.map(combinations(read_axes(settings)), function(uses)
    local variant, words = { values = {} }, {}
    for index, use in ipairs(uses) do
      variant.values[use.name], words[index] = use.text, use.name .. "=" .. use.text
    end
    variant.name = errors.plain(table.concat(words, " "))
    variant.settings, variant.record = errors.within("--vary " .. variant.name, derive, settings, uses)
    return variant
  end)
end

return vary
