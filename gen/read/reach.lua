-- Which parts of a model's main graph depend on which.

local list = require("base.list")
local registry = require("ops.registry")
local source = require("ir.source")

---@class Reach
---@field private graph SourceGraph sorted
---@field private reads table<SourceNode, string[]> itself or in its subgraphs
local Reach = {}
Reach.__index = Reach

---@param graph SourceGraph sorted
---@return Reach
function Reach.new(graph)
  local reads = {}
  for _, node in ipairs(graph.nodes) do
    local names, nodes, subgraphs = {}, source.flatten({ node })
    for _, reader in ipairs(nodes) do
      list.extend(names, reader.inputs)
    end
    for _, subgraph in ipairs(subgraphs) do
      list.extend(names, list.names(subgraph.outputs))
    end
    reads[node] = list.without(names, { "" })
  end
  return setmetatable({ graph = graph, reads = reads }, Reach)
end

---@param from {nodes: string[]?, tensors: string[]?}
---@param by_value boolean? whether to stop where only a shape is read
---@return table<string, any> nodes those, and all that depend on them or on the tensors
---@return table<string, any> tensors
function Reach:after(from, by_value)
  ---@type table<string, any>, table<string, any>
  local nodes, tensors = list.inverse(from.nodes or {}), list.inverse(from.tensors or {})
  for _, node in ipairs(self.graph.nodes) do
    for _, name in ipairs(by_value and registry.of(node).class == "measure" and {} or self.reads[node]) do
      nodes[node.name] = nodes[node.name] or tensors[name]
    end
    for _, name in ipairs(nodes[node.name] and node.outputs or {}) do
      tensors[name] = true
    end
  end
  return nodes, tensors
end

---@return string[]
function Reach:inputs()
  return list.names(self.graph.inputs)
end

---@param names string[] of tensors
---@return string[] the inputs whose values they are computed from
function Reach:inputs_of(names)
  local is_needed = list.inverse(names) ---@type table<string, any>
  for _, node in ipairs(list.reversed(self.graph.nodes)) do
    local is_live = list.find(node.outputs, function(name)
      return is_needed[name]
    end)
    for _, name in ipairs(is_live and registry.of(node).class ~= "measure" and self.reads[node] or {}) do
      is_needed[name] = true
    end
  end
  return list.filter(self:inputs(), function(name)
    return is_needed[name]
  end)
end

---Where to cut the graph so that some nodes go.
---@param names string[] of those nodes
---@return string[] tensors the outputs that they do not reach, and what the first of them read
function Reach:before(names)
  local is_named, inputs = list.inverse(names), self:inputs()
  local is_dropped, is_lost = self:after({ nodes = names })
  local is_input, _, varies = list.inverse(inputs), self:after({ tensors = inputs }, true)
  local nearest, others = list.names(self.graph.outputs), {}
  for _, node in ipairs(self.graph.nodes) do
    list.extend(is_named[node.name] and nearest or others, is_dropped[node.name] and self.reads[node] or {})
  end
  local function is_computed(name)
    return varies[name] and not is_input[name] and not is_lost[name]
  end
  nearest = list.filter(nearest, is_computed)
  return list.unique(nearest[1] and nearest or list.filter(others, is_computed))
end

return Reach
