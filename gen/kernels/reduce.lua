-- The reduction kernel. Vectors run along the terms where those are side by side in memory, and across the
-- outputs otherwise. Both ways give every term the same partial result, so the bits are the same.
local E = require("ir.expr")
local Formula = require("kernels.text.formula")
local Kernel = require("kernels.kernel")
local c = require("kernels.text.c")
local dtypes = require("ir.dtypes")
local graph = require("ir.graph")
local integers = require("base.integers")
local list = require("base.list")
local search = require("kernels.search")
local searches = require("ir.expr.searches")
local tensor = require("ir.tensor")
local tier = require("ir.expr.tier")
local view = require("ir.view")

-- The partial results of this many outputs take 4 KiB of stack.
local WIDEST_BLOCK = 64
-- A cheap term takes less time than its partial result's trip through the stack, so several share one trip.
local MOST_CHEAP_COST, ROUNDS = 2, 3

---@param node Node
---@return Node over the fewest axes, with at least one that is kept
local function merged(node)
  local rank, terms = #node.output.shape, E.views(node.expr)
  local outputs = list.join(E.views(node.epilogue), { node.output })
  local firsts = list.map(terms, function(source)
    return source:permute(list.range(1, rank))
  end)
  local kept = view.merged_shape(list.join(outputs, firsts))
  kept = #kept == 0 and { 1 } or kept
  local shape = list.join(
    kept,
    #terms > 0 and view.merged_shape(terms, rank + 1) or { list.product(node.shape, rank + 1) }
  )
  local result = graph.map_views(node, function(source, field)
    return assert(source:try_reshape(field == "expr" and shape or kept))
  end)
  result.shape = shape
  return result
end

---@param node Node
---@param axis integer
---@param lanes integer
---@return number the relative cost of each term when vectors run along the axis
local function cost_along(node, axis, lanes)
  local cost = E.cost(node.expr) + 1
  local varying = tier.varying(node.expr, axis)
  for _, expr in ipairs(E.walk(node.expr)) do
    local is_scattered = expr.view
      and expr.view.tensor ~= tensor.index
      and (math.abs(expr.view.strides[axis]) > 1 or varying[expr.args[1]])
    cost = cost + (is_scattered and 2 * lanes or 0)
  end
  return cost * integers.round_up(node.shape[axis], lanes) / node.shape[axis]
end

---@param node Node
---@param choices Choices
---@param target Target
---@return Kernel
return function(node, choices, target)
  node = merged(node)
  local kernel, dtype = Kernel.new(target), node.expr.dtype
  local rank, last = #node.output.shape, #node.shape
  local terms = list.product(node.shape, rank + 1)
  local partials = graph.partial_count(node)
  local always_scalar = tier.reduction_obstacle(node)
  local across_obstacle = always_scalar
    or tier.obstacle(node.expr, rank)
    or tier.obstacle(node.epilogue, rank)
  local lanes_line_up = partials > 1 and (last == rank + 1 or node.shape[last] % partials == 0)
  local is_search = searches[node.combine] ~= nil
  local folding = is_search and search.folding_cost(target) / terms or 0
  local along = lanes_line_up
    and not (always_scalar or tier.obstacle(node.expr, last))
    and (
      across_obstacle ~= nil
      or cost_along(node, last, target.lanes) + folding <= cost_along(node, rank, target.lanes)
    )
  kernel.obstacle = not along and across_obstacle or nil

  local vector, columns = not kernel.obstacle, node.shape[rank]
  local step = vector and target.lanes or 1
  local counters = { { variable = "row", axes = list.range(1, along and rank or rank - 1) } }
  counters[2] = not along and { variable = "column", axes = { rank } } or nil
  -- A search ends with a vector that overlaps the one before it.
  local lanes = (along and terms or columns) % step ~= 0 and not (along and is_search) and "lanes" or nil
  local term = Formula.new(kernel, {
    counters = list.join(counters, { { variable = "term", axes = list.range(rank + 1, last) } }),
    axis = along and last or rank,
    vector = vector,
    lanes = lanes,
  })
  local value = term:value(node.expr)
  local finish =
    Formula.new(kernel, { counters = counters, axis = rank, vector = vector and not along, lanes = lanes })
  kernel.cycles = list.product(node.shape) / step * (E.cost(node.expr) / 2 + 1)
  local values = {
    term = term:statements(("return %s;"):format(value)),
    finish = finish:store(node.output, node.epilogue):statements(),
    type = vector and Formula.vector_names(dtype) or c.value_type(dtype),
    terms = terms,
    columns = columns,
    step = step,
  }
  if is_search then
    return search.expand(kernel, node, choices.line_width, along, values)
  end
  local identity = c.literal(dtype, graph.identity(node.combine, dtypes[dtype]))
  -- Two blocks at least, where a cache line each allows it, so that two threads can share one row.
  local block = vector and math.min(WIDEST_BLOCK, integers.round_up(integers.ceil_div(columns, 2), 16)) or 1
  block = math.min(block, integers.round_up(columns, step))
  local tasks = along and { node.output:count() }
    or { node.output:count() // columns, integers.ceil_div(columns, block) }
  kernel.tasks = list.product(tasks)
  kernel.method = ("%d terms in %d partial results, %s"):format(
    terms,
    partials,
    along and "vectors along the terms" or "across the outputs"
  )
  values.rounds = vector and partials > 1 and E.cost(node.expr) <= MOST_CHEAP_COST and ROUNDS or 1
  values.identity = vector and Formula.broadcast(identity, dtype) or identity
  values.scalar, values.tasks, values.partials, values.block = c.value_type(dtype), tasks, partials, block
  function values.combine(a, b)
    return Formula.primitive(node.combine, dtype, { a, b }, vector)
  end
  return kernel:expand(along and "reductions/reduce_along" or "reductions/reduce_across", values)
end
