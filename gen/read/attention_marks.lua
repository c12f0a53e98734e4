-- Marks the nodes that sum over keys: an operator of attention, or a Softmax and the product that it weighs.
-- Keys that a mask hides must not change how those sums round, so that a token has the same bits however
-- many others come with it.
local list = require("base.list")
local registry = require("ops.registry")
local source_graph = require("ir.source")

-- Enough for casts, and for a Where that clears NaNs.
local MOST_STEPS = 4

---@param nodes SourceNode[] of one graph, since two branches may use the same names
local function mark(nodes)
  local makers = {}
  for _, node in ipairs(nodes) do
    makers[node.outputs[1] or ""] = node.outputs[1] ~= "" and node or nil
  end

  ---@param name string?
  ---@param steps integer
  ---@return SourceNode?
  local function softmax_behind(name, steps)
    local node = makers[name]
    if not node or node.op == "Softmax" then
      return node
    end
    local traits = registry.of(node)
    local is_step = steps > 0 and (traits.is_elementwise or node.op == "Reshape" or node.op == "Identity")
    return list.collect(is_step and node.inputs or {}, function(input)
      return softmax_behind(input, steps - 1)
    end)[1]
  end

  for _, node in ipairs(nodes) do
    local softmax = node.op == "MatMul" and softmax_behind(node.inputs[1], MOST_STEPS)
    if softmax then
      softmax.sums_keys = true
    end
    node.sums_keys = node.sums_keys or (softmax or registry.of(node).class == "attention") and true or nil
  end
end

---@param graph SourceGraph changed in place, with its subgraphs
return function(graph)
  local _, subgraphs = source_graph.flatten(graph.nodes)
  for _, each in ipairs(list.join({ graph }, subgraphs)) do
    mark(each.nodes)
  end
end
