-- The products of quantised tensors, whose integer sums are exact.
local common = require("ops.common")
local dtypes = require("ir.dtypes")
local exact = require("ops.exact_products")
local levels = require("ops.levels")
local list = require("base.list")
local registry = require("ops.registry")
local sliding = require("ops.sliding")

local define = registry.family("Quantisation")

local BYTES = { "int8", "uint8" }

---@param dtype string that must be a byte or a storage type
---@param what string
local function check_level_type(dtype, what)
  if not dtypes[dtype].encoding then
    levels.check_type(dtype, what, BYTES)
  end
end

---@param b Builder
---@param node Call
---@param x View
---@param weights View
---@param x_zero View?
---@param weight_zero View?
---@return View
local function integer_conv(b, node, x, weights, x_zero, weight_zero)
  levels.check_type(x.dtype, "input", BYTES)
  levels.check_type(weights.dtype, "weight", BYTES)
  levels.check_type((x_zero or x).dtype, "input's zero point", { x.dtype })
  levels.check_type((weight_zero or weights).dtype, "weight's zero point", { weights.dtype })
  local geometry, counts, input = sliding.conv_geometry(node, x, weights)
  local pixels = { levels = input, zero = x_zero and common.scalar(x_zero, "input's zero point") }
  local filters =
    { levels = weights, zero = levels.along_axis(weight_zero, "weight's zero point", weights, 0) }
  return exact.conv(b, pixels, filters, node.group, geometry, counts)
end

define("ConvInteger", "mixing", {
  inputs = "IIii",
  sums_levels = 1,
  attributes = sliding.attributes({ group = 1 }),
  lower = function(b, ...)
    return b:cast(integer_conv(b, ...), "int32")
  end,
})

---@param b Builder
---@param total Operand float32
---@param scales View[] of the two factors and of the output
---@param zero_point View
---@return View
local function requantise(b, total, scales, zero_point)
  check_level_type(zero_point.dtype, "output")
  levels.check_scales(table.unpack(scales))
  local factor = b:map(scales[1] * scales[2] / common.scalar(scales[3], "output's scale"))
  return levels.quantise(
    b,
    total * factor,
    common.scalar(zero_point, "output's zero point"),
    zero_point.dtype
  )
end

define("QLinearConv", "quantisation", {
  inputs = "IFIIFIFIi",
  attributes = sliding.attributes({ group = 1 }),
  lower = function(b, node, x, x_scale, x_zero, weights, weight_scale, weight_zero, y_scale, y_zero, bias)
    local sums = integer_conv(b, node, x, weights, x_zero, weight_zero)
    local scales = {
      common.scalar(x_scale, "input's scale"),
      levels.along_axis(weight_scale, "weight's scale", sums, 1),
      y_scale,
    }
    bias = bias and common.per_channel(bias, "bias", sums)
    return requantise(b, exact.as_float(b, sums, bias), scales, y_zero)
  end,
})

---A scale or zero point for a whole matrix, for each row of a left factor or each column of a right one.
---@param values View?
---@param what string
---@param matrix View
---@param axis integer -2 for rows, -1 for columns
---@return View?
local function along_matrix(values, what, matrix, axis)
  if not values or #values.shape < 2 then
    return levels.along_axis(values, what, matrix, axis)
  end
  return values:broadcast(list.with(matrix.shape, #matrix.shape - 2 - axis, 1))
end

---@param b Builder
---@param left View
---@param left_zero View?
---@param right View
---@param right_zero View?
---@return View
local function integer_matmul(b, left, left_zero, right, right_zero)
  levels.check_type(left.dtype, "first input", BYTES)
  levels.check_type(right.dtype, "second input", BYTES)
  levels.check_type((left_zero or left).dtype, "first zero point", { left.dtype })
  levels.check_type((right_zero or right).dtype, "second zero point", { right.dtype })
  local rows = { levels = left, zero = along_matrix(left_zero, "first zero point", left, -2) }
  local columns = { levels = right, zero = along_matrix(right_zero, "second zero point", right, -1) }
  return exact.matmul(b, rows, columns)
end

define("MatMulInteger", "mixing", {
  inputs = "IIii",
  sums_levels = 1,
  lower = function(b, _, first, second, left_zero, right_zero)
    return common.as_matrices(first, second, function(left, right)
      return b:cast(integer_matmul(b, left, left_zero, right, right_zero), "int32")
    end)
  end,
})

---@param b Builder
---@param x View
---@param zero View
---@param axis integer as along_matrix takes it
---@return View float32: a factor less its zero point, in a product that has a small float
local function real_factor(b, x, zero, axis)
  check_level_type(x.dtype, "input")
  levels.check_type(zero.dtype, "zero point", { x.dtype })
  return b:map(levels.centred(b, x, along_matrix(zero, "zero point", x, axis)))
end

define("QLinearMatMul", "quantisation", {
  inputs = "AFAAFAFA",
  note = "With a float8 factor, it sums in float32.",
  lower = function(b, _, first, left_scale, left_zero, second, right_scale, right_zero, y_scale, y_zero)
    return common.as_matrices(first, second, function(left, right)
      local sums = (dtypes[left.dtype].encoding or dtypes[right.dtype].encoding)
          and b:matmul(real_factor(b, left, left_zero, -2), real_factor(b, right, right_zero, -1))
        or exact.as_float(b, integer_matmul(b, left, left_zero, right, right_zero))
      local per_row = along_matrix(left_scale, "first scale", left, -2)
      local per_column = along_matrix(right_scale, "second scale", right, -1)
      return requantise(b, sums, { per_row, per_column, y_scale }, y_zero)
    end)
  end,
})

registry.family("ONNX Runtime's quantised operators", "com.microsoft")(
  "MatMulIntegerToFloat",
  "quantisation",
  {
    inputs = "IIFTiif",
    sums_levels = 1,
    lower = function(b, _, first, second, left_scale, right_scale, left_zero, right_zero, bias)
      levels.check_scales(left_scale, right_scale)
      local product = common.as_matrices(first, second, function(left, right)
        local sums = integer_matmul(b, left, left_zero, right, right_zero)
        return b:map(exact.as_float(b, sums) * b:map(left_scale * right_scale), { shape = sums.shape })
      end)
      return bias and product + bias:broadcast(product.shape) or product
    end,
  }
)
