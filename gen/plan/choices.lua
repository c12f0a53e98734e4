-- Turns the knobs that change no bit into each node's choices.
local choices = require("ir.choices")
local knobs = require("options.knobs")
local list = require("base.list")
local parse_preset = require("options.knobs.preset")

---@param module Module
---@param settings Settings
---@return table<Node, Choices>
return function(module, settings)
  local all, in_lines = {}, {}
  for _, node in ipairs(module:nodes()) do
    local own = choices.free()
    if node.kind == "conv" then
      own.preset = parse_preset(knobs.of(settings, node.origin).conv_preset)
    elseif node.kind == "window" and node.weights then
      local values = knobs.of(settings, node.origin)
      own.stages_input = values.stage_depthwise and list.product(node.geometry.strides) > 1
      own.packs_taps = values.pack_depthwise
    elseif node.kind == "enlarge" then
      own.by_pixel = knobs.of(settings, node.origin).class_map_resize == "plain"
    elseif node.by_lines then
      in_lines = list.inverse(node.body)
    end
    own.line_width = in_lines[node] and node.output.shape[3]
    all[node] = own
  end
  return all
end
