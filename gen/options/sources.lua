-- Where a setting's value may come from. A later source wins.

local sources = {}

---@alias SettingSource "default"|"description"|"entry"|"configuration"|"environment"|"command line"

---@alias Origin {source: SettingSource, place: string} the place is where the user wrote it

local ORDER =
  { default = 1, description = 2, entry = 3, configuration = 4, environment = 5, ["command line"] = 6 }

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
