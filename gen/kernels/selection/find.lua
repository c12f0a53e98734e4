-- The kernel that lists the coordinates of the true elements. Each waits for the count so far, so it is one
-- task.
local Kernel = require("kernels.kernel")

local ARE_ALL_FALSE = [[
/* Of eight flags. Compilers make one load of it. */
static inline bool are_all_false(const uint8_t *flags) {
    uint64_t any = 0;
    for (int i = 0; i < 8; i++) ((unsigned char *)&any)[i] = flags[i];
    return any == 0;
}
]]

---@param node Node
---@param _ Choices
---@param target Target
---@return Kernel
return function(node, _, target)
  local kernel, shape = Kernel.new(target), node.input.shape
  kernel.obstacle = {
    reason = "each element's place depends on how many were found before it",
    advice = "keep the full shape and use Where",
  }
  kernel.definitions = { ARE_ALL_FALSE }
  kernel.tasks, kernel.cycles = 1, node.input:count() * 2
  return kernel:expand("selection/find", {
    flags = kernel:pointer(node.input, "input"),
    found = kernel:pointer(node.output, "output"),
    shape = shape,
    rows = node.input:count() // shape[#shape],
    room = node.output.shape[1] - 1,
  })
end
