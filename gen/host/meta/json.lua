---@meta host.json
-- cJSON's printer and parser: json.c. Scripts use them through gen/base/json.lua.

local json = {}

---@param value any every table lists its values, and an object also lists its keys under `keys`
---@return string
function json.print(value) end

---@param text string
---@return any value in the form that `print` takes; numbers are floats, and null is a light userdata
---@return integer? stopped_at the index of the fault, if the text is not JSON
function json.parse(text) end

return json
