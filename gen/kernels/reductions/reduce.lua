-- The reduction kernel. Vectors run along the terms where those are side by side in memory, and across the
-- outputs otherwise. Both ways give every term the same partial result, so the bits are the same.
local E = require("ir.expr")
local Formula = require("kernels.text.formula")
local Kernel = require("kernels.kernel")
local S = require("ir.size")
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
local spell = require("kernels.text.spell")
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
  local shape = list.join(kept, #terms > 0 and view.merged_shape(terms, rank + 1) or { graph.terms(node) })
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
      and (S.magnitude(expr.view.strides[axis]) > 1 or varying[expr.args[1]])
    cost = cost + (is_scattered and 2 * lanes or 0)
  end
  local extent = Kernel.typical(node.shape[axis])
  return cost * integers.round_up(extent, lanes) / extent
end

---What the templates of every reduction get. Each kind adds its loops.
---@class ReductionPlan
---@field type string of a term: a vector, or a scalar of any dtype
---@field step integer the lanes in that type
---@field terms Size for each output
---@field rows Size[]
---@field extent Size the outputs in a row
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
    return { number = number, first = number * step, term = plan.rounds.at + number * step }
  end)
  plan.folds, plan.distances = {}, loops.halves(step)
  plan.last = loops.last_vectors(plan.terms, partials, step)
  plan.are_few = plan.type == "vf" and not kernel.node.is_folded and index.less(plan.terms, partials)
  plan.are_many = not plan.are_few or index.at_least(plan.terms, partials)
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
  local are_many = kernel.node.is_folded or S.at_most(partials, plan.terms)
  local in_use = partials > 1 and S.choose(are_many, partials, 1) or 1
  plan.all, plan.each = loops.over("v", 0, plan.room), loops.over("i", 0, partials)
  plan.each_in_use, plan.are_many =
    loops.over("i", 0, in_use), kernel.node.is_folded or index.at_least(plan.terms, partials)
  local whole = rounds > 1 and plan.terms - plan.terms % (rounds * partials) or 0
  plan.rounds = whole ~= 0 and loops.over("term", 0, whole, rounds * partials)
  plan.round = list.map(list.range(1, plan.rounds and rounds or 0), function(round)
    return plan.rounds.at + plan.each.at + (round - 1) * partials
  end)
  plan.rest = whole ~= plan.terms and loops.over("term", whole, plan.terms)
  plan.rest_partial = plan.rest
    and (S.is_symbolic(in_use) and code.format("%s & %s", plan.rest.at, in_use - 1) or plan.rest.at % in_use)
  plan.result, plan.partials, plan.half = plan.type, partials, partials > 1 and partials // 2
  return kernel:expand("reductions/reduce_across", plan)
end

---@param node Node
---@param choices Choices
---@param target Target
---@return Kernel
return function(node, choices, target)
  node = merged(node)
  local kernel, dtype = Kernel.new(target, node), node.expr.dtype
  local rank, last = #node.output.shape, #node.shape
  local terms = graph.terms(node)
  local partials = graph.partial_count(node)
  local always_scalar = tier.reduction_obstacle(node)
  local across_obstacle = always_scalar
    or tier.obstacle(node.expr, rank)
    or tier.obstacle(node.epilogue, rank)
  local lanes_line_up = partials > 1
    and S.high(terms) >= partials
    and (last == rank + 1 or S.quotient(node.shape[last], partials) ~= nil)
  local is_search = searches[node.combine] ~= nil
  local folding = is_search and search.folding_cost(target) / Kernel.typical(terms) or 0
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
  local row_axes = list.range(1, along and rank or rank - 1)
  local counters, row_type = loops.rows(node.shape, row_axes, "row")
  counters[#counters + 1] = not along and { variable = columns.at, axes = { rank } } or nil
  local lanes = columns.lanes
  if along then
    -- A search of a fixed axis ends with a vector that overlaps the one before it.
    lanes = not (S.quotient(terms, step) or is_search and math.type(terms)) and index.variable("lanes") or nil
  end
  local term = Formula.new(kernel, {
    counters = list.join(counters, { { variable = "term", axes = list.range(rank + 1, last) } }),
    axis = along and last or rank,
    vector = vector,
    lanes = lanes,
  })
  local finish =
    Formula.new(kernel, { counters = counters, axis = rank, vector = vector and not along, lanes = lanes })
  kernel.cycles = S.high(list.product(node.shape)) / step * (E.cost(node.expr) / 2 + 1)
  ---@type ReductionPlan
  local plan = {
    term = term:statements(code.format("return %s;", term:value(node.expr))),
    finish = finish:store(node.output, node.epilogue):statements(),
    type = vector and spell.vector_names(dtype) or c.value_type(dtype),
    terms = terms,
    rows = list.pick(node.shape, row_axes),
    row_type = row_type,
    extent = extent,
    columns = columns,
    step = step,
  }
  local direction = along and "vectors along the terms" or "across the outputs"
  local counted = c.comment_text(tostring(terms))
  local identity = c.literal(
    dtype,
    graph.identity(is_search and searches[node.combine].extreme or node.combine, dtypes[dtype])
  )
  plan.identity, plan.scalar = vector and spell.broadcast(identity, dtype) or identity, c.value_type(dtype)
  if is_search then
    kernel.method = ("one pass over %s terms, %s"):format(counted, direction)
    return search[along and "along" or "across"](kernel, node, plan, choices.line_width)
  end
  kernel.method = ("%s terms in %d partial results, %s"):format(counted, partials, direction)
  plan.combine = vector and plan.type .. "_" .. node.combine or Kernel.NAME .. "_combine"
  plan.scalar_combination = not vector and spell.primitive(node.combine, dtype, { "a", "b" }, false)
  local rounds = vector and partials > 1 and E.cost(node.expr) <= MOST_CHEAP_COST and ROUNDS or 1
  return along and along_terms(kernel, plan, partials) or across_outputs(kernel, plan, partials, rounds)
end
