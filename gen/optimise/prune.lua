-- Removes the nodes whose results nothing reads.
local Uses = require("optimise.uses")
local graph = require("ir.graph")
local list = require("base.list")

---@param node Node
---@param uses Uses
---@return boolean
local function is_needed(node, uses)
  if node.kind == "check" then
    return true
  elseif not node.output then
    return list.find(graph.blocks(node), function(block)
      return #block > 0
    end) ~= nil
  end
  -- A loop's counter reads itself, which is no reason to keep it.
  local written = node.output:root()
  local own_reads = graph.reads_of(node, written)[1] and 1 or 0
  return written.role == "output" or uses:reader_count(written) > own_reads
end

---@param entry Entry
return function(entry)
  -- A loop's variables are read before they are written, so one sweep from the end may not find everything.
  repeat
    local uses, removed = Uses.of(entry), false
    entry.nodes = graph.rebuild_backwards(entry.nodes, function(node)
      if is_needed(node, uses) then
        return node
      end
      uses:replace(node, {})
      removed = true
      return nil
    end)
  until not removed
end
