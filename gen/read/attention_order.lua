-- Brings the nodes of each attention block together. ONNX Runtime saves a graph in an order that computes the
-- values between the softmax and its product, and only neighbours can share a loop.
local list = require("base.list")
local registry = require("ops.registry")

-- Between the two products: the softmax, a scale, masks, casts and a cap.
local MOST_STEPS = 8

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
  ---@param steps integer
  ---@return SourceNode[]? those that lead from a product to the tensor, and that nothing else reads
  local function chain_to(name, steps)
    local node = readers[name] == 1 and steps <= MOST_STEPS and makers[name]
    if not node or goes_before[node] then
      return nil
    elseif steps > 1 and node.op == "MatMul" then
      return { node }
    end
    local passes = steps == 1 and node.op == "Softmax" or steps > 1 and registry.of(node).is_elementwise
    for _, input in ipairs(passes and list.slice(node.inputs, 1, math.min(#node.inputs, 3)) or {}) do
      local chain = chain_to(input, steps + 1)
      if chain then
        return list.extend(chain, { node })
      end
    end
    return nil
  end

  for _, node in ipairs(graph.nodes) do
    goes_before[node] = node.op == "MatMul" and chain_to(node.inputs[1], 1) or nil
    list.merge(is_moved, list.inverse(goes_before[node] or {}))
  end
  graph.nodes = list.flat_map(graph.nodes, function(node)
    return is_moved[node] and {} or list.join(goes_before[node] or {}, { node })
  end)
end
