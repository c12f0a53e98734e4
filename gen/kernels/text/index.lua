-- Index expressions: integers of the generated C that know their range, and so fold what is constant.
-- They take + - * // % with each other and with sizes, and are pieces of C as in code.lua.
local S = require("ir.size")
local code = require("kernels.text.code")
local list = require("base.list")

---@alias Edge Size|number of a range, which may be infinite

---What a sum cannot look into: a variable, or an operation on other expressions.
---@alias IndexAtom { code: Code, bottom: Edge, top: Edge, is_name: boolean? }
---@alias IndexTerm { atom: IndexAtom, factor: Size }
---@alias IndexLike Index|Size
---@alias Condition Code|boolean C, unless the ranges decide it

---@class Index
---@field terms IndexTerm[]
---@field constant Size added to the terms
---@field bottom Edge its least value, for the sizes of the run
---@field top Edge
---@field low number its least value in any run
---@field high number
---@field size Size? where it has only one value in a run
---@field value integer? where that is fixed
---@operator add(IndexLike): Index
---@operator sub(IndexLike): Index
---@operator mul(IndexLike): Index
---@operator idiv(Size): Index
---@operator mod(Size): Index
local Index = {}
Index.__index = Index

local index = {}

---@param edge Edge
---@return boolean
local function is_endless(edge)
  return edge == math.huge or edge == -math.huge
end

---@param a Edge
---@param b Edge
---@return Edge
local function plus(a, b)
  return is_endless(a) and a or is_endless(b) and b or a + b
end

---@param a { bottom: Edge, top: Edge }
---@param bottom Edge of the other factor
---@param top Edge
---@return Edge bottom of the product
---@return Edge top
local function product_range(a, bottom, top)
  if bottom == top and bottom ~= 0 and math.type(top) and math.type(a.bottom) and math.type(a.top) then
    local from, to = a.bottom * top, a.top * top
    return top > 0 and from or to, top > 0 and to or from
  end
  local is_plain = not (is_endless(a.bottom) or is_endless(a.top) or is_endless(top))
  if is_plain and bottom == top and S.high(top) <= 0 then
    return a.top * top, a.bottom * top
  elseif is_plain and S.low(bottom) >= 0 and (bottom == top or S.low(a.bottom) >= 0) then
    return a.bottom * bottom, a.top * top
  end
  local ends = {}
  for _, first in ipairs({ S.low(a.bottom), S.high(a.top) }) do
    for _, second in ipairs({ S.low(bottom), S.high(top) }) do
      ends[#ends + 1] = (first == 0 or second == 0) and 0 or first * second
    end
  end
  return math.min(table.unpack(ends)), math.max(table.unpack(ends))
end

---@param terms IndexTerm[]
---@param constant Size
---@return Index
local function sum_of(terms, constant)
  local bottom, top, size = constant, constant, #terms == 0 and constant or nil
  for _, term in ipairs(terms) do
    local from, to = product_range(term.atom, term.factor, term.factor)
    bottom, top = plus(bottom, from), plus(top, to)
  end
  return setmetatable({
    terms = terms,
    constant = constant,
    bottom = bottom,
    top = top,
    low = S.low(bottom),
    high = S.high(top),
    size = size,
    value = math.type(size) and size,
  }, Index)
end

---@param value any a size
local constants = code.cache(function(value)
  return sum_of({}, S.is_symbolic(value) and value or assert(math.tointeger(value)))
end)

---@param value IndexLike
---@return Index
function index.of(value)
  return getmetatable(value) == Index and value --[[@as Index]] or constants[value]
end

---@param made IndexAtom
---@return Index
local function atom(made)
  return made.bottom == made.top and index.of(made.top --[[@as Size]])
    or sum_of({ { atom = made, factor = 1 } }, 0)
end

---@param sum Index
---@return string the form of it as the left operand of * / or %
local function factor_form(sum)
  return #sum.terms == 1 and sum.constant == 0 and "%s" or "(%s)"
end

---@param sum Index
---@return boolean?
local function is_name(sum)
  return factor_form(sum) == "%s" and sum.terms[1].factor == 1 and sum.terms[1].atom.is_name
end

---@param name string a C variable, or any C that binds as tightly
---@param low Edge? 0 unless given
---@param high Edge? unbounded unless given
---@return Index
function index.variable(name, low, high)
  return atom({ code = code.fill(name, {}), bottom = low or 0, top = high or math.huge, is_name = true })
end

---@param name string
---@param count Size
---@return Index from 0 to count - 1, and so the constant 0 if count is at most 1
function index.counter(name, count)
  return index.variable(name, 0, S.high(count) == 1 and 0 or count - 1)
end

---For a template's `const ptrdiff_t NAME = ${NAME};`, which is written only if the result is.
---@param plan table takes the value, as its field NAME
---@param name string
---@param value IndexLike
---@return Index the variable, or the value itself if that is a size
function index.let(plan, name, value)
  value = index.of(value)
  plan[name] = value
  return (value.size or tostring(value) == name) and value or index.variable(name, value.bottom, value.top)
end

---As `let`, for a constant that is clearer by its name.
---@param plan table
---@param name string
---@param value Size
---@return Index
function index.stride(plan, name, value)
  local named = { code = code.fill(name, {}), bottom = value, top = value, is_name = true }
  plan[name] = value
  return (value == 0 or value == 1 or S.is_symbolic(value)) and index.of(value)
    or sum_of({ { atom = named, factor = 1 } }, 0)
end

---@param size Size
---@return boolean whether its text starts with a minus
local function is_negative(size)
  return math.type(size) and size < 0 or not math.type(size) and code.size(size):find("^%-") ~= nil
end

function Index.__tostring(sum)
  local text = ""
  for _, term in ipairs(sum.terms) do
    local is_taken = is_negative(term.factor)
    local size = code.size(is_taken and -term.factor or term.factor)
    text = text .. (is_taken and " - " or " + ") .. term.atom.code.text
    text = size == "1" and text or (size:find(" [-+] ") and "%s * (%s)" or "%s * %s"):format(text, size)
  end
  local constant = code.size(sum.constant)
  if text == "" or text:find("^ %-") and sum.constant ~= 0 and not is_negative(sum.constant) then
    return constant .. text
  elseif sum.constant ~= 0 then
    text = text .. (is_negative(sum.constant) and " - " .. constant:sub(2) or " + " .. constant)
  end
  return (text:find("^ %-") and "-" or "") .. text:sub(4)
end

---@param sum Index
---@param names Names takes its variables and helpers
function Index.ask(sum, names)
  for _, term in ipairs(sum.terms) do
    term.atom.code:ask(names)
    code.ask(term.factor, names)
  end
  code.ask(sum.constant, names)
end

function Index.__add(a, b)
  a, b = index.of(a), index.of(b)
  if a.size and b.size then
    return constants[a.size + b.size]
  elseif a.value == 0 or b.value == 0 then
    return a.value and b or a
  end
  local terms = list.slice(a.terms)
  for _, term in ipairs(b.terms) do
    local place = 1
    while terms[place] and terms[place].atom.code.text ~= term.atom.code.text do
      place = place + 1
    end
    local factor = term.factor + (terms[place] and terms[place].factor or 0)
    if factor == 0 then
      table.remove(terms, place)
    else
      terms[place] = { atom = term.atom, factor = factor }
    end
  end
  return sum_of(terms, a.constant + b.constant)
end

function Index.__sub(a, b)
  return a + b * -1
end

function Index.__mul(a, b)
  a, b = index.of(a), index.of(b)
  if a.size then
    a, b = b, a
  end
  if a.size or b.value == 0 or b.value == 1 then
    return b.value == 1 and a or constants[a.constant * b.constant]
  elseif b.value and a.low == a.high and math.abs(a.low * b.value) >= 1 << 31 then
    -- A stride's name may be an int, whose product with a literal would overflow.
    return constants[a.low * b.value]
  elseif not b.size then
    local product = code.format(factor_form(a) .. (is_name(b) and " * %s" or " * (%s)"), a, b)
    local bottom, top = product_range(a, b.bottom, b.top)
    return sum_of({ { atom = { code = product, bottom = bottom, top = top }, factor = 1 } }, 0)
  end
  local terms = list.map(a.terms, function(term)
    return { atom = term.atom, factor = term.factor * b.size }
  end)
  return sum_of(terms, a.constant * b.size)
end

---@param sum Index never negative, where C and Lua round alike
---@param divisor Size above 0 wherever the result is used
---@return Index quotient
---@return Index remainder
local function divide(sum, divisor)
  assert(sum.low >= 0 or not S.are_fixed({ sum.bottom, sum.top }), "a dividend may be negative")
  if sum.size then
    return constants[sum.size // divisor], constants[sum.size % divisor]
  end
  local whole, rest = {}, {}
  for _, term in ipairs(sum.terms) do
    local factor = S.quotient(term.factor, divisor)
    table.insert(factor and whole or rest, { atom = term.atom, factor = factor or term.factor })
  end
  local left, least = sum_of(rest, sum.constant), math.max(S.low(divisor), 1)
  local times = left.low > -math.huge and math.type(divisor) and left.low // divisor or 0
  local remainder = left - times * divisor
  if remainder.low >= 0 and (remainder - divisor).high < 0 then
    return sum_of(whole, times --[[@as integer]]), remainder
  end
  local blocks = not is_endless(sum.top) and S.quotient(sum.top + 1, divisor)
  local top = blocks and blocks - 1 or sum.high < math.huge and sum.high // least or math.huge
  local bottom, form = math.type(divisor) and math.max(sum.low, 0) // divisor or 0, factor_form(sum)
  return atom({ code = code.format(form .. " / %d", sum, divisor), bottom = bottom, top = top }),
    atom({ code = code.format(form .. " %% %d", sum, divisor), bottom = 0, top = divisor - 1 })
end

function Index.__idiv(sum, divisor)
  return (divide(sum, divisor))
end

function Index.__mod(sum, divisor)
  return (select(2, divide(sum, divisor)))
end

---@param form string
---@param pick fun(a: Edge, b: Edge): Edge
---@return fun(a: IndexLike, b: IndexLike): Index
local function extreme(form, pick)
  return function(a, b)
    a, b = index.of(a), index.of(b)
    local excess = a - b
    return a.size and b.size and constants[pick(a.size, b.size)]
      or pick(excess.low, 0) == excess.low and pick(excess.high, 0) == excess.high and a
      or pick(excess.low, 0) == 0 and pick(excess.high, 0) == 0 and b
      or atom({ code = code.format(form, a, b), bottom = pick(a.bottom, b.bottom), top = pick(a.top, b.top) })
  end
end

index.least, index.most = extreme("least(%s, %s)", S.least), extreme("most(%s, %s)", S.most)

---@param a IndexLike
---@param b IndexLike
---@return Condition a < b
function index.less(a, b)
  local excess = index.of(a) - b
  return excess.high < 0 or excess.low < 0 and code.format("%s < %s", a, b)
end

---@param a IndexLike
---@param b IndexLike
---@return Condition a >= b
function index.at_least(a, b)
  local excess = index.of(a) - b
  return excess.low >= 0 or excess.high >= 0 and code.format("%s >= %s", a, b)
end

---@param conditions Condition[]
---@return Condition
function index.all(conditions)
  local open = list.without(conditions, { true })
  return #open == 0 or not list.index_of(open, false) and code.join(open, " && ")
end

---@param condition Condition
---@param a IndexLike
---@param b IndexLike
---@return Index
function index.choose(condition, a, b)
  a, b = index.of(a), index.of(b)
  if type(condition) == "boolean" or (a - b).value == 0 then
    return condition and a or b
  end
  local choice = code.format("(%s ? %s : %s)", condition, a, b)
  return atom({ code = choice, bottom = S.least(a.bottom, b.bottom), top = S.most(a.top, b.top) })
end

---@param count Index in row-major order
---@param shape Size[]
---@return Index[] its coordinate along each axis
function index.coordinates(count, shape)
  return list.map(shape, function(extent, axis)
    local outer = count // list.product(shape, axis + 1)
    return S.high(extent) <= 1 and index.of(0)
      or S.high(list.product(shape, 1, axis - 1)) > 1 and outer % extent
      or outer
  end)
end

---@param count Index in row-major order
---@param shape Size[]
---@param strides Size[]
---@return Index its offset; axes that continue each other count as one
function index.offset(count, shape, strides)
  local extents, steps = {}, {}
  for axis, extent in ipairs(shape) do
    if steps[#steps] == extent * strides[axis] then
      extents[#steps], steps[#steps] = extents[#steps] * extent, strides[axis]
    elseif S.high(extent) > 1 then
      extents[#steps + 1], steps[#steps + 1] = extent, strides[axis]
    end
  end
  local offset = index.of(0)
  for axis, coordinate in ipairs(index.coordinates(count, extents)) do
    offset = offset + coordinate * steps[axis]
  end
  return offset
end

---@param pointer string|Index
---@param offset IndexLike
---@return Index the pointer, that many elements further
function index.at(pointer, offset)
  return (type(pointer) == "string" and index.variable(pointer) or pointer) + offset
end

---@param name string
---@param first Index
---@param limit Index above `first`, so that the loop has a turn, unless a size of the run decides that
---@param step Size
---@return Index? the counter of such a loop; nil if it has just one turn
function index.stepping(name, first, limit, step)
  local length, top = limit - first, plus(limit.top, -1)
  if (length - step).high <= 0 and (length.low > 0 or not S.is_symbolic(length.bottom)) then
    return nil
  elseif first.value and math.type(top) == "integer" and math.type(step) then
    top = top - (top - first.value) % step
  end
  return index.variable(name, first.bottom, top)
end

return index
