-- What is known of one number that a model computes from shapes, and of the result of an operation on such.
local E = require("ir.expr")
local S = require("ir.size")
local constants = require("ir.constants")
local dtypes = require("ir.dtypes")
local evaluate = require("ir.builder.evaluate")
local list = require("base.list")

---A number with no formula. A float may have one for each way of rounding it to a whole number.
---@alias Vague { low: number, high: number, floor: Size?, ceil: Size?, denominator: integer? }
---@alias Fact number|Symbolic|Vague

local facts = {}

local FLOAT32_WHOLE, LARGEST = 1 << 24, 1 << 52

---@param fact Fact
---@return boolean
local function is_size(fact)
  return math.type(fact) == "integer" or S.is_symbolic(fact)
end

---@param fact Fact
---@return boolean
function facts.is_vague(fact)
  return type(fact) == "table" and not S.is_symbolic(fact)
end

---@param fact Fact
---@return number low
---@return number high
local function range_of(fact)
  if facts.is_vague(fact) then
    return fact.low, fact.high
  elseif fact ~= fact then
    return -math.huge, math.huge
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

---@param a Size
---@param b Size
---@return Size? as C divides
local function truncated(a, b)
  return S.low(b) >= 1 and S.most(a, 0) // b - S.most(-a, 0) // b or nil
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
    -- That is how a remainder gets its divisor's sign.
    local chosen, divisor = S.choose(S.test(test), a, b), a - b
    if test ~= S.less(b, 0) or not (S.never_exceeds(-divisor, b) and S.less(b, divisor) == true) then
      return chosen
    end
    return type(divisor) == "number" and b % divisor or S.clamp(chosen, 0, divisor - 1)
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
      return truncated(a, b)
    end
    return S.low(b) > 0 and S.quotient(a, b) or nil
  end,
  rem = function(expr, a, b)
    local quotient = (S.low(a) >= 0 or dtypes[expr.dtype].kind ~= "float") and truncated(a, b)
    -- The clamp changes no value, but tells the bounds what a formula as the divisor hides.
    return quotient and S.clamp(a - quotient * b, S.low(a) < 0 and 1 - b or 0, b - 1) or nil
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
  local node = { kind = "map", output = result, expr = E.with_args(expr, operands) }
  evaluate.node(node)
  return plain(constants.values(result)[1])
end

-- Each rises or falls with an operand while the other stays, and so does its rounded result.
local MONOTONIC = list.matches("add sub mul div neg min max sqrt floor ceil round cast", "%S+")

---@param expr Expr
---@param args Fact[]
---@return Vague? from the results at the ends of the operands' ranges
local function by_corners(expr, args)
  local op, firsts, seconds = expr.op, { range_of(args[1]) }, { range_of(args[#args]) }
  local has_pole = op == "div" and seconds[1] <= 0 and seconds[2] >= 0 or op == "sqrt" and firsts[1] < 0
  -- Only a value that nothing bounds can be NaN.
  local is_finite = math.max(-firsts[1], firsts[2], -seconds[1], seconds[2]) <= LARGEST
  local may_wrap = dtypes[expr.dtype].kind ~= "float" and dtypes[expr.args[1].dtype].kind ~= "float"
  if has_pole or may_wrap or not (is_finite and list.index_of(MONOTONIC, op)) then
    return nil
  end
  local results = list.flat_map(firsts, function(first)
    return list.map(seconds, function(second)
      return of_numbers(expr, { first, args[2] and second })
    end)
  end)
  return { low = math.min(table.unpack(results)), high = math.max(table.unpack(results)) }
end

---Gives a size times a number, or such a fraction plus a whole number, its formulas for rounding.
---@param fact Vague the result's range
---@param expr Expr of floats
---@param a Fact
---@param b number
local function find_roundings(fact, expr, a, b)
  local op, is_power = expr.op, b > 0 and b == 2.0 ^ (math.log(b, 2) // 1)
  local divisor = is_size(a) and math.tointeger(op == "div" and b or op == "mul" and is_power and 1 / b or 0)
  local shift = not is_size(a)
    and a.denominator
    and math.tointeger(op == "add" and b or op == "sub" and -b or 0.5)
  local denominator = divisor or shift and a.denominator or 0
  -- Then no rounding error reaches the next whole number.
  local is_exact = denominator > 0
    and (math.max(-fact.low, fact.high) + math.abs(shift or 0) + 1) * denominator < FLOAT32_WHOLE / 2
  if is_exact then
    fact.floor = divisor and a // divisor or a.floor + shift
    fact.ceil, fact.denominator = divisor and (a + divisor - 1) // divisor or a.ceil + shift, denominator
  elseif is_size(a) and expr.dtype == "float32" and (op == "mul" or op == "div" and is_power) then
    fact.floor = S.scaled(a, op == "mul" and b or 1 / b)
  end
end

---@param expr Expr
---@param args Fact[] whose result has no formula
---@return Fact?
local function of_vague(expr, args)
  local op, a, b, is_float = expr.op, args[1], args[2], dtypes[expr.dtype].kind == "float"
  local low, high = range_of(op == "where" and args[3] or a)
  if expr.dtype == "uint64" then -- Lua reads its upper half as negative
    return nil
  elseif op == "where" or (op == "min" or op == "max") and not is_float then
    local other_low, other_high = range_of(b)
    return { low = (math[op] or math.min)(low, other_low), high = (math[op] or math.max)(high, other_high) }
  end
  local rounding = op == "cast" and not is_float and (low >= 0 and "floor" or high <= 0 and "ceil") or op
  local exact = (rounding == "floor" or rounding == "ceil") and not is_size(a) and a[rounding]
  local fact = not exact and by_corners(expr, args)
  if type(a) == "number" and (op == "add" or op == "mul") then
    a, b = b, a
  end
  if fact and type(b) == "number" then
    find_roundings(fact, expr, a, b)
  elseif fact and op == "cast" and expr.dtype == "float64" and not is_size(a) then
    return a
  end
  return exact or fact or nil
end

---@param expr Expr an operation
---@param args Fact[]
---@return Fact
function facts.of_operation(expr, args)
  local op, are_sizes = expr.op, list.all(args, is_size)
  if op == "where" and type(args[1]) == "number" then
    return args[args[1] == 1 and 2 or 3]
  elseif S.are_fixed(args) and op ~= "checked" then
    return of_numbers(expr, args)
  elseif op == "checked" and S.are_fixed(args) and args[1] >= -args[2] and args[1] < args[2] then
    return args[1] % args[2]
  elseif are_sizes and CHOICES[op] and expr.args[#args].dtype ~= "uint64" then
    return S.count(CHOICES[op](table.unpack(args)) --[[@as Test]])
  elseif are_sizes and ARITHMETIC[op] then
    local is_small = list.all(args, function(size)
      return S.low(size) >= -LARGEST and S.high(size) <= LARGEST
    end)
    local fits = is_small and (op ~= "mul" or S.magnitude(args[1]) * 1.0 * S.magnitude(args[2]) <= LARGEST)
    return stored(fits and ARITHMETIC[op](expr, table.unpack(args)) or of_vague(expr, args), expr.dtype)
  end
  local fact = of_vague(expr, args)
  return CHOICES[op] and fact or stored(fact, expr.dtype)
end

facts.is_size, facts.anything, facts.plain = is_size, anything, plain

return facts
