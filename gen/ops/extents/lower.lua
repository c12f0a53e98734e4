-- Lowers a node whose inputs may have run-time extents, by the rules under ops/extents/rules/.
local elements = require("ops.extents.elements")
local extents = require("ops.extents")
local host = require("host")
local registry = require("ops.registry")
local rules = require("ops.extents.rules")

for _, path in ipairs(host.embedded_paths()) do
  local name = path:match("^gen/ops/extents/rules/(.+)%.lua$")
  if name then
    require("ops.extents.rules." .. name)
  end
end

---@param b Builder
---@param node SourceNode
---@param call Call
---@param inputs View[] with gaps
---@param store fun(index: integer, result: Operand?): View for each output that the model uses
---@return View[] with gaps
return function(b, node, call, inputs, store)
  local operator, views = registry.of(node), {}
  local results = table.pack(rules.lower(b, node, operator, call, inputs))
  for index, name in ipairs(node.outputs) do
    views[index] = name ~= "" and extents.like(store(index, results[index]), results[index]) or nil
  end
  elements.follow(b, node, inputs, views, rules.ordinary(b, operator, call))
  return views
end
