-- Sizes: the integers of shapes, strides and offsets. One is a plain integer, or a formula in symbols that
-- each run gives a value in a range. Formulas take + - * // % like integers, so the same code serves both.
--
-- `a == b` means equal in every run, and `a ~= b` only that this is not known. `<`, `<=` and math.min answer
-- where the ranges decide, and otherwise refuse the node: compute with `S.least` and `S.less` instead, or
-- plan with `S.high`. No bit of a result may depend on a bound.
local atoms = require("ir.size.atoms")
local bounds = require("ir.size.bounds")
local comparisons = require("ir.size.comparisons")
local errors = require("base.errors")
local integers = require("base.integers")
local list = require("base.list")
local polynomial = require("ir.size.polynomial")
local text = require("ir.size.text")

local Symbolic = polynomial.class --[[@as table]]
local low, high = bounds.low, bounds.high

---@class Sizes: SizeComparisons
local S = list.merge({}, comparisons)

S.low, S.high, S.key = low, high, atoms.key
S.text, S.in_c, S.with_macros, S.c_type = text.of, text.in_c, text.with_macros, text.c_type
S.quotient, S.atom = polynomial.quotient, polynomial.atom

---@param name string for people; two symbols may have the same
---@param least number
---@param most number
---@param value View? where a run finds it, unless the caller gives it
---@return Symbolic
function S.symbol(name, least, most, value)
  return atoms.new({ op = "symbol", args = {}, name = name, low = least, high = most, value = value })
end

---@param atom Atom
---@return Symbolic
function S.of(atom)
  return polynomial.product({ atom }) --[[@as Symbolic]]
end

---Says what a step of a plan is, for the C that works it out. The first name stands.
---@generic T
---@param name string
---@param size T
---@return T size
function S.called(name, size)
  local atom = polynomial.atom(size) or {}
  atom.label = atom.label or name
  return size
end

---@param value any
---@return boolean
function S.is_symbolic(value)
  return getmetatable(value) == Symbolic
end

---@param sizes Size[]
---@return boolean
function S.are_fixed(sizes)
  for place = 1, #sizes do
    if type(sizes[place]) ~= "number" then
      return false
    end
  end
  return true
end

---@param sizes Size[]
---@return integer[]
function S.bounds(sizes)
  return S.are_fixed(sizes) and sizes or list.map(sizes, high)
end

---@param size Size
---@return integer the most that it is from 0
function S.magnitude(size)
  return type(size) == "number" and math.abs(size) or math.max(-low(size), high(size))
end

---@param sizes Size[]
---@return Atom[] the symbols that they depend on, from the oldest
function S.symbols(sizes)
  local found, symbols = {}, {}
  for _, size in ipairs(sizes) do
    polynomial.symbols(size, found)
  end
  for symbol in pairs(found) do
    symbols[#symbols + 1] = symbol
  end
  list.sort_by(symbols, "id")
  return symbols
end

---@param sizes Size[]
---@return boolean whether one of them depends on the data
function S.has_extent(sizes)
  return list.find(S.symbols(sizes), function(symbol)
    return symbol.value
  end) ~= nil
end

---@param size Size
---@param what string such as "the kernel's size"
---@return integer the size, which the node cannot do without
function S.fixed(size, what)
  if type(size) == "table" then
    local dimension = not S.has_extent({ size }) and S.symbols({ size })[1].name or nil
    errors.blocker("extent", dimension, "%s must be fixed at build time, but is %s", what, size)
  end
  return size --[[@as integer]]
end

---@param size Size
---@param limit integer
---@return Size simpler
---@return integer limit that it is below just where the size is below the given one
function S.reduced(size, limit)
  local unit, constant = polynomial.unit_and_constant(size)
  if unit == 0 or math.abs(limit + 0.0) > 2 ^ 53 then
    return size, limit
  end
  return assert(S.quotient(size - constant, unit)), -((constant - limit) // unit)
end

---One form for equal quotients, so that a chain of strided layers keeps one division.
---@param size Symbolic
---@param divisor integer above 0
---@return Size
local function divide(size, divisor)
  local whole, rest = 0, 0 ---@type Size, Size
  local rises = false
  for _, term in ipairs(size.terms) do
    local times = term.factor // divisor
    rises = rises or term.atoms[1] and term.factor > 0 and term.factor % divisor ~= 0
    whole = whole + polynomial.product(term.atoms, times)
    rest = rest + polynomial.product(term.atoms, term.factor - times * divisor)
  end
  if type(rest) == "number" then
    return whole
  elseif not rises and high(size) < math.huge then -- so n + -n % 8, a padded length, is (n + 7) / 8 * 8
    return -((divisor - 1 - size) // divisor)
  end
  local unit, constant = polynomial.unit_and_constant(rest)
  local shared, inner = integers.common_divisor(unit, divisor), polynomial.atom(rest - constant)
  if shared > 1 then
    return whole + (S.quotient(rest - constant, shared) + constant // shared) // (divisor // shared)
  elseif
    inner
    and inner.op == "div"
    and type(inner.args[2]) == "number"
    and inner.args[2] < (1 << 31) // divisor
  then
    return whole + (inner.args[1] + constant * inner.args[2]) // (inner.args[2] * divisor)
  elseif low(rest) == -math.huge then
    S.fixed(size, "a size that is divided and has no bound")
  end
  local lift = math.max(0, -(low(rest) // divisor)) -- C rounds a negative quotient the other way
  rest = rest + lift * divisor
  local most = high(rest) < math.huge and high(rest) // divisor or math.huge
  return whole - lift + atoms.operation("div", { rest, divisor }, low(rest) // divisor, most)
end

local divided = polynomial.remembered(divide)

---Rounds down. With a divisor that is a formula, a negative dividend counts as 0 and a divisor below 1 as 1.
function Symbolic.__idiv(a, b)
  local exact = S.quotient(a, b)
  if exact then
    return exact
  elseif type(b) == "number" then
    return b > 0 and divided(a, b) or divided(-a, -b)
  end
  a, b = S.most(a, 0), S.most(b, 1)
  local least = math.max(high(b) < math.huge and low(a) // high(b) or 0, S.never_exceeds(b, a) and 1 or 0)
  return atoms.operation("div", { a, b }, least, high(a) < math.huge and high(a) // low(b) or math.huge)
end

function Symbolic.__mod(a, b)
  return a - a // b * b
end

-- With an expression or a view on the right, the result is an expression.
for event, apply in pairs({
  __add = polynomial.add,
  __mul = polynomial.multiply,
  __sub = function(a, b)
    return polynomial.add(a, b * -1)
  end,
  __div = function(a, b)
    S.fixed(S.is_symbolic(a) and a or b, "a size that it scales")
  end,
}) do
  Symbolic[event] = function(a, b)
    return (type(b) == "table" and not S.is_symbolic(b) and getmetatable(b)[event] or apply)(a, b)
  end
end

function Symbolic.__unm(size)
  return size * -1
end

function Symbolic.__tostring(size)
  return text.of(size)
end

function Symbolic.__concat(a, b)
  return tostring(a) .. tostring(b)
end

function Symbolic.__lt(a, b)
  local test = S.less(a, b)
  return type(test) == "table" and S.fixed(S.is_symbolic(a) and a or b, "one of its sizes") or test
end

function Symbolic.__le(a, b)
  return not Symbolic.__lt(b, a)
end

---Works a formula out in other terms, which take + and * with each other and with integers.
---@generic T
---@param size Size
---@param value_of fun(atom: Atom): T
---@return T|integer
function S.fold(size, value_of)
  local sum = 0
  for _, term in ipairs(polynomial.terms(size)) do
    sum = sum + list.product(list.map(term.atoms, value_of)) * term.factor
  end
  return sum
end

local REDONE = {
  div = function(a, b)
    return a // S.most(b, 1)
  end,
  choose = function(test, a, b)
    return S.choose(S.test(test), a, b)
  end,
}

---@param size Size
---@param values table<Atom, Size> for some of its atoms
---@return Size an integer, if all have one
function S.substitute(size, values)
  return S.fold(size, function(atom)
    if values[atom] or atom.op == "symbol" then
      return values[atom] or S.of(atom)
    end
    return S.count((REDONE[atom.op] or S[atom.op])(table.unpack(list.map(atom.args, function(arg)
      return S.substitute(arg, values)
    end))))
  end)
end

local checker ---@type (fun(test: Symbolic, fault: string?))?

---Broadcasting and reshaping are methods of views, which know no builder. So a lowering says here who takes
---the tests that only a run can decide. Keep the result in a `<close>` variable.
---@param take fun(test: Symbolic, fault: string?)
---@return table
function S.checking(take)
  local outer = checker
  checker = take
  return errors.finally(function()
    checker = outer
  end)
end

---Ends the runs in which a test fails, before the next node.
---@param test Test?
---@param fault string? what is wrong in those, for the comment in the C
---@return boolean whether any run can pass
function S.require(test, fault)
  if type(test) == "table" then
    assert(checker, "only a lowering may ask a run to check its sizes")(test, fault)
  end
  return test and true or false
end

---@param a Size
---@param b Size
---@param fault string?
---@return Size? the one to go on with, once a run has checked that they are equal; nil if they never are
function S.agreed(a, b, fault)
  local takes_second = type(b) == "number" or type(a) == "table" and high(b) < high(a)
  return S.require(S.equal(a, b), fault or "two axes that must match differ") and (takes_second and b or a)
    or nil
end

---The float32 product of a size and a factor, rounded down, as exporters and Resize compute it.
---@param size Size
---@param factor number a float32
---@return Size? nil if no fraction gives the same for the whole range
function S.scaled(size, factor)
  for denominator = 1, low(size) >= 0 and factor >= 0 and 1 << 12 or 0 do
    local numerator = math.tointeger((factor * denominator + 0.5) // 1)
    local excess = numerator and numerator > 0 and factor * denominator / numerator - 1 or 1
    -- Just below a whole product, rounding reaches it. No other product is near enough to a whole number.
    local is_near = excess >= -2 ^ -25 and excess <= 2 ^ -24
    if is_near and high(size) * 1.0 * numerator <= (excess == 0 and 1 << 24 or 1 << 22) then
      return size * numerator // denominator
    end
  end
  return nil
end

return S
