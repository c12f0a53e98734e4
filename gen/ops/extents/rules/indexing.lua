-- Gathers and scatters. Indices are checked against the actual extents, and those beyond their own extents
-- read element 0 or write to a spare slice.
local E = require("ir.expr")
local common = require("ops.common")
local extents = require("ops.extents")
local list = require("base.list")
local positions = require("ops.positions")
local rules = require("ops.extents.rules")
local take = require("ops.extents.take")

rules.define("Gather", {
  lower = function(b, node, _, x, indices)
    return take.slices(b, x, common.axis(node.axis, #x.shape), indices)
  end,
})

---@param b Builder
---@param first Size[]
---@param second Size[]
---@return Size[]
local function all_agreed(b, first, second)
  common.check(#first == #second, "its updates have %d axes but must have %d", #second, #first)
  return list.map(first, function(size, axis)
    return extents.agreed(b, size, second[axis])
  end)
end

---@param b Builder
---@param x View
---@param sizes Size[] of indices that give one axis's positions, while the others are their own
---@param axis integer
---@return Size[] with bounds that fit x's
local function fitting(b, x, sizes, axis)
  common.check(#sizes == #x.shape, "its indices have %d axes but its data has %d", #sizes, #x.shape)
  return list.map(sizes, function(size, other)
    local own = extents.of(x)[other]
    if other ~= axis and (size.value or own.value) and not extents.same(size, own) then
      extents.require(b, E.le(extents.value(size), extents.value(own)))
    end
    return other == axis and size or extents.at_most(size, own.high)
  end)
end

rules.define("GatherElements", {
  lower = function(b, node, ordinary, x, indices)
    local axis = common.axis(node.axis, #x.shape)
    local sizes = fitting(b, x, extents.of(indices), axis)
    local safe = take.safe_indices(b, extents.attach(b, indices, sizes), { extents.of(x)[axis] })
    return extents.attach(b, ordinary(x, safe), sizes)
  end,
})

---@param x View
---@param tuples View
---@param batch_rank integer
---@return Size[] indexed those of x's axes that a tuple has positions for
---@return Size[] sizes of the slices that the tuples name
local function tuple_sizes(x, tuples, batch_rank)
  positions.tuple_shape(x, tuples, batch_rank)
  local own, rank = extents.of(x), #tuples.shape
  rules.need_static(tuples, "indices", { rank })
  local last = batch_rank + tuples.shape[rank]
  return list.slice(own, batch_rank + 1, last),
    list.join(list.slice(extents.of(tuples), 1, rank - 1), list.slice(own, last + 1))
end

rules.define("GatherND", {
  lower = function(b, node, ordinary, x, tuples)
    for axis = 1, math.min(node.batch_dims, #x.shape, #tuples.shape) do
      local size = extents.agreed(b, extents.of(x)[axis], extents.of(tuples)[axis])
      x = extents.attach(b, x, list.with(extents.of(x), axis, size))
      tuples = extents.attach(b, tuples, list.with(extents.of(tuples), axis, size))
    end
    local indexed, sizes = tuple_sizes(x, tuples, node.batch_dims)
    local function read(part)
      return ordinary(x, take.safe_indices(b, part, indexed))
    end
    return node.batch_dims == 0 and take.in_bands(b, tuples, 0, sizes, read)
      or extents.attach(b, read(tuples), sizes)
  end,
})

---@param b Builder
---@param x View
---@param axis integer
---@param indices View
---@return View x with one more slice if some of the indices are not real
local function with_spare(b, x, axis, indices)
  local none = list.repeated(0, #x.shape)
  return b:pad(x, none, list.with(none, axis, indices.extents and 1 or 0), 0)
end

rules.define("Scatter, ScatterElements", {
  lower = function(b, node, ordinary, x, indices, updates)
    local axis = common.axis(node.axis, #x.shape)
    local sizes = fitting(b, x, all_agreed(b, extents.of(indices), extents.of(updates)), axis)
    indices = extents.attach(b, indices, sizes)
    local safe = take.safe_indices(b, indices, { extents.of(x)[axis] }, x.shape[axis])
    local result = ordinary(with_spare(b, x, axis, indices), safe, extents.attach(b, updates, sizes))
    return extents.attach(b, result, extents.of(x))
  end,
})

rules.define("ScatterND", {
  lower = function(b, _, ordinary, x, tuples, updates)
    local indexed, sizes = tuple_sizes(x, tuples, 0)
    common.check(#indexed > 0, "its indices name no axis")
    local rank, agreed = #tuples.shape, all_agreed(b, sizes, extents.of(updates))
    tuples =
      extents.attach(b, tuples, list.join(list.slice(agreed, 1, rank - 1), { extents.fixed(#indexed) }))
    local shape = list.join(list.slice(tuples.shape, 1, rank - 1), list.slice(x.shape, #indexed + 1))
    local spare = b:constant("int64", { #indexed }, list.with(list.repeated(0, #indexed), 1, x.shape[1]))
    local safe = take.safe_indices(b, tuples, indexed, spare)
    local result = ordinary(with_spare(b, x, 1, tuples), safe, extents.resized(b, updates, shape))
    return extents.attach(b, result, extents.of(x))
  end,
})

rules.define("OneHot", {
  takes = { 1 },
  lower = function(b, node, ordinary, indices, ...)
    local result, sizes = ordinary(indices, ...), list.slice(indices.extents)
    local axis = common.axis(node.axis, #result.shape)
    table.insert(sizes, axis, extents.fixed(result.shape[axis]))
    return extents.attach(b, result, sizes)
  end,
})
