-- TFLite's convolutions, products and pools. Channels are last.
local E = require("ir.expr")
local S = require("ir.size")
local codes = require("ir.expr.codes")
local common = require("ops.common")
local dtypes = require("ir.dtypes")
local exact = require("ops.exact_products")
local fixed = require("ops.tflite.fixed_point")
local grids = require("ops.tflite.grids")
local layout = require("ir.builder.layout")
local levels = require("ops.levels")
local list = require("base.list")
local operators = require("ops.tflite.operators")
local sliding = require("ops.sliding")

local define, first, last = operators.define, layout.channels_first, layout.channels_last

local WINDOW = " padding:byte stride_w:int stride_h:int "
local DILATION = " activation:byte dilation_w:int=1 dilation_h:int=1"
-- Up to this many terms, a product with the count's reciprocal rounds every sum of bytes as a division does.
local MOST_RECIPROCAL_TERMS = 2048

---@param node TfliteCall
---@param more table<string, any>
---@return Call with the attributes of ONNX's operators
local function as_window(node, more)
  common.check(node.padding == 0 or node.padding == 1, "its padding, number %d, is unknown", node.padding)
  more.auto_pad, more.strides =
    node.padding == 0 and "SAME_UPPER" or "VALID", { node.stride_h, node.stride_w }
  return more
end

---@param b Builder
---@param node TfliteCall
---@param x View
---@param weights View
---@return View weights of the input's kind
local function checked_weights(b, node, x, weights)
  if common.is_float(x) then
    return grids.real_weights(b, node, weights, 2)
  end
  weights = weights.dtype == "int4" and b:map(codes.cast(weights, "int8")) or weights
  local wanted = x.dtype == "uint8" and "uint8" or "int8"
  common.check(weights.dtype == wanted, "its weights are %s but must be %s", weights.dtype, wanted)
  return weights
end

---@param node TfliteCall
---@param input TfliteGrid
---@param channels Size
---@return number[] what turns sums into steps of the output
local function factors_of(node, input, channels)
  local scales = node.channel_scales or { node.grids[2].scale }
  local fits = not node.channel_scales or #scales == channels
  common.check(fits, "its weights have %d scales, which are not those of its %d channels", #scales, channels)
  return list.map(scales, function(scale)
    return input.scale * scale / node.output.scale
  end)
end

---@param b Builder
---@param node TfliteCall
---@param sums View with the channels last
---@param bias View?
---@param factors number[]? unless they are floats
---@return Operand
local function finished(b, node, sums, bias, factors)
  bias = bias and common.check_shape(b:reshape(bias, { bias:count() }), "bias", { sums.shape[#sums.shape] })
  if not factors then
    return grids.activated(bias and sums + bias or sums, node.activation)
  end
  common.check(not (bias and common.is_float(bias)), "its bias is of floats, but its input is quantised")
  local is_wide = node.output.dtype == "int16" and (not bias or bias.dtype == "int64")
  local dtype = is_wide and "int64" or "int32"
  local total = bias and E.cast(sums, dtype) + b:cast(bias, dtype) or E.cast(sums, dtype)
  return grids.stored(b, grids.rescaled(b, total, factors), node.output, node.activation)
end

---@param b Builder
---@param node TfliteCall
---@param x View
---@param filters View [M, C / groups, height, width]
---@param bias View?
---@return Operand
local function convolved(b, node, x, filters, bias)
  common.check_rank(x, "input", 4, 4)
  local groups = filters:count() > 0 and x.shape[4] // filters.shape[2] or 0
  local window = as_window(node, { group = groups, dilations = { node.dilation_h, node.dilation_w } })
  local geometry, counts, input = sliding.conv_geometry(window, first(x), filters)
  if common.is_float(x) then
    return finished(b, node, last(b.multiplier:conv(input, filters, window.group, geometry, counts)), bias)
  end
  local factor = grids.factor(b, input, node.grids[1].zero)
  local weights = x.dtype == "uint8" and grids.factor(b, filters, node.grids[2].zero) or { levels = filters }
  local sums = exact.conv(b, factor, weights, window.group, geometry, counts)
  return finished(b, node, last(sums), bias, factors_of(node, node.grids[1], filters.shape[1]))
end

---@type FanIn
local function fan_in(shape, place)
  return place == 2 and list.product(shape, 2) or nil
end

define("CONV_2D", "product", {
  inputs = "NAn",
  options = "1" .. WINDOW .. DILATION,
  types = "int8 uint8 int16 float32",
  by_channel = 2,
  takes_codes = true,
  weights = { 2 },
  fan_in = fan_in,
  lower = function(b, node, x, weights, bias)
    common.check_rank(weights, "weight", 4, 4)
    return convolved(b, node, x, first(checked_weights(b, node, x, weights)), bias)
  end,
})

define("DEPTHWISE_CONV_2D", "product", {
  inputs = "NAn",
  options = "2" .. WINDOW .. "-" .. DILATION,
  types = "int8 uint8 int16 float32",
  by_channel = 2,
  takes_codes = true,
  lower = function(b, node, x, weights, bias)
    common.check(#weights.shape == 4 and weights.shape[1] == 1, "its weight has shape %s", weights.shape)
    return convolved(b, node, x, checked_weights(b, node, x, weights):move_axis(4, 1), bias)
  end,
})

define("CONV_3D", "product", {
  inputs = "FTt",
  options = "106 padding:byte stride_d:int stride_w:int stride_h:int "
    .. "activation:byte dilation_d:int=1 dilation_w:int=1 dilation_h:int=1",
  types = "float32",
  lower = function(b, node, x, weights, bias)
    common.check_rank(x, "input", 5, 5)
    common.check_rank(weights, "weight", 5, 5)
    local window = as_window(node, { dilations = { node.dilation_d, node.dilation_h, node.dilation_w } })
    table.insert(window.strides, 1, node.stride_d)
    local sums = operators.as_onnx(b, "Conv", window, first(x), weights:permute({ 5, 4, 1, 2, 3 }))
    return finished(b, node, last(sums), bias)
  end,
})

define("FULLY_CONNECTED", "product", {
  inputs = "NAn",
  options = "8 activation:byte weights_format:byte keep_num_dims:byte",
  types = "int8 uint8 int16 float32",
  by_channel = 2,
  takes_codes = true,
  weights = { 2 },
  fan_in = fan_in,
  lower = function(b, node, x, weights, bias)
    common.check_rank(weights, "weight", 2, 2)
    common.demand(node.weights_format == 0, "its weights are shuffled")
    local units, depth = weights.shape[1], weights.shape[2]
    common.check(depth ~= 0 and x:count() % depth == 0, "an input of %s has no rows of %d", x.shape, depth)
    local rows, columns =
      b:reshape(x, { x:count() // depth, depth }), checked_weights(b, node, x, weights):move_axis(1, 2)
    local shape = node.keep_num_dims ~= 0 and list.with(x.shape, math.max(#x.shape, 1), units)
      or { rows.shape[1], units }
    if common.is_float(x) then
      return finished(b, node, b:reshape(b.multiplier:matmul(rows, columns), shape), bias)
    end
    local input, own = node.grids[1], node.grids[2]
    local sums = exact.matmul(b, grids.factor(b, rows, input.zero), grids.factor(b, columns, own.zero))
    return finished(b, node, b:reshape(sums, shape), bias, factors_of(node, input, units))
  end,
})

define("TRANSPOSE_CONV", "product", {
  inputs = "IANn",
  options = "49" .. WINDOW .. "activation:byte",
  types = "int8 int16 float32",
  typed_by = 3,
  by_channel = 2,
  takes_codes = true,
  also_typed_by = { 3 },
  lower = function(b, node, shape, weights, x, bias)
    common.check_rank(x, "input", 4, 4)
    common.check_rank(weights, "weight", 4, 4)
    local filters = checked_weights(b, node, x, weights):permute({ 4, 1, 2, 3 })
    local window = as_window(node, { output_shape = list.slice(operators.integers(shape, "shape", 4), 2, 3) })
    window.auto_pad = "SAME_UPPER" -- either padding crops the output to that shape
    if common.is_float(x) then
      return finished(b, node, last(operators.as_onnx(b, "ConvTranspose", window, first(x), filters)), bias)
    end
    local input, one = grids.factor(b, first(x), node.grids[3].zero), b:constant("float32", {}, { 1 })
    local zero = b:constant("int8", {}, { 0 })
    local sums =
      operators.as_onnx(b, "ConvTransposeSums", window, input.levels, one, input.zero, filters, one, zero)
    return finished(b, node, last(sums), bias, factors_of(node, node.grids[3], weights.shape[1]))
  end,
})

define("BATCH_MATMUL", "product", {
  inputs = "NN",
  options = "101 adj_x:byte adj_y:byte",
  types = "int8 int16 float32",
  lower = function(b, node, x, y)
    common.check_rank(x, "first input", 2)
    common.check_rank(y, "second input", 2)
    y = common.is_float(x) and grids.real_weights(b, node, y, 2) or y
    common.check(common.is_float(x) or y.dtype == x.dtype, "it multiplies %s by %s", x.dtype, y.dtype)
    x = node.adj_x ~= 0 and x:move_axis(#x.shape, #x.shape - 1) or x
    y = node.adj_y ~= 0 and y:move_axis(#y.shape, #y.shape - 1) or y
    if common.is_float(x) then
      return b.multiplier:matmul(x, y)
    end
    local sums =
      exact.matmul(b, grids.factor(b, x, node.grids[1].zero), grids.factor(b, y, node.grids[2].zero))
    return grids.stored(
      b,
      grids.rescaled(
        b,
        E.cast(sums, x.dtype == "int16" and "int64" or "int32"),
        factors_of(node, node.grids[1], 1)
      ),
      node.output
    )
  end,
})

local POOL = "5" .. WINDOW .. "filter_w:int filter_h:int activation:byte"

---@param node TfliteCall
---@param x View
---@return Call
local function pool_window(node, x)
  common.check_rank(x, "input", 4, 4)
  return as_window(node, { kernel_shape = { node.filter_h, node.filter_w } })
end

define("MAX_POOL_2D", "pool", {
  inputs = "N",
  options = POOL,
  types = "int8 uint8 int16 float32",
  lower = function(b, node, x)
    local largest = last(operators.as_onnx(b, "MaxPool", pool_window(node, x), first(x)))
    if common.is_float(x) or node.activation == 0 then
      return grids.activated(largest, node.activation)
    end
    return grids.stored(b, grids.centred(b, largest, node.output.zero), node.output, node.activation)
  end,
})

define("AVERAGE_POOL_2D", "pool", {
  inputs = "N",
  options = POOL,
  types = "int8 uint8 int16 float32",
  lower = function(b, node, x)
    local window, input = pool_window(node, x), first(x)
    if common.is_float(x) then
      return grids.activated(last(operators.as_onnx(b, "AveragePool", window, input)), node.activation)
    end
    local geometry, counts, pads_after = sliding.geometry(window, input, window.kernel_shape)
    local sums = x.dtype == "int8"
        and b:pool("add", levels.unsigned(b, input), geometry, counts, b:constant("uint8", {}, { 128 }))
      or x.dtype == "uint8" and b:pool("add", input, geometry, counts, b:constant("uint8", {}, { 0 }))
      or b:pool("add", b:cast(input, "int32"), geometry, counts)
    local terms = sliding.window_sizes(window, input, geometry, counts, pads_after)
    local mean
    local function aligned(value)
      return last(b:map(E.cast(value, "int32"), { shape = sums.shape }))
    end
    if x.dtype == "int8" and S.high(list.product(geometry.kernel)) <= MOST_RECIPROCAL_TERMS then
      mean = fixed.product(last(sums), aligned(E.min((1 << 31) / terms + 1, dtypes.int32.highest)))
    else
      local half = aligned(terms / 2)
      mean = (last(sums) + E.where(E.lt(0, last(sums)), half, -half)) / aligned(terms)
    end
    return grids.stored(b, mean - node.output.zero, node.output, node.activation)
  end,
})
