-- The sorting kernel. It keeps a heap of the best positions in the output itself, so it needs no scratch.
local Formula = require("kernels.text.formula")
local Kernel = require("kernels.kernel")
local c = require("kernels.text.c")
local dtypes = require("ir.dtypes")
local list = require("base.list")

---@param node Node
---@param _ Choices
---@param target Target
---@return Kernel
return function(node, _, target)
  local kernel, input, output = Kernel.new(target), node.input, node.output
  local last = #output.shape
  local rows = { { variable = "row", axes = list.range(1, last - 1) } }
  kernel.obstacle =
    { reason = "sorting has no vector form", advice = "use ArgMax where one element is enough" }
  kernel.tasks = output:count() // output.shape[last]
  kernel.cycles = input:count() * 4 + output:count() * 20 * math.log(output.shape[last] + 1, 2)
  return kernel:expand("selection/sort", {
    keys = c.sum({ kernel:pointer(input, "input"), Formula.offset(input, rows) }),
    heap = c.sum({ kernel:pointer(output, "output"), Formula.offset(output, rows) }),
    key = function(position)
      return Formula.widened(("keys[%s]"):format(c.times(position, input.strides[last])), input.dtype)
    end,
    stored_type = dtypes[input.dtype].c,
    type = c.value_type(input.dtype),
    has_nan = dtypes[input.dtype].kind == "float",
    descending = node.descending,
    length = node.sizes and kernel:size(node.sizes, 1) or input.shape[last],
    count = node.sizes and kernel:size(node.sizes, 2) or output.shape[last],
    stride = output.strides[last],
  })
end
