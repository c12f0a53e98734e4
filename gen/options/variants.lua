-- Settings that differ from the user's in a few flags, as if the command line had.

local errors = require("base.errors")
local list = require("base.list")
local parsers = require("options.parsers")
local resolver = require("options.settings")
local wording = require("base.wording")

local variants = {}

---@param settings Settings
---@param changes GivenSettings each replaces the command line's uses of its flag
---@param is_reference boolean?
---@return Settings
---@return SettingsRecord
function variants.derive(settings, changes, is_reference)
  local request, given = settings.request, list.changed(settings.request.given, changes)
  return resolver.resolve(request.schema, settings.command, request.model, given, is_reference)
end

---For a graph that is already read: float32, unfused, without a rewrite that changes rounding, and native.
---@param settings Settings
---@return Settings
function variants.reference(settings)
  local schema, changes =
    settings.request.schema, { ignore_env = true, exact = true, knob = { "epilogue=0" } }
  for _, knob in ipairs(schema.knobs) do
    if knob.kind == "gated" and (knob.off or type(knob.default) == "boolean") then
      table.insert(changes.knob, knob.name .. "=" .. parsers.show(knob.off or false))
    end
  end
  for _, setting in ipairs(schema.settings) do
    if setting.in_reference ~= nil then
      changes[setting.name] = setting.in_reference
    end
  end
  -- With a runner the compiler is a cross compiler, unless it was named for a binary that exists.
  local compiles_for_host = not settings.runner or settings.build and settings.request.given.cc
  changes.cc = compiles_for_host and { wording.command(settings.cc) } or false
  return (errors.quietly(variants.derive, settings, changes, true))
end

-- They concern the command that is running, and not what it builds.
local NOT_PASSED_ON = { "folder", "data", "at", "json", "log", "dump_after" }

---@param settings Settings
---@return string[] words of the `ingot build` that has these settings
function variants.build_words(settings)
  local request = settings.request
  return list.join(
    { "ingot", "build", request.model },
    request.schema:build_words(request.given, NOT_PASSED_ON)
  )
end

return variants
