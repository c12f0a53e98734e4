-- Turns the uses of --vary into the settings of each variant that `ingot ab` builds.

local declarations = require("options.declarations")
local errors = require("base.errors")
local list = require("base.list")
local parsers = require("options.parsers")
local resolver = require("options.settings")
local variants = require("options.variants")
local wording = require("base.wording")

local vary = {}

---@class Variant
---@field name string such as "EPI=0 target=avx2"
---@field values table<string, string> by the name of a setting or a knob
---@field settings Settings
---@field record SettingsRecord

---@class Axis
---@field name string
---@field declaration SettingDeclaration? absent for a knob
---@field texts string[]

local MOST_VARIANTS = 64
local SHARED = { "model", "data", "samples", "gate", "vary", "seconds", "json", "log" }

---@param name string as a flag, with or without its dashes, or as an environment variable
---@return SettingDeclaration? declaration nil for what can only be a knob
local function find_setting(name)
  local key = name:gsub("^%-+", ""):gsub("%-", "_")
  local found = resolver.named(name)
  if found and (list.index_of(SHARED, found.name) or not resolver.applies(found, "ab")) then
    errors.input("--vary: %s is no property of a variant; vary a setting of the build, or a knob", found.name)
  elseif not found and key:find("^[%l%d_]+$") then
    local names = list.names(declarations)
    local unknown =
      "--vary: %s is no setting%s, and knobs are in capitals; see `ingot ab --help` and `ingot knobs`"
    errors.input(unknown, errors.quote(name), wording.suggestion(key, names))
  end
  return found
end

---@param axis Axis
---@param settings Settings
---@return boolean whether the variants would override a flag
local function is_also_fixed(axis, settings)
  if axis.declaration then
    return settings.request.given[axis.name] ~= nil and not axis.declaration.repeats
  end
  return list.find(settings.knob, function(word)
    return word:match("^[^=]*") == axis.name
  end) ~= nil
end

---@param settings Settings
---@return Axis[]
local function read_axes(settings)
  local axes, by_name = {}, {}
  for _, word in ipairs(settings.vary) do
    local name, text = word:match("^([^=]+)=(.*)$")
    if not name then
      errors.input(
        "--vary: %s is not NAME=VALUE; write for example --vary EPI=0 --vary EPI=1",
        errors.quote(word)
      )
    end
    local declaration = find_setting(name)
    name = declaration and declaration.name or name
    if not by_name[name] then
      by_name[name] = { name = name, declaration = declaration, texts = {} }
      axes[#axes + 1] = by_name[name]
    end
    table.insert(by_name[name].texts, text)
  end
  for _, axis in ipairs(axes) do
    if not axis.texts[2] then
      errors.input(
        "--vary: %s has only one value; give another with a second --vary",
        errors.quote(axis.name)
      )
    elseif is_also_fixed(axis, settings) then
      errors.input("--vary: %s is also set for all variants; keep one of the two", errors.quote(axis.name))
    end
  end
  return axes
end

---@param axes Axis[]
---@return string[][] texts a value of each axis, for every combination; the last axis changes fastest
local function combinations(axes)
  local found = { {} }
  for _, axis in ipairs(axes) do
    local longer = {}
    for _, start in ipairs(found) do
      for _, text in ipairs(axis.texts) do
        longer[#longer + 1] = list.join(start, { text })
      end
    end
    if #longer > MOST_VARIANTS then
      errors.input("--vary: the values make more than %d combinations; vary fewer at a time", MOST_VARIANTS)
    end
    found = longer
  end
  return found
end

---@param settings Settings
---@param axes Axis[]
---@param texts string[]
---@return Settings
---@return SettingsRecord
local function derive(settings, axes, texts)
  local changes = { vary = false } ---@type table<string, any>
  local function append(name, text)
    changes[name] = list.join(changes[name] or variants.uses(settings, name), { text })
  end
  for index, axis in ipairs(axes) do
    local text = texts[index]
    if not axis.declaration then
      append("knob", axis.name .. "=" .. text)
    elseif text ~= "" and axis.declaration.argument then
      append(axis.name, text)
    elseif text ~= "" then
      changes[axis.name] = parsers.boolean(text)
    end
  end
  return variants.derive(settings, changes)
end

---Resolves them all, so that a bad value stops the command before any build.
---@param settings Settings as parsed
---@return Variant[] at least two
function vary.variants(settings)
  if not settings.vary[1] then
    errors.input("there is nothing to compare; give two values, as in --vary EPI=0 --vary EPI=1")
  end
  local axes = read_axes(settings)
  return list.map(combinations(axes), function(texts)
    local variant, words = { values = {} }, {}
    for index, axis in ipairs(axes) do
      variant.values[axis.name], words[index] = texts[index], axis.name .. "=" .. texts[index]
    end
    variant.name = errors.plain(table.concat(words, " "))
    variant.settings, variant.record = errors.within("--vary " .. variant.name, derive, settings, axes, texts)
    return variant
  end)
end

return vary
