-- The kernel that scales a class map to the frame's size, as OpenCV's INTER_NEAREST does.
local Kernel = require("kernels.kernel")

local BANDS = 8

local NEAREST_AT = [[
/* Each rounding is that of OpenCV's INTER_NEAREST. */
static inline ptrdiff_t nearest_at(ptrdiff_t place, ptrdiff_t resized, ptrdiff_t size) {
    return least((ptrdiff_t)((double)place * (1 / ((double)resized / (double)size))), size - 1);
}
]]

---@param node Node
---@param choices Choices
---@param target Target
---@return Kernel
return function(node, choices, target)
  local kernel = Kernel.new(target)
  kernel.method = "OpenCV's INTER_NEAREST, "
    .. (choices.by_pixel and "pixel by pixel" or "with repeated rows copied")
  kernel.obstacle = {
    reason = "where each pixel lies depends on the frame's size",
    advice = "drop 'frame_size' and 'mask' if the class map at the network's size will do",
  }
  kernel.definitions = { NEAREST_AT }
  kernel.tasks, kernel.cycles = choices.by_pixel and 1 or BANDS, node.input:count()
  return kernel:expand("images/enlarge", {
    kernel = kernel,
    is_plain = choices.by_pixel or false,
    shape = node.input.shape,
    strides = node.input.strides,
    most_columns = node.output.shape[2],
    sizes = node.sizes,
    input = kernel:pointer(node.input, "input"),
    lookup = node.lookup and kernel:pointer(node.lookup, "lookup") or false,
    output = kernel:pointer(node.output, "output"),
  })
end
