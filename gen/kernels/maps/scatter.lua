-- The scatter kernel: a map that stores at computed places. Places may repeat, so it is one task.
-- The lanes of a vector go to different places.
local E = require("ir.expr")
local Formula = require("kernels.text.formula")
local Kernel = require("kernels.kernel")
local S = require("ir.size")
local along_row = require("kernels.maps.row")
local graph = require("ir.graph")
local list = require("base.list")
local loops = require("kernels.text.loops")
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
  local kernel, output, axis = Kernel.new(target, node), node.output, #shape
  local present = E.gather(output, node.address)
  local value = node.combine and E[node.combine](present, node.expr) or node.expr
  kernel.obstacle = node.obstacle or tier.obstacle(present, axis) or tier.obstacle(value, axis)
  if not kernel.obstacle and output.strides[axis] == 0 and S.high(shape[axis]) > 1 then
    kernel.obstacle = { reason = "a whole row goes to one place", advice = "use a reduction" }
  end
  local step = kernel.obstacle and 1 or target.lanes
  local rows = loops.over("row", 0, list.product(shape, 1, axis - 1))
  local columns = along_row(shape[axis], step, 0)
  local formula = Formula.new(kernel, {
    counters = {
      { variable = rows.at, axes = list.range(1, axis - 1) },
      { variable = columns.at, axes = { axis } },
    },
    axis = axis,
    vector = not kernel.obstacle,
    lanes = columns.lanes,
  }):store(output, value, node.address)
  -- A scalar loop must read what the last turn stored, even where the place is the same.
  if kernel.obstacle then
    formula.outer, formula.inner = {}, list.join(formula.outer, formula.inner)
  end
  kernel.tasks, kernel.cycles = 1, S.high(output:count()) / step * E.cost(value)
  local in_turn = { head = rows.head, coordinates = {} }
  return kernel:expand("maps/map", { tasks = in_turn, columns = columns, formula = formula })
end
