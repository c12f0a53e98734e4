-- TFLite's operators that move elements, and leave their levels as they are.
local E = require("ir.expr")
local S = require("ir.size")
local common = require("ops.common")
local grids = require("ops.tflite.grids")
local layout = require("ir.builder.layout")
local limits = require("base.limits")
local list = require("base.list")
local operators = require("ops.tflite.operators")
local positions = require("ops.positions")
local view = require("ir.view")

local define, as_onnx, vector = operators.define, operators.as_onnx, operators.vector

---@param b Builder
---@param x View
---@param shape Size[]
---@return View
local function reshaped(b, x, shape)
  return x:count() == list.product(shape) and x:try_reshape(shape)
    or grids.copied(b, { x }, function(inputs)
      return b:reshape(inputs[1], shape)
    end)
end

define("RESHAPE", "rearrangement", {
  inputs = "Ai",
  options = "17 new_shape:ints",
  lower = function(b, node, x, shape)
    if list.product(node.shape) == x:count() then
      return reshaped(b, x, node.shape)
    end
    return as_onnx(b, "Reshape", { allowzero = 1 }, x, shape or vector(b, node.new_shape or node.shape))
  end,
})

define("SQUEEZE", "rearrangement", {
  inputs = "A",
  options = "30 axes:ints",
  lower = function(b, node, x)
    return as_onnx(b, "Squeeze", { axes = node.axes and node.axes[1] and list.unique(node.axes) }, x)
  end,
})

define("EXPAND_DIMS", "rearrangement", {
  inputs = "AI",
  lower = function(_, _, x, axis)
    return x:insert_axis(common.axis(common.value(axis, "axis"), #x.shape + 1))
  end,
})

define("TRANSPOSE", "rearrangement", {
  inputs = "AI",
  lower = function(_, _, x, order)
    return x:permute(common.axes(operators.integers(order, "permutation", #x.shape), #x.shape))
  end,
})

define("REVERSE_V2", "rearrangement", {
  inputs = "AI",
  lower = function(_, _, x, axes)
    for _, axis in ipairs(common.axes(common.values(axes, "axes"), #x.shape)) do
      x = x:reverse(axis)
    end
    return x
  end,
})

define("SHAPE", "measure", {
  inputs = "A",
  lower = function(b, node, x)
    return b:cast(as_onnx(b, "Shape", {}, x), node.type == "int64" and "int64" or "int32")
  end,
})

define("FILL", "generator", {
  inputs = "IA",
  also_typed_by = { 2 },
  lower = function(b, _, shape, value)
    return as_onnx(b, "Expand", {}, common.scalar(value, "value"), shape)
  end,
})

define("RANGE", "generator", {
  inputs = "NTT",
  types = "float32 int32",
  lower = function(b, _, ...)
    return as_onnx(b, "Range", {}, ...)
  end,
})

define("BROADCAST_ARGS", "generator", {
  inputs = "IT",
  lower = function(b, _, left, right)
    local shapes = list.map({ left, right }, function(shape)
      common.check(shape:count() <= limits.rank, "it has a shape of %d axes", shape:count())
      return common.values(shape, "shape")
    end)
    local shape = view.common_shape(shapes)
    return b:constant(left.dtype, { #shape }, shape)
  end,
})

define("ONE_HOT", "generator", {
  inputs = "IIAT",
  options = "61 axis:int",
  also_typed_by = { 3, 4 },
  lower = function(b, node, indices, depth, hot, cold)
    local axis = common.axis(node.axis, #indices.shape + 1)
    local classes = common.shape(b, { common.value(depth, "depth") }, depth, "depth")[1]
    local spread = indices:insert_axis(axis, classes)
    local is_hot = E.eq(E.cast(spread, "int64"), E.coordinate(spread.shape, axis))
    return E.where(is_hot, common.scalar(hot, "value"), common.scalar(cold, "value"))
  end,
})

define("ZEROS_LIKE", "generator", {
  inputs = "N",
  lower = function(b, _, x)
    return b:fill(x.dtype, x.shape, 0)
  end,
})

for name, op in pairs({ BROADCAST_TO = "Expand", TILE = "Tile" }) do
  define(name, "movement", {
    inputs = "AI",
    lower = function(b, _, x, sizes)
      return as_onnx(b, op, {}, x, sizes)
    end,
  })
end

---@param b Builder
---@param node TfliteCall
---@param parts View[]
---@return View
local function joined(b, node, parts)
  grids.check_alike(node, #parts)
  return grids.copied(b, parts, function(inputs)
    return b:concat(inputs, common.axis(node.axis, #parts[1].shape))
  end)
end

define("CONCATENATION", "movement", {
  inputs = "At+",
  options = "10 axis:int activation:byte",
  lower = function(b, node, ...)
    common.demand(node.activation == 0, "it has a fused activation")
    return joined(b, node, { ... })
  end,
})

define("PACK", "movement", {
  inputs = "At+",
  options = "59 - axis:int",
  lower = function(b, node, ...)
    return joined(
      b,
      node,
      list.map({ ... }, function(x)
        return x:insert_axis(common.axis(node.axis, #x.shape + 1))
      end)
    )
  end,
})

define("UNPACK", "movement", {
  inputs = "A",
  options = "64 - axis:int",
  lower = function(b, node, x)
    local axis = common.axis(node.axis, #x.shape)
    return table.unpack(
      list.map(common.pieces(b, x, axis, list.repeated(1, node.output_count)), function(part)
        return part:select(axis, 0)
      end)
    )
  end,
})

define("SPLIT", "movement", {
  inputs = "IA",
  also_typed_by = { 2 },
  lower = function(b, node, given, x)
    local axis, count = common.axis(common.value(given, "axis"), #x.shape), node.output_count
    return table.unpack(common.pieces(b, x, axis, list.repeated(x.shape[axis] // count, count)))
  end,
})

define("SPLIT_V", "movement", {
  inputs = "AII",
  lower = function(b, node, x, sizes, given)
    local axis = common.axis(common.value(given, "axis"), #x.shape)
    local lengths, rest = operators.integers(sizes, "list of sizes", node.output_count), x.shape[axis]
    for _, length in ipairs(lengths) do
      rest = rest - math.max(length, 0)
    end
    local open = list.index_of(lengths, -1)
    return table.unpack(common.pieces(b, x, axis, open and list.with(lengths, open, rest) or lengths))
  end,
})

define("SLICE", "movement", {
  inputs = "AII",
  lower = function(_, _, x, begin, size)
    local counts = operators.integers(size, "size", #x.shape)
    for axis, start in ipairs(operators.integers(begin, "start", #x.shape)) do
      local count = counts[axis] == -1 and x.shape[axis] - start or counts[axis]
      common.check(
        S.all(start >= 0, S.at_most(0, count), S.at_most(count, x.shape[axis] - start)),
        "it reaches outside %s",
        x.shape
      )
      x = x:slice(axis, start, count)
    end
    return x
  end,
})

define("STRIDED_SLICE", "movement", {
  inputs = "AIII",
  options = "32 begin_mask:int end_mask:int ellipsis_mask:int new_axis_mask:int shrink_mask:int offset:byte",
  lower = function(b, node, x, begin, ending, strides)
    local starts = common.values(begin, "start")
    local stops, steps =
      operators.integers(ending, "end", #starts), operators.integers(strides, "stride", #starts)
    common.check(#starts <= limits.rank, "it has %d starts", #starts)
    local function has(mask, place)
      return mask >> place - 1 & 1 == 1
    end
    local axis = 1
    for place, step in ipairs(steps) do
      if has(node.ellipsis_mask, place) then
        local later = list.filter(list.range(place + 1, #steps), function(other)
          return not has(node.new_axis_mask, other)
        end)
        axis = math.max(axis, #x.shape + 1 - #later)
      elseif has(node.new_axis_mask, place) then
        x, axis = x:insert_axis(axis), axis + 1
      else
        local far = step > 0 and math.maxinteger or math.mininteger
        local start = has(node.begin_mask, place) and (step > 0 and 0 or -1) or starts[place]
        local stop = has(node.end_mask, place) and far or stops[place] + (node.offset ~= 0 and start or 0)
        common.check(axis <= #x.shape, "it has more starts than its input has axes")
        if has(node.shrink_mask, place) then
          local size = x.shape[axis]
          common.check(
            S.less(start < 0 and -start - 1 or start, size),
            "it takes position %d of %s",
            start,
            size
          )
          x = x:select(axis, start < 0 and size + start or start)
        else
          local span = { starts = { start }, ends = { stop }, axes = { axis - 1 } }
          x, axis = as_onnx(b, "Slice", span, x, nil, nil, nil, vector(b, { step })), axis + 1
        end
      end
    end
    return x
  end,
})

define("GATHER", "gather", {
  inputs = "AI",
  options = "23 axis:int batch_dims:int",
  weights_first = true,
  lower = function(b, node, x, indices)
    common.demand(node.batch_dims == 0, "it has batch_dims")
    return grids.copied(b, { x }, function(inputs)
      return as_onnx(b, "Gather", { axis = node.axis }, inputs[1], indices)
    end)
  end,
})

define("GATHER_ND", "gather", {
  inputs = "AI",
  lower = function(b, _, x, indices)
    return as_onnx(b, "GatherND", {}, x, indices)
  end,
})

define("EMBEDDING_LOOKUP", "gather", {
  inputs = "IA",
  by_channel = 2,
  also_typed_by = { 2 },
  picks = false,
  lower = function(b, node, indices, rows)
    common.check(node.type == "float32" or not node.channel_scales, "its rows have different scales")
    return as_onnx(
      b,
      "Gather",
      {},
      node.type == "float32" and grids.real_weights(b, node, rows, 2) or rows,
      indices
    )
  end,
})

-- A scalar start is along the first axis, as read/tflite/row_updates.lua gives it.
define("DYNAMIC_UPDATE_SLICE", "scatter", {
  inputs = "ATI",
  lower = function(b, _, x, update, start)
    common.check_rank(update, "update", #x.shape, #x.shape)
    local starts = #start.shape == 0 and { start } or {}
    local places = list.map(positions.own(update.shape), function(own, axis)
      local room = x.shape[axis] - update.shape[axis]
      common.check(room >= 0, "its update, %s, does not fit into %s", update.shape, x.shape)
      local first = #start.shape > 0 and common.check_shape(start, "start", { #x.shape }):select(1, axis - 1)
        or starts[axis]
      return first and room > 0 and own + E.clamp(E.cast(first, "int64"), 0, room) or own
    end)
    return update:count() == 0 and x or b:scatter(x, places, update)
  end,
})

---@param pads View
---@param count integer of axes
---@return integer[] before
---@return integer[] after
local function pairs_in(pads, count)
  local before, after, values = {}, {}, operators.integers(pads, "padding", 2 * count)
  for axis = 1, count do
    before[axis], after[axis] = values[2 * axis - 1], values[2 * axis]
    local fits = math.min(before[axis], after[axis]) >= 0 and math.max(before[axis], after[axis]) < 1 << 31
    common.check(fits, "its padding, %s, is negative or too large", values)
  end
  return before, after
end

---@param b Builder
---@param node TfliteCall
---@param x View
---@param before Size[]
---@param after Size[]
---@param value View? by default what stands for 0
---@return View
local function padded(b, node, x, before, after, value)
  value = value and common.scalar(value, "value")
    or b:cast(b:constant("int32", {}, { node.output.zero }), x.dtype)
  return grids.copied(b, { x, value }, function(inputs)
    return b:pad(inputs[1], before, after, inputs[2])
  end)
end

for name, inputs in pairs({ PAD = "NI", PADV2 = "NIn" }) do
  define(name, "movement", {
    inputs = inputs,
    lower = function(b, node, x, pads, value)
      common.check(not value or node.grids[3].dtype == node.type, "its value has another type than its input")
      local before, after = pairs_in(pads, #x.shape)
      return padded(b, node, x, before, after, value)
    end,
  })
end

define("MIRROR_PAD", "movement", {
  inputs = "AI",
  options = "77 repeats_edge:byte",
  lower = function(b, node, x, pads)
    local before, after = pairs_in(pads, #x.shape)
    local skipped = node.repeats_edge == 0 and 1 or 0
    return grids.copied(b, { x }, function(inputs)
      local whole = inputs[1]
      for axis, size in ipairs(x.shape) do
        local first, last = before[axis], after[axis]
        if first + last > 0 then
          common.check(math.max(first, last) <= size - skipped, "its padding is wider than its input")
          local head, tail = whole:slice(axis, skipped, first), whole:slice(axis, size - skipped - last, last)
          whole = b:concat({ head:reverse(axis), whole, tail:reverse(axis) }, axis)
        end
      end
      return whole
    end)
  end,
})

local BLOCKS = { DEPTH_TO_SPACE = { "DepthToSpace", 94 }, SPACE_TO_DEPTH = { "SpaceToDepth", 19 } }
for name, form in pairs(BLOCKS) do
  define(name, "movement", {
    inputs = "A",
    options = form[2] .. " block_size:int",
    lower = function(b, node, x)
      common.check_rank(x, "input", 4, 4)
      return grids.copied(b, { x }, function(inputs)
        return layout.channels_last(
          as_onnx(b, form[1], { blocksize = node.block_size }, layout.channels_first(inputs[1]))
        )
      end)
    end,
  })
end

---@param x View [batch, spatial..., channels]
---@param given View
---@return integer[] the size of a block along each spatial axis
local function block_of(x, given)
  common.check_rank(x, "input", 3, 4)
  local block = operators.integers(given, "block", #x.shape - 2)
  common.check(
    math.min(table.unpack(block)) > 0 and math.max(table.unpack(block)) < 1 << 15,
    "its block is %s",
    block
  )
  return block
end

define("SPACE_TO_BATCH_ND", "movement", {
  inputs = "NII",
  lower = function(b, node, x, given, pads)
    local block = block_of(x, given)
    local before, after = pairs_in(pads, #block)
    local whole = padded(b, node, x, list.join({ 0 }, before, { 0 }), list.join({ 0 }, after, { 0 }))
    local shape = list.with(whole.shape, 1, x.shape[1] * list.product(block))
    for place, size in ipairs(block) do
      common.check(shape[place + 1] % size == 0, "its block does not divide its padded input")
      shape[place + 1] = shape[place + 1] // size
      whole = whole:split_axis(2 * place, { shape[place + 1], size }):move_axis(2 * place + 1, place)
    end
    return reshaped(b, whole, shape)
  end,
})

define("BATCH_TO_SPACE_ND", "movement", {
  inputs = "AII",
  lower = function(b, _, x, given, crops)
    local block = block_of(x, given)
    common.check(x.shape[1] % list.product(block) == 0, "its block does not divide its batch")
    local shape = list.with(x.shape, 1, x.shape[1] // list.product(block))
    local whole = x:split_axis(1, list.join(block, { shape[1] }))
    for place, size in ipairs(block) do
      whole, shape[place + 1] = whole:move_axis(1, #block + place + 1), shape[place + 1] * size
    end
    whole = reshaped(b, whole, shape)
    local before, after = pairs_in(crops, #block)
    for place, first in ipairs(before) do
      local count = shape[place + 1] - first - after[place]
      common.check(count >= 0, "it crops more than it has")
      whole = whole:slice(place + 1, first, count)
    end
    return whole
  end,
})
