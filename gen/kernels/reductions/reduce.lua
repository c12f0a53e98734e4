-- The reduction kernel. Vectors run along the terms where those are side by side in memory, and across the
-- outputs otherwise. Both ways give every term the same partial result, so the bits are the same.
local E = require("ir.expr")
local Formula = require("kernels.text.formula")
local Kernel = require("kernels.kernel")
local across = require("kernels.reductions.across")
local c = require("kernels.text.c")
local code = require("kernels.text.code")
local dtypes = require("ir.dtypes")
local graph = require("ir.graph")
local index = require("kernels.text.index")
local integers = require("base.integers")
local list = require("base.list")
local loops = require("kernels.text.loops")
local search = require("kernels.reductions.search")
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

---What the templates of every reduction get. Each kind adds its loops.
---@class ReductionPlan
---@field type string of a term: a vector, or a scalar of any dtype
---@field step integer the lanes in that type
---@field terms integer for each output
---@field rows integer
---@field extent integer the outputs in a row
---@field columns VectorLoop over a row
---@field term Piece[] statements that return a term
---@field finish Piece[] statements that store an output, from `result`
---@field [string] any

---@param kernel Kernel
---@param plan ReductionPlan
---@param partials integer
---@return Kernel
local function along_terms(kernel, plan, partials)
  local step, whole = plan.step, plan.terms - plan.terms % partials
  plan.tasks, plan.rounds = loops.tasks(kernel, { "row", plan.rows }), loops.over("term", 0, whole, partials)
  plan.partials = list.map(list.range(0, partials // step - 1), function(number)
    return { number = number, term = plan.rounds.at + number * step }
  end)
  plan.last, plan.folds, plan.distances = {}, {}, loops.halves(step)
  for first = whole, plan.terms - 1, step do
    local number, lanes = (first - whole) // step, math.min(step, plan.terms - first)
    table.insert(plan.last, { number = number, term = first, lanes = lanes, is_whole = lanes == step })
  end
  for _, half in ipairs(loops.halves(partials // step)) do
    for number = 0, half - 1 do
      table.insert(plan.folds, { into = number, from = number + half })
    end
  end
  return kernel:expand("reductions/reduce_along", plan)
end

---@param kernel Kernel
---@param plan ReductionPlan
---@param partials integer
---@param rounds integer how many terms share a trip through the stack
---@return Kernel
local function across_outputs(kernel, plan, partials, rounds)
  across(kernel, plan, kernel.obstacle and 1 or WIDEST_BLOCK)
  plan.all, plan.each = loops.over("v", 0, plan.room), loops.over("i", 0, partials)
  local whole = rounds > 1 and plan.terms - plan.terms % (rounds * partials) or 0
  plan.rounds = whole > 0 and loops.over("term", 0, whole, rounds * partials)
  plan.round = list.map(list.range(1, plan.rounds and rounds or 0), function(round)
    return plan.rounds.at + plan.each.at + (round - 1) * partials
  end)
  plan.rest = whole < plan.terms and loops.over("term", whole, plan.terms)
  plan.rest_partial = plan.rest and (partials > 1 and plan.rest.at % partials or 0)
  plan.result, plan.partials, plan.half = plan.type, partials, partials > 1 and partials // 2
  return kernel:expand("reductions/reduce_across", plan)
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

  local vector, extent = not kernel.obstacle, along and 1 or node.shape[rank]
  local step = vector and target.lanes or 1
  local columns = loops.vectors("column", extent, step)
  local counters = { { variable = "row", axes = list.range(1, along and rank or rank - 1) } }
  counters[2] = not along and { variable = columns.at, axes = { rank } } or nil
  local lanes = columns.lanes
  if along then
    -- A search ends with a vector that overlaps the one before it.
    lanes = terms % step ~= 0 and not is_search and index.variable("lanes") or nil
  end
  local term = Formula.new(kernel, {
    counters = list.join(counters, { { variable = "term", axes = list.range(rank + 1, last) } }),
    axis = along and last or rank,
    vector = vector,
    lanes = lanes,
  })
  local finish =
    Formula.new(kernel, { counters = counters, axis = rank, vector = vector and not along, lanes = lanes })
  kernel.cycles = list.product(node.shape) / step * (E.cost(node.expr) / 2 + 1)
  ---@type ReductionPlan
  local plan = {
    term = term:statements(code.format("return %s;", term:value(node.expr))),
    finish = finish:store(node.output, node.epilogue):statements(),
    type = vector and Formula.vector_names(dtype) or c.value_type(dtype),
    terms = terms,
    rows = node.output:count() // extent,
    extent = extent,
    columns = columns,
    step = step,
  }
  local direction = along and "vectors along the terms" or "across the outputs"
  if is_search then
    kernel.method = ("one pass over %d terms, %s"):format(terms, direction)
    return search[along and "along" or "across"](kernel, node, plan, choices.line_width)
  end
  kernel.method = ("%d terms in %d partial results, %s"):format(terms, partials, direction)
  local identity = c.literal(dtype, graph.identity(node.combine, dtypes[dtype]))
  plan.identity, plan.scalar = vector and Formula.broadcast(identity, dtype) or identity, c.value_type(dtype)
  plan.combine = vector and plan.type .. "_" .. node.combine or Kernel.NAME .. "_combine"
  plan.scalar_combination = not vector and Formula.primitive(node.combine, dtype, { "a", "b" }, false)
  local rounds = vector and partials > 1 and E.cost(node.expr) <= MOST_CHEAP_COST and ROUNDS or 1
  return along and along_terms(kernel, plan, partials) or across_outputs(kernel, plan, partials, rounds)
end
