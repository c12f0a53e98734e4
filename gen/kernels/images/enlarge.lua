-- The kernel that scales a class map to the frame's size, as OpenCV's INTER_NEAREST does.
local Formula = require("kernels.text.formula")
local Kernel = require("kernels.kernel")
local S = require("ir.size")
local code = require("kernels.text.code")
local loops = require("kernels.text.loops")

local BANDS = 8

---@param node Node
---@param choices Choices
---@param target Target
---@return Kernel
return function(node, choices, target)
  local kernel = Kernel.new(target, node)
  kernel.method = "OpenCV's INTER_NEAREST, "
    .. (choices.by_pixel and "pixel by pixel" or "with repeated rows copied")
  kernel.obstacle = {
    reason = "where each pixel lies depends on the frame's size",
    advice = "drop 'frame_size' and 'mask' if the class map at the network's size will do",
  }
  kernel.tasks, kernel.cycles = choices.by_pixel and 1 or BANDS, S.high(node.input:count())
  kernel.work = kernel.cycles
  local input, most_columns = node.input, S.high(node.output.shape[2])
  local class = Formula.element("from", input:permute({ 2 }), { "column" })
  local contents = ("int32 [%d], the input's column for each of the frame's"):format(most_columns)
  return kernel:expand("images/enlarge", {
    width = node.output.shape[2],
    height = node.output.shape[1],
    input = kernel:pointer(input, "input"),
    value = node.lookup and code.format("%s[%s]", kernel:pointer(node.lookup, "lookup"), class) or class,
    output = kernel:pointer(node.output, "output"),
    rows = loops.share(kernel, "y", "height"),
    columns = not choices.by_pixel and kernel:scratch(4 * most_columns, "columns", contents),
    shape = input.shape,
    row_stride = input.strides[1],
  })
end
