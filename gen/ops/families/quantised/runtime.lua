-- ONNX Runtime's quantised operators, each as a plain one between DequantizeLinear and QuantizeLinear.
local common = require("ops.common")
local fused = require("ops.fused")
local list = require("base.list")
local registry = require("ops.registry")
local sliding = require("ops.sliding")

local define = fused.family("ONNX Runtime's quantised operators")

for name, inputs in pairs({ QuantizeLinear = "FFa", DequantizeLinear = "AFa" }) do
  define(name, inputs, { axis = 1 }, function(parts, node, x, scale, zero)
    return parts:main(name, { x, scale, zero }, { axis = node.axis })
  end)
end

---@param parts Parts
---@param x string
---@param scale string
---@param zero string?
---@return string
local function real(parts, x, scale, zero)
  return (parts:add("DequantizeLinear", { x, scale, zero }))
end

---@param parts Parts
---@param y string
---@param like string levels, whose type the result has
---@param scale string
---@param zero string?
---@return string
local function quantised(parts, y, like, scale, zero)
  zero = zero or parts:add("CastLike", { parts:add("Constant", {}, { value_int = 0 }), like })
  return (parts:add("QuantizeLinear", { y, scale, zero }))
end

-- A Transpose would need the rank, which the reader does not know.
registry.family("Rewrites", registry.INTERNAL)("MoveChannels", "rearrangement", {
  inputs = "A",
  attributes = { to_last = 0 },
  lower = function(_, node, x)
    common.check_rank(x, "input", 3)
    return node.to_last == 1 and x:move_axis(2, #x.shape) or x:move_axis(#x.shape, 2)
  end,
})

---Defines an operator that may have its channels last.
---@param name string
---@param inputs string
---@param attributes table<string, any> of the plain one
---@param default integer of channels_last
---@param first fun(parts: Parts, values: table<string, any>, ...: string): string with the channels first
local function in_either_layout(name, inputs, attributes, default, first)
  local own = list.changed(attributes, { channels_last = registry.choice(default, 1 - default) })
  define(name, inputs, own, function(parts, node, x, ...)
    local values = fused.passed_on(node, list.sorted_keys(attributes))
    if node.channels_last == 0 then
      return first(parts, values, x, ...)
    end
    local y = first(parts, values, parts:add("MoveChannels", { x }), ...)
    return parts:add("MoveChannels", { y }, { to_last = 1 })
  end)
end

local CONV = sliding.attributes({ group = 1 })
local POOL = sliding.attributes({ kernel_shape = registry.required("ints"), ceil_mode = 0 })

in_either_layout("QLinearConv", "IFIIFIFIi", CONV, 0, function(parts, values, ...)
  return parts:main("QLinearConv", { ... }, values)
end)

in_either_layout("NhwcMaxPool", "I", POOL, 1, function(parts, values, x)
  return parts:main("MaxPool", { x }, values)
end)

---@param op string
---@return fun(parts: Parts, values: table<string, any>, ...: string): string
local function unary(op)
  return function(parts, values, x, x_scale, x_zero, ...)
    return quantised(parts, parts:main(op, { real(parts, x, x_scale, x_zero) }, values), x, ...)
  end
end

---Unlike AveragePool, QLinearAveragePool counts the part of a last window that is beyond the padding.
---@param values table<string, any> the attributes of a pool that rounds its size up
---@return table<string, any> those of one that rounds down, and has the same windows
local function with_overhang_padded(values)
  local count = #values.kernel_shape
  local kernel = sliding.sizes(values.kernel_shape, "the kernel's shape", count, 1)
  local strides = sliding.sizes(values.strides, "strides", count, 1)
  local dilations = sliding.sizes(values.dilations, "dilations", count, 1)
  local pads = sliding.sizes(values.pads, "pads", 2 * count, 0)
  local ends = list.map(kernel, function(size, axis) -- no window starts in the padding after the input
    return math.min(pads[count + axis] + strides[axis] - 1, (size - 1) * dilations[axis])
  end)
  pads = list.join(list.slice(pads, 1, count), ends)
  return list.changed(values, { auto_pad = "NOTSET", ceil_mode = 0, pads = pads })
end

local AVERAGE = list.changed(POOL, { count_include_pad = 0 })
in_either_layout("QLinearAveragePool", "IFiFi", AVERAGE, 0, function(parts, values, ...)
  if values.ceil_mode == 1 and values.count_include_pad == 1 and not values.auto_pad:find("SAME") then
    values = with_overhang_padded(values)
  end
  return unary("AveragePool")(parts, values, ...)
end)
in_either_layout("QLinearGlobalAveragePool", "IFiFi", {}, 0, unary("GlobalAveragePool"))

for op, attributes in pairs({
  LeakyRelu = { alpha = 0.01 },
  ReduceMean = { axes = registry.required("ints"), keepdims = 1 },
  Sigmoid = {},
}) do
  define("QLinear" .. op, "IFiFi", attributes, function(parts, node, ...)
    return unary(op)(parts, fused.passed_on(node, list.sorted_keys(attributes)), ...)
  end)
end

define("QLinearSoftmax", "IFiFi", { axis = -1, opset = registry.required("int") }, function(parts, node, ...)
  local y = unary("Softmax")(parts, { axis = node.axis }, ...)
  parts.chief.opset = node.opset
  return y
end)

for _, op in ipairs({ "Add", "Mul" }) do
  define("QLinear" .. op, "IFiIFiFi", {}, function(parts, _, a, a_scale, a_zero, b, b_scale, b_zero, ...)
    local operands = { real(parts, a, a_scale, a_zero), real(parts, b, b_scale, b_zero) }
    return quantised(parts, parts:main(op, operands), a, ...)
  end)
end

define("QLinearWhere", "BIFIIFIFI", {}, function(parts, _, condition, a, a_scale, a_zero, ...)
  local b, b_scale, b_zero, scale, zero = ...
  local operands = { condition, real(parts, a, a_scale, a_zero), real(parts, b, b_scale, b_zero) }
  return quantised(parts, parts:main("Where", operands), a, scale, zero)
end)

define("QLinearConcat", "FIN+", { axis = registry.required("int") }, function(parts, node, scale, zero, ...)
  local given, pieces = { ... }, {}
  common.check(#given % 3 == 0, "each of its tensors needs a scale and a zero point")
  for first = 1, #given, 3 do
    pieces[#pieces + 1] = real(parts, table.unpack(given, first, first + 2))
  end
  return quantised(parts, parts:main("Concat", pieces, { axis = node.axis }), zero, scale, zero)
end)

define("QGemm", "IFIIFIifi", { alpha = 1.0, transA = 0, transB = 0 }, function(parts, node, a, a_scale, ...)
  local a_zero, b, b_scale, b_zero, bias, scale, zero = ...
  common.check(not scale == not zero, "it needs both y_scale and y_zero_point, or neither")
  local columns = { axis = node.transB ~= 0 and 0 or 1 }
  local operands =
    { real(parts, a, a_scale, a_zero), (parts:add("DequantizeLinear", { b, b_scale, b_zero }, columns)) }
  if bias then -- in the scale of the sums, which alpha multiplies with them
    local levels = parts:add("Expand", { bias, (parts:add("Shape", { b_scale })) })
    local sum_scale = parts:add("Mul", { a_scale, b_scale })
    operands[3] = parts:add("DequantizeLinear", { levels, sum_scale }, { axis = -1 })
  end
  local values = { alpha = node.alpha, beta = node.alpha, transA = node.transA, transB = node.transB }
  local y = parts:main("Gemm", operands, values)
  return scale and quantised(parts, y, a, scale, zero) or y
end)

define("DynamicQuantizeMatMul", "FIFif", {}, function(parts, _, x, weights, scale, zero, bias)
  local levels, x_scale, x_zero = parts:add("DynamicQuantizeLinear", { x }, {}, 3)
  return parts:main("MatMulIntegerToFloat", { levels, weights, x_scale, scale, x_zero, zero or "", bias })
end)
