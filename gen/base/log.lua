-- Shows the course of a command, as --log asks. Notices, warnings and errors appear at every level.

local errors = require("base.errors")
local json = require("base.json")
local list = require("base.list")

local log = {}

---@param level "info"|"debug"
---@param message string
local function write(level, message)
  io.stderr:write("ingot: ", level, ": ", errors.printable(message), "\n")
end

---@param settings Settings
---@param activity string
function log.step(settings, activity)
  if settings.log == "info" or settings.log == "debug" then
    write("info", activity)
  elseif settings.log == "warning" and not settings.dump_after then -- a dump would run into the line
    errors.progress(activity)
  end
end

---@param settings Settings
---@param record SettingsRecord
function log.settings(settings, record)
  for _, name in ipairs(settings.log == "debug" and list.sorted_keys(record) or {}) do
    local value = json.line(record[name].value)
    write("debug", ("%s = %s (%s)"):format(name, value, record[name].source))
  end
end

return log
