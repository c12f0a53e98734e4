-- The kernel that copies the actual elements of a value with run-time extents, and leaves no gaps.
local Formula = require("kernels.text.formula")
local Kernel = require("kernels.kernel")
local code = require("kernels.text.code")
local list = require("base.list")
local loops = require("kernels.text.loops")

---@param node Node
---@param _ Choices
---@param target Target
---@return Kernel
return function(node, _, target)
  local kernel, input, output = Kernel.new(target), node.input, node.output
  local axes = list.map(input.shape, function(bound, axis)
    local place, name = list.index_of(node.axes, axis), "along_" .. axis - 1
    local head = "for (ptrdiff_t $1 = 0, $1_end = $2; $1 < $1_end; $1++)"
    return place and { at = name, head = code.fill(head, { name, kernel:size(node.sizes, place) }) }
      or loops.over(name, 0, bound)
  end)
  -- Equal types are copied as they are stored, but a bool becomes 0 or 1.
  local is_copy = input.dtype == output.dtype and input.dtype ~= "bool"
  local element = Formula.element(kernel:pointer(input, "input"), input, loops.counters(axes), is_copy)
  element = is_copy and element or Formula.narrowed(element, output.dtype)
  kernel.obstacle = {
    reason = "the elements' places depend on a run-time extent",
    advice = "keep the full shape and use Where",
  }
  kernel.tasks, kernel.cycles = 1, input:count()
  return kernel:expand(
    "selection/pack",
    { axes = axes, element = element, output = kernel:pointer(output, "output") }
  )
end
