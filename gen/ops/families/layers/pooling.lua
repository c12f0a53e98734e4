-- Pooling.
local E = require("ir.expr")
local S = require("ir.size")
local common = require("ops.common")
local levels = require("ops.levels")
local list = require("base.list")
local registry = require("ops.registry")
local sliding = require("ops.sliding")

local define = registry.family("Pooling")

---@param more table<string, any>
---@return table<string, any>
local function pool_attributes(more)
  more.kernel_shape, more.ceil_mode = registry.required("ints"), registry.choice(0, 1)
  return sliding.attributes(more)
end

---Where the first largest element of each window lies in the flattened input, or -1 if it has only padding.
---@param b Builder
---@param x View
---@param largest View
---@param geometry Geometry
---@param column_major boolean for the spatial axes
---@return Operand
local function places_of_largest(b, x, largest, geometry, column_major)
  local rank, plane = #x.shape, list.product(x.shape, 3)
  local windows = b:unfold(x, geometry, list.slice(largest.shape, 3), 0)
  local shape, place = windows.shape, E.of(0)
  for axis, stride in ipairs(geometry.strides) do
    local tap = E.coordinate(shape, rank + axis) * geometry.dilations[axis]
    local position = E.coordinate(shape, axis + 2) * stride + tap - geometry.pads[axis]
    local inside = E.band(E.le(0, position), E.lt(position, x.shape[axis + 2]))
    place = place + b:map(E.where(inside, position * list.product(x.shape, axis + 3), plane))
  end
  local wins = E.bor(E.eq(windows, largest:align(1, #shape)), E.is_nan(windows))
  local least = b:reduce("min", E.where(wins, place, plane), list.range(rank + 1, #shape), shape)
  local first = b:reshape(least, largest.shape)
  local index = column_major and E.of(0) or first
  for axis = 3, column_major and rank or 0 do
    index = index
      + E.rem(first / list.product(x.shape, axis + 1), x.shape[axis]) * list.product(x.shape, 3, axis - 1)
  end
  local planes_before = E.coordinate(largest.shape, 1) * x.shape[2] + E.coordinate(largest.shape, 2)
  return E.where(E.lt(first, plane), planes_before * plane + index, -1)
end

---@param b Builder
---@param x View
---@param geometry Geometry
---@param counts Size[]
---@return View
local function largest_in_windows(b, x, geometry, counts)
  if x.dtype == "int8" then
    return levels.signed(b, largest_in_windows(b, levels.unsigned(b, x), geometry, counts))
  elseif x.dtype == "uint8" then
    return b:cast(b:pool("max", x, geometry, counts, b:constant("uint8", {}, { 0 })), "uint8")
  end
  return b:pool("max", x, geometry, counts)
end

define("MaxPool", "pool", {
  inputs = "N",
  attributes = pool_attributes({ storage_order = registry.choice(0, 1) }),
  precision = "white",
  picks = true,
  image_axes = "channels first",
  lower = function(b, node, x)
    local geometry, counts = sliding.geometry(node, x, node.kernel_shape, node.ceil_mode == 1)
    local largest = largest_in_windows(b, x, geometry, counts)
    return largest,
      node.wants(2) and places_of_largest(b, x, largest, geometry, node.storage_order == 1) or nil
  end,
})

define("MaxUnpool", "mixing", {
  inputs = "FIi",
  attributes = {
    kernel_shape = registry.required("ints"),
    strides = registry.optional("ints"),
    pads = registry.optional("ints"),
  },
  note = "With output_shape, the indices count in that shape, as MaxPool's do and as in ONNX Runtime.",
  lower = function(b, node, x, indices, output_shape)
    local window = { strides = node.strides, pads = node.pads, auto_pad = "NOTSET" }
    local _, counts = sliding.transposed_geometry(window --[[@as Call]], x, node.kernel_shape)
    local shape = list.join(list.slice(x.shape, 1, 2), counts)
    indices = common.check_shape(indices, "indices", x.shape)
    if output_shape then
      common.check_shape(output_shape, "output_shape", { #x.shape })
      shape = common.shape(b, common.sizes(b, output_shape, "output_shape"), output_shape, "output_shape")
    end
    local zeros = b:fill(x.dtype, shape, 0)
    local count = zeros:count()
    common.check(S.at_most(x:count(), count), "an output of %s is smaller than its input", shape)
    local place = E.checked(E.cast(indices, "int64"), count)
    return b:reshape(b:scatter(b:reshape(zeros, { count }), { place }, x), shape)
  end,
})

define("AveragePool", "pool", {
  inputs = "F",
  attributes = pool_attributes({ count_include_pad = registry.choice(0, 1) }),
  image_axes = "channels first",
  lower = function(b, node, x)
    local geometry, counts, pads_after = sliding.geometry(node, x, node.kernel_shape, node.ceil_mode == 1)
    local sums = b:pool("add", x, geometry, counts)
    local divisor = sliding.window_sizes(node, x, geometry, counts, pads_after)
    return sums / b:map(E.cast(divisor, sums.dtype))
  end,
})

---@param x View
---@param p integer
---@param sum fun(powers: Expr): View
---@return Operand
local function lp_norm(x, p, sum)
  common.check(p > 0, "p is %d but must be positive", p)
  if p == 1 then
    return sum(E.abs(x))
  elseif p == 2 then
    return E.sqrt(sum(x * x))
  end
  return E.pow(sum(E.pow(E.abs(x), p)), 1 / p)
end

define("LpPool", "pool", {
  inputs = "F",
  attributes = pool_attributes({ p = 2 }),
  scores = "unknown",
  lower = function(b, node, x)
    local geometry, counts = sliding.geometry(node, x, node.kernel_shape, node.ceil_mode == 1)
    return lp_norm(x, node.p, function(powers)
      return b:pool("add", b:map(powers), geometry, counts)
    end)
  end,
})

define("GlobalLpPool", "pool", {
  inputs = "F",
  attributes = { p = 2 },
  last_bits = "blurred",
  scores = "unknown",
  lower = function(b, node, x)
    common.check_rank(x, "input", 2)
    return lp_norm(x, node.p, function(powers)
      return b:reduce("add", powers, list.range(3, #x.shape))
    end)
  end,
})

define("GlobalAveragePool", "pool", {
  inputs = "F",
  last_bits = "blurred",
  lower = function(b, _, x)
    common.check_rank(x, "input", 2)
    return common.mean(b, x, list.range(3, #x.shape))
  end,
})

define("GlobalMaxPool", "pool", {
  inputs = "F",
  lower = function(b, _, x)
    common.check_rank(x, "input", 2)
    return b:reduce("max", x, list.range(3, #x.shape))
  end,
})
