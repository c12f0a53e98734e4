-- The loops of a reduce that searches for a position. In one pass, each lane keeps its best term and where
-- that was. kernels/reduce.lua chooses the direction of the vectors, and writes the terms and the epilogue.
local E = require("ir.expr")
local Formula = require("kernels.text.formula")
local Kernel = require("kernels.kernel")
local dtypes = require("ir.dtypes")
local integers = require("base.integers")
local list = require("base.list")
local searches = require("ir.expr.searches")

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
---@return string a C condition: `value`, which comes later, replaces `best`
local function wins(rule, dtype, vector)
  local function apply(op, type, ...)
    return Formula.primitive(op, type, { ... }, vector)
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

---@param kernel Kernel
---@param node Node
---@param width integer? of a line, in a chain of layers
---@param along boolean whether vectors run along the terms
---@param values table<string, any> what every reduction's template gets
---@return Kernel
function search.expand(kernel, node, width, along, values)
  local rule, dtype, vector = searches[node.combine], node.expr.dtype, not kernel.obstacle
  local terms, columns, rank = values.terms, values.columns, #node.output.shape
  values.wins, values.vector, values.rule = wins(rule, dtype, vector), vector, rule
  kernel.method = ("one pass over %d terms, %s"):format(
    terms,
    along and "vectors along the terms" or "across the outputs"
  )
  if along then
    kernel.tasks, values.chains = node.output:count(), math.min(CHAINS, terms // values.step)
    kernel.blocks = width and Kernel.blocks_of_lines(kernel.tasks // width, width)
    return kernel:expand("reductions/search_along", values)
  end
  local is_side_by_side = list.find(E.views(node.expr), function(source)
    return math.abs(source.strides[rank]) == 1
  end)
  values.round = is_side_by_side and terms > MOST_STREAMS and ROUND or false
  -- Two blocks at least, so that two threads can share one row.
  values.block = math.min(WIDEST_BLOCK, integers.round_up(integers.ceil_div(columns, 2), vector and 16 or 1))
  values.tasks = { node.output:count() // columns, integers.ceil_div(columns, values.block) }
  kernel.tasks = list.product(values.tasks)
  kernel.blocks = width
    and {
      count = kernel.tasks,
      tasks = 1,
      lines = function(task)
        local row, first = task // values.tasks[2], task % values.tasks[2] * values.block
        return (row * columns + first) // width,
          (row * columns + math.min(first + values.block, columns) - 1) // width
      end,
    }
  return kernel:expand("reductions/search_across", values)
end

return search
