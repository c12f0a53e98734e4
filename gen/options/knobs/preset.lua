-- The values of conv_preset: an optional cut, and then what to fetch ahead, as in rows3+fetch_both.
local errors = require("base.errors")

---Absent fields leave the choice to the kernel.
---@class Preset
---@field row_slices integer? no block is higher than the map over this
---@field column_slices integer? or wider
---@field fetches_inputs boolean?
---@field fetches_weights boolean?

local FETCHES = {
  [""] = {},
  fetch_inputs = { inputs = true, weights = false },
  fetch_weights = { inputs = false, weights = true },
  fetch_both = { inputs = true, weights = true },
}

---@param text string
---@return Preset
return function(text)
  local axis, count, rest = (text .. "+"):match("^(%l+)([1-9]%d?%d?%d?)%+(.-)%+?$")
  local fetches = FETCHES[rest or text]
  if not fetches or axis and axis ~= "rows" and axis ~= "columns" or text:find("%+$") then
    local wrong = "%q is not a preset; write rows<n> or columns<n>, "
      .. "or fetch_inputs, fetch_weights or fetch_both, or one of each, as in rows3+fetch_both"
    errors.input(wrong, text)
  end
  local slices = count and math.tointeger(tonumber(count))
  return {
    row_slices = axis == "rows" and slices or nil,
    column_slices = axis == "columns" and slices or nil,
    fetches_inputs = fetches.inputs,
    fetches_weights = fetches.weights,
  }
end
