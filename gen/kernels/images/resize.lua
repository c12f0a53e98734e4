-- The kernels that resize a frame whose size is known only at run time, as OpenCV's 8-bit INTER_LINEAR does.
local Kernel = require("kernels.kernel")

---@class Resizing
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
  local kernel, resizing = Kernel.new(target), node.resizing
  kernel.method = METHODS[resizing.form]
  kernel.obstacle = resizing.form ~= "vertical"
      and {
        reason = "where each pixel lies depends on the frame's size",
        advice = "none is needed: the work follows the network's input, not the frame",
      }
    or nil
  kernel.tasks = resizing.form == "fused" and math.min(resizing.threads, resizing.height) or 1
  kernel.cycles = node.output:count() * 4
  return kernel:expand("images/resize", {
    kernel = kernel,
    resizing = resizing,
    sizes = node.sizes,
    input = kernel:pointer(node.input, "input"),
    output = kernel:pointer(node.output, "output"),
  })
end
