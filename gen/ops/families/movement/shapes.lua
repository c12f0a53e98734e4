-- Operators that give shapes or change them. Most only make a new view.
local S = require("ir.size")
local common = require("ops.common")
local errors = require("base.errors")
local joined = require("ops.joined")
local layout = require("ir.builder.layout")
local list = require("base.list")
local registry = require("ops.registry")
local tensor = require("ir.tensor")
local view = require("ir.view")

local define = registry.family("Shapes")

define("Identity", "rearrangement", {
  inputs = "V",
  image_axes = "kept",
  lower = function(_, _, x)
    return x
  end,
})

define("Shape", "measure", {
  inputs = "A",
  attributes = { start = 0, ["end"] = registry.optional("int") },
  lower = function(b, node, x)
    local rank = #x.shape
    local function bound(axis)
      return math.max(0, math.min(rank, axis < 0 and axis + rank or axis))
    end
    local extents = list.slice(x.shape, bound(node.start) + 1, bound(node["end"] or rank))
    return b:from_sizes("int64", { #extents }, extents)
  end,
})

---Whether a reshape only merges axes that were split from the channels of a map that lies channels last.
---@param x View
---@param shape Size[]
---@return boolean
local function merges_channels(x, shape)
  local last = 2 + #x.shape - #shape
  local innermost = x:innermost_axis() or 0
  return #shape > 2
    and last > 2
    and innermost >= 2
    and innermost <= last
    and list.equal(list.join({ x.shape[1], shape[2] }, list.slice(x.shape, last + 1)), shape)
    and not x:is_constant()
end

---@param b Builder
---@param x View
---@param shape Size[]
---@return View
local function reshape(b, x, shape)
  local is_valid = tensor.checked_size(x.dtype, shape) == x:count()
  if not (is_valid and merges_channels(x, shape)) or x:try_reshape(shape) then
    return b:reshape(x, shape)
  end
  -- A channel shuffle. Its copy stays channels last, as the layers around it are.
  local channels = list.range(2, 2 + #x.shape - #shape)
  local order = list.join(list.without(list.range(1, #x.shape), channels), channels)
  return (assert(b:copy(x:permute(order)):permute(list.inverse(order)):try_reshape(shape)))
end

define("Reshape", "rearrangement", {
  inputs = "AI",
  attributes = { allowzero = 0 },
  lower = function(b, node, x, shape_input)
    local wanted = common.sizes(b, shape_input, "shape")
    local shape = list.map(wanted, function(size, axis)
      if size == 0 and node.allowzero == 0 then
        common.check(x.shape[axis] ~= nil, "the shape %s copies an axis that the input lacks", wanted)
        return x.shape[axis]
      end
      return size
    end)
    local free = list.index_of(shape, -1)
    shape = common.shape(b, free and list.with(shape, free, 1) or shape, shape_input, "shape")
    if free then
      local known = tensor.checked_size(x.dtype, shape)
      shape[free] = x:count() // (known ~= 0 and known or 1)
      local fits = known ~= 0 and S.equal(shape[free] * known, x:count())
      common.check(fits, "cannot reshape %s to %s", x.shape, wanted)
    end
    return reshape(b, x, shape)
  end,
})

define("Flatten", "rearrangement", {
  inputs = "A",
  attributes = { axis = 1 },
  lower = function(b, node, x)
    local rank = #x.shape
    local first = node.axis == rank and rank + 1 or common.axis(node.axis, rank)
    return b:reshape(x, { list.product(x.shape, 1, first - 1), list.product(x.shape, first) })
  end,
})

define("Squeeze", "rearrangement", {
  inputs = "Ai",
  attributes = { axes = registry.optional("ints") },
  lower = function(_, node, x, axes_input)
    local all = list.range(1, #x.shape)
    local given = common.attribute_or_input(node.axes, axes_input, "axes")
    local axes = given and common.axes(given, #all)
      or list.filter(all, function(axis)
        return S.equal(x.shape[axis], 1)
      end)
    for _, axis in ipairs(axes) do
      if not given and x.shape[axis] ~= 1 then
        errors.input(
          "without axes, its result's rank would depend on whether %s is 1; name the axes to remove",
          x.shape[axis]
        )
      end
      common.check(S.equal(x.shape[axis], 1), "it removes an axis of %s whose size is not 1", x.shape)
    end
    return x:permute(list.without(all, axes))
  end,
})

define("Unsqueeze", "rearrangement", {
  inputs = "Ai",
  attributes = { axes = registry.optional("ints") },
  lower = function(_, node, x, axes_input)
    local given = common.attribute_or_input(node.axes, axes_input, "axes")
    common.check(given, "it has no axes")
    local axes = common.axes(given --[[@as integer[] ]], #x.shape + #given)
    table.sort(axes)
    for _, axis in ipairs(axes) do
      x = x:insert_axis(axis)
      registry.check_rank(x)
    end
    return x
  end,
})

define("Transpose", "rearrangement", {
  inputs = "A",
  attributes = { perm = registry.optional("ints") },
  lower = function(_, node, x)
    local rank = #x.shape
    local reversed = list.reversed(list.range(0, rank - 1))
    local order = common.axes(node.perm or reversed, rank)
    common.check(#order == rank, "perm has %d axes but the input has %d", #order, rank)
    return x:permute(order)
  end,
})

define("Concat", "movement", {
  inputs = "At+",
  attributes = { axis = registry.required("int") },
  scores = "chosen",
  image_axes = "kept",
  lower = function(b, node, ...)
    local parts = { ... }
    return joined(b, parts, common.axis(node.axis, #parts[1].shape))
  end,
})

define("Size", "measure", {
  inputs = "A",
  lower = function(b, _, x)
    return b:from_sizes("int64", {}, { x:count() })
  end,
})

define("Expand", "movement", {
  inputs = "AI",
  keeps_indices = true,
  picks = true,
  lower = function(b, _, x, shape_input)
    local wanted = common.shape(b, common.sizes(b, shape_input, "shape"), shape_input, "shape")
    local shape = view.common_shape({ x.shape, wanted })
    tensor.checked_size(x.dtype, shape)
    return x:broadcast(shape)
  end,
})

define("Tile", "movement", {
  inputs = "AI",
  picks = true,
  lower = function(b, _, x, repeats_input)
    local repeats = common.sizes(b, repeats_input, "repeats")
    common.check(#repeats == #x.shape, "it has %d repeats for %d axes", #repeats, #x.shape)
    for _, count in ipairs(repeats) do
      common.check(S.at_most(0, count), "its repeats, %s, must not be negative", repeats)
    end
    repeats = common.shape(b, repeats, repeats_input, "repeats")
    local repeated, shape = x, {}
    for axis = #repeats, 1, -1 do
      repeated = repeats[axis] == 1 and repeated or repeated:insert_axis(axis, repeats[axis])
      tensor.checked_size(x.dtype, repeated.shape)
      shape[axis] = repeats[axis] * x.shape[axis]
    end
    return b:reshape(repeated, shape)
  end,
})

---@param node Call
---@param x View
---@return integer
local function block_size(node, x)
  common.check_rank(x, "input", 4, 4)
  common.check(node.blocksize > 0, "blocksize is %d but must be positive", node.blocksize)
  tensor.checked_size(x.dtype, { node.blocksize, node.blocksize })
  return node.blocksize
end

---Merges neighbouring axes of six into [N, C, H, W]. An input with its channels last gives such a result.
---@param b Builder
---@param x View the operator's input
---@param blocks View [N, channel axes..., spatial axes...]
---@param channel_axes integer
---@param shape Size[]
---@return View
local function merge_blocks(b, x, blocks, channel_axes, shape)
  if x:innermost_axis() ~= 2 then
    return b:reshape(blocks, shape)
  end
  local order = list.join({ 1 }, list.range(channel_axes + 2, 6), list.range(2, channel_axes + 1))
  return layout.channels_first(b:reshape(blocks:permute(order), list.pick(shape, { 1, 3, 4, 2 })))
end

define("DepthToSpace", "movement", {
  inputs = "A",
  attributes = { blocksize = registry.required("int"), mode = registry.choice("DCR", "CRD") },
  scores = "unknown",
  picks = true,
  lower = function(b, node, x)
    local block = block_size(node, x)
    local batch, depth, height, width = table.unpack(x.shape)
    local channels = depth // (block * block)
    x = b.fitted(x, { batch, channels * block * block, height, width }) --[[@as View]]
    common.check(x, "%d channels do not divide into blocks of %d by %d", depth, block, block)
    local blocks = node.mode == "DCR"
        and x:split_axis(2, { block, block, channels }):permute({ 1, 4, 5, 2, 6, 3 })
      or x:split_axis(2, { channels, block, block }):permute({ 1, 2, 5, 3, 6, 4 })
    return merge_blocks(b, x, blocks, 1, { batch, channels, height * block, width * block })
  end,
})

define("SpaceToDepth", "movement", {
  inputs = "A",
  attributes = { blocksize = registry.required("int"), mode = registry.choice("DCR", "CRD") },
  scores = "unknown",
  picks = true,
  lower = function(b, node, x)
    local block = block_size(node, x)
    local batch, channels, height, width = table.unpack(x.shape)
    local rows, columns = height // block, width // block
    x = b.fitted(x, { batch, channels, rows * block, columns * block }) --[[@as View]]
    common.check(x, "a map of %d by %d does not divide into blocks of %d", height, width, block)
    local order = node.mode == "DCR" and { 1, 4, 6, 2, 3, 5 } or { 1, 2, 4, 6, 3, 5 }
    local blocks = x:split_axis(4, { columns, block }):split_axis(3, { rows, block }):permute(order)
    tensor.checked_size(x.dtype, blocks.shape)
    return merge_blocks(b, x, blocks, 3, { batch, channels * block * block, rows, columns })
  end,
})
