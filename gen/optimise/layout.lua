-- Inserts a copy wherever a kernel cannot read its input well in the memory order that the builder gave it.
-- Fusion then folds most of these copies into the store of their producer.
local Builder = require("ir.builder")
local S = require("ir.size")
local contraction = require("ir.contraction")
local graph = require("ir.graph")
local list = require("base.list")

---@param b Builder
---@param node Node
---@param copies table<string, View> of tensors that have not changed since, by the view that was copied
---@return Node
local function with_channels_last(b, node, copies)
  local rank = #node.input.shape
  if node.input.shape[rank] == 1 or node.input.strides[rank] == 1 then
    return node
  end
  local key = node.input:key()
  copies[key] = copies[key] or b:copy(node.input)
  return list.changed(node, { input = copies[key] })
end

---Pads and orders the whole input, and widens its floats, for windows too wide to stage block by block.
---@param b Builder
---@param node Node
---@return Node
local function with_prepared_input(b, node)
  local input = node.input
  ---@type Size[], Size[]
  local before, after = list.repeated(0, #input.shape), list.repeated(0, #input.shape)
  local geometry = node.geometry and list.changed(node.geometry, { pads = {} })
  for axis, pad in ipairs(node.geometry and node.geometry.pads or {}) do
    local reach = graph.window_reach(node.geometry, axis, node.output.shape[axis + 1])
    before[axis + 1], after[axis + 1] = S.most(pad, 0), S.most(reach - pad - input.shape[axis + 1], 0)
    geometry.pads[axis] = S.least(pad, 0)
  end
  local wide = b:allocate(node.zero and "uint8" or "float32", input.shape)
  b:assign(wide, input)
  return list.changed(node, { input = b:pad(wide, before, after, node.zero or 0), geometry = geometry })
end

---@param b Builder
---@param nodes Node[]
---@return Node[]
local function conform(b, nodes)
  local copies = {}
  return b:block(function()
    for _, node in ipairs(nodes) do
      for _, field in ipairs(graph.kinds[node.kind].blocks) do
        node[field] = conform(b, node[field])
      end
      b.source = node.sources[1]
      if node.kind == "window" or node.winograd then
        local owner = node.input:root()
        copies[owner] = copies[owner] or {}
        node = with_channels_last(b, node, copies[owner])
      elseif (node.kind == "conv" or node.kind == "matmul") and contraction.of(node).too_wide_to_stage then
        node = with_prepared_input(b, node)
      end
      b.nodes[#b.nodes + 1] = node
      if node.output then
        copies[node.output:root()] = nil
      elseif not graph.is_guard(node) then
        copies = {}
      end
    end
  end)
end

---@param entry Entry
return function(entry)
  entry.nodes = conform(Builder.new(), entry.nodes)
end
