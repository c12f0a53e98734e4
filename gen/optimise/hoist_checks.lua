-- Moves the checks that depend only on the caller's sizes to the start of the entry, once each. A run that
-- they refuse then writes nothing, and they part no nodes that could fuse.
local S = require("ir.size")
local list = require("base.list")

---@param entry Entry
return function(entry)
  local checks, others, seen = {}, {}, {}
  for _, node in ipairs(entry.nodes) do
    if node.kind ~= "check" or not node.holds or S.has_extent({ node.holds }) then
      others[#others + 1] = node
    elseif not seen[node.holds] then
      checks[#checks + 1], seen[node.holds] = node, true
    end
  end
  entry.nodes = checks[1] and list.extend(checks, others) or entry.nodes
end
