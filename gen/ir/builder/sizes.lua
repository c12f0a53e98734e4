-- The builder's passages between sizes and tensors: a shape as data, and data as a shape.
local E = require("ir.expr")
local S = require("ir.size")
local dtypes = require("ir.dtypes")
local knowledge = require("ir.builder.knowledge")
local list = require("base.list")
local view = require("ir.view")

local sizes = {}

---Like `constant`, for values that a run may choose.
---@param self Builder
---@param dtype string that holds them exactly
---@param shape integer[]
---@param values (Size|number)[] row-major
---@return View
function sizes.from_sizes(self, dtype, shape, values)
  if S.are_fixed(values) then
    return self:constant(dtype, shape, values)
  end
  local flat, facts, value = { #values }, {}, E.of(values[#values], dtype)
  for place = #values, 1, -1 do
    local own = E.of(values[place], dtype)
    facts[place - 1] = values[place]
    value = own == value and value or E.where(E.eq(E.coordinate(flat, 1), place - 1), own, value)
  end
  local result = self:allocate(dtype, flat)
  self:assign(result, value)
  result.tensor.knowledge = { follows_sizes = true, is_exact = true, facts = facts }
  return view.dense(result.tensor, shape)
end

---@param self Builder
---@param symbol Atom
local function define(self, symbol)
  local value = symbol.value
  if value and not self.facts[symbol] then
    for _, earlier in ipairs(S.symbols({ value.offset })) do
      define(self, earlier)
    end
    self.facts[symbol] = true
    self:append({ kind = "measure", symbol = S.of(symbol), input = value })
  end
end

---A size that depends on the data.
---@param self Builder
---@param value Operand one integer, which is certain to lie in the range
---@param low number
---@param high Size|number
---@return Size
function sizes.measure(self, value, low, high)
  if low == S.high(high) then
    return low --[[@as integer]]
  end
  local size = S.symbol(self:name(), low, S.high(high), (assert(self:map(value):try_reshape({}))))
  local symbol = assert(S.atom(size))
  symbol.ceiling = S.is_symbolic(high) and high or nil
  define(self, symbol)
  return size
end

---The elements of a small tensor of integers: formulas where they follow from shapes, and else symbols that a
---run measures, whose ranges may be endless.
---@param self Builder
---@param x View of a fixed shape
---@return Size[]
function sizes.sizes_in(self, x)
  assert(dtypes[x.dtype].kind ~= "float", "a size is an integer")
  local values = knowledge.of(x:root().is_variable and self:copy(x) or x) --[[@as Size[] ]]
  for _, symbol in ipairs(S.symbols(values)) do
    define(self, symbol)
  end
  return values
end

---@param self Builder
---@param values Size[]
---@return boolean whether a run knows them here, and not only inside a body that has ended
function sizes.are_at_hand(self, values)
  return list.all(S.symbols(values), function(symbol)
    return not symbol.value or self.facts[symbol]
  end)
end

---@param self Builder
---@param x View
---@return View a constant or a tensor of sizes where x is one, so that the nodes behind it can go; or else x
function sizes.settled(self, x)
  local values = knowledge.follows_sizes(x) and knowledge.formulas(x)
  return values and self:are_at_hand(values) and self:from_sizes(x.dtype, x.shape, values) or x
end

---Ends the run with an error status unless a test of sizes holds.
---@param self Builder
---@param test Test
---@param status string? SHAPE_MISMATCH by default
---@param fault string? what is wrong where it fails
function sizes.require(self, test, status, fault)
  if test ~= true and not (test and self.facts[test]) then
    self.facts[test] = true
    self:append({ kind = "check", holds = S.count(test), status = status or "SHAPE_MISMATCH", fault = fault })
  end
end

return sizes
