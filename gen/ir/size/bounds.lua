-- The least and the greatest value of a size. They decide comparisons and the room of buffers, so they see
-- through what plain intervals miss, such as n - n / 2, n - least(n, 4) and (height - 2) * (width - 2).
local integers = require("base.integers")
local list = require("base.list")
local polynomial = require("ir.size.polynomial")

local bounds = {}

-- Beyond this, floats no longer hold every integer, and a size counts as unbounded.
local LARGEST = 2.0 ^ 53
-- Looking into an atom may double the work.
local MOST_DEPTH, MOST_TERMS = 5, 12

---@param a number
---@param b number
---@return number where 0 times infinity is 0
local function times(a, b)
  return (a == 0 or b == 0) and 0.0 or (a + 0.0) * b
end

---@param size Symbolic
---@return number the least value if all its atoms were independent, even those of two terms
local function by_intervals(size)
  local total = 0.0
  for _, term in ipairs(size.terms) do
    local low, high = term.factor, term.factor
    for _, atom in ipairs(term.atoms) do
      local ends =
        { times(low, atom.low), times(low, atom.high), times(high, atom.low), times(high, atom.high) }
      low, high = math.min(table.unpack(ends)), math.max(table.unpack(ends))
    end
    total = math.abs(low) < LARGEST and total + low or -math.huge
  end
  return total
end

---@param size Symbolic of degree 1
---@return Atom? the newest that its ceiling may tell more of, or that depends on a symbol of another term
local function entangled(size)
  for place = #size.terms, 1, -1 do
    local atom = size.terms[place].atoms[1]
    local op = atom and atom.op
    if atom and atom.ceiling and size.terms[place].factor < 0 then
      return atom
    elseif op == "least" or op == "most" or op == "div" and type(atom.args[2]) == "number" then
      for symbol in pairs(polynomial.symbols(select(2, polynomial.split(size, atom)), {})) do
        if atom.symbols[symbol] then
          return atom
        end
      end
    end
  end
  return nil
end

local lowest

---A product is least at one end of a factor's range, if the other factor keeps its sign.
---@param size Symbolic of a higher degree
---@param depth integer
---@return number
local function by_ends(size, depth)
  local atom = size.terms[1].atoms[1]
  local slope, rest = polynomial.split(size, atom)
  if lowest(slope * -1, depth) >= 0 then
    return lowest(slope * atom.high + rest, depth)
  end
  return lowest(slope * atom.low + rest, depth)
    + times(atom.high - atom.low, math.min(lowest(slope, depth), 0))
end

---@param size Symbolic
---@param atom Atom
---@param depth integer
---@return number
local function by_operands(size, atom, depth)
  local factor, rest = polynomial.split(size, atom)
  local first, second = atom.args[1], atom.args[2]
  if atom.ceiling then
    return lowest(rest + factor * atom.ceiling, depth)
  elseif atom.op == "div" then
    local scaled = rest * second + factor * (factor > 0 and first - second + 1 or first)
    return math.ceil(lowest(scaled, depth) / second)
  end
  local pick = (atom.op == "least") == (factor > 0) and math.min or math.max
  return pick(lowest(rest + factor * first, depth), lowest(rest + factor * second, depth))
end

---A quotient times its divisor is at most the dividend, as where a Reshape has a -1 beside a formula.
---@param size Symbolic of a higher degree
---@param depth integer
---@return number
local function by_dividend(size, depth)
  for _, atom in ipairs(depth < MOST_DEPTH and size.terms[1].atoms or {}) do
    local divisor = atom.op == "div" and atom.args[2]
    if type(divisor) == "table" then
      local guard = polynomial.atom(divisor)
      divisor = guard and guard.op == "most" and guard.args[2] == 1 and guard.args[1] or divisor
      local unit, slope, rest = math.abs(divisor.terms[1].factor), polynomial.split(size, atom)
      local times_divisor = polynomial.quotient(slope * unit, divisor)
      if times_divisor and lowest(times_divisor * -1, depth + 1) >= 0 then
        return math.ceil(lowest(rest * unit + times_divisor * atom.args[1], depth + 1) / unit)
      end
    end
  end
  return -math.huge
end

---An area is a formula in the height times one in the width, whose ends are tighter than those of its terms.
---@param size Symbolic of a higher degree
---@return number
local function by_factors(size)
  local symbols, unit, leading = size.terms[1].atoms[1].symbols, 0, nil
  local factor = 0 ---@type Size
  for _, term in ipairs(size.terms) do
    local own = list.filter(term.atoms, function(atom)
      return symbols[next(atom.symbols)] and not next(atom.symbols, (next(atom.symbols)))
    end)
    local others = polynomial.product(list.without(term.atoms, own))
    leading = leading or others
    if others == leading then
      factor, unit = factor + polynomial.product(own, term.factor), integers.common_divisor(unit, term.factor)
    end
  end
  factor = polynomial.quotient(factor, unit) --[[@as Size]]
  local other = type(factor) == "table" and polynomial.quotient(size, factor)
  if type(other) ~= "table" then
    return -math.huge
  end
  local low, high = bounds.low(other), bounds.high(other)
  local first, last = bounds.low(factor), bounds.high(factor)
  return math.min(times(low, first), times(low, last), times(high, first), times(high, last))
end

---@param size Size
---@param depth integer of the atoms that have been looked into
---@return number
function lowest(size, depth)
  if type(size) == "number" then
    return size
  end
  ---@cast size Symbolic
  local plain = by_intervals(size)
  if plain > -math.huge and size.terms[1].atoms[2] then
    plain = math.max(plain, by_dividend(size, depth), size.terms[2] and by_factors(size) or plain)
  end
  if plain == -math.huge or not size.terms[2] or size.terms[MOST_TERMS + 1] then
    return plain
  elseif size.terms[1].atoms[2] then
    local is_bounded = list.all(size.terms[1].atoms, function(atom)
      return atom.high - atom.low < LARGEST
    end)
    return is_bounded and math.max(plain, by_ends(size, depth)) or plain
  end
  local atom = depth < MOST_DEPTH and entangled(size)
  return atom and math.max(plain, by_operands(size, atom, depth + 1)) or plain
end

---@param size Size
---@return integer which is -math.huge where nothing bounds it
function bounds.low(size)
  if type(size) == "number" then
    return size
  elseif not size.lowest then
    local low = lowest(size, 0)
    size.lowest = math.abs(low) < LARGEST and math.tointeger(low) or -math.huge
  end
  return size.lowest --[[@as integer]]
end

---@param size Size
---@return integer which is math.huge where nothing bounds it
function bounds.high(size)
  if type(size) == "number" then
    return size
  end
  size.highest = size.highest or -bounds.low(size * -1)
  return size.highest --[[@as integer]]
end

return bounds
