-- Quantisation, and the products of quantised tensors, whose integer sums are exact.
local E = require("ir.expr")
local S = require("ir.size")
local common = require("ops.common")
local dtypes = require("ir.dtypes")
local integers = require("base.integers")
local list = require("base.list")
local registry = require("ops.registry")
local sliding = require("ops.sliding")

local define = registry.family("Quantisation")

local BYTES, LEVELS = { "int8", "uint8" }, { "int8", "uint8", "int16", "uint16", "int32" }

-- float32 holds every sum of this many products of two 8-bit differences exactly.
local EXACT_TERMS = (1 << 24) // (255 * 255)
local MOST_PIECES = 64

---The float32 tensor that a quantised one was cast from. Reading it instead keeps a quantise and dequantise
---pair in the vector tier, where it fuses, and the integers are pruned if nothing else needs them.
---@type table<Tensor, Tensor>
local float_twins = setmetatable({}, { __mode = "k" })

---@param dtype string
---@param what string
---@param allowed string[]
local function check_type(dtype, what, allowed)
  local is_allowed = list.index_of(allowed, dtype)
  common.check(is_allowed, "its %s is %s but must be one of %s", what, dtype, table.concat(allowed, ", "))
end

---@param b Builder
---@param steps Operand the value divided by its scale
---@param zero_point View?
---@param dtype string
---@return View
local function quantise(b, steps, zero_point, dtype)
  local working = dtypes[dtype].bytes > 2 and "float64" or steps.dtype
  local rounded = E.where(E.is_nan(steps), 0, E.round(steps))
  local shifted = E.cast(rounded, working) + (zero_point and b:cast(zero_point, working) or 0)
  local levels = b:map(E.clamp(shifted, dtypes[dtype].lowest, dtypes[dtype].highest))
  local quantised = b:cast(levels, dtype)
  if working == "float32" and list.equal(levels.strides, quantised.strides) then
    float_twins[quantised.tensor] = levels.tensor
  end
  return quantised
end

---@param b Builder
---@param x View
---@param zero_point View?
---@return Operand x less its zero point, as float32
local function centred(b, x, zero_point)
  if zero_point and x.dtype == "int32" then
    return E.cast(E.cast(x, "int64") - E.cast(zero_point, "int64"), "float32")
  end
  local twin = float_twins[x.tensor]
  local levels = twin and x:over(twin) or b:cast(x, "float32")
  return zero_point and levels - b:cast(zero_point, "float32") or levels
end

---A scale or zero point for the whole of x or for each position of one axis, ready to broadcast against x.
---@param values View?
---@param what string
---@param x View
---@param axis integer as ONNX counts
---@return View?
local function along_axis(values, what, x, axis)
  if not values or values:count() == 1 then
    return values and common.scalar(values, what)
  end
  axis = common.axis(axis, #x.shape)
  if #values.shape == 1 and S.equal(values:count(), 1) then -- in some runs, one for the whole tensor
    values = values:broadcast({ x.shape[axis] })
  end
  return common.check_shape(values, what, { x.shape[axis] }):align(axis, #x.shape)
end

---The same for any granularity that the node's attributes ask for.
---@param b Builder
---@param node Call
---@param values View?
---@param what string
---@param x View
---@return View?
local function spread_over(b, node, values, what, x)
  common.check(node.block_size >= 0, "block_size is %d but must not be negative", node.block_size)
  if not values or node.block_size == 0 or values:count() == 1 then
    return along_axis(values, what, x, node.axis)
  end
  local axis = common.axis(node.axis, #x.shape)
  local size = x.shape[axis]
  local length = math.min(node.block_size, math.max(S.high(size), 1))
  local blocks = integers.ceil_div(size, length)
  values = common.check_shape(values, what, list.with(x.shape, axis, blocks))
  return b:reshape(values:insert_axis(axis + 1, length), list.with(x.shape, axis, blocks * length))
    :slice(axis, 0, size)
end

local NARROW_TYPES_NOTE = "The float8, 6-bit, 4-bit and 2-bit types are refused."

define("QuantizeLinear", "quantisation", {
  inputs = "NNi",
  attributes = {
    axis = 1,
    block_size = 0,
    output_dtype = 0,
    precision = 0,
    saturate = registry.choice(1, 0), -- concerns only float8
  },
  note = NARROW_TYPES_NOTE .. " NaN becomes the zero point.",
  last_bits = "magnified",
  scores = "kept",
  lower = function(b, node, x, scale, zero_point)
    local dtype = node.output_dtype ~= 0 and common.dtype(node.output_dtype)
      or zero_point and zero_point.dtype
      or "uint8"
    check_type(dtype, "output", LEVELS)
    local agrees = not zero_point or zero_point.dtype == dtype
    common.check(agrees, "output_dtype is %s, unlike its zero point", dtype)
    local precision = node.precision ~= 0 and common.dtype(node.precision) or scale.dtype
    precision = dtypes[precision].kind == "float" and precision or "float64"
    local steps = E.cast(x, precision) / spread_over(b, node, b:cast(scale, precision), "scale", x)
    return quantise(b, E.cast(steps, precision), spread_over(b, node, zero_point, "zero point", x), dtype)
  end,
})

define("DequantizeLinear", "quantisation", {
  inputs = "IFi",
  attributes = { axis = 1, block_size = 0, output_dtype = 0 },
  sets_types = true,
  note = NARROW_TYPES_NOTE,
  scores = "kept",
  lower = function(b, node, x, scale, zero_point)
    local dtype = node.output_dtype ~= 0 and common.dtype(node.output_dtype) or scale.dtype
    check_type(x.dtype, "input", LEVELS)
    check_type(dtype, "output", { "float32", "float16", "bfloat16" })
    check_type((zero_point or x).dtype, "zero point", { x.dtype })
    local steps = centred(b, x, spread_over(b, node, zero_point, "zero point", x))
    return E.cast(steps * spread_over(b, node, scale, "scale", x), dtype)
  end,
})

define("DynamicQuantizeLinear", "quantisation", {
  inputs = "F",
  note = "An input of zeros has a scale of 1.",
  last_bits = "magnified",
  lower = function(b, _, x)
    check_type(x.dtype, "input", { "float32" })
    local function bound(combine)
      return E[combine](common.scalar(b:reduce(combine, x, list.range(1, #x.shape)), "bound"), 0)
    end
    local lowest, highest = bound("min"), bound("max")
    local scale = b:map(E.where(E.eq(lowest, highest), 1, (highest - lowest) / 255))
    local zero_point = quantise(b, -lowest / scale, nil, "uint8")
    return quantise(b, x / scale, zero_point, "uint8"), scale, zero_point
  end,
})

---Does an integer product on the float kernels, in pieces of its depth that are short enough to be exact.
---@param b Builder
---@param depth Size
---@param taps integer the terms for each step of the depth
---@param multiply fun(first: integer, count: Size, dtype: string): View
---@return Operand int32
local function exact_sums(b, depth, taps, multiply)
  local longest, bound = EXACT_TERMS // taps, S.high(depth)
  if bound == 0 or bound > longest * MOST_PIECES then
    return multiply(0, depth, "int32")
  end
  local pieces, total = integers.ceil_div(bound, longest), nil
  local length = integers.ceil_div(bound, pieces)
  for first = 0, bound - 1, length do
    local piece = E.cast(multiply(first, S.clamp(depth - first, 0, length), "float32"), "int32")
    total = b:map(total and total + piece or piece)
  end
  return total
end

---@param b Builder
---@param node Call
---@param x View
---@param weights View
---@param x_zero View?
---@param weight_zero View?
---@return Operand int32
local function integer_conv(b, node, x, weights, x_zero, weight_zero)
  check_type(x.dtype, "input", BYTES)
  check_type(weights.dtype, "weight", BYTES)
  check_type((x_zero or x).dtype, "input's zero point", { x.dtype })
  check_type((weight_zero or weights).dtype, "weight's zero point", { weights.dtype })
  local geometry, counts, input = sliding.conv_geometry(node, x, weights)
  local groups, channels = node.group, weights.shape[2]
  x = b:map(centred(b, input, x_zero and common.scalar(x_zero, "input's zero point")))
  weights = b:map(centred(b, weights, along_axis(weight_zero, "weight's zero point", weights, 0)))
  return exact_sums(b, channels, list.product(geometry.kernel), function(first, count, dtype)
    local part = x:split_axis(2, { groups, channels }):slice(3, first, count)
    part = b:cast(b:reshape(part, list.with(x.shape, 2, groups * count)), dtype)
    return b:conv(part, b:cast(weights:slice(2, first, count), dtype), groups, geometry, counts)
  end)
end

define("ConvInteger", "mixing", {
  inputs = "IIii",
  attributes = sliding.attributes({ group = 1 }),
  lower = integer_conv,
})

---@param b Builder
---@param sums Operand int32
---@param scales View[] of the two factors and of the output
---@param zero_point View
---@return View
local function requantise(b, sums, scales, zero_point)
  check_type(zero_point.dtype, "output", BYTES)
  local factor = b:map(scales[1] * scales[2] / common.scalar(scales[3], "output's scale"))
  local steps = b:map(E.cast(sums, "float32")) * factor
  return quantise(b, steps, common.scalar(zero_point, "output's zero point"), zero_point.dtype)
end

define("QLinearConv", "quantisation", {
  inputs = "IFIIFIFIi",
  attributes = sliding.attributes({ group = 1 }),
  lower = function(b, node, x, x_scale, x_zero, weights, weight_scale, weight_zero, y_scale, y_zero, bias)
    local sums = b:map(integer_conv(b, node, x, weights, x_zero, weight_zero))
    local scales = {
      common.scalar(x_scale, "input's scale"),
      along_axis(weight_scale, "weight's scale", sums, 1),
      y_scale,
    }
    return requantise(b, common.biased(sums, bias), scales, y_zero)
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
    return along_axis(values, what, matrix, axis)
  end
  return values:broadcast(list.with(matrix.shape, #matrix.shape - 2 - axis, 1))
end

---@param b Builder
---@param left View
---@param left_zero View?
---@param right View
---@param right_zero View?
---@return View int32
local function integer_matmul(b, left, left_zero, right, right_zero)
  check_type(left.dtype, "first input", BYTES)
  check_type(right.dtype, "second input", BYTES)
  check_type((left_zero or left).dtype, "first zero point", { left.dtype })
  check_type((right_zero or right).dtype, "second zero point", { right.dtype })
  local depth, right_axis = left.shape[#left.shape], #right.shape - 1
  local fits = S.equal(depth, right.shape[right_axis])
  common.check(fits, "the inner sizes of %s and %s differ", left.shape, right.shape)
  left = b:map(centred(b, left, along_matrix(left_zero, "first zero point", left, -2)))
  right = b:map(centred(b, right, along_matrix(right_zero, "second zero point", right, -1)))
  return b:map(exact_sums(b, depth, 1, function(first, count, dtype)
    local rows = b:cast(left:slice(#left.shape, first, count), dtype)
    return b:matmul(rows, b:cast(right:slice(right_axis, first, count), dtype))
  end))
end

define("MatMulInteger", "mixing", {
  inputs = "IIii",
  lower = function(b, _, first, second, left_zero, right_zero)
    return common.as_matrices(first, second, function(left, right)
      return integer_matmul(b, left, left_zero, right, right_zero)
    end)
  end,
})

define("QLinearMatMul", "quantisation", {
  inputs = "IFIIFIFI",
  note = "The float8 types are refused.",
  lower = function(b, _, first, left_scale, left_zero, second, right_scale, right_zero, y_scale, y_zero)
    return common.as_matrices(first, second, function(left, right)
      local sums = integer_matmul(b, left, left_zero, right, right_zero)
      local per_row = along_matrix(left_scale, "first scale", left, -2)
      local per_column = along_matrix(right_scale, "second scale", right, -1)
      return requantise(b, sums, { per_row, per_column, y_scale }, y_zero)
    end)
  end,
})
