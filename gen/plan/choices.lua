-- Turns the knobs that change no bit into each node's choices.
local S = require("ir.size")
local choices = require("ir.choices")
local constants = require("ir.constants")
local graph = require("ir.graph")
local knobs = require("options.knobs")
local list = require("base.list")
local parse_preset = require("options.knobs.preset")

---@param entry Entry
---@param settings Settings
---@param schedule Schedule
local function choose(entry, settings, schedule)
  local in_lines = {}
  for _, node in ipairs(graph.flatten(entry.nodes)) do
    local own = choices.free()
    if node.kind == "conv" then
      own.preset = parse_preset(knobs.of(settings, node.origin).conv_preset)
      own.packs_by_tap = node.coding and true
    elseif node.kind == "window" and node.weights then
      local values = knobs.of(settings, node.origin)
      own.stages_input = values.stage_depthwise and list.product(node.geometry.strides) > 1
      own.packs_taps = values.pack_depthwise
    elseif node.kind == "enlarge" then
      own.by_pixel = knobs.of(settings, node.origin).class_map_resize == "plain"
    elseif node.by_lines then
      in_lines = list.inverse(node.body)
      own.has_thin_bands = settings.whole_map_bytes ~= nil
      own.is_one_task = settings.max_threads == 1
        and (own.has_thin_bands or settings.io_in_workspace or schedule.target.pixel_tiles ~= nil)
    end
    own.is_centred = node.zero and node.zero:is_constant() and constants.values(node.zero)[1] == 0
    own.tiling, own.line_width = schedule.tilings[node], in_lines[node] and S.high(node.output.shape[3])
    schedule.choices[node] = own
  end
end

---@param program Program
return function(program)
  for _, schedule in ipairs(program.schedules) do
    for _, entry in ipairs(program.module.entries) do
      choose(entry, entry.face and entry.settings or program.settings, schedule)
    end
  end
end
