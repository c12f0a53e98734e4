-- Where a setting's value may come from. A later source wins.

local sources = {}

---@alias SettingSource "default"|"description"|"configuration"|"environment"|"command line"

---@alias Origin {source: SettingSource, place: string} the place is where the user wrote it

local ORDER = { default = 1, description = 2, configuration = 3, environment = 4, ["command line"] = 5 }

---@param source SettingSource
---@param other SettingSource
---@return boolean
function sources.is_later(source, other)
  return ORDER[source] > ORDER[other]
end

---@param value any
---@return boolean
function sources.is_one(value)
  return ORDER[value] ~= nil
end

return sources
