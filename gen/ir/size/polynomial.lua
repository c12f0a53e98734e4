-- Sizes that a run chooses, as polynomials with integer factors. They are shared, so equal ones are the same
-- table, and one without a variable is a plain integer.
local integers = require("base.integers")
local list = require("base.list")

---What a polynomial cannot look into: a symbol, or an operation that is not a sum or a product.
---@class Atom
---@field id integer orders atoms; never part of the output
---@field op "symbol"|"div"|"least"|"most"|"less"|"equal"|"choose"
---@field args Size[]
---@field low number an integer, or infinite
---@field high number
---@field symbols table<Atom, true> all that it depends on
---@field name string? of a symbol
---@field label string? of an operation; see S.called
---@field value View? of a symbol that depends on the data: the integer that a `measure` node reads
---@field ceiling Size? that such a symbol never exceeds, as a count does not its mask's length

---@alias Term { atoms: Atom[], factor: integer, key: string }

---@class Symbolic
---@field id string tells sizes apart in keys; never part of the output
---@field terms Term[] from the highest degree to the constant
---@field lowest number? once it is worked out, like the next
---@field highest number?
---@operator add(Size): Size
---@operator sub(Size): Size
---@operator mul(Size): Size
---@operator idiv(Size): Size
---@operator mod(Size): Size
---@operator unm: Size
local Symbolic = {}

---@alias Size integer|Symbolic

local polynomial = { class = Symbolic }

local known, last_id = {}, 0

---@param atoms Atom[] in order
---@param factor integer
---@return Term
local function term_of(atoms, factor)
  return { atoms = atoms, factor = factor, key = table.concat(list.field(atoms, "id"), "*") }
end

---An order that multiplying both sides keeps, as long division needs.
---@param first Term
---@param second Term
---@return boolean
local function precedes(first, second)
  if #first.atoms ~= #second.atoms then
    return #first.atoms > #second.atoms
  end
  for place, atom in ipairs(first.atoms) do
    if atom ~= second.atoms[place] then
      return atom.id < second.atoms[place].id
    end
  end
  return false
end

---@param terms Term[] in any order, perhaps with the same atoms
---@return Size
function polynomial.sum(terms)
  local merged, keys = {}, {}
  for _, alike in
    ipairs(list.grouped(terms, function(term)
      return term.key
    end))
  do
    local factor = 0
    for _, term in ipairs(alike) do
      factor = factor + term.factor
    end
    merged[#merged + 1] = factor ~= 0 and { atoms = alike[1].atoms, factor = factor, key = alike[1].key }
      or nil
  end
  table.sort(merged, precedes)
  if not (merged[1] and merged[1].atoms[1]) then
    return merged[1] and merged[1].factor or 0
  end
  for place, term in ipairs(merged) do
    keys[place] = term.factor .. ":" .. term.key
  end
  local key = table.concat(keys, " ")
  if not known[key] then
    last_id = last_id + 1
    known[key] = setmetatable({ id = "s" .. last_id, terms = merged }, Symbolic)
  end
  return known[key]
end

---@param size Size
---@return Term[]
function polynomial.terms(size)
  return type(size) == "table" and size.terms
    or size == 0 and {}
    or { term_of({}, assert(math.tointeger(size), "a size is a whole number")) }
end

---@param atoms Atom[] in order
---@param factor integer?
---@return Size
function polynomial.product(atoms, factor)
  return polynomial.sum({ term_of(atoms, factor or 1) })
end

---@param size Size
---@return Atom? if the size is nothing more
function polynomial.atom(size)
  local term = type(size) == "table" and not size.terms[2] and size.terms[1]
  return term and term.factor == 1 and not term.atoms[2] and term.atoms[1] or nil
end

---@param a Size
---@param b Size
---@return Size
function polynomial.add(a, b)
  return a == 0 and b or b == 0 and a or polynomial.sum(list.join(polynomial.terms(a), polynomial.terms(b)))
end

---@param a Size
---@param b Size
---@return Size
function polynomial.multiply(a, b)
  if a == 1 or b == 1 then
    return a == 1 and b or a
  end
  local terms = {}
  for _, left in ipairs(polynomial.terms(a)) do
    for _, right in ipairs(polynomial.terms(b)) do
      local atoms = list.join(left.atoms, right.atoms)
      list.sort_by(atoms, "id")
      terms[#terms + 1] = term_of(atoms, left.factor * right.factor)
    end
  end
  return polynomial.sum(terms)
end

---@param term Term
---@param divisor Term
---@return Size?
local function term_quotient(term, divisor)
  local atoms = list.slice(term.atoms)
  for _, atom in ipairs(divisor.atoms) do
    local place = list.index_of(atoms, atom)
    if not place then
      return nil
    end
    table.remove(atoms, place)
  end
  return term.factor % divisor.factor == 0 and polynomial.product(atoms, term.factor // divisor.factor) or nil
end

---@param dividend Size
---@param divisor Size
---@return Size? the polynomial whose product with the divisor is the dividend
function polynomial.quotient(dividend, divisor)
  if type(dividend) == "number" and type(divisor) == "number" then
    return divisor ~= 0 and dividend % divisor == 0 and dividend // divisor or nil
  end
  local leader, quotient = polynomial.terms(divisor)[1], 0 ---@type Term?, Size
  while dividend ~= 0 do
    local part = leader and term_quotient(polynomial.terms(dividend)[1], leader)
    if not part then
      return nil
    end
    quotient, dividend = quotient + part, dividend - part * divisor
  end
  return quotient
end

---Every layer of a model does the same few sums on its shapes.
---@generic T
---@param operation fun(a: Size, b: Size): T
---@return fun(a: Size, b: Size): T
function polynomial.remembered(operation)
  local results = {}
  return function(a, b)
    if type(a) == "number" and type(b) == "number" then
      return operation(a, b)
    end
    local of_first = results[a] or {}
    if of_first[b] == nil then
      results[a], of_first[b] = of_first, operation(a, b) or false
    end
    return of_first[b] or nil
  end
end

polynomial.add, polynomial.multiply =
  polynomial.remembered(polynomial.add), polynomial.remembered(polynomial.multiply)
polynomial.quotient = polynomial.remembered(polynomial.quotient)

---@param size Size
---@param atom Atom
---@return Size multiplier of the atom
---@return Size rest
function polynomial.split(size, atom)
  local with, without, divisor = 0, {}, term_of({ atom }, 1) ---@type Size, Term[], Term
  for _, term in ipairs(polynomial.terms(size)) do
    local part = term_quotient(term, divisor)
    with, without[#without + 1] = with + (part or 0), not part and term or nil
  end
  return with, polynomial.sum(without)
end

---@param size Size
---@return integer unit that its variable terms are multiples of
---@return integer constant
function polynomial.unit_and_constant(size)
  local unit, constant = 0, 0
  for _, term in ipairs(polynomial.terms(size)) do
    unit, constant =
      integers.common_divisor(unit, term.atoms[1] and term.factor or 0), term.atoms[1] and 0 or term.factor
  end
  return unit, constant
end

---@param size Size
---@param into table<Atom, true>
---@return table<Atom, true> into with the symbols that the size depends on
function polynomial.symbols(size, into)
  for _, term in ipairs(type(size) == "table" and size.terms or {}) do
    for _, atom in ipairs(term.atoms) do
      list.merge(into, atom.symbols)
    end
  end
  return into
end

return polynomial
