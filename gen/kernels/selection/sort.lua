-- The sorting kernel. It keeps a heap of the best positions in the output itself, so it needs no scratch.
local Formula = require("kernels.text.formula")
local Kernel = require("kernels.kernel")
local S = require("ir.size")
local c = require("kernels.text.c")
local dtypes = require("ir.dtypes")
local index = require("kernels.text.index")
local list = require("base.list")
local loops = require("kernels.text.loops")

---@param node Node
---@param _ Choices
---@param target Target
---@return Kernel
return function(node, _, target)
  local kernel, input, output = Kernel.new(target, node), node.input, node.output
  local last = #output.shape
  local tasks = loops.tasks(kernel, { "row", list.product(output.shape, 1, last - 1) })
  local rows = { { variable = tasks.at.row, axes = list.range(1, last - 1) } }
  kernel.obstacle =
    { reason = "sorting has no vector form", advice = "use ArgMax where one element is enough" }
  kernel.cycles = S.high(input:count()) * 4
    + S.high(output:count()) * 20 * math.log(S.high(output.shape[last]) + 1, 2)
  local function at(name, further)
    return (index.variable(name) + further) * output.strides[last]
  end
  return kernel:expand("selection/sort", {
    tasks = tasks,
    keys = index.at(kernel:pointer(input, "input"), Formula.offset(input, rows)),
    heap = index.at(kernel:pointer(output, "output"), Formula.offset(output, rows)),
    key_i = Formula.element("keys", input:permute({ last }), { "i" }),
    key_j = Formula.element("keys", input:permute({ last }), { "j" }),
    stored_type = dtypes[input.dtype].c,
    type = c.value_type(input.dtype),
    has_nan = dtypes[input.dtype].kind == "float",
    descending = node.descending,
    length = input.shape[last],
    count = output.shape[last],
    at = { child = at("child", 0), sibling = at("child", 1), hole = at("hole", 0), size = at("size", 0) },
  })
end
