-- Turns the settings that a manifest records back into a command line.

local list = require("base.list")
local parsers = require("options.parsers")
local recorded = require("tools.reproduce.recorded")

local replay = {}

---@param setting Setting
---@param record SettingsRecord
---@return (string|Use)[]|boolean uses of its flag that give the recorded value
function replay.uses(setting, record)
  local value = (record[setting.released.key] or {}).value
  if value == nil or not setting.argument then
    return value == true
  end
  for _, alias in ipairs(setting.spellings) do
    if alias.key ~= setting.released.key and record[alias.key] then -- the other key only restates this one
      return { { spelling = alias, text = recorded.text(record[alias.key].value) } }
    end
  end
  local texts = list.map(setting.repeats and value or { value }, setting.show or function(item)
    return type(item) == "table" and table.concat(item, ",") or tostring(item)
  end)
  return texts[1] ~= nil and texts
end

---@param entry {source: SettingSource}?
---@return boolean whether neither the description nor a default will give it again
function replay.is_from_outside(entry)
  return entry ~= nil and (entry.source == "command line" or entry.source == "environment")
end

---Files and the compiler are left to the caller.
---@param schema Schema
---@param manifest table
---@return GivenSettings
function replay.given(schema, manifest)
  local record = manifest.settings
  local given = { ignore_env = true, knob = {}, knob_variables = {} } ---@type GivenSettings
  for _, setting in ipairs(schema.settings) do
    local entry = record[setting.released.key]
    local is_file = setting.parse == parsers.file or setting.parse == parsers.named_file
    if entry and not is_file and (setting.is_pinned or replay.is_from_outside(entry)) then
      given[setting.name] = replay.uses(setting, record)
    end
  end
  given.fma = record.target.value == "generic" and replay.uses(schema.spellings.fma.declaration, record)
  for _, request in ipairs(manifest.knob_requests or {}) do
    local words = request.source == "environment" and given.knob_variables or given.knob
    table.insert(words --[[@as string[] ]], recorded.text(request.text))
  end
  return given
end

return replay
