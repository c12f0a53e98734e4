-- Stand-ins for the operators that add up quantised values. Each has the name and the attributes of its
-- operator, takes levels with their scale and zero point, and gives exact sums and the scale of those.
local E = require("ir.expr")
local S = require("ir.size")
local common = require("ops.common")
local dtypes = require("ir.dtypes")
local errors = require("base.errors")
local exact = require("ops.exact_products")
local list = require("base.list")
local registry = require("ops.registry")
local sliding = require("ops.sliding")
require("ops.families.layers.convolution")
require("ops.families.layers.pooling")
require("ops.families.layers.products")
require("ops.families.reductions.reductions")

local define = registry.family("Rewrites", registry.INTERNAL)

---A quantised tensor, whose three views have one shape.
---@class ScaledLevels: Levels
---@field scale View
---@field zero View

---@param levels View
---@param scale View
---@param zero View
---@return ScaledLevels
local function scaled_factor(levels, scale, zero)
  return { levels = levels, scale = scale:broadcast(levels.shape), zero = zero:broadcast(levels.shape) }
end

---@param factor ScaledLevels
---@param move fun(x: View, ...): View
---@return ScaledLevels
local function moved(factor, move, ...)
  return { levels = move(factor.levels, ...), scale = move(factor.scale, ...), zero = move(factor.zero, ...) }
end

---A scale can come out of a sum only if all the terms share it.
---@param factor ScaledLevels
---@param axes integer[]
---@param what string
---@return Levels
---@return View scale without its repetitions, like the zero point
local function uniform_along(factor, axes, what)
  local scale, zero = factor.scale:unbroadcast(), factor.zero:unbroadcast()
  for _, axis in ipairs(axes) do
    if scale.shape[axis] ~= 1 or zero.shape[axis] ~= 1 then
      errors.input("the terms of a sum have different scales in its %s", what)
    end
  end
  return { levels = factor.levels, zero = zero }, scale
end

---@param x ScaledLevels
---@return Levels
---@return View scale
local function uniform(x)
  local factor, scale = uniform_along(x, list.range(1, #x.levels.shape), "input")
  return { levels = x.levels, zero = assert(factor.zero):permute({}) }, scale:permute({})
end

---@param op string
---@param multiply fun(b: Builder, node: Call, x: ScaledLevels, weights: ScaledLevels): View, Operand
local function product(op, multiply)
  define(op .. "Sums", "quantisation", {
    inputs = "IFIIFI",
    attributes = registry.onnx.operators[op].attributes,
    lower = function(b, node, x, x_scale, x_zero, weights, scale, zero)
      return multiply(b, node, scaled_factor(x, x_scale, x_zero), scaled_factor(weights, scale, zero))
    end,
  })
end

product("Conv", function(b, node, x, weights)
  local geometry, counts, fitted = sliding.conv_geometry(node, x.levels, weights.levels)
  local input, x_scale = uniform(x)
  local filters, scale = uniform_along(weights, list.range(2, #fitted.shape), "weights")
  input.levels = fitted
  return exact.conv(b, input, filters, node.group, geometry, counts), x_scale * scale:move_axis(1, 2)
end)

product("ConvTranspose", function(b, node, x, weights)
  local input, x_scale = uniform(x)
  local rank, groups, shape = #x.levels.shape, node.group, weights.levels.shape
  local summed = list.join({ 2 }, list.range(4, rank + 1))
  local grouped = moved(weights, weights.levels.split_axis, 1, { groups, shape[1] // groups })
  local filters, scale = uniform_along(grouped, summed, "weights")
  local bound = exact.bound(b, input, filters, summed)
  local sum_type = exact.sum_type(bound)
  local function transposed(whole, zero)
    b.multiplier = list.changed(b.multiplier, {
      sum_type = sum_type,
      conv = function(_, levels, part, ...)
        local sums = exact.conv(
          b,
          { levels = levels, zero = input.zero },
          { levels = part, zero = zero },
          ...
        )
        return b:cast(sums, sum_type)
      end,
    })
    return b:map(registry.onnx.operators.ConvTranspose.lower(b, node, input.levels, whole))
  end
  local function by_channel(values)
    return b:reshape(values:permute({ 1, 3 }):broadcast({ groups, shape[2] }), { groups * shape[2] })
      :align(2, rank)
  end
  -- The phases rearrange the weights, which only a single zero point survives.
  local zeros = assert(filters.zero)
  local sums = transposed(weights.levels, zeros:count() == 1 and zeros:permute({}) or nil)
  if zeros:count() ~= 1 then
    local totals = transposed(b:fill("int8", list.with(shape, 2, 1), 1)):insert_axis(3, shape[2])
    sums = b:map(sums - b:reshape(totals, sums.shape) * b:cast(by_channel(zeros), sum_type))
  end
  return exact.within(sums, bound), x_scale * by_channel(scale)
end)

---@param b Builder
---@param left ScaledLevels
---@param right ScaledLevels
---@return View sums
---@return View scale
local function matrix_sums(b, left, right)
  local insert_axis = left.levels.insert_axis
  local rows = #left.levels.shape == 1 and moved(left, insert_axis, 1) or left
  local columns = #right.levels.shape == 1 and moved(right, insert_axis, 2) or right
  local first, row_scale = uniform_along(rows, { #rows.levels.shape }, "first input")
  local second, column_scale = uniform_along(columns, { #columns.levels.shape - 1 }, "second input")
  local sums = exact.matmul(b, first, second)
  local function as_result(matrix)
    return common.as_matrices(left.levels, right.levels, function()
      return matrix
    end)
  end
  return as_result(sums), as_result(b:map(row_scale * column_scale, { shape = sums.shape })):unbroadcast()
end

product("MatMul", function(b, _, left, right)
  return matrix_sums(b, left, right)
end)

product("Gemm", function(b, node, left, right)
  local rank, move_axis = #left.levels.shape, left.levels.move_axis
  left = node.transA ~= 0 and rank > 1 and moved(left, move_axis, rank - 1, rank) or left
  local sums, scale = matrix_sums(b, left, node.transB ~= 0 and moved(right, move_axis, 1, 2) or right)
  return sums, node.alpha == 1 and scale or scale * node.alpha
end)

---@param op string
---@param add fun(b: Builder, node: Call, x: Levels, axes: View?): View, Value the sums, and of how many terms
local function average(op, add)
  define(op .. "Sums", "quantisation", {
    inputs = "IFIi",
    attributes = registry.onnx.operators[op].attributes,
    lower = function(b, node, levels, x_scale, zero, axes)
      local x, scale = uniform(scaled_factor(levels, x_scale, zero))
      local sums, count = add(b, node, x, axes)
      return sums, scale / E.cast(count, "float32")
    end,
  })
end

---@param x Levels
---@param count Size of the terms
---@return Expr the levels less the zero point, in a type that holds their sum
local function terms(x, count)
  local dtype = exact.sum_type(S.high(count) * 256.0 ^ dtypes[x.levels.dtype].bytes)
  return E.cast(x.levels, dtype) - E.cast(x.zero, dtype)
end

average("AveragePool", function(b, node, x)
  local geometry, counts, pads_after =
    sliding.geometry(node, x.levels, node.kernel_shape, node.ceil_mode == 1)
  local wide = terms(x, list.product(geometry.kernel))
  local sums = x.levels.dtype == "uint8"
      and wide.dtype == "int32"
      and b:pool("add", x.levels, geometry, counts, x.zero)
    or b:pool("add", b:map(wide), geometry, counts)
  return sums, sliding.window_sizes(node, x.levels, geometry, counts, pads_after)
end)

---@param b Builder
---@param x Levels
---@param axes integer[]
---@return View sums
---@return Size count
local function along(b, x, axes)
  local count = list.product(list.pick(x.levels.shape, axes))
  return b:reduce("add", terms(x, count), axes), count
end

average("GlobalAveragePool", function(b, _, x)
  return along(b, x, list.range(3, #x.levels.shape))
end)

average("ReduceMean", function(b, node, x, axes_input)
  local axes = common.reduced_axes(node, x.levels, axes_input)
  local sums, count = along(b, x, axes)
  return node.keepdims == 0 and sums:permute(list.without(list.range(1, #sums.shape), axes)) or sums, count
end)
