-- Operators that give shapes, take them or rearrange axes.
local E = require("ir.expr")
local bands = require("ops.extents.bands")
local common = require("ops.common")
local elements = require("ops.extents.elements")
local errors = require("base.errors")
local extents = require("ops.extents")
local list = require("base.list")
local reshape = require("ops.extents.reshape")
local rules = require("ops.extents.rules")
local tensor = require("ir.tensor")

---@param _ View
---@param shape View
---@return boolean
local function second_varies(_, shape)
  return shape.elements ~= nil
end

---@param b Builder
---@param shape View
---@param what string
---@return Size[]
local function given_sizes(b, shape, what)
  local sizes = shape.elements or list.map(common.values(shape, what) --[[@as integer[] ]], extents.fixed)
  return list.map(sizes, function(size)
    return elements.as_extent(b, size)
  end)
end

---@param b Builder
---@param x View
---@param order integer[] for each axis of the result, the one of x, or 0 for a new one
---@param result View
---@return View
local function rearranged(b, x, order, result)
  local sizes = list.map(order, function(axis)
    return x.extents[axis] or extents.fixed(1)
  end)
  return extents.attach(b, result, sizes)
end

rules.define("Shape", {
  lower = function(b, node, _, x)
    local rank = #x.shape
    local function place(axis)
      return math.max(0, math.min(rank, axis < 0 and axis + rank or axis))
    end
    local sizes = list.slice(x.extents, place(node.start) + 1, place(node["end"] or rank))
    return elements.attach(b, extents.vector(b, sizes), sizes)
  end,
})

rules.define("Size", {
  lower = function(b, _, _, x)
    local size = extents.product(b, x.extents)
    return elements.attach(b, b:map(extents.value(size)), { size })
  end,
})

rules.define("ConstantOfShape", {
  takes = {},
  also = function(shape)
    return shape.elements
  end,
  lower = function(b, _, ordinary, shape)
    local sizes = given_sizes(b, shape, "shape")
    return extents.attach(b, ordinary(b:constant("int64", { #sizes }, extents.bounds(sizes))), sizes)
  end,
})

rules.define("Expand", {
  takes = { 1 },
  also = second_varies,
  lower = function(b, _, _, x, shape)
    local wanted = given_sizes(b, shape, "shape")
    local frame = extents.attach(b, b:fill(x.dtype, extents.bounds(wanted), 0), wanted)
    local fitted, sizes = extents.broadcast(b, { x, frame })
    tensor.checked_size(x.dtype, extents.bounds(sizes))
    return extents.attach(b, fitted[1]:broadcast(extents.bounds(sizes)), sizes)
  end,
})

rules.define("Tile", {
  takes = { 1 },
  also = second_varies,
  lower = function(b, _, _, x, repeats_input)
    local repeats = given_sizes(b, repeats_input, "repeats")
    common.check(#repeats == #x.shape, "it has %d repeats for %d axes", #repeats, #x.shape)
    for axis, count in ipairs(repeats) do
      local sizes, repeated = extents.of(x), x:insert_axis(axis, count.high)
      tensor.checked_size(x.dtype, repeated.shape)
      local split = list.join(list.slice(sizes, 1, axis - 1), { count }, list.slice(sizes, axis))
      local tiled = list.with(sizes, axis, extents.product(b, { count, sizes[axis] }))
      x = reshape.to(b, extents.attach(b, repeated, split), tiled, true)
    end
    return x
  end,
})

rules.define("Reshape", {
  takes = { 1 },
  also = second_varies,
  lower = function(b, node, _, x, shape)
    local sizes, free = given_sizes(b, shape, "shape"), nil
    for axis, size in ipairs(sizes) do
      if extents.is(size, 0) and node.allowzero == 0 then
        common.check(x.shape[axis], "its shape copies an axis that the input lacks")
        sizes[axis] = extents.of(x)[axis]
      end
      free = free or extents.is(size, -1) and axis
    end
    if free then
      sizes[free] = reshape.remainder(b, x, list.with(sizes, free, extents.fixed(1)))
    end
    return reshape.to(b, x, sizes)
  end,
})

rules.define("Flatten", {
  lower = function(b, node, _, x)
    local first = node.axis == #x.shape and #x.shape + 1 or common.axis(node.axis, #x.shape)
    local outer, inner = list.slice(x.extents, 1, first - 1), list.slice(x.extents, first)
    local rows = reshape.to(b, x, list.join({ extents.product(b, outer) }, inner), true)
    return reshape.to(b, rows, { extents.of(rows)[1], extents.product(b, inner) }, true)
  end,
})

rules.define("Squeeze", {
  takes = { 1 },
  lower = function(b, node, ordinary, x, axes_input)
    local given = common.attribute_or_input(node.axes, axes_input, "axes")
    if not given then
      errors.input("without axes, its result's rank would depend on the data; name the axes to remove")
    end
    local axes, shape = common.axes(given --[[@as integer[] ]], #x.shape), x.shape
    for _, axis in ipairs(axes) do
      shape = list.with(shape, axis, extents.agreed(b, x.extents[axis], extents.fixed(1)).high)
    end
    local kept = list.without(list.range(1, #shape), axes)
    return rearranged(b, x, kept, ordinary(extents.resized(b, x, shape), axes_input))
  end,
})

rules.define("Unsqueeze", {
  takes = { 1 },
  lower = function(b, node, ordinary, x, axes_input)
    local result, order = ordinary(x, axes_input), list.range(1, #x.shape)
    local given = common.attribute_or_input(node.axes, axes_input, "axes") --[[@as integer[] ]]
    local axes = common.axes(given, #result.shape)
    table.sort(axes)
    for _, axis in ipairs(axes) do
      table.insert(order, axis, 0)
    end
    return rearranged(b, x, order, result)
  end,
})

rules.define("Transpose", {
  lower = function(b, node, ordinary, x)
    local result, rank = ordinary(x), #x.shape
    local reversed = list.reversed(list.range(0, rank - 1))
    return rearranged(b, x, common.axes(node.perm or reversed, rank), result)
  end,
})

---Writes each part where the actual elements of those before it end, over whatever follows these.
---@param b Builder
---@param parts View[] with the same bounds on the other axes
---@param axis integer
---@param lengths Size[]
---@param bound integer
---@return View
local function joined_at_run_time(b, parts, axis, lengths, bound)
  local result = b:allocate(parts[1].dtype, list.with(parts[1].shape, axis, bound))
  local start = E.const("int64", 0)
  for index, part in ipairs(parts) do
    local output = result:slice(axis, 0, part.shape[axis])
    local address = b.spread(b:map(start * result.strides[axis]), part.shape)
    b:append({ kind = "scatter", output = output, address = address, expr = b.assignment(output, part).expr })
    start = start + extents.value(lengths[index])
  end
  return result
end

rules.define("Concat", {
  lower = function(b, node, ordinary, ...)
    local parts = { ... }
    local axis, sizes = common.axis(node.axis, #parts[1].shape), extents.of(parts[1])
    local lengths, total, bound = {}, E.const("int64", 0), 0
    for index, part in ipairs(parts) do
      common.check_rank(part, "input " .. index - 1, #sizes, #sizes)
      sizes = list.map(extents.of(part), function(size, other)
        return other == axis and size or extents.agreed(b, sizes[other], size)
      end)
      lengths[index], total, bound = sizes[axis], total + extents.value(sizes[axis]), bound + sizes[axis].high
    end
    parts = list.map(parts, function(part)
      return extents.attach(b, part, list.with(sizes, axis, extents.of(part)[axis]))
    end)
    local has_gaps = (extents.varying(lengths)[1] or #parts) < #parts
    local result = has_gaps and joined_at_run_time(b, parts, axis, lengths, bound)
      or bands.run(
        b,
        { inputs = parts, axis = list.without(extents.varying(sizes), { axis })[1], lower = ordinary }
      )
    return extents.attach(b, result, list.with(sizes, axis, extents.computed(b, total, bound)))
  end,
})
