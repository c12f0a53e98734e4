-- The kernel of running sums and products. Vectors run across the rows where those are side by side in
-- memory.
local E = require("ir.expr")
local Formula = require("kernels.text.formula")
local Kernel = require("kernels.kernel")
local S = require("ir.size")
local c = require("kernels.text.c")
local code = require("kernels.text.code")
local dtypes = require("ir.dtypes")
local graph = require("ir.graph")
local list = require("base.list")
local loops = require("kernels.text.loops")
local spell = require("kernels.text.spell")
local tier = require("ir.expr.tier")

---@param node Node
---@param _ Choices
---@param target Target
---@return Kernel
return function(node, _, target)
  local kernel, output, dtype = Kernel.new(target, node), node.output, node.expr.dtype
  local last, axis = #output.shape, output:innermost_axis()
  if axis and axis ~= last and dtype == "float32" then
    kernel.obstacle = node.obstacle or tier.obstacle(node.expr, axis)
  else
    kernel.obstacle = {
      reason = "each element waits for the one before it",
      advice = "accumulate float32 along an outer axis",
    }
  end
  local vector = not kernel.obstacle
  local columns, step = vector and output.shape[axis] or 1, vector and target.lanes or 1
  local row_axes = list.without(list.range(1, last - 1), { vector and axis or nil })
  local tasks = loops.tasks(kernel, { "row", list.pick(output.shape, row_axes) }, { "column", columns, step })
  local terms, vectors = loops.over("term", 0, output.shape[last]), loops.vectors("column", columns, step)
  local formula = Formula.new(kernel, {
    counters = list.join(loops.rows(output.shape, row_axes, tasks.at.row), {
      { variable = tasks.at.column, axes = { vector and axis or nil } },
      { variable = terms.at, axes = { last } },
    }),
    axis = vector and axis or nil,
    vector = vector,
    lanes = vectors.lanes,
  })
  local combined = spell.primitive(node.combine, dtype, { "result", formula:value(node.expr) }, vector)
  formula.inner[#formula.inner + 1] = code.format("result = %s;", combined)
  local identity = c.literal(dtype, graph.identity(node.combine, dtypes[dtype]))
  kernel.cycles = S.high(output:count()) / step * 4
  return kernel:expand("reductions/scan", {
    statements = formula:store(output, E.result(dtype)):statements(),
    type = vector and "vf" or c.value_type(dtype),
    identity = vector and spell.broadcast(identity, dtype) or identity,
    tasks = tasks,
    lanes = columns - tasks.at.column,
    terms = terms,
  })
end
