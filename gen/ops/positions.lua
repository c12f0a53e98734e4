-- Turns a model's indices into positions to read or write at. Constant ones are checked at build time, and
-- become strides where they are evenly spaced.
local E = require("ir.expr")
local S = require("ir.size")
local common = require("ops.common")
local integers = require("base.integers")
local list = require("base.list")
local tensor = require("ir.tensor")
local view = require("ir.view")

local positions = {}

local MISFIT = "indices of shape %s do not fit data of shape %s"

---Positions that grow by a fixed step along each axis. E.element turns them into strides.
---@param shape Size[]
---@param steps Size[]
---@param first Size
---@return Expr
function positions.evenly_spaced(shape, steps, first)
  return E.load(view.new(tensor.index, shape, steps, first))
end

---@param value Expr
---@return boolean
local function varies(value)
  return E.sizes(value)[1] ~= nil or not view.are_constant(E.views(value))
end

---@param b Builder
---@param known View constant positions, at least one
---@return Expr
local function simplified(b, known)
  local function value_at(offset)
    return common.value(view.new(known.tensor, {}, {}, known.offset + offset), "index")
  end
  local first = value_at(0)
  local steps = list.map(known.strides, function(stride)
    return value_at(stride) - first
  end)
  local guess = positions.evenly_spaced(known.shape, steps, first)
  local matches = b:reduce("min", E.eq(known, guess), list.range(1, #known.shape))
  return common.value(matches, "index") == 1 and guess or E.load(known)
end

---An index that fails its check reads element 0, which an empty axis lacks.
---@param b Builder
---@param count Size of the indices
---@param size Size of the axis that they index
function positions.check_readable(b, count, size)
  local can_read = S.quotient(count, size) ~= nil
    or S.never_exceeds(count, size)
    or S.any(S.less(0, size), S.equal(count, 0))
  common.check(can_read ~= false, "it indexes an axis of size 0")
  b:require(can_read, "INDEX_OUT_OF_RANGE", "it takes elements from an empty axis")
end

---@param b Builder
---@param indices Operand not empty in every run; negative ones count from the end
---@param size Size of the axis that they index
---@return Expr
function positions.checked(b, indices, size)
  positions.check_readable(b, list.product(b.shape_of(indices)), size)
  local checked = E.checked(E.cast(indices, "int64"), size)
  return varies(checked) and checked or simplified(b, b:map(checked):unbroadcast())
end

---How many positions, a step apart, lie within a distance that is not negative.
---@param distance Size
---@param step Size not 0, of either sign
---@return Size
function positions.count(distance, step)
  local count = integers.ceil_div(distance, S.most(step, -step))
  return S.is_symbolic(step) and S.least(count, distance) or count
end

---Each element's own position along every axis.
---@param shape Size[]
---@return Value[]
function positions.own(shape)
  return list.map(shape, function(_, axis)
    return E.coordinate(shape, axis)
  end)
end

---The elements of x at one position for each of its axes.
---@param b Builder
---@param x View
---@param places Expr[]
---@param shape Size[] of the result
---@return View
function positions.read(b, x, places, shape)
  local element = E.element(x, places)
  local address = element.args[1]
  if address and not varies(address) then
    element = E.gather(element.view, E.load(b:map(address)))
  end
  return b:map(element, { shape = shape, like = #shape == #x.shape and x or nil })
end

---@param x View
---@param axis integer
---@param indices View
---@return Size[] the shape that `take` gives
function positions.taken_shape(x, axis, indices)
  return list.join(list.slice(x.shape, 1, axis - 1), indices.shape, list.slice(x.shape, axis + 1))
end

---@param b Builder
---@param x View
---@param axis integer
---@param indices View
---@return Expr[] the places that `take` reads
function positions.taken(b, x, axis, indices)
  local own = positions.own(positions.taken_shape(x, axis, indices))
  local chosen = positions.checked(b, indices:align(axis, #own), x.shape[axis])
  return list.join(list.slice(own, 1, axis - 1), { chosen }, list.slice(own, axis + #indices.shape))
end

---The slices of x at the indices, whose axes take the place of `axis`.
---@param b Builder
---@param x View
---@param axis integer
---@param indices View
---@return View
function positions.take(b, x, axis, indices)
  local shape = positions.taken_shape(x, axis, indices)
  if tensor.checked_size(x.dtype, shape) == 0 then
    return b:fill(x.dtype, shape, 0)
  end
  return positions.read(b, x, positions.taken(b, x, axis, indices), shape)
end

---@param x View
---@param indices View that give one axis's positions, while the others are their own
---@param axis integer
function positions.check_elementwise(x, indices, axis)
  local fits = #indices.shape == #x.shape
    and list.all(indices.shape, function(size, place)
      return place == axis or S.require(S.at_most(size, x.shape[place]))
    end)
  common.check(fits, MISFIT, indices.shape, x.shape)
end

---The shape of the slices of x that tuples of indices name.
---@param x View
---@param tuples View whose last axis holds a position for each of several axes of x
---@param batch_rank integer leading axes that x and the tuples share
---@return Size[]
function positions.tuple_shape(x, tuples, batch_rank)
  common.check_rank(tuples, "indices", 1)
  local rank = #tuples.shape
  common.check(
    batch_rank >= 0 and batch_rank < math.min(rank, #x.shape),
    "batch_dims is %d but must be from 0 to below the ranks of the data and the indices",
    batch_rank
  )
  local indexed = batch_rank + S.fixed(tuples.shape[rank], "the last axis of its indices")
  local batch_fits = list.all(list.range(1, batch_rank), function(axis)
    return S.agreed(x.shape[axis], tuples.shape[axis])
  end)
  common.check(indexed <= #x.shape and batch_fits, MISFIT, tuples.shape, x.shape)
  return list.join(list.slice(tuples.shape, 1, rank - 1), list.slice(x.shape, indexed + 1))
end

---@param b Builder
---@param x View
---@param tuples View
---@param batch_rank integer
---@param shape Size[] from `tuple_shape`, and not empty
---@return Expr[] a position for each axis of x
function positions.of_tuples(b, x, tuples, batch_rank, shape)
  local rank, own = #tuples.shape, positions.own(shape)
  local chosen = list.map(list.range(1, S.high(tuples.shape[rank])), function(part)
    return positions.checked(b, tuples:select(rank, part - 1):align(1, #shape), x.shape[batch_rank + part])
  end)
  return list.join(list.slice(own, 1, batch_rank), chosen, list.slice(own, rank))
end

return positions
