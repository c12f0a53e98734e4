-- Brings the nodes of each attention block together. ONNX Runtime saves a graph in an order that computes the
-- values between the softmax and its product, and only neighbours can share a loop.
local list = require("base.list")
local registry = require("ops.registry")

-- Enough for a product and a softmax with a scale, masks, casts and a cap.
local MOST_NODES = 16

---@param graph SourceGraph sorted; changed in place
---@param reads table<SourceNode, Read[]> from sorting it
return function(graph, reads)
  local makers, readers, goes_before, is_moved = {}, {}, {}, {}
  for _, node in ipairs(graph.nodes) do
    makers[node.outputs[1] or ""] = #node.outputs == 1 and node.outputs[1] ~= "" and node or nil
    for _, read in ipairs(reads[node]) do
      readers[read.tensor] = (readers[read.tensor] or 0) + 1
    end
  end

  ---@param name string?
  ---@param block SourceNode[] takes, in front, the nodes back to a product that only the block reads
  ---@param reads_seen table<string, integer>
  ---@return SourceNode[] block
  local function gather(name, block, reads_seen)
    local node = #block < MOST_NODES and makers[name]
    if not (name and node) or goes_before[node] then
      return block
    end
    reads_seen[name] = (reads_seen[name] or 0) + 1
    local is_step = node.op == "Softmax" or registry.of(node).is_elementwise
    if reads_seen[name] == readers[name] and (is_step or node.op == "MatMul") then
      table.insert(block, 1, node)
      for _, input in ipairs(is_step and node.inputs or {}) do
        gather(input, block, reads_seen)
      end
    end
    return block
  end

  for _, node in ipairs(graph.nodes) do
    local block = node.op == "MatMul" and gather(node.inputs[1], {}, {}) or {}
    goes_before[node] = list.find_by(block, "op", "Softmax") and block or nil
    list.merge(is_moved, list.inverse(goes_before[node] or {}))
  end
  graph.nodes = list.flat_map(graph.nodes, function(node)
    return is_moved[node] and {} or list.join(goes_before[node] or {}, { node })
  end)
end
