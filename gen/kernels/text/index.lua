-- Index expressions: integers of the generated C that know their range, and so fold what is constant.
-- They take + - * // % with each other and with integers, and are pieces of C as in code.lua.
local code = require("kernels.text.code")
local list = require("base.list")

---What a sum cannot look into: a variable, or an operation on other expressions.
---@alias IndexAtom { code: Code, low: number, high: number, is_name: boolean? }
---@alias IndexTerm { atom: IndexAtom, factor: integer }
---@alias IndexLike Index|integer
---@alias Condition Code|boolean C, unless the ranges decide it

---@class Index
---@field terms IndexTerm[]
---@field constant integer added to the terms
---@field low number
---@field high number
---@field value integer? where it can have only one
---@operator add(IndexLike): Index
---@operator sub(IndexLike): Index
---@operator mul(IndexLike): Index
---@operator idiv(integer): Index
---@operator mod(integer): Index
local Index = {}
Index.__index = Index

local index = {}

---@param terms IndexTerm[]
---@param constant integer
---@return Index
local function sum_of(terms, constant)
  local low, high = constant, constant
  for _, term in ipairs(terms) do
    local from, to = term.atom.low * term.factor, term.atom.high * term.factor
    low, high = low + math.min(from, to), high + math.max(from, to)
  end
  local value = #terms == 0 and constant or nil
  return setmetatable({ terms = terms, constant = constant, low = low, high = high, value = value }, Index)
end

local constants = code.cache(function(value)
  return sum_of({}, assert(math.tointeger(value)))
end)

---@param value IndexLike
---@return Index
function index.of(value)
  return type(value) == "table" and value or constants[value]
end

---@param made IndexAtom
---@return Index
local function atom(made)
  return made.low == made.high and index.of(made.low --[[@as integer]])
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
---@param low number? 0 unless given
---@param high number? unbounded unless given
---@return Index
function index.variable(name, low, high)
  return atom({ code = code.fill(name, {}), low = low or 0, high = high or math.huge, is_name = true })
end

---@param name string
---@param count integer
---@return Index from 0 to count - 1, and so the constant 0 if count is 1
function index.counter(name, count)
  return index.variable(name, 0, count - 1)
end

---For a template's `const ptrdiff_t NAME = ${NAME};`, which is written only if the result is.
---@param plan table takes the value, as its field NAME
---@param name string
---@param value IndexLike
---@return Index the variable, or the value itself if that is a constant
function index.let(plan, name, value)
  value = index.of(value)
  plan[name] = value
  return (value.value or tostring(value) == name) and value or index.variable(name, value.low, value.high)
end

---As `let`, for a constant that is clearer by its name.
---@param plan table
---@param name string
---@param value integer
---@return Index
function index.stride(plan, name, value)
  local named = { code = code.fill(name, {}), low = value, high = value, is_name = true }
  plan[name] = value
  return (value == 0 or value == 1) and index.of(value) or sum_of({ { atom = named, factor = 1 } }, 0)
end

function Index.__tostring(sum)
  local text = ""
  for _, term in ipairs(sum.terms) do
    local size = math.abs(term.factor)
    text = text .. (term.factor < 0 and " - " or " + ") .. term.atom.code.text
    text = size == 1 and text or text .. " * " .. size
  end
  if sum.constant > 0 and text:find("^ %-") then
    return sum.constant .. text
  elseif sum.constant ~= 0 or text == "" then
    text = text .. (sum.constant < 0 and " - " or " + ") .. math.abs(sum.constant)
  end
  return (text:find("^ %-") and "-" or "") .. text:sub(4)
end

---@param sum Index
---@param names Names takes its variables and helpers
function Index.ask(sum, names)
  for _, term in ipairs(sum.terms) do
    term.atom.code:ask(names)
  end
end

function Index.__add(a, b)
  a, b = index.of(a), index.of(b)
  if a.value and b.value then
    return constants[a.value + b.value]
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
  if a.value then
    a, b = b, a
  end
  if a.value or b.value == 0 or b.value == 1 then
    return b.value == 1 and a or constants[a.constant * b.constant]
  elseif b.value and a.low == a.high and math.abs(a.low * b.value) >= 1 << 31 then
    -- A stride's name may be an int, whose product with a literal would overflow.
    return constants[a.low * b.value]
  elseif not b.value then
    local ends = list.map({ a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high }, function(bound)
      return bound == bound and bound or 0
    end)
    local product = code.format(factor_form(a) .. (is_name(b) and " * %s" or " * (%s)"), a, b)
    local low, high = math.min(table.unpack(ends)), math.max(table.unpack(ends))
    return sum_of({ { atom = { code = product, low = low, high = high }, factor = 1 } }, 0)
  end
  local terms = list.map(a.terms, function(term)
    return { atom = term.atom, factor = term.factor * b.value }
  end)
  return sum_of(terms, a.constant * b.value)
end

---@param sum Index never negative, where C and Lua round alike
---@param divisor integer
---@return Index quotient
---@return Index remainder
local function divide(sum, divisor)
  assert(sum.low >= 0, "a dividend may be negative")
  if sum.value then
    return constants[sum.value // divisor], constants[sum.value % divisor]
  end
  local whole, rest = {}, {}
  for _, term in ipairs(sum.terms) do
    local is_whole = term.factor % divisor == 0
    whole[#whole + 1] = is_whole and { atom = term.atom, factor = term.factor // divisor } or nil
    rest[#rest + 1] = not is_whole and term or nil
  end
  local left = sum_of(rest, sum.constant)
  local times = left.low // divisor
  if left.high < (times + 1) * divisor then
    return sum_of(whole, times --[[@as integer]]), left - times * divisor
  end
  local high = sum.high < math.huge and sum.high // divisor or math.huge
  local form = factor_form(sum)
  return atom({ code = code.format(form .. " / %d", sum, divisor), low = sum.low // divisor, high = high }),
    atom({ code = code.format(form .. " %% %d", sum, divisor), low = 0, high = divisor - 1 })
end

function Index.__idiv(sum, divisor)
  return (divide(sum, divisor))
end

function Index.__mod(sum, divisor)
  return (select(2, divide(sum, divisor)))
end

---@param form string
---@param pick fun(a: number, b: number): number
---@return fun(a: IndexLike, b: IndexLike): Index
local function extreme(form, pick)
  return function(a, b)
    a, b = index.of(a), index.of(b)
    local excess = a - b
    return pick(excess.low, 0) == excess.low and pick(excess.high, 0) == excess.high and a
      or pick(excess.low, 0) == 0 and pick(excess.high, 0) == 0 and b
      or atom({ code = code.format(form, a, b), low = pick(a.low, b.low), high = pick(a.high, b.high) })
  end
end

index.least, index.most = extreme("least(%s, %s)", math.min), extreme("most(%s, %s)", math.max)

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
  return atom({ code = choice, low = math.min(a.low, b.low), high = math.max(a.high, b.high) })
end

---@param count Index in row-major order
---@param shape integer[]
---@return Index[] its coordinate along each axis
function index.coordinates(count, shape)
  return list.map(shape, function(extent, axis)
    local outer = count // list.product(shape, axis + 1)
    return list.product(shape, 1, axis - 1) > 1 and outer % extent or extent > 1 and outer or index.of(0)
  end)
end

---@param count Index in row-major order
---@param shape integer[]
---@param strides integer[]
---@return Index its offset; axes that continue each other count as one
function index.offset(count, shape, strides)
  local extents, steps = {}, {}
  for axis, extent in ipairs(shape) do
    if steps[#steps] == extent * strides[axis] then
      extents[#steps], steps[#steps] = extents[#steps] * extent, strides[axis]
    elseif extent > 1 then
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
---@param first IndexLike
---@param limit IndexLike above `first`: the loop has a turn
---@param step integer? 1 unless given
---@return Index counter `first` itself, if there is never a second turn
---@return Code|false header such as "for (ptrdiff_t row = 0; row < 12; row += 6)", if there may be one
function index.loop(name, first, limit, step)
  first, limit, step = index.of(first), index.of(limit), step or 1
  if (limit - first).high <= step then
    return first, false
  end
  local high = limit.high - 1
  if first.value and high < math.huge then
    high = high - (high - first.value) % step
  end
  local advance = step == 1 and code.format("%s++", name) or code.format("%s += %d", name, step)
  return index.variable(name, first.low, high),
    code.format("for (ptrdiff_t %s = %s; %s < %s; %s)", name, first, name, limit, advance)
end

return index
