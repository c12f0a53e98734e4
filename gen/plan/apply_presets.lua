-- Gives each convolution its conv_preset preset, which its kernel follows. No bit changes.
local graph = require("ir.graph")
local knobs = require("options.knobs")
local parse_preset = require("options.knobs.preset")

---@param program Program
return function(program)
  for _, node in ipairs(graph.flatten(program.nodes)) do
    if node.kind == "conv" then
      node.preset = parse_preset(knobs.of(program.settings, node.origin).conv_preset)
    end
  end
end
