-- The scatter kernel: a map that stores at computed places. Places may repeat, so it is one task.
local E = require("ir.expr")
local Formula = require("kernels.text.formula")
local Kernel = require("kernels.kernel")
local graph = require("ir.graph")
local list = require("base.list")
local tier = require("ir.expr.tier")
local view = require("ir.view")

---@param node Node
---@param _ Choices
---@param target Target
---@return Kernel
return function(node, _, target)
  local shape = view.merged_shape(graph.views(node))
  shape = #shape > 0 and shape or { 1 }
  node = graph.map_views(node, function(source)
    return assert(source:try_reshape(shape))
  end)
  local kernel, output, axis = Kernel.new(target), node.output, #shape
  local present = E.gather(output, node.address)
  local value = node.combine and E[node.combine](present, node.expr) or node.expr
  kernel.obstacle = node.obstacle or tier.obstacle(present, axis) or tier.obstacle(value, axis)
  if not kernel.obstacle and output.strides[axis] == 0 and shape[axis] > 1 then
    kernel.obstacle = { reason = "a whole row goes to one place", advice = "use a reduction" }
  end
  local step = kernel.obstacle and 1 or target.lanes
  local formula = Formula.new(kernel, {
    counters = {
      { variable = "row", axes = list.range(1, axis - 1) },
      { variable = "column", axes = { axis } },
    },
    axis = axis,
    vector = not kernel.obstacle,
    lanes = shape[axis] % step ~= 0 and "lanes" or nil,
  }):store(output, value, node.address)
  -- A scalar loop must read what the last turn stored, even where the place is the same.
  if kernel.obstacle then
    formula.outer, formula.inner = {}, list.join(formula.outer, formula.inner)
  end
  kernel.tasks, kernel.cycles = 1, output:count() / step * E.cost(value)
  return kernel:expand("maps/scatter", {
    formula = formula,
    rows = output:count() // shape[axis],
    columns = shape[axis],
    step = kernel.obstacle and "1" or "LANES",
  })
end
