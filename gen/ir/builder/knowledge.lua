-- What is known of small tensors that a model computes from shapes. It runs their nodes element by element on
-- sizes, as the evaluator does on numbers, so no operator needs a rule of its own.
local E = require("ir.expr")
local S = require("ir.size")
local constants = require("ir.constants")
local dtypes = require("ir.dtypes")
local evaluate = require("ir.builder.evaluate")
local graph = require("ir.graph")
local list = require("base.list")
local tensor = require("ir.tensor")
local view = require("ir.view")

---A number with no formula. A float may have one for each way of rounding it to a whole number.
---@alias Vague { low: number, high: number, floor: Size?, ceil: Size? }
---@alias Fact number|Symbolic|Vague

---@class Knowledge
---@field nodes Node[]? that fill a small tensor
---@field follows_sizes boolean? some of their operands do
---@field is_exact boolean? every fact is a size that a run has at hand
---@field facts table<integer|string, Fact> by offset

local knowledge = { MOST_ELEMENTS = 64 }

local FLOAT32_WHOLE, LARGEST = 1 << 24, 1 << 52

---@param fact Fact
---@return boolean
local function is_size(fact)
  return math.type(fact) == "integer" or S.is_symbolic(fact)
end

---@param fact Fact
---@return number low
---@return number high
local function range_of(fact)
  if type(fact) == "table" and not S.is_symbolic(fact) then
    return fact.low, fact.high
  end
  return S.low(fact), S.high(fact)
end

---@param dtype string
---@return Vague
local function anything(dtype)
  local type = dtypes[dtype]
  local is_wide = type.kind == "float" or type.bytes == 8
  return {
    low = is_wide and type.kind ~= "uint" and -math.huge or type.lowest,
    high = is_wide and math.huge or type.highest,
  }
end

---@param fact Fact? an exact result
---@param dtype string
---@return Fact what is known once it is rounded or wrapped to the type
local function stored(fact, dtype)
  local whole, is_float = anything(dtype), dtypes[dtype].kind == "float"
  local low, high = range_of(fact or whole)
  local most = dtype == "float32" and FLOAT32_WHOLE or is_float and dtype ~= "float64" and 0 or LARGEST
  return low >= math.max(whole.low, -most) and high <= math.min(whole.high, most) and fact or whole
end

---@param value number
---@return number an integer if it is a whole number
local function plain(value)
  return math.abs(value) <= LARGEST and 1 / value ~= -math.huge and math.tointeger(value) or value
end

---@param op "mul"|"div"
---@param dtype string a float type
---@param size Size
---@param number number
---@return Vague?
local function fraction(op, dtype, size, number)
  if not (number > 0 and S.low(size) >= 0 and number < math.huge) then
    return nil
  end
  local factor = op == "mul" and number or 1 / number
  local fact = { low = math.max(S.low(size) * factor // 1 - 1, 0), high = S.high(size) * factor // 1 + 1 }
  local inverse = op == "div" and number or select(2, math.modf(math.log(number, 2))) == 0 and 1 / number
  local divisor = inverse and inverse <= FLOAT32_WHOLE and math.tointeger(inverse)
  if divisor and S.high(size) + divisor < FLOAT32_WHOLE then
    fact.floor, fact.ceil = size // divisor, (size + divisor - 1) // divisor
  elseif op == "mul" and dtype == "float32" then
    fact.floor = S.scaled(size, number)
  end
  return fact
end

---@param a Size
---@param b Size
---@return boolean whether C's division rounds down
local function are_natural(a, b)
  return S.low(a) >= 0 and S.low(b) >= 1
end

-- On whole numbers of any type. These cannot leave the range of their operands.
---@type table<string, fun(...: Size): Size|Test>
local CHOICES = {
  min = S.least,
  max = S.most,
  lt = S.less,
  le = S.at_most,
  eq = S.equal,
  where = function(test, a, b)
    return S.choose(S.test(test), a, b)
  end,
}

---@type table<string, fun(expr: Expr, ...: Size): Fact?>
local ARITHMETIC = {
  add = function(_, a, b)
    return a + b
  end,
  sub = function(_, a, b)
    return a - b
  end,
  mul = function(_, a, b)
    return a * b
  end,
  neg = function(_, a)
    return -a
  end,
  abs = function(_, a)
    return S.most(a, -a)
  end,
  div = function(expr, a, b)
    if dtypes[expr.dtype].kind ~= "float" then
      return are_natural(a, b) and a // b
        or type(b) == "number" and b > 0 and S.most(a, 0) // b - S.most(-a, 0) // b
        or nil
    end
    return S.low(b) > 0 and S.quotient(a, b)
      or type(b) == "number" and fraction("div", expr.dtype, a, b)
      or nil
  end,
  rem = function(_, a, b)
    return are_natural(a, b) and a % b or nil
  end,
  band = function(expr, a, b)
    return expr.dtype == "bool" and S.least(a, b) or nil
  end,
  bor = function(expr, a, b)
    return expr.dtype == "bool" and S.most(a, b) or nil
  end,
  bnot = function(expr, a)
    return expr.dtype == "bool" and 1 - a or nil
  end,
}
for _, op in ipairs({ "floor", "ceil", "round", "cast", "sticky" }) do
  ARITHMETIC[op] = function(expr, a)
    return (op ~= "sticky" or S.magnitude(a) <= FLOAT32_WHOLE) and stored(a, expr.dtype) or nil
  end
end

---@param expr Expr
---@param args number[]
---@return number
local function of_numbers(expr, args)
  local result = constants.new("value", expr.dtype, {})
  local operands = list.map(args, function(value, place)
    return E.const(expr.args[place].dtype, value)
  end)
  evaluate.node({ kind = "map", sources = {}, output = result, expr = E.with_args(expr, operands) })
  return plain(constants.values(result)[1])
end

---@param expr Expr
---@param args Fact[] not all whole numbers with formulas
---@return Fact?
local function of_vague(expr, args)
  local op, a, b = expr.op, args[1], args[2]
  local low, high = range_of(a)
  local to_integer = op == "cast" and dtypes[expr.dtype].kind ~= "float"
  if op == "mul" or op == "div" then
    local size, number = is_size(a) and a, b
    if op == "mul" and not size then
      size, number = is_size(b) and b, a
    end
    return size and type(number) == "number" and fraction(op, expr.dtype, size, number) or nil
  elseif op == "floor" or op == "ceil" or op == "round" or op == "cast" then
    local exact = type(a) == "table" and a[to_integer and low >= 0 and "floor" or op]
    -- NaN becomes 0, and only a value that nothing bounds can be NaN.
    return exact or low > -math.huge and high < math.huge and { low = low // 1, high = -(-high // 1) } or nil
  elseif (op == "min" or op == "max") and dtypes[expr.dtype].kind ~= "float" then
    local other_low, other_high = range_of(b)
    return { low = math[op](low, other_low), high = math[op](high, other_high) }
  end
  return nil
end

---@param expr Expr an operation
---@param args Fact[]
---@return Fact
local function of_operation(expr, args)
  local op, are_sizes = expr.op, list.all(args, is_size)
  if op == "where" and type(args[1]) == "number" then
    return args[args[1] == 1 and 2 or 3]
  elseif S.are_fixed(args) and op ~= "checked" then
    return of_numbers(expr, args)
  elseif op == "checked" and S.are_fixed(args) and args[1] >= -args[2] and args[1] < args[2] then
    return args[1] % args[2]
  elseif are_sizes and CHOICES[op] and expr.args[#args].dtype ~= "uint64" then
    return S.count(CHOICES[op](table.unpack(args)))
  elseif are_sizes and ARITHMETIC[op] then
    local is_small = list.all(args, function(size)
      return S.low(size) >= -LARGEST and S.high(size) <= LARGEST
    end)
    local fits = is_small and (op ~= "mul" or S.magnitude(args[1]) * 1.0 * S.magnitude(args[2]) <= LARGEST)
    return stored(fits and ARITHMETIC[op](expr, table.unpack(args)) or nil, expr.dtype)
  end
  local fact = of_vague(expr, args)
  return (op == "min" or op == "max") and fact or stored(fact, expr.dtype)
end

---@param shape integer[]
---@return integer[][] the coordinates of each element, in row-major order
local function positions(shape)
  return list.map(list.range(0, list.product(shape) - 1), function(number)
    return list.map(shape, function(size, axis)
      return number // list.product(shape, axis + 1) % size
    end)
  end)
end

---@param source View
---@param position integer[]
---@return Size
local function offset_of(source, position)
  local offset = source.offset
  for axis, stride in ipairs(source.strides) do
    offset = offset + position[axis] * stride
  end
  return offset
end

local element

---@param root Expr
---@param position integer[]
---@return Fact
local function of_expression(root, position)
  local facts = {}
  for _, expr in ipairs(E.walk(root)) do
    local args = list.pick(facts, expr.args)
    facts[expr] = expr.size
      or expr.value and plain(expr.value)
      or expr.view and type(args[1]) == "table" and anything(expr.dtype) -- no run has checked that position
      or expr.view and element(expr.view.tensor, offset_of(expr.view, position) + (args[1] or 0))
      or of_operation(expr, args)
  end
  return facts[root]
end

---@param node Node a map, a reduce or a scatter
---@param facts table<integer|string, Fact> takes what it stores
---@return boolean whether it is known where it stores
local function run(node, facts)
  local output, dtype = node.output, node.expr.dtype
  local combine = node.combine and E[node.combine](node.expr, node.expr)
  local seen = {}
  for _, position in ipairs(positions(node.shape or output.shape)) do
    local address = node.address and of_expression(node.address, position) or 0
    if type(address) ~= "number" then
      return false
    end
    local offset, fact = offset_of(output, position) + address, of_expression(node.expr, position)
    if combine and (node.kind == "scatter" or seen[offset]) then
      -- Only whole numbers add up to the same in any order.
      local are_whole = is_size(facts[offset]) and is_size(fact) and dtypes[dtype].kind ~= "float"
      local is_extreme = node.combine == "min" or node.combine == "max"
      fact = (are_whole or is_extreme) and of_operation(combine, { facts[offset], fact }) or anything(dtype)
    end
    facts[offset], seen[offset] = dtype == output.dtype and fact or anything(output.dtype), true
  end
  return true
end

---@param owner Tensor
---@param offset Size
---@return Fact a symbol of its own, for an integer that has no formula and never changes
function element(owner, offset)
  local place = view.new(owner, {}, {}, offset)
  if owner == tensor.index then
    return offset
  elseif place:is_constant() then
    return plain(constants.values(place)[1])
  elseif tensor.root(owner).is_variable then
    return anything(owner.dtype)
  end
  local known, key = owner.knowledge or { facts = {} }, S.key(offset)
  local nodes = known.nodes
  owner.knowledge, known.nodes = known, nil
  for _, node in ipairs(nodes or {}) do
    if not run(node, known.facts) then
      known.facts = {}
      break
    end
  end
  local fact = known.facts[key] or anything(owner.dtype)
  if type(fact) == "table" and not is_size(fact) and dtypes[owner.dtype].kind ~= "float" then
    fact = S.symbol(owner.name, plain(fact.low), plain(fact.high), place)
  end
  known.facts[key] = fact
  return fact
end

---@param source View small, and of a fixed shape
---@return Fact[] in row-major order
function knowledge.of(source)
  return list.map(positions(source.shape), function(position)
    return element(source.tensor, offset_of(source, position))
  end)
end

---@param source View
---@return boolean
function knowledge.follows_sizes(source)
  local known = source.tensor.knowledge
  return known and known.follows_sizes or source.tensor == tensor.index and source.is_symbolic
end

---Remembers how a new tensor is filled, if it could hold a shape. Nothing is worked out unless asked for.
---@param result View
---@param nodes Node[]
function knowledge.note(result, nodes)
  local count, follows, is_pure = result.tensor.size, false, true
  if type(count) ~= "number" or count > knowledge.MOST_ELEMENTS then
    return
  end
  for _, node in ipairs(nodes) do
    local shape = node.shape or node.output.shape
    local is_plain = node.kind == "map" or node.kind == "scatter" or node.kind == "reduce" and E[node.combine]
    if
      not (is_plain and S.are_fixed(shape))
      or node.output.is_symbolic
      or list.product(shape) > knowledge.MOST_ELEMENTS
    then
      return
    end
    follows = follows or E.sizes(node.expr)[1] ~= nil
    for _, source in ipairs(graph.reads(node)) do
      local is_followed = knowledge.follows_sizes(source)
      follows, is_pure = follows or is_followed, is_pure and (is_followed or source:is_constant())
    end
  end
  if is_pure or dtypes[result.dtype].kind ~= "float" then
    result.tensor.knowledge = { nodes = nodes, follows_sizes = follows, facts = {} }
  end
end

return knowledge
