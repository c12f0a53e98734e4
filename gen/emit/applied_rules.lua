-- The rewrites that a node's kernel carries out, which leaves out those that its target has declined.
local list = require("base.list")

---@param schedule Schedule
---@param node Node
---@return string[]
return function(schedule, node)
  local parts = schedule.kernels[node].parts or { node }
  return list.filter(node.rules or {}, function(rule)
    local holders = list.filter(parts, function(part)
      return list.index_of(part.rules or {}, rule)
    end)
    return not holders[1]
      or not list.all(holders, function(part)
        return schedule.kernels[part].declined == rule
      end)
  end)
end
