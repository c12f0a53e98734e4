-- Removes the nodes whose results nothing reads, and the measures of sizes that nothing needs.
local S = require("ir.size")
local Uses = require("optimise.uses")
local graph = require("ir.graph")
local list = require("base.list")

---@param node Node
---@param uses Uses
---@param wanted table<Atom, any> the symbols of the outputs and of the later nodes
---@return boolean
local function is_needed(node, uses, wanted)
  if node.kind == "check" or node.kind == "measure" then
    return not node.symbol or wanted[S.atom(node.symbol)] ~= nil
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
  local measures = list.find_by(graph.flatten(entry.nodes), "kind", "measure")
  local output_sizes = list.flat_map(entry.outputs, function(port)
    return port.view.shape
  end)
  list.extend(output_sizes, list.field(entry.lengths or {}, "next"))
  -- A loop's variables are read before they are written, so one sweep from the end may not find everything.
  repeat
    local uses, wanted, removed = Uses.of(entry), list.inverse(S.symbols(output_sizes)), false
    entry.nodes = graph.rebuild_backwards(entry.nodes, function(node)
      if is_needed(node, uses, wanted) then
        list.merge(wanted, measures and list.inverse(S.symbols(graph.sizes(node))) or {})
        return node
      end
      uses:replace(node, {})
      removed = true
      return nil
    end)
  until not removed
end
