-- Values with run-time extents. Such a value is a view at its upper bound that also knows the actual size of
-- each axis. What lies beyond that size may be anything. Any new view of it is an ordinary one again.
local E = require("ir.expr")
local common = require("ops.common")
local constants = require("ir.constants")
local list = require("base.list")
local view = require("ir.view")

---An integer that is known to lie in a range. That of an axis is never negative, and `high` is its bound.
---@class Size
---@field low integer
---@field high integer
---@field value View? of rank 0; absent when the size is known at build time

local extents = {}

---@param count integer
---@return Size
function extents.fixed(count)
  return { low = count, high = count }
end

---@param b Builder
---@param value Value an int64 from 0 to `high`
---@param high integer
---@return Size
function extents.computed(b, value, high)
  local stored = b:map(high == 0 and 0 or value)
  return stored:is_constant() and extents.fixed(constants.values(stored)[1] --[[@as integer]])
    or { low = 0, high = high, value = stored }
end

---@param size Size
---@return Expr int64
function extents.value(size)
  return E.cast(size.value or size.low, "int64")
end

---@param size Size
---@param count integer
---@return boolean
function extents.is(size, count)
  return not size.value and size.low == count
end

---Whether two sizes are known to be equal.
---@param first Size
---@param second Size
---@return boolean
function extents.same(first, second)
  if first.value and second.value then
    return first.value:key() == second.value:key()
  end
  return not first.value and extents.is(second, first.low)
end

---@param size Size which the caller knows to be at most `high`
---@param high integer
---@return Size
function extents.at_most(size, high)
  return size.value
      and size.high > high
      and { low = math.min(size.low, high), high = high, value = size.value }
    or size
end

---@param x View
---@return Size[] one for each axis
function extents.of(x)
  return x.extents or list.map(x.shape, extents.fixed)
end

---@param sizes Size[]
---@return integer[]
function extents.bounds(sizes)
  return list.field(sizes, "high")
end

---@param sizes Size[]
---@return integer[] the places of those that are only known at run time
function extents.varying(sizes)
  return list.filter(list.range(1, #sizes), function(axis)
    return sizes[axis].value
  end)
end

---@param b Builder
---@param sizes Size[] of one tensor, so that the product cannot overflow
---@return Size
function extents.product(b, sizes)
  local factors = list.filter(sizes, function(size)
    return not extents.is(size, 1)
  end)
  if #factors <= 1 then
    return factors[1] or extents.fixed(1)
  end
  local product = extents.value(factors[1])
  for index = 2, #factors do
    product = product * extents.value(factors[index])
  end
  return extents.computed(b, product, list.product(extents.bounds(factors)))
end

---@param b Builder
---@param sizes Size[]
---@return View int64
function extents.vector(b, sizes)
  local vector = b:constant("int64", { #sizes }, extents.bounds(sizes)) --[[@as Operand]]
  for _, place in ipairs(extents.varying(sizes)) do
    local value = extents.value(sizes[place])
    vector = #sizes == 1 and value or E.where(E.eq(E.coordinate({ #sizes }, 1), place - 1), value, vector)
  end
  return b:map(vector, { shape = { #sizes } })
end

---@param x View
---@return View the whole bound, as an ordinary view
function extents.plain(x)
  return view.new(x.tensor, x.shape, x.strides, x.offset)
end

---@param x View
---@param original Operand the same value in another type
---@return View x with what is known about the original
function extents.like(x, original)
  ---@cast original View
  if x == original or not (original.extents or original.elements) then
    return x
  end
  x = extents.plain(x)
  x.extents, x.elements = original.extents, original.elements
  return x
end

---Cuts or lengthens each axis to a new bound.
---@param b Builder
---@param x View
---@param shape integer[]
---@return View
function extents.resized(b, x, shape)
  x = extents.plain(x)
  local missing = {}
  for axis, bound in ipairs(shape) do
    if x.shape[axis] >= bound or x.shape[axis] > 0 and x.strides[axis] == 0 then
      x = x:slice(axis, 0, bound)
    end
    missing[axis] = bound - x.shape[axis]
  end
  return b:pad(x, list.repeated(0, #shape), missing, 0)
end

---Gives x these sizes, and their bounds as its shape.
---@param b Builder
---@param x View
---@param sizes Size[]
---@return View
function extents.attach(b, x, sizes)
  assert(#sizes == #x.shape, "one size for each axis")
  sizes = list.map(sizes, function(size)
    return size.high == 0 and extents.fixed(0) or size
  end)
  x = extents.plain(extents.resized(b, x, extents.bounds(sizes)))
  x.extents = #extents.varying(sizes) > 0 and sizes or nil
  return x
end

---@param x View
---@param axes integer[]? by default all
---@return Expr? whether an element is within the extents of those axes; nil if all are
function extents.inside(x, axes)
  local sizes, inside = extents.of(x), nil
  for _, axis in ipairs(extents.varying(sizes)) do
    if not axes or list.index_of(axes, axis) then
      -- With the range spelt out, the comparison can be a narrow one.
      local within = E.lt(E.coordinate(x.shape, axis), E.clamp(extents.value(sizes[axis]), 0, x.shape[axis]))
      inside = inside and E.band(inside, within) or within
    end
  end
  return inside
end

---@param b Builder
---@param x View
---@param axes integer[]? by default all
---@param filler number
---@return View an ordinary view, with the filler beyond the extents of those axes
function extents.masked(b, x, axes, filler)
  local inside = extents.inside(x, axes)
  return inside and b:map(E.cast(E.where(inside, x, filler), x.dtype), { shape = x.shape, like = x })
    or extents.plain(x)
end

---Ends the run with an error status unless the sizes fit the operator.
---@param b Builder
---@param condition Value
function extents.require(b, condition)
  b:check(b:map(condition), "SHAPE_MISMATCH")
end

---@param b Builder
---@param first Size
---@param second Size
---@return Size the one that both must be
function extents.agreed(b, first, second)
  if not (first.value or second.value) then
    common.check(first.low == second.low, "the sizes %d and %d must be equal", first.low, second.low)
  elseif not extents.same(first, second) then
    extents.require(b, E.eq(extents.value(first), extents.value(second)))
  end
  return second.value and extents.at_most(first, second.high) or second
end

---@param b Builder
---@param first Size
---@param second Size
---@return Size
local function broadcast_size(b, first, second)
  if extents.is(first, 1) or extents.is(second, 1) then
    return extents.is(first, 1) and second or first
  elseif extents.same(first, second) or not (first.value or second.value) then
    return extents.agreed(b, first, second)
  end
  local left, right = extents.value(first), extents.value(second)
  extents.require(b, E.bor(E.eq(left, right), E.bor(E.eq(left, 1), E.eq(right, 1))))
  if not (first.value and second.value) then
    return first.value and second or first
  end
  return extents.computed(b, E.where(E.eq(left, 1), right, left), math.max(first.high, second.high))
end

---NumPy's broadcasting, in which an extent may turn out to be 1.
---@param b Builder
---@param operands View[]
---@param skipped integer? trailing axes that take no part
---@return View[] operands ordinary views whose bounds broadcast in the same way
---@return Size[] sizes without the skipped axes
function extents.broadcast(b, operands, skipped)
  skipped = skipped or 0
  local rank = 0
  for _, x in ipairs(operands) do
    rank = math.max(rank, #x.shape)
  end
  local sizes = list.repeated(extents.fixed(1), rank - skipped)
  for _, x in ipairs(operands) do
    for axis = 1, #x.shape - skipped do
      local place = axis + rank - #x.shape
      sizes[place] = broadcast_size(b, sizes[place], extents.of(x)[axis])
    end
  end
  local fitted = list.map(operands, function(x)
    local own = extents.of(x)
    for _, axis in ipairs(extents.varying(list.slice(own, 1, #own - skipped))) do
      local size = sizes[axis + rank - #own]
      x = extents.resized(b, x, list.with(x.shape, axis, size.high))
      if not extents.same(own[axis], size) and x.strides[axis] ~= 0 then
        x = b:map(E.cast(E.where(E.eq(extents.value(own[axis]), 1), x:slice(axis, 0, 1), x), x.dtype))
      end
    end
    return extents.plain(x)
  end)
  return fitted, sizes
end

return extents
