-- Runs core nodes on constants at build time, with the bits that their kernels would give.
-- Every kind becomes one or a few walks of "store this expression there", which the host performs.
local E = require("ir.expr")
local S = require("ir.size")
local constants = require("ir.constants")
local dtypes = require("ir.dtypes")
local errors = require("base.errors")
local evaluator = require("evaluator")
local graph = require("ir.graph")
local list = require("base.list")
local searches = require("ir.expr.searches")
local tensor = require("ir.tensor")
local view = require("ir.view")

local evaluate = {}

---@param expr Expr
---@param numbers table<Expr, integer>
---@return EvaluatorStep
local function step_of(expr, numbers)
  local step = expr.view and constants.place(expr.view) or {}
  list.extend(step, list.pick(numbers, expr.args))
  step.dtype, step.value = dtypes[E.stored_dtype(expr)].plain, expr.value
  step.from = expr.args[1] and dtypes[expr.from or expr.args[#expr.args].dtype].plain
  if expr.view then
    step.kind = expr.view.tensor == tensor.index and "index" or "load"
  elseif expr.op == "const" or expr.op == "cast" or expr.op == "bitcast" then
    step.kind = expr.op
  elseif expr.op == "narrow" then
    step.kind = "cast"
  else
    step.kind, step.primitive = "apply", expr.op
  end
  return step
end

---@param steps EvaluatorStep[] to extend with those that store a value
---@param output View
---@param value Expr
---@param address Expr?
---@return EvaluatorStep[] steps
function evaluate.add_steps(steps, output, value, address)
  local numbers = {}
  for _, expr in ipairs(list.join(E.walk(value), address and E.walk(address) or {})) do
    if not numbers[expr] then
      steps[#steps + 1] = step_of(expr, numbers)
      numbers[expr] = #steps
    end
  end
  local last = constants.place(output)
  last.kind, last.dtype = "store", dtypes[output.dtype].plain
  last[1], last[2] = numbers[address] or 0, numbers[value]
  steps[#steps + 1] = last
  return steps
end

---Elements are done one after another, so an expression may read what earlier ones stored.
---@param output View
---@param value Expr
---@param address Expr?
local function store(output, value, address)
  if value.op == "load" and value.view.dtype == output.dtype and value.view.tensor.data and not address then
    return constants.copy(output, value.view)
  elseif not evaluator.run(output.shape, evaluate.add_steps({}, output, value, address)) then
    errors.misfit("a constant index is out of range; correct the indices in the model")
  end
end

---@param node Node
---@param shape integer[]
---@return View filled with the value that the node's combination starts from
local function start_values(node, shape)
  local dtype = node.expr.dtype
  local values = constants.new("partial", dtype, shape)
  store(values, E.const(dtype, graph.identity(node.combine, dtypes[dtype])))
  return values
end

---@param node Node
---@param result View
local function finish(node, result)
  store(node.output, E.replace(node.epilogue, E.result(result.dtype), E.load(result)))
end

---@param output View
---@param combine string?
---@param value Expr
---@param address Expr
local function store_at(output, combine, value, address)
  if combine then
    value = E[combine](E.gather(output, address), value)
  end
  store(output, value, address)
end

---@type table<string, fun(node: Node)>
local evaluators = {}

function evaluators.map(node)
  store(node.output, node.expr)
end

function evaluators.scatter(node)
  store_at(node.output, node.combine, node.expr, node.address)
end

function evaluators.reduce(node)
  local kept, last = node.output.shape, #node.output.shape + 1
  local reduced = list.slice(node.shape, last)
  local count = graph.partial_count(node)
  local partials = start_values(node, list.join(kept, { count }))
  local term = E.load(view.dense(tensor.index, reduced):broadcast(node.shape))
  local first = partials:select(last, 0):align(1, #node.shape):broadcast(node.shape)
  store_at(first, node.combine, node.expr, E.rem(term, count))
  while count > 1 do
    count = count // 2
    local low = partials:slice(last, 0, count)
    store(low, E[node.combine](low, partials:slice(last, count, count)))
  end
  finish(node, partials:select(last, 0))
end

function evaluators.scan(node)
  local shape = node.output.shape
  local last, length = #shape, shape[#shape]
  local running = start_values(node, list.with(shape, last, length + 1))
  store(running:slice(last, 1, length), E[node.combine](running:slice(last, 0, length), node.expr))
  store(node.output, E.load(running:slice(last, 1, length)))
end

function evaluators.matmul(node)
  local rank, depth = #node.output.shape, node.input.shape[#node.input.shape]
  local sums = constants.new("sums", "float32", node.output.shape)
  local each_term = sums:insert_axis(rank, depth)
  local a = node.input:insert_axis(rank + 1):broadcast(each_term.shape)
  local b = node.weights:insert_axis(rank - 1):broadcast(each_term.shape)
  store(each_term, E.fma(a, b, each_term))
  finish(node, sums)
end

---@param node Node
---@return number? element operations; nil for a node that always runs as a kernel
function evaluate.work(node)
  if not evaluators[node.kind] or searches[node.combine] or not S.are_fixed(graph.sizes(node)) then
    return nil
  elseif node.kind == "matmul" then
    return S.high(node.output:count()) * 1.0 * S.high(graph.terms(node))
  end
  return list.product(node.shape or node.output.shape) * 1.0 * #E.walk(node.expr)
end

---@param node Node whose tensors all have data
function evaluate.node(node)
  evaluators[node.kind](node)
end

return evaluate
