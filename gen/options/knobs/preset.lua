-- The values of CONV_CFG: an optional cut, h<n> or w<n>, and then what to fetch ahead, adb, wdb or db.
local errors = require("base.errors")

---Absent fields leave the choice to the kernel.
---@class Preset
---@field row_slices integer? no block is higher than the map over this
---@field column_slices integer? or wider
---@field fetches_inputs boolean?
---@field fetches_weights boolean?

local FETCHES = {
  [""] = {},
  adb = { inputs = true, weights = false },
  wdb = { inputs = false, weights = true },
  db = { inputs = true, weights = true },
}

---@param text string
---@return Preset
return function(text)
  local axis, count, rest = text:match("^([hw])([1-9]%d?%d?%d?)(.*)$")
  local fetches, slices = FETCHES[rest or text], count and math.tointeger(tonumber(count))
  if not fetches then
    errors.input(
      "%s is not a preset; write h<n> or w<n>, then adb, wdb or db, as in h3db",
      errors.quote(text)
    )
  end
  return {
    row_slices = axis == "h" and slices or nil,
    column_slices = axis == "w" and slices or nil,
    fetches_inputs = fetches.inputs,
    fetches_weights = fetches.weights,
  }
end
