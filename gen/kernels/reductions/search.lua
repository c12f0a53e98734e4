-- The loops of a reduce that searches for a position. In one pass, each lane keeps its best term and where
-- that was. reduce.lua chooses the direction of the vectors, and writes the terms and the epilogue.
local E = require("ir.expr")
local Kernel = require("kernels.kernel")
local S = require("ir.size")
local across = require("kernels.reductions.across")
local dtypes = require("ir.dtypes")
local index = require("kernels.text.index")
local integers = require("base.integers")
local list = require("base.list")
local loops = require("kernels.text.loops")
local searches = require("ir.expr.searches")
local spell = require("kernels.text.spell")

local search = {}

-- Along the terms, this many vectors are in flight, to hide the latency of comparing and selecting.
local CHAINS = 4

-- Across the outputs, more terms than this would be more streams than the prefetcher follows. They go in
-- rounds, between which the state of a block of outputs waits in 4 KiB of stack.
local MOST_STREAMS, ROUND, WIDEST_BLOCK = 32, 8, 512

---@param target Target
---@return number about the instructions that choose among the lanes, times the lanes
function search.folding_cost(target)
  return 8 * math.log(target.lanes, 2) * target.lanes
end

---@param rule Search
---@param dtype string
---@param vector boolean
---@return Code a C condition: `value`, which comes later, replaces `best`
local function wins(rule, dtype, vector)
  local function apply(op, type, ...)
    return spell.primitive(op, type, { ... }, vector)
  end
  local function compare(op, better, worse)
    return rule.extreme == "min" and apply(op, dtype, better, worse) or apply(op, dtype, worse, better)
  end
  if dtypes[dtype].kind ~= "float" then
    return compare(rule.prefers_last and "le" or "lt", "value", "best")
  end
  local function is_number(name)
    return apply("eq", dtype, name, name)
  end
  if rule.prefers_last then
    return apply("bor", "bool", compare("le", "value", "best"), apply("bnot", "bool", is_number("value")))
  end
  -- Where the comparison holds, `best` is a number too.
  return apply("bxor", "bool", compare("le", "best", "value"), is_number("best"))
end

---With vectors along the terms.
---@param kernel Kernel
---@param node Node
---@param plan ReductionPlan
---@param width integer? of a line, in a chain of layers
---@return Kernel
function search.along(kernel, node, plan, width)
  local rule, terms, step = searches[node.combine], plan.terms, plan.step
  local round = math.min(CHAINS, S.high(terms) // step) * step
  local whole = terms - terms % round
  plan.tasks = loops.tasks(kernel, { "row", plan.rows })
  kernel.blocks = width and Kernel.blocks_of_lines(S.high(kernel.tasks) // width, width)
  -- A run may have too few terms for a first round, so its chains start with the identity.
  plan.is_fixed = not S.is_symbolic(terms)
  local second = plan.is_fixed and round or 0
  plan.round, plan.rounds = round, whole ~= second and loops.over("term", second, whole, round)
  plan.before = second - round
  plan.chains = list.map(list.range(0, round // step - 1), function(number)
    return { number = number, first = number * step, term = plan.rounds and plan.rounds.at + number * step }
  end)
  plan.others, plan.last, plan.distances =
    list.slice(plan.chains, 2), loops.last_vectors(terms, round, step), loops.halves(step)
  for _, chain in ipairs(plan.last) do
    chain.term = plan.is_fixed and index.least(chain.term, terms - step) or chain.term
    chain.start = chain.term - chain.number * step
  end
  plan.wins = terms ~= second and wins(rule, node.expr.dtype, true)
  plan.extreme, plan.tie = rule.extreme, rule.prefers_last and "max" or "min"
  plan.nowhere = rule.prefers_last and 0 or S.high(terms)
  plan.final = not plan.is_fixed and rule.prefers_last and index.of(terms - 1)
  return kernel:expand("reductions/search_along", plan)
end

---With vectors across the outputs, or with scalars.
---@param kernel Kernel
---@param node Node
---@param plan ReductionPlan
---@param width integer? of a line, in a chain of layers
---@return Kernel
function search.across(kernel, node, plan, width)
  local vector, extent, block = not kernel.obstacle, plan.extent, across(kernel, plan, WIDEST_BLOCK)
  local is_side_by_side = list.find(E.views(node.expr), function(source)
    return S.magnitude(source.strides[#node.output.shape]) == 1
  end) ~= nil
  plan.block = loops.vectors("column", extent, plan.step, plan.tasks.at.first, block)
  plan.rounds = is_side_by_side
    and S.high(plan.terms) > MOST_STREAMS
    and loops.over("term", 1, plan.terms, ROUND)
  plan.round_end = plan.rounds and index.least(plan.rounds.at + ROUND, plan.terms)
  plan.wins, plan.is_vector = wins(searches[node.combine], node.expr.dtype, vector), vector
  plan.result, plan.origin = vector and "vi" or "int64_t", vector and spell.broadcast(0, "int32") or 0
  local blocks = integers.ceil_div(S.high(extent), block)
  kernel.blocks = width
    and {
      count = kernel.tasks,
      tasks = 1,
      lines = function(task)
        local row, first = task // blocks * extent, task % blocks * block
        return (row + first) // width, (row + S.least(first + block, extent) - 1) // width
      end,
    }
  return kernel:expand("reductions/search_across", plan)
end

return search
