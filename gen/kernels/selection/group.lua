-- The kernel that finds equal rows, by a merge sort of the actual ones. It works inside its output.
local Formula = require("kernels.text.formula")
local Kernel = require("kernels.kernel")
local c = require("kernels.text.c")
local dtypes = require("ir.dtypes")

---@param node Node
---@param _ Choices
---@param target Target
---@return Kernel
return function(node, _, target)
  local kernel, input = Kernel.new(target), node.input
  kernel.obstacle =
    { reason = "sorting has no vector form", advice = "count with OneHot where values are few" }
  kernel.tasks, kernel.cycles = 1, input.shape[1] * 10 * math.log(input.shape[1] + 1, 2)
  return kernel:expand("selection/group", {
    keys = kernel:pointer(input, "input"),
    length = kernel:size(node.sizes, 1),
    output = kernel:pointer(node.output, "output"),
    key = function(row)
      local offset = c.sum({ c.times(row, input.strides[1]), c.times("column", input.strides[2]) })
      return Formula.widened(("keys[%s]"):format(offset), input.dtype)
    end,
    stored_type = dtypes[input.dtype].c,
    type = c.value_type(input.dtype),
    has_nan = dtypes[input.dtype].kind == "float",
    bound = input.shape[1],
    width = input.shape[2],
    sorted = node.sorted,
  })
end
