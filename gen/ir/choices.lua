-- How a node is to be computed, where that changes no bit. A schedule holds one of these for each node.

---@class Choices
---@field tiling string? one of those that its kernel offers, in place of the default
---@field preset Preset of a conv; empty for the others
---@field line_width integer? the pixels in a row, if the layer runs in a loop whose kernel chooses the bands
---@field panel_width integer? that its packed weights must have
---@field strips SharedStrips? in which its packed weights lie, whatever the width of its panels
---@field packs_by_tap boolean? a Winograd convolution reads weights that are packed for a direct one
---@field packs_at_run_time boolean? a product leaves its weights as they are, for their other readers
---@field stages_input boolean? a window copies its input into scratch
---@field packs_taps boolean? a window's constant weights are packed for each vector of channels
---@field tap_lanes integer? the channels in such a vector, if that is a wider target's
---@field is_centred boolean? the zero point of its bytes is known to be 0
---@field is_one_task boolean? a chain of layers takes its bands in order, so its windows need fewer rows
---@field has_thin_bands boolean? it has as many as it can
---@field by_pixel boolean? an enlarge copies no rows

---@alias SharedStrips { width: integer, count: integer } their columns, and how many a batch has

local choices = {}

---@return Choices that leave everything to the kernel
function choices.free()
  return { preset = {} }
end

return choices
