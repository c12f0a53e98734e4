-- Operators that write at positions which are data.
local E = require("ir.expr")
local S = require("ir.size")
local common = require("ops.common")
local dtypes = require("ir.dtypes")
local list = require("base.list")
local positions = require("ops.positions")
local registry = require("ops.registry")
local sliding = require("ops.sliding")
local tensor = require("ir.tensor")

local define = registry.family("Scattering")

local REDUCTION = registry.choice("none", "add", "mul", "max", "min", "mean")
local LOGICAL_REDUCTIONS = { add = "max", mul = "min" }
local ORDER_NOTE = "Updates to one element apply in row-major order."

---The mean of each element and its updates. Integers round down.
---@param b Builder
---@param x View
---@param places Expr[]
---@param updates View
---@return View
local function scatter_mean(b, x, places, updates)
  common.check(x.dtype ~= "bool", "a mean needs numbers, but its data is bool")
  local function sums(dtype, own, others)
    return b:scatter(b:map(E.cast(own, dtype)), places, b:map(E.cast(others, dtype)), "add")
  end
  local counts = sums("int64", b:fill("int64", x.shape, 1), b:fill("int64", updates.shape, 1))
  if common.is_float(x) then
    return b:map(E.cast(sums("float64", x, updates) / E.cast(counts, "float64"), x.dtype))
  end
  -- The mean fits the type even where the sum does not, so the halves of 64 bits are summed apart.
  -- With the type's lowest value as 0, no term is negative and division rounds down.
  local lowest, half = dtypes[x.dtype].lowest, 1 << 32
  local own, others = E.cast(x, "uint64") - lowest, E.cast(updates, "uint64") - lowest
  local upper = sums("uint64", own / half, others / half)
  local lower = sums("uint64", E.rem(own, half), E.rem(others, half))
  local count = E.cast(counts, "uint64")
  return b:map(E.cast(upper / count * half + (E.rem(upper, count) * half + lower) / count + lowest, x.dtype))
end

---@param b Builder
---@param x View
---@param places Expr[]
---@param updates View
---@param reduction string
---@return View
local function scatter(b, x, places, updates, reduction)
  common.check(
    reduction == "none" or not dtypes[x.dtype].encoding,
    "%s has no arithmetic to reduce with",
    x.dtype
  )
  if reduction == "mean" then
    return scatter_mean(b, x, places, updates)
  end
  local combine = x.dtype == "bool" and LOGICAL_REDUCTIONS[reduction] or reduction
  -- Several updates may meet in one element, which is to be rounded only once.
  local dtype = (combine == "add" or combine == "mul") and dtypes[x.dtype].compute or x.dtype
  return b:scatter(b:cast(x, dtype), places, updates, combine ~= "none" and combine or nil)
end

---@param declared { dtype: string }[]
---@param updates View
---@param shape Size[]
---@return View
local function check_updates(declared, updates, shape)
  local own, given = declared[1].dtype, declared[3].dtype
  common.check(given == own, "its updates are %s but its data is %s", given, own)
  return common.check_shape(updates, "updates", shape)
end

for name, attributes in pairs({
  Scatter = { axis = 0 },
  ScatterElements = { axis = 0, reduction = REDUCTION },
}) do
  define(name, "scatter", {
    inputs = "AIA",
    attributes = attributes,
    note = ORDER_NOTE,
    lower = function(b, node, x, indices, updates)
      local axis = common.axis(node.axis, #x.shape)
      positions.check_elementwise(x, indices, axis)
      updates = check_updates(node.declared, updates, indices.shape)
      if updates:count() == 0 then
        return x
      end
      local places =
        list.with(positions.own(indices.shape), axis, positions.checked(b, indices, x.shape[axis]))
      return scatter(b, x, places, updates, attributes.reduction and node.reduction or "none")
    end,
  })
end

define("ScatterND", "scatter", {
  inputs = "AIA",
  attributes = { reduction = REDUCTION },
  note = ORDER_NOTE,
  lower = function(b, node, x, indices, updates)
    common.check_rank(x, "data", 1)
    updates = check_updates(node.declared, updates, positions.tuple_shape(x, indices, 0))
    if updates:count() == 0 then
      return x
    end
    return scatter(b, x, positions.of_tuples(b, x, indices, 0, updates.shape), updates, node.reduction)
  end,
})

define("TensorScatter", "mixing", {
  inputs = "ATi",
  takes_codes = true,
  attributes = { axis = -2, mode = registry.choice("linear", "circular") },
  lower = function(b, node, cache, update, starts)
    local axis = common.axis(node.axis, #cache.shape)
    common.check(axis > 1, "its axis is the batch's")
    local size = cache.shape[axis]
    local length = S.least(update.shape[axis] or 0, size)
    update = common.check_shape(update, "update", list.with(cache.shape, axis, length))
    if not starts then
      return b:concat({ update, cache:slice(axis, length, size - length) }, axis)
    end
    starts = common.check_shape(starts, "write_indices", { cache.shape[1] })
    if update:count() == 0 then
      return cache
    end
    local own, start = positions.own(update.shape), E.cast(starts:align(1, #cache.shape), "int64")
    local target = E.rem(E.rem(start, size) + size + own[axis], size) -- a remainder may be negative
    if node.mode == "linear" then
      -- Checked beforehand and once for all layers, so that a state can be changed in place.
      local fact = table.concat({ "rows fit", starts:key(), S.key(size - length) }, " ")
      if not b.facts[fact] or starts:root().is_variable then
        local fits = E.band(E.le(0, start), E.le(start, size - length))
        b:check(
          b:reduce("min", E.bor(fits, E.eq(E.of(length, "int64"), 0)), list.range(1, #cache.shape)),
          "INDEX_OUT_OF_RANGE"
        )
      end
      b.facts[fact], target = true, E.clamp(start + own[axis], 0, size - 1)
    end
    return b:scatter(cache, list.with(own, axis, b:map(target)), update)
  end,
})

define("Col2Im", "mixing", {
  inputs = "AII",
  attributes = {
    dilations = registry.optional("ints"),
    pads = registry.optional("ints"),
    strides = registry.optional("ints"),
  },
  lower = function(b, node, columns, image_shape, block_shape)
    common.check_rank(columns, "input", 3, 3)
    local image = common.shape(b, common.sizes(b, image_shape, "image_shape"), image_shape, "image_shape")
    local count = #image
    common.check(count > 0, "its image_shape is empty")
    sliding.sizes(S.bounds(image), "image_shape", count, 1)
    registry.check_rank(b:fill("bool", list.join({ 1, 1 }, image), 0))
    local block = sliding.sizes(common.values(block_shape, "block_shape"), "block_shape", count, 1)
    local strides = sliding.sizes(node.strides, "strides", count, 1)
    local dilations = sliding.sizes(node.dilations, "dilations", count, 1)
    local pads = sliding.sizes(node.pads, "pads", 2 * count, 0)
    local padded, extents = {}, {}
    for axis, size in ipairs(image) do
      padded[axis] = pads[axis] + size + pads[axis + count]
      extents[axis] = (padded[axis] - (block[axis] - 1) * dilations[axis] - 1) // strides[axis] + 1
      common.check(S.less(0, extents[axis]), "a block of %s does not fit an image of %s", block, image)
    end
    local taps = tensor.checked_size("bool", block)
    local outer = { columns.shape[1], columns.shape[2] // taps }
    columns = common.check_shape(
      columns,
      "input",
      { outer[1], outer[2] * taps, tensor.checked_size("bool", extents) }
    )
    local blocks = b:reshape(columns, list.join(outer, block, extents))
    local places = list.slice(positions.own(blocks.shape), 1, 2)
    for axis = 1, count do
      local steps = list.repeated(0, #blocks.shape)
      steps[2 + axis], steps[2 + count + axis] = dilations[axis], strides[axis]
      places[2 + axis] = positions.evenly_spaced(blocks.shape, steps, 0)
    end
    local sums =
      scatter(b, b:fill(dtypes[columns.dtype].compute, list.join(outer, padded), 0), places, blocks, "add")
    for axis, size in ipairs(image) do
      sums = sums:slice(2 + axis, pads[axis], size)
    end
    return sums
  end,
})
