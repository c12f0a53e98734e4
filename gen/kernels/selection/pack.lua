-- The kernel that copies the actual elements of a value with run-time extents, and leaves no gaps.
local Formula = require("kernels.text.formula")
local Kernel = require("kernels.kernel")
local c = require("kernels.text.c")
local list = require("base.list")

---@param node Node
---@param _ Choices
---@param target Target
---@return Kernel
return function(node, _, target)
  local kernel, input, output = Kernel.new(target), node.input, node.output
  local loops, terms = {}, {}
  for axis, bound in ipairs(input.shape) do
    local place = list.index_of(node.axes, axis)
    if place or bound > 1 then
      local counter = "along_" .. axis - 1
      loops[#loops + 1] = { counter = counter, limit = place and kernel:size(node.sizes, place) or bound }
      terms[#terms + 1] = c.times(counter, input.strides[axis])
    end
  end
  local element = ("%s[%s]"):format(kernel:pointer(input, "input"), c.sum(terms))
  if input.dtype ~= output.dtype or input.dtype == "bool" then
    element = Formula.narrowed(Formula.widened(element, input.dtype), output.dtype)
  end
  kernel.obstacle = {
    reason = "the elements' places depend on a run-time extent",
    advice = "keep the full shape and use Where",
  }
  kernel.tasks, kernel.cycles = 1, input:count()
  return kernel:expand(
    "selection/pack",
    { loops = loops, element = element, output = kernel:pointer(output, "output") }
  )
end
