-- Tells each depthwise convolution's kernel what its knobs ask of it. No bit changes.
local graph = require("ir.graph")
local knobs = require("options.knobs")
local list = require("base.list")

---@class Node
---@field stages_input boolean? a window copies its input into scratch
---@field packs_taps boolean? a window's constant weights are packed for each vector of channels

---@param program Program
return function(program)
  for _, node in ipairs(graph.flatten(program.nodes)) do
    if node.kind == "window" and node.weights then
      local values = knobs.of(program.settings, node.origin)
      node.stages_input = values.stage_depthwise and list.product(node.geometry.strides) > 1
      node.packs_taps = values.pack_depthwise
    end
  end
end
