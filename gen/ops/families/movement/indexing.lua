-- Operators that read at positions which are data.
local E = require("ir.expr")
local S = require("ir.size")
local common = require("ops.common")
local dtypes = require("ir.dtypes")
local list = require("base.list")
local packed = require("ops.packed")
local positions = require("ops.positions")
local registry = require("ops.registry")
local tensor = require("ir.tensor")

local define = registry.family("Indexing")

local LARGEST_EXACT_FLOAT32 = 1 << 24

define("Gather", "gather", {
  inputs = "AI",
  attributes = { axis = 0 },
  weights_first = true,
  lower = function(b, node, x, indices)
    local axis = common.axis(node.axis, #x.shape)
    local size = x.shape[axis]
    if #indices.shape == 0 and (indices:is_constant() or (indices.tensor.knowledge or {}).is_exact) then
      local index = common.sizes(b, indices, "index")[1]
      local is_valid = S.all(S.at_most(-size, index), S.less(index, size))
      common.check(is_valid ~= false, "index %d is out of range for a size of %d", index, size)
      b:require(is_valid, "INDEX_OUT_OF_RANGE")
      return x:select(axis, S.choose(S.less(index, 0), index + size, index))
    end
    local weights = b.weight_type and packed.quantised(x, b.weight_type) or packed.behind(x)
    return weights and packed.take(b, weights, axis, indices) or positions.take(b, x, axis, indices)
  end,
})

define("GatherElements", "gather", {
  inputs = "AI",
  attributes = { axis = 0 },
  lower = function(b, node, x, indices)
    local axis, shape = common.axis(node.axis, #x.shape), indices.shape
    positions.check_elementwise(x, indices, axis)
    if indices:count() == 0 then
      return b:fill(x.dtype, shape, 0)
    end
    local places = list.with(positions.own(shape), axis, positions.checked(b, indices, x.shape[axis]))
    return positions.read(b, x, places, shape)
  end,
})

define("GatherND", "gather", {
  inputs = "AI",
  attributes = { batch_dims = 0 },
  lower = function(b, node, x, indices)
    local shape = positions.tuple_shape(x, indices, node.batch_dims)
    if tensor.checked_size(x.dtype, shape) == 0 then
      return b:fill(x.dtype, shape, 0)
    end
    return positions.read(b, x, positions.of_tuples(b, x, indices, node.batch_dims, shape), shape)
  end,
})

define("ReverseSequence", "movement", {
  inputs = "AI",
  attributes = { batch_axis = registry.choice(1, 0), time_axis = registry.choice(0, 1) },
  scores = "unknown",
  lower = function(b, node, x, lengths)
    common.check_rank(x, "input", 2)
    common.check(node.batch_axis ~= node.time_axis, "batch_axis and time_axis are both %d", node.time_axis)
    local batch_axis, time_axis = node.batch_axis + 1, node.time_axis + 1
    lengths = common.check_shape(lengths, "sequence_lens", { x.shape[batch_axis] })
    if x:count() == 0 then
      return x
    end
    local own, steps = positions.own(x.shape), x.shape[time_axis]
    local length, time = E.cast(lengths:align(batch_axis, #x.shape), "int64"), own[time_axis]
    -- A negative length must fail the check, as one that is too long does.
    local source = E.where(E.lt(length, 0), steps, E.where(E.lt(time, length), length - 1 - time, time))
    own[time_axis] = positions.checked(b, b:map(source), steps)
    return positions.read(b, x, own, x.shape)
  end,
})

define("OneHot", "generator", {
  inputs = "NNA",
  attributes = { axis = -1 },
  sets_types = true,
  steering = { 1, 2 },
  lower = function(b, node, indices, depth_input, values)
    local depth = common.sizes(b, common.scalar(b:cast(depth_input, "int64"), "depth"), "depth")[1]
    common.check(S.less(0, depth), "its depth is %d but must be positive", depth)
    depth, values =
      common.shape(b, { depth }, depth_input, "depth")[1], common.check_shape(values, "values", { 2 })
    local axis = common.axis(node.axis, #indices.shape + 1)
    local shape = indices:insert_axis(axis, depth).shape
    if tensor.checked_size(values.dtype, shape) == 0 then
      return b:fill(values.dtype, shape, 0)
    end
    local class = E.cast(indices:insert_axis(axis), "int64")
    if node.opset >= 11 and dtypes[indices.dtype].kind ~= "uint" then
      class = E.where(E.lt(class, 0), class + depth, class)
    end
    -- Comparing as float32 keeps the large loop in the vector tier.
    local compared = S.high(depth) <= LARGEST_EXACT_FLOAT32 and "float32" or "int64"
    local is_hot = E.eq(b:map(E.cast(class, compared)), b:map(E.cast(E.coordinate(shape, axis), compared)))
    return E.cast(E.where(is_hot, values:select(1, 1), values:select(1, 0)), values.dtype)
  end,
})
