-- The kernel that finds equal rows, by a merge sort of their positions. It works inside its output.
local Formula = require("kernels.text.formula")
local Kernel = require("kernels.kernel")
local S = require("ir.size")
local c = require("kernels.text.c")
local dtypes = require("ir.dtypes")
local loops = require("kernels.text.loops")

---@param node Node
---@param _ Choices
---@param target Target
---@return Kernel
return function(node, _, target)
  local kernel, input = Kernel.new(target, node), node.input
  kernel.obstacle =
    { reason = "sorting has no vector form", advice = "count with OneHot where values are few" }
  local bound = S.high(input.shape[1])
  kernel.tasks, kernel.cycles = 1, bound * 10 * math.log(bound + 1, 2)
  local columns = loops.over("column", 0, input.shape[2])
  return kernel:expand("selection/group", {
    keys = kernel:pointer(input, "input"),
    length = input.shape[1],
    output = kernel:pointer(node.output, "output"),
    columns = columns,
    key_i = Formula.element("keys", input, { "i", columns.at }),
    key_j = Formula.element("keys", input, { "j", columns.at }),
    stored_type = dtypes[input.dtype].c,
    type = c.value_type(input.dtype),
    has_nan = dtypes[input.dtype].kind == "float",
    bound = node.output.shape[2],
    sorted = node.sorted,
  })
end
