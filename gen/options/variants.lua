-- Settings that differ from the user's in a few flags, as if the command line had.

local autofuse = require("options.aliases.autofuse")
local declarations = require("options.declarations")
local errors = require("base.errors")
local gears = require("options.gears")
local knob_declarations = require("options.knobs.declarations")
local knob_values = require("options.knobs.values")
local list = require("base.list")
local precision = require("options.precision")
local resolver = require("options.settings")
local wording = require("base.wording")

local variants = {}

---@param settings Settings
---@param changes GivenSettings
---@return GivenSettings
local function given_with(settings, changes)
  local given = {}
  for _, source in ipairs({ settings.request.given, changes }) do
    for name, uses in pairs(source) do
      given[name] = uses
    end
  end
  return given
end

---@param settings Settings
---@param name string of a setting that takes a value
---@return string[] texts that the command line gives it
function variants.uses(settings, name)
  local uses = settings.request.given[name]
  return type(uses) == "table" and uses or {}
end

---@param settings Settings
---@param changes GivenSettings each replaces the command line's uses of its flag
---@return Settings
---@return SettingsRecord
function variants.derive(settings, changes)
  return resolver.resolve(settings.command, settings.request.model, given_with(settings, changes))
end

---@return string[] assignments that switch off the gated knobs, and fusion into a layer's store
local function plain_knobs()
  local assignments = { "EPI=0" }
  for _, knob in ipairs(knob_declarations) do
    if knob.kind == "gated" and (knob.off or type(knob.default) == "boolean") then
      assignments[#assignments + 1] = knob.name .. "=" .. knob_values.show(knob_values.off(knob))
    end
  end
  return assignments
end

---For a graph that is already read: float32, unfused, without a rewrite that changes rounding, and native.
---@param settings Settings
---@return Settings
function variants.reference(settings)
  local changes = { ignore_env = true, exact = true, knob = plain_knobs() }
  local dropped = list.join(precision.declarations, autofuse.declarations, gears.declarations)
  for _, declaration in ipairs(dropped) do
    changes[declaration.name] = false
  end
  for _, name in ipairs({
    "input_shape",
    "target",
    "fma",
    "cflags",
    "static",
    "runner",
    "tiling",
    "dump_after",
  }) do
    changes[name] = false
  end
  changes.enable_autofuse = { "false" }
  -- A rewrite that --exact turns off may be all that keeps the user's build static.
  changes.experimental_enable_jit_executor_v2 = { "true" }
  -- With a runner the compiler is a cross compiler, unless it was named for a binary that exists.
  local compiles_for_host = not settings.runner or settings.build and settings.request.given.cc
  changes.cc = compiles_for_host and { wording.command(settings.cc) } or false
  local given = given_with(settings, changes)
  return (errors.quietly(resolver.resolve, settings.command, settings.request.model, given, true))
end

-- They concern the command that is running, and not what it builds.
local NOT_PASSED_ON = { "folder", "json", "log", "dump_after" }

---@param settings Settings
---@return string[] words of the `ingot build` that has these settings
function variants.build_words(settings)
  local words = { "ingot", "build", settings.request.model }
  for _, declaration in ipairs(declarations) do
    local uses, flag = settings.request.given[declaration.name], resolver.flag(declaration)
    if
      uses
      and resolver.applies(declaration, "build")
      and not list.index_of(NOT_PASSED_ON, declaration.name)
    then
      words[#words + 1] = uses == true and flag or nil
      for _, text in ipairs(type(uses) == "table" and uses or {}) do
        words[#words + 1] = flag .. "=" .. text
      end
    end
  end
  return words
end

return variants
