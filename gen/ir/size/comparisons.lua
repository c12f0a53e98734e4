-- Compares sizes and chooses among them, at build time where their ranges decide. ir.size has all of these.
local atoms = require("ir.size.atoms")
local bounds = require("ir.size.bounds")
local list = require("base.list")
local polynomial = require("ir.size.polynomial")

---A boolean where the ranges decide it, or else a size that is 1 or 0. As a Lua condition it means "perhaps".
---@alias Test boolean|Symbolic

local low, high = bounds.low, bounds.high

---@class SizeComparisons
local S = {}

---@param a Size
---@param b Size
---@return boolean whether a <= b in every run
function S.never_exceeds(a, b)
  -- A difference from one of int64's extremes would wrap.
  return high(a) <= low(b) or type(a) == "table" and type(b) == "table" and low(b - a) >= 0
end

---@param op "less"|"equal"
---@param a Size
---@param b Size
---@return Test with no term on both sides, and none negative
local function comparison(op, a, b)
  if type(a) == "table" and type(b) == "table" then
    local sides = { [true] = {}, [false] = {} }
    for _, term in ipairs(polynomial.terms(b - a)) do
      table.insert(sides[term.factor > 0], term)
    end
    a, b = -polynomial.sum(sides[false]), polynomial.sum(sides[true])
  end
  local is_swapped = op == "equal" and (type(a) == "number" or type(b) == "table" and b.id < a.id)
  return atoms.operation(op, is_swapped and { b, a } or { a, b }, 0, 1) --[[@as Symbolic]]
end

---@param a Size
---@param b Size
---@return Test
function S.less(a, b)
  local is_below = high(a) < low(b) or type(a) == "table" and type(b) == "table" and low(b - a) > 0
  return is_below or not S.never_exceeds(b, a) and comparison("less", a, b)
end

---@param a Size
---@param b Size
---@return Test
function S.at_most(a, b)
  return S.negated(S.less(b, a))
end

---@param a Size
---@param b Size
---@return Test
function S.equal(a, b)
  if a == b or S.less(a, b) == true or S.less(b, a) == true then
    return a == b
  end
  local unit, constant = polynomial.unit_and_constant(a - b)
  return S.never_exceeds(a, b) and S.never_exceeds(b, a) or constant % unit == 0 and comparison("equal", a, b)
end

---@param test Test|Size
---@return Size 1 where it holds, and 0 elsewhere
function S.count(test)
  return test == true and 1 or test --[[@as Size]] or 0
end

---@param size Size that is 1 or 0
---@return Test
function S.test(size)
  return size == 1 or size ~= 0 and size --[[@as Symbolic]]
end

---@param test Test
---@return Test
function S.negated(test)
  return S.test(1 - S.count(test))
end

---@param ... Test
---@return Test
function S.all(...)
  local product = 1 ---@type Size
  for _, test in ipairs(list.unique(list.map({ ... }, S.count))) do
    product = S.least(product, test)
  end
  return S.test(product)
end

---@param ... Test
---@return Test
function S.any(...)
  local sum = 0 ---@type Size
  for _, test in ipairs(list.map({ ... }, S.count)) do
    sum = S.most(sum, test)
  end
  return S.test(sum)
end

---@param test Test
---@param a Size
---@param b Size
---@return Size
function S.choose(test, a, b)
  if type(test) == "boolean" or a == b then
    return test and a or b
  elseif polynomial.atom(1 - test) then -- clang warns of `1 - (x < y) ? a : b`
    return S.choose(S.negated(test), b, a)
  end
  return atoms.operation("choose", { test, a, b }, math.min(low(a), low(b)), math.max(high(a), high(b)))
end

---@param op "least"|"most"
---@param pick fun(a: number, b: number): number
---@return fun(a: Size, b: Size): Size
local function extreme(op, pick)
  return function(a, b)
    if type(a) == "number" and type(b) == "number" then
      return pick(a, b) --[[@as integer]]
    elseif type(a) == "number" or type(b) == "table" and b.id < a.id then
      a, b = b, a
    end
    local smaller, larger = S.never_exceeds(a, b), S.never_exceeds(b, a)
    return (op == "least" and smaller or op == "most" and larger) and a
      or (smaller or larger) and b
      or atoms.operation(op, { a, b }, pick(low(a), low(b)), pick(high(a), high(b)))
  end
end

S.least, S.most = extreme("least", math.min), extreme("most", math.max)

---@param size Size
---@param least Size
---@param most Size
---@return Size
function S.clamp(size, least, most)
  return S.least(S.most(size, least), most)
end

return S
