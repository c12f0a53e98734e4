-- Follows what a model computes from the shape of a value with run-time extents. Each element of such a small
-- tensor has a range, which gives later shapes their bounds, and those that cannot vary become constants.
local E = require("ir.expr")
local constants = require("ir.constants")
local cuts = require("ops.cuts")
local dtypes = require("ir.dtypes")
local extents = require("ops.extents")
local limits = require("base.limits")
local list = require("base.list")
local view = require("ir.view")

local elements = {}

local MOST_ELEMENTS, LARGEST_EXACT_FLOAT32, LARGEST_EXACT_FLOAT64 = 64, 1 << 24, 2 ^ 53

---@param x View
---@param index integer row-major, from 1
---@return View of rank 0
local function element(x, index)
  local offset = x.offset
  for axis, extent in ipairs(x.shape) do
    offset = offset + (index - 1) // list.product(x.shape, axis + 1) % extent * x.strides[axis]
  end
  return view.new(x.tensor, {}, {}, offset)
end

---@param x View
---@return boolean
local function is_followed(x)
  return not x.extents and x:count() <= MOST_ELEMENTS and (x.dtype == "bool" or dtypes[x.dtype].kind == "int")
end

---@param x View small, and of an integer type unless it has its elements already
---@return Size[]
function elements.of(x)
  if x.elements or x:is_constant() then
    return x.elements or list.map(constants.values(x) --[[@as integer[] ]], extents.fixed)
  end
  local dtype = dtypes[x.dtype == "uint64" and "int64" or x.dtype]
  return list.map(list.range(1, x:count()), function(index)
    return { low = dtype.lowest, high = dtype.highest, value = element(x, index) }
  end)
end

---@param b Builder
---@param x View
---@param sizes Size[] of its elements; one that varies and has no value gets x's own
---@return View
function elements.attach(b, x, sizes)
  sizes = list.map(sizes, function(size, index)
    return size.low == size.high and extents.fixed(size.low)
      or { low = size.low, high = size.high, value = size.value or element(x, index) }
  end)
  if #extents.varying(sizes) == 0 then
    return b:constant(x.dtype, x.shape, extents.bounds(sizes))
  end
  x = extents.plain(x)
  x.elements = sizes
  return x
end

---@param size Size
---@return integer? its upper end, unless that says nothing
function elements.bound(size)
  return size.high <= limits.fold_elements and math.max(size.high, 0) or nil
end

---A number that the model gives as the size of an axis.
---@param b Builder
---@param size Size
---@return Size
function elements.as_extent(b, size)
  local bound, value = elements.bound(size), extents.value(size)
  if not size.value or bound and size.low >= 0 then
    return size
  end
  extents.require(b, E.le(0, value))
  return bound and extents.computed(b, E.max(value, 0), bound) or cuts.extent(b, E.max(value, 0), nil)
end

---@alias RangeRule fun(...: Size): Size?

---@param formula fun(left: number, right: number): number monotonic in each operand
---@return RangeRule
local function by_corners(formula)
  return function(left, right)
    local corners = {}
    for _, first in ipairs({ left.low, left.high }) do
      list.extend(corners, { formula(first + 0.0, right.low), formula(first + 0.0, right.high) })
    end
    local low, high = math.min(table.unpack(corners)), math.max(table.unpack(corners))
    return math.max(-low, high) < LARGEST_EXACT_FLOAT64 and { low = math.floor(low), high = math.floor(high) }
      or nil
  end
end

local sum = by_corners(function(left, right)
  return left + right
end)
elements.sum = sum
local difference = by_corners(function(left, right)
  return left - right
end)
local product = by_corners(function(left, right)
  return left * right
end)

---@param always boolean
---@param never boolean
---@return Size
local function truth(always, never)
  return { low = always and 1 or 0, high = never and 0 or 1 }
end

---@type table<string, RangeRule> of two operands, unless the operator has another number
local RANGES = {
  Add = function(left, right)
    return extents.is(left, 0) and right or extents.is(right, 0) and left or sum(left, right)
  end,
  Sub = function(left, right)
    return extents.is(right, 0) and left or difference(left, right)
  end,
  Mul = function(left, right)
    return extents.is(left, 1) and right or extents.is(right, 1) and left or product(left, right)
  end,
  Div = function(left, right)
    return extents.is(right, 1) and left
      or left.low >= 0 and right.low > 0 and { low = left.low // right.high, high = left.high // right.low }
      or nil
  end,
  Mod = function(left, right)
    return left.low >= 0 and right.low > 0 and { low = 0, high = math.min(left.high, right.high - 1) } or nil
  end,
  Neg = function(size)
    return difference(extents.fixed(0), size)
  end,
  Abs = function(size)
    return size.low >= 0 and size or nil
  end,
  Min = function(left, right)
    return left.high <= right.low and left
      or right.high <= left.low and right
      or { low = math.min(left.low, right.low), high = math.min(left.high, right.high) }
  end,
  Max = function(left, right)
    return left.low >= right.high and left
      or right.low >= left.high and right
      or { low = math.max(left.low, right.low), high = math.max(left.high, right.high) }
  end,
  Equal = function(left, right)
    return truth(extents.same(left, right), left.high < right.low or right.high < left.low)
  end,
  Less = function(left, right)
    return truth(left.high < right.low, left.low >= right.high)
  end,
  Greater = function(left, right)
    return truth(left.low > right.high, left.high <= right.low)
  end,
  LessOrEqual = function(left, right)
    return truth(left.high <= right.low, left.low > right.high)
  end,
  GreaterOrEqual = function(left, right)
    return truth(left.low >= right.high, left.high < right.low)
  end,
  Not = function(size)
    return truth(size.high == 0, size.low == 1)
  end,
  Where = function(condition, chosen, other)
    return extents.is(condition, 1) and chosen
      or extents.is(condition, 0) and other
      or { low = math.min(chosen.low, other.low), high = math.max(chosen.high, other.high) }
  end,
}

function RANGES.Clip(size, lowest, highest)
  size = lowest and assert(RANGES.Max(size, lowest)) or size
  return highest and RANGES.Min(size, highest) or size
end

local FOLDS =
  { ReduceMin = RANGES.Min, ReduceMax = RANGES.Max, ReduceProd = RANGES.Mul, ReduceSum = RANGES.Add }

-- These only move the elements of their first input, or of all.
local MOVES = { Concat = math.maxinteger }
for op in ("Expand Flatten Gather Identity Reshape Slice Split Squeeze Transpose Unsqueeze"):gmatch("%S+") do
  MOVES[op] = 1
end

---@param b Builder
---@param x View
---@param known Size[] which x's elements are added to
---@return View a constant like x, of their places in that list
local function numbered(b, x, known)
  list.extend(known, elements.of(x))
  return b:constant("int64", x.shape, list.range(#known - x:count() + 1, #known))
end

---@param known Size[]
---@param places View
---@return Size[]
local function picked(known, places)
  return list.pick(known, constants.values(places) --[[@as integer[] ]])
end

---@param b Builder
---@param op string
---@param inputs View[] with gaps
---@param count integer
---@param result View
---@return (Size|false)[]? for each element of the result
local function computed(b, op, inputs, count, result)
  if op == "Cast" or op == "CastLike" then
    return elements.of(inputs[1])
  elseif FOLDS[op] and result:count() == 1 and inputs[1]:count() > 0 then
    local sizes = elements.of(inputs[1])
    local total = sizes[1] --[[@as Size?]]
    for index = 2, #sizes do
      total = total and FOLDS[op](total, sizes[index])
    end
    return { total or false }
  elseif not RANGES[op] or (op == "Min" or op == "Max") and count ~= 2 then
    return nil
  end
  local operands = {}
  for index = 1, count do
    local known = {}
    operands[index] = inputs[index]
      and picked(known, numbered(b, inputs[index], known):broadcast(result.shape))
  end
  return list.map(list.range(1, result:count()), function(place)
    local sizes = {}
    for index = 1, count do
      sizes[index] = operands[index] and operands[index][place]
    end
    return RANGES[op](table.unpack(sizes, 1, count)) or false
  end)
end

---@param b Builder
---@param result View
---@param sizes (Size|false)[] before they wrap round or are rounded
---@return View
local function stored(b, result, sizes)
  local dtype = dtypes[result.dtype]
  local is_float = dtype.kind == "float"
  local lowest = is_float and -LARGEST_EXACT_FLOAT32 or dtype.lowest
  local highest = is_float and LARGEST_EXACT_FLOAT32 or dtype.highest
  for index, size in ipairs(sizes) do
    if not size or size.low < lowest or size.high > highest then
      if is_float then
        return result
      end
      sizes[index] = { low = lowest, high = highest }
    end
  end
  return elements.attach(b, result, sizes)
end

---Gives a node's results the ranges that follow from those of its inputs.
---@param b Builder
---@param node SourceNode
---@param inputs View[] with gaps
---@param results View[] with gaps; changed in place
---@param lower fun(...: View): View, ... the node's own lowering
function elements.follow(b, node, inputs, results, lower)
  local op, count = node.op, #node.inputs
  -- A bound that the model puts on one of its inputs is worth following too.
  local is_derived = (op == "Min" or op == "Clip") and cuts.are_allowed(b)
  for index = 1, count do
    local input = inputs[index]
    if input and not (is_followed(input) and (index <= (MOVES[op] or count) or input:is_constant())) then
      return
    end
    is_derived = is_derived or input and input.elements ~= nil
  end
  local first = results[1]
  if not is_derived or first and (first.extents or first:count() > MOST_ELEMENTS) then
    return
  elseif MOVES[op] then
    local known, places = {}, table.move(inputs, 1, count, 1, {})
    for index = 1, math.min(MOVES[op], count) do
      places[index] = numbered(b, inputs[index], known)
    end
    for index, moved in ipairs({ lower(table.unpack(places, 1, count)) }) do
      results[index] = results[index] and elements.attach(b, results[index], picked(known, moved))
    end
  elseif first and node.opset >= 7 and (is_followed(first) or first.dtype == "float32") then
    local sizes = computed(b, op, inputs, count, first)
    results[1] = sizes and stored(b, first, list.slice(sizes)) or first
  end
end

return elements
