-- Every setting and knob, with all its spellings. Flags, help, validation and the manual's tables follow.

local accuracy = require("options.declarations.accuracy")
local atc = require("options.aliases.atc")
local autofuse = require("options.aliases.autofuse")
local fusion = require("options.declarations.fusion")
local gears = require("options.declarations.gears")
local general = require("options.declarations.general")
local image = require("options.declarations.image")
local knobs = require("options.declarations.knobs")
local list = require("base.list")
local precision = require("options.declarations.precision")
local spellings = require("options.spellings")
local tenstorrent = require("options.aliases.tenstorrent")

---The names that later folders own.
---@class Vocabulary
---@field targets string[]
---@field architectures string[]
---@field native_target fun(): string
---@field spell_targets fun(words: string[]): string
---@field passes string[]
---@field rewrites string[]
---@field dtypes string[]
---@field parse_operator Parser

---@class Declaration
---@field name string
---@field help string
---@field parse Parser? for all but switches
---@field default any
---@field spellings Spelling[]? from the schema: the plain one, then the aliases
---@field released Spelling? from the schema: the spelling of manifests

---@class Setting: Declaration
---@field flag string? by default, the name after two dashes
---@field argument string? what help calls its value; a switch has none
---@field takes_path boolean? its text is a path, although `parse` is not one of the parsers of paths
---@field is_bare boolean? its flag means true when no truth value follows
---@field repeats boolean? each use parses to a list, and the lists are joined
---@field variable string? the environment variable that may give it
---@field variable_is_default boolean? a description wins over the variable
---@field described boolean? whether a description may give it; by default, if it is recorded
---@field check_described? fun(value: any) refuses what only the command line may ask for
---@field only string[]? the commands that take it, unless all do
---@field expand? fun(request: Request, all: Request[], schema: Schema) adds those that it stands for
---@field resolve? fun(value: any, earlier: Settings, origins: Origins): any those before it are final
---@field record? false|fun(value: any): any for the manifest; false if the output does not depend on it
---@field show? fun(recorded: any): string the text of a recorded value, or of each item if it repeats
---@field is_pinned boolean? a rebuild repeats it whatever its source, which may depend on the place
---@field decides_graph boolean? `verify --build` takes it from the manifest
---@field per_entry boolean? whether each entry may have its own; by default, if it decides the graph
---@field in_reference (string[]|false)? what the float32 reference has instead; false for the default

---@class Schema
---@field settings Setting[] in the order in which they are resolved and listed
---@field knobs Knob[]
---@field spellings table<string, Spelling> of both
local Schema = {}
Schema.__index = Schema

-- The commands that work on finished builds take only these of the flags that all others take.
local COMMON_FLAGS = { reproduce = { "model", "json", "log", "ignore_env" }, diff = { "json" } }

---@param vocabulary Vocabulary
---@return Schema
function Schema.new(vocabulary)
  local settings = list.join(
    general(vocabulary),
    gears.declarations,
    precision.declarations(vocabulary),
    fusion.declarations(vocabulary),
    image.declarations,
    accuracy,
    autofuse.declarations,
    atc.declarations
  )
  local all_knobs = list.join(knobs, tenstorrent.declarations)
  local aliases = list.join(atc.aliases, autofuse.aliases, tenstorrent.aliases)
  local by_name = spellings.declare(list.join(settings, all_knobs), aliases)
  return setmetatable({ settings = settings, knobs = all_knobs, spellings = by_name }, Schema)
end

---@param name string as a flag, with or without its dashes, or as an environment variable
---@return Spelling? spelling of a setting
function Schema:setting_spelled(name)
  local key = name:gsub("^%-+", ""):gsub("%-", "_")
  local setting = list.find(self.settings, function(candidate)
    return candidate.variable == key or candidate == (self.spellings[key] or {}).declaration
  end)
  return setting and (self.spellings[key] or setting.spellings[1])
end

---@param setting Setting
---@param command string
---@return boolean
function Schema.applies(setting, command)
  if COMMON_FLAGS[command] and not setting.only then
    return list.index_of(COMMON_FLAGS[command], setting.name) ~= nil
  end
  return not setting.only or list.index_of(setting.only, command) ~= nil
end

---@param setting Setting
---@return boolean whether a description may give it
function Schema.is_described(setting)
  return setting.described or setting.described == nil and setting.record ~= false
end

---@param setting Setting
---@return boolean whether an entry's own settings may give it
function Schema.suits_an_entry(setting)
  return setting.per_entry or setting.per_entry == nil and setting.decides_graph == true
end

---@param given GivenSettings
---@param left_out string[] names of settings
---@return string[] words that give `ingot build` the others, as they were spelled
function Schema:build_words(given, left_out)
  local words = {}
  for _, setting in ipairs(self.settings) do
    local uses = Schema.applies(setting, "build") and not list.index_of(left_out, setting.name)
    for _, use in ipairs(uses and spellings.uses(setting, given) or {}) do
      words[#words + 1] = use.spelling.flag .. (use.text == true and "" or "=" .. use.text)
    end
  end
  return words
end

return Schema
