-- The elementwise kernel. A task is one stretch of one row.
local E = require("ir.expr")
local Formula = require("kernels.text.formula")
local Kernel = require("kernels.kernel")
local S = require("ir.size")
local along_row = require("kernels.maps.row")
local bytes = require("kernels.maps.bytes")
local graph = require("ir.graph")
local list = require("base.list")
local loops = require("kernels.text.loops")
local quantised = require("ir.expr.quantised")
local spell = require("kernels.text.spell")
local tensor = require("ir.tensor")
local tier = require("ir.expr.tier")

-- A stretch of a transposed operand touches one cache line for each element, which the next rows reuse.
local STRETCH, STRIDED_STRETCH = 4096, 128
-- Interleaving repeats the expression's code for each element of the last axis.
local MOST_INTERLEAVED, MOST_INTERLEAVED_COST = 8, 256

---@param node Node with its axes in memory order
---@return integer
local function lane_axis(node)
  local shape = list.map(node.output.shape, Kernel.typical)
  local last = #shape
  local prefers_outer = last > 1 and shape[last] < 4 and shape[last - 1] >= 8
  return prefers_outer and not tier.obstacle(node.expr, last - 1) and last - 1 or last
end

---Whether the last axis is short, and the operands lie along the one before it. Then the vectors run along
---that one, and are interleaved in registers.
---@param node Node with its axes in memory order
---@param target Target
---@return boolean
local function interleaves(node, target)
  local output, last = node.output, #node.output.shape
  local count = output.shape[last]
  local fits = target.lanes > 1
    and last > 1
    and math.type(count) ~= nil
    and count <= MOST_INTERLEAVED
    and count & (count - 1) == 0
    and S.high(output.shape[last - 1]) >= 8
    and output.strides[last] == 1
    and output.strides[last - 1] == count
    and (spell.vector_names(output.dtype) == "vf" or quantised.is_byte(output.dtype) and count <= 4)
    and count * E.cost(node.expr) <= MOST_INTERLEAVED_COST
    and not (node.obstacle or tier.obstacle(node.expr, last - 1))
  return fits
    and not list.find(E.views(node.expr), function(source)
      return source.tensor ~= tensor.index and S.magnitude(source.strides[last - 1]) > 1
    end)
end

---@param node Node
---@return Expr[] for each position along the last axis, the expression over the others
local function along_last_axis(node)
  local last = #node.output.shape
  return list.map(list.range(0, S.high(node.output.shape[last]) - 1), function(position)
    return E.map_views(node.expr, function(source)
      return source:select(last, position)
    end)
  end)
end

---@param node Node
---@param _ Choices
---@param target Target
---@return Kernel
return function(node, _, target)
  local shape = node.output.shape
  node = graph.in_memory_order(node)
  if #node.output.shape == 0 then
    node = graph.map_views(node, function(source)
      return source:insert_axis(1)
    end)
  end
  local whole_registers = not node.obstacle and bytes(node, shape, target)
  if whole_registers then
    return whole_registers
  end
  local turns, last = interleaves(node, target) and along_last_axis(node), #node.output.shape
  local output = turns and node.output:select(last, 0) or node.output
  local kernel, axis = Kernel.new(target, node), turns and last - 1 or lane_axis(node)
  local row_axes = list.without(list.range(1, #output.shape), { axis })
  local extent = output.shape[axis]
  kernel.obstacle = node.obstacle or tier.obstacle(node.expr, axis)
  local is_strided = list.find(E.views(node.expr), function(source)
    return S.magnitude(source.strides[axis]) >= 16
  end)
  local step, stretch = kernel.obstacle and 1 or target.lanes, is_strided and STRIDED_STRETCH or STRETCH
  local rows, stretches = { "row", list.pick(output.shape, row_axes) }, { "first", extent, stretch }
  local tasks = loops.tasks(kernel, is_strided and stretches or rows, is_strided and rows or stretches)
  local columns = along_row(extent, step, tasks.at.first, stretch)
  local formula = Formula.new(kernel, {
    counters = list.join(
      loops.rows(output.shape, row_axes, tasks.at.row),
      { { variable = columns.at, axes = { axis } } }
    ),
    axis = axis,
    vector = not kernel.obstacle,
    lanes = columns.lanes,
  })
  formula = turns and formula:store_interleaved(output, turns) or formula:store(output, node.expr)
  local moves_by_lane = list.find(list.join(E.views(node.expr), { node.output }), function(source)
    return source.tensor ~= tensor.index and S.magnitude(source.strides[axis]) > 1 and not turns
  end)
  kernel.cycles = S.high(node.output:count()) / step * (E.cost(node.expr) / 2 + (moves_by_lane and step or 1))
  return kernel:expand("maps/map", { tasks = tasks, columns = columns, formula = formula })
end
