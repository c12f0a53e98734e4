-- Index expressions: integers of the generated C that know their range, and so fold what is constant.
-- They take + - * // % with each other and with integers, and `tostring` or `..` gives their C.
-- Writing one as C marks its variables as used, which is how a scope knows what to declare.
local code = require("kernels.text.code")
local list = require("base.list")

---What a sum cannot look into: a variable, or an operation on other expressions.
---@class IndexAtom
---@field form string its C, with a %s for each operand
---@field operands Index[]
---@field key string equal for equal atoms
---@field low number
---@field high number
---@field is_used boolean?

---@alias IndexTerm { atom: IndexAtom, factor: integer }
---@alias IndexLike Index|integer
---@alias Condition string|boolean C, unless the ranges decide it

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
---@operator concat(any): string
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

---@param value IndexLike
---@return Index
function index.of(value)
  return type(value) == "table" and value or sum_of({}, assert(math.tointeger(value)))
end

---@param sum Index
---@param atom_text fun(atom: IndexAtom): string
---@return string
local function spell(sum, atom_text)
  local text = ""
  local leads = sum.constant > 0 and sum.terms[1] and sum.terms[1].factor < 0
  for _, term in ipairs(sum.terms) do
    local size = math.abs(term.factor)
    text = text .. (term.factor < 0 and " - " or " + ") .. atom_text(term.atom)
    text = size == 1 and text or text .. " * " .. size
  end
  if leads then
    return sum.constant .. text
  elseif sum.constant ~= 0 or text == "" then
    text = text .. (sum.constant < 0 and " - " or " + ") .. math.abs(sum.constant)
  end
  return (text:sub(2, 2) == "-" and "-" or "") .. text:sub(4)
end

---@param atom IndexAtom
---@return string
local function key_of(atom)
  return atom.key
end

---@param atom IndexAtom
---@return string
local function text_of(atom)
  atom.is_used = true
  return atom.operands[1] and atom.form:format(table.unpack(atom.operands)) or atom.form
end

---@param form string
---@param operands Index[]
---@param low number
---@param high number
---@return Index
local function atom(form, operands, low, high)
  if low == high then
    return index.of(low --[[@as integer]])
  end
  local key = form
  for _, operand in ipairs(operands) do
    key = ("%s(%s)"):format(key, spell(operand, key_of))
  end
  local made = { form = form, operands = operands, key = key, low = low, high = high }
  return sum_of({ { atom = made, factor = 1 } }, 0)
end

---@param sum Index
---@return string the form of it as the left operand of * / or %
local function factor_form(sum)
  return #sum.terms == 1 and sum.constant == 0 and "%s" or "(%s)"
end

---@param sum Index
---@return boolean
local function is_variable(sum)
  local term = sum.terms[1]
  return factor_form(sum) == "%s" and term.factor == 1 and not term.atom.operands[1]
end

---@param name string a C variable, or any C that binds as tightly
---@param low number? 0 unless given
---@param high number? unbounded unless given
---@return Index
function index.variable(name, low, high)
  return atom(name, {}, low or 0, high or math.huge)
end

---@param name string
---@param count integer
---@return Index from 0 to count - 1, and so the constant 0 if count is 1
function index.counter(name, count)
  return index.variable(name, 0, count - 1)
end

---@param variable Index
---@return boolean whether any C written so far names it
function index.is_used(variable)
  return not variable.value and variable.terms[1].atom.is_used == true
end

function Index.__tostring(sum)
  return spell(sum, text_of)
end

---@param sum Index
---@param names Names takes its variables and helpers
function Index.ask(sum, names)
  for _, term in ipairs(sum.terms) do
    code.ask({ (term.atom.form:gsub("%%s", "")), term.atom.operands }, names)
  end
end

function Index.__concat(a, b)
  return tostring(a) .. tostring(b)
end

function Index.__add(a, b)
  a, b = index.of(a), index.of(b)
  local terms = list.slice(a.terms)
  for _, term in ipairs(b.terms) do
    local place = 1
    while terms[place] and terms[place].atom.key ~= term.atom.key do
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
  if not b.value then
    assert(a.low >= 0 and b.low >= 0, "only counts are multiplied by each other")
    local form = factor_form(a) .. (is_variable(b) and " * %s" or " * (%s)")
    return atom(form, { a, b }, a.low * b.low, a.high * b.high)
  end
  local terms = list.map(b.value == 0 and {} or a.terms, function(term)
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
  return atom(factor_form(sum) .. " / " .. divisor, { sum }, sum.low // divisor, high),
    atom(factor_form(sum) .. " %% " .. divisor, { sum }, 0, divisor - 1)
end

function Index.__idiv(sum, divisor)
  return (divide(sum, divisor))
end

function Index.__mod(sum, divisor)
  return (select(2, divide(sum, divisor)))
end

---@param a IndexLike
---@param b IndexLike
---@return Index
function index.least(a, b)
  a, b = index.of(a), index.of(b)
  local excess = a - b
  return excess.high <= 0 and a
    or excess.low >= 0 and b
    or atom("least(%s, %s)", { a, b }, math.min(a.low, b.low), math.min(a.high, b.high))
end

---@param a IndexLike
---@param b IndexLike
---@return Index
function index.most(a, b)
  a, b = index.of(a), index.of(b)
  local excess = a - b
  return excess.low >= 0 and a
    or excess.high <= 0 and b
    or atom("most(%s, %s)", { a, b }, math.max(a.low, b.low), math.max(a.high, b.high))
end

---@param a IndexLike
---@param b IndexLike
---@return Condition a < b
function index.less(a, b)
  local excess = index.of(a) - b
  return excess.high < 0 or excess.low < 0 and ("%s < %s"):format(a, b)
end

---@param a IndexLike
---@param b IndexLike
---@return Condition a >= b
function index.at_least(a, b)
  local excess = index.of(a) - b
  return excess.low >= 0 or excess.high >= 0 and ("%s >= %s"):format(a, b)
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

---@param pointer string
---@param offset IndexLike
---@return string the pointer, that many elements further
function index.at(pointer, offset)
  local text = tostring(offset)
  return text == "0" and pointer or pointer .. (text:find("^%-") and " - " .. text:sub(2) or " + " .. text)
end

---The named indices at the top of a C block. Its text declares those that have been used, so take it last.
---@class IndexScope
---@field names { variable: Index, value: Index }[]
local Scope = {}
Scope.__index = Scope

---@return IndexScope
function index.scope()
  return setmetatable({ names = {} }, Scope)
end

---@param name string
---@param value IndexLike
---@return Index a variable with the value's range, or the value itself if it is a constant or a variable
function Scope:let(name, value)
  value = index.of(value)
  if value.value or is_variable(value) then
    return value
  end
  local variable = index.variable(name, value.low, value.high)
  self.names[#self.names + 1] = { variable = variable, value = value }
  return variable
end

---@return string
function Scope:__tostring()
  local lines = {}
  -- From the last, because a declaration may be the only use of an earlier one.
  for _, name in ipairs(list.reversed(self.names)) do
    if index.is_used(name.variable) then
      lines[#lines + 1] = ("const ptrdiff_t %s = %s;"):format(name.variable, name.value)
    end
  end
  return table.concat(list.reversed(lines), "\n")
end

---@param name string
---@param first IndexLike
---@param limit IndexLike above `first`: the loop has a turn
---@param step integer? 1 unless given
---@return Index counter `first` itself, if there is never a second turn
---@return string|false header such as "for (ptrdiff_t row = 0; row < 12; row += 6)", if there may be one
function index.loop(name, first, limit, step)
  first, limit, step = index.of(first), index.of(limit), step or 1
  if (limit - first).high <= step then
    return first, false
  end
  local high = limit.high - 1
  if first.value and high < math.huge then
    high = high - (high - first.value) % step
  end
  local advance = step == 1 and "++" or " += " .. step
  return index.variable(name, first.low, high),
    ("for (ptrdiff_t %s = %s; %s < %s; %s%s)"):format(name, first, name, limit, name, advance)
end

return index
