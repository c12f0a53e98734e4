-- The kernels that resize a frame whose size is known only at run time, as OpenCV's 8-bit INTER_LINEAR does.
local Kernel = require("kernels.kernel")
local S = require("ir.size")
local code = require("kernels.text.code")
local loops = require("kernels.text.loops")

---@class FrameResizing
---@field form "fused"|"plain"|"horizontal"|"vertical" the last two are the passes of one resize
---@field height integer of the result
---@field width integer
---@field short_side integer? of the resized frame, whose centre the result is
---@field is_bgr boolean
---@field threads integer the most that the fused form uses

local METHODS = {
  fused = "OpenCV's INTER_LINEAR, each of the frame's rows mixed across once and kept in scratch",
  plain = "OpenCV's INTER_LINEAR, pixel by pixel",
  horizontal = "the first pass of OpenCV's INTER_LINEAR",
  vertical = "the second pass of OpenCV's INTER_LINEAR",
}

---@param node Node
---@param _ Choices
---@param target Target
---@return Kernel
return function(node, _, target)
  local kernel, resizing = Kernel.new(target, node), node.resizing
  kernel.method = METHODS[resizing.form]
  kernel.obstacle = resizing.form ~= "vertical"
      and {
        reason = "where each pixel lies depends on the frame's size",
        advice = "none is needed: the work follows the network's input, not the frame",
      }
    or nil
  kernel.tasks = resizing.form == "fused" and math.min(resizing.threads, resizing.height) or 1
  kernel.cycles = S.high(node.output:count()) * 4
  local form, width, short_side = resizing.form, resizing.width, resizing.short_side or false
  local columns = ("linear_taps [%d], for each column of the output"):format(width)
  local lines = ("int16 [2 rows][%d columns][3 colours], mixed across"):format(width)
  return kernel:expand("images/resize", {
    form = form,
    frame = { width = node.frame_width, height = node.frame_height, stride = node.input.strides[1] },
    input = kernel:pointer(node.input, "input"),
    output = kernel:pointer(node.output, "output"),
    width = width,
    height = resizing.height,
    short_side = short_side,
    resized_x = short_side and code.format("left + x") or "x",
    resized_y = short_side and code.format("top + y") or "y",
    rows = loops.share(kernel, "y", resizing.height),
    columns = (form == "fused" or form == "horizontal") and kernel:scratch(16 * width, "columns", columns),
    lines = form == "fused" and kernel:scratch(12 * width, "lines", lines),
    is_bgr = resizing.is_bgr and "true" or "false",
    colour = resizing.is_bgr and code.format("(2 - channel)") or "channel",
  })
end
