-- Prints the operator registry as JSON, for operator_table.py.
-- usage, from the repository's root: lua5.4 tests/ops/dump_registry.lua FAMILY_FILE...

package.path = "gen/?.lua"
-- Declaring operators calls nothing in the C host.
for name in ("evaluator host host.compare host.files host.json host.process host.product"):gmatch("%S+") do
  package.loaded[name] = {}
end

local list = require("ir.list")
local registry = require("ops.registry")

---@param value any
---@return string JSON, in which a function is null
local function encoded(value)
  if type(value) == "table" and (value[1] ~= nil) then
    return "[" .. table.concat(list.map(value, encoded), ",") .. "]"
  elseif type(value) == "table" then
    local members = list.map(list.sorted_keys(value), function(key)
      return encoded(key) .. ":" .. encoded(value[key])
    end)
    return "{" .. table.concat(members, ",") .. "}"
  elseif type(value) == "string" then
    return '"' .. value:gsub("%s+", " "):gsub('["\\]', "\\%0") .. '"'
  end
  return type(value) == "function" and "null" or tostring(value)
end

for _, path in ipairs(arg) do
  require("ops.families." .. path:match("([^/]+)%.lua$"))
end
print(encoded(registry))
