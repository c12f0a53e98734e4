-- TFLite's functions of one element, and its conversions.
local E = require("ir.expr")
local common = require("ops.common")
local dtypes = require("ir.dtypes")
local fixed = require("ops.tflite.fixed_point")
local grids = require("ops.tflite.grids")
local list = require("base.list")
local operators = require("ops.tflite.operators")
local quantised = require("ir.expr.quantised")
local words = require("ops.tflite.words")

local define, single = operators.define, fixed.single

---@alias OnLevels fun(b: Builder, node: TfliteCall, x: View, input: TfliteGrid): View

---@param name string
---@param on_floats string|fun(b: Builder, node: TfliteCall, x: View): Operand or ONNX's operator
---@param types string? of levels
---@param on_levels OnLevels?
---@param options string?
local function activation(name, on_floats, types, on_levels, options)
  define(name, "activation", {
    inputs = "N",
    options = options,
    types = (types and types .. " " or "") .. "float32",
    lower = function(b, node, x)
      if on_levels and not common.is_float(x) then
        return on_levels(b, node, x, node.grids[1])
      end
      return type(on_floats) == "string" and operators.as_onnx(b, on_floats, {}, x) or on_floats(b, node, x)
    end,
  })
end

---@param curve fun(real: Expr, b: Builder, node: TfliteCall): Operand from float32 to any float
---@return OnLevels through a table of its values
local function sampled(curve)
  return function(b, node, x, input)
    common.check(node.output.scale > 0, "its result has no scale")
    return grids.tabulated(b, x, input.zero, node.output, function(steps)
      local real = E.cast(curve(E.cast(steps, "float32") * input.scale, b, node), "float32")
      return fixed.nearest(real * single(1 / node.output.scale))
    end)
  end
end

for _, op in ipairs({ "Ceil", "Cos", "Floor", "Neg", "Round", "Sign", "Sin", "Sqrt" }) do
  activation(op:upper(), op)
end

for op, curve in pairs({ Exp = E.exp, Log = E.log }) do
  local on_levels = sampled(function(real)
    return curve(E.cast(op == "Exp" and real or E.max(real, 0), "float64"))
  end)
  activation(op:upper(), op, "int8", on_levels)
end

activation("SQUARE", function(_, _, x)
  return x * x
end)

---@param b Builder
---@param node TfliteCall
---@param x View
---@return View
local function gelu(b, node, x)
  return operators.as_onnx(b, "Gelu", { approximate = node.approximate ~= 0 and "tanh" or "none" }, x)
end

local gelu_of_levels = sampled(function(real, b, node)
  return gelu(b, node, b:map(E.cast(real, "float64")))
end)
activation("GELU", gelu, "int8", gelu_of_levels, "116 approximate:byte")

---@param number integer as a fused activation
---@return fun(b: Builder, node: TfliteCall, x: View): Operand
local function bounded(number)
  return function(_, _, x)
    return grids.activated(x, number)
  end
end

for name, number in pairs({ RELU = 1, RELU_N1_TO_1 = 2, RELU_0_TO_1 = grids.UNIT }) do
  activation(name, bounded(number), "int8 uint8 int16", function(b, node, x, input)
    local steps = fixed.times(grids.centred(b, x, input.zero), input.scale / node.output.scale)
    return grids.stored(b, steps, node.output, number)
  end)
end

-- TFLite Micro keeps the input's levels, whatever the output's scale is.
activation("RELU6", bounded(3), "int8 int16", function(b, _, x, input)
  return grids.stored(b, grids.centred(b, x, input.zero), input, 3)
end)

activation(
  "LEAKY_RELU",
  function(_, node, x)
    return E.where(E.lt(0, x), x, x * node.alpha)
  end,
  "int8 int16",
  function(b, node, x, input)
    local steps, step = grids.centred(b, x, input.zero), node.output.scale
    local above, below =
      fixed.times(steps, input.scale / step), fixed.times(steps, input.scale * node.alpha / step)
    return grids.stored(b, E.where(E.le(0, steps), above, below), node.output)
  end,
  "75 alpha:float"
)

activation("ABS", "Abs", "int8 int16", function(b, node, x, input)
  local steps, step = E.abs(grids.centred(b, x, input.zero)), node.output.scale
  return grids.stored(b, input.scale == step and steps or fixed.times(steps, input.scale / step), node.output)
end)

---@param name "logistic"|"tanh"
---@param zero integer of a byte that it gives, above the lowest
---@param places integer from the fixed-point result to that byte
---@return OnLevels
local function saturating(name, zero, places)
  return function(b, node, x, input)
    if x.dtype == "int16" then
      return grids.stored(
        b,
        words[name](b, words.in_table_steps(E.cast(x, "int32"), input.scale)),
        node.output
      )
    end
    local multiplier, exponent = fixed.split(input.scale * (1 << 27))
    local radius = math.floor(15 * 2.0 ^ (27 - exponent))
    radius = math.min(radius, 256)
    local output = list.changed(node.output, { zero = zero + dtypes[x.dtype].lowest })
    return grids.tabulated(b, x, input.zero, output, function(steps)
      local inside = fixed.halved(fixed[name](fixed.scaled(steps, multiplier, exponent)), places)
      return E.where(E.le(steps, -radius), -256, E.where(E.le(radius, steps), 256, inside))
    end)
  end
end

activation("LOGISTIC", "Sigmoid", "int8 uint8 int16", saturating("logistic", 0, 23))
activation("TANH", "Tanh", "int8 uint8 int16", saturating("tanh", 128, 24))

activation(
  "ELU",
  "Elu",
  "int8",
  sampled(function(real)
    return E.where(E.lt(real, 0), E.cast(E.exp(E.cast(real, "float64")), "float32") - 1, real)
  end)
)

---@param real number
---@return integer multiplier for int32 operands, with 15 bits of its own
---@return integer exponent
local function short_multiplier(real)
  local multiplier, exponent = fixed.split(real)
  return math.min(multiplier + 0x8000 >> 16, 0x7fff) << 16, exponent
end

activation("HARD_SWISH", "HardSwish", "int8", function(b, node, x, input)
  local fine = input.scale / 128
  local multiplier, exponent = short_multiplier(fine / node.output.scale)
  local ramp_multiplier, ramp_exponent = short_multiplier(fine / (3 / 32768))
  common.demand(exponent <= 0 and ramp_exponent < 16, "its input's scale, %s, is too large", input.scale)
  local function as_word(value)
    return E.clamp(value, dtypes.int16.lowest, dtypes.int16.highest)
  end
  return grids.tabulated(b, x, input.zero, node.output, function(steps)
    local wide = steps * 128
    local ramp = ramp_exponent > 0
        and as_word(fixed.product(as_word(wide * (1 << ramp_exponent - 1)), ramp_multiplier) * 2)
      or E.rescale(wide, ramp_multiplier, -ramp_exponent)
    return fixed.halved((ramp + 32768) / 2 * fixed.product(wide, multiplier) / 32768, -exponent)
  end)
end)

activation(
  "RSQRT",
  function(_, _, x)
    return 1 / E.sqrt(x)
  end,
  "int8 int16",
  function(b, node, x, input)
    local multiplier, exponent = fixed.split(1 / (math.sqrt(input.scale) * node.output.scale))
    local function formula(steps)
      local root, places = fixed.inverse_root(E.max(steps, 0))
      local fine = fixed.product(fixed.shifted_left(1, 20 - places), root)
      return E.where(E.le(steps, 0), 1 << 16, fixed.scaled(fine, multiplier, math.max(exponent - 20, -31)))
    end
    return x.dtype == "int8" and grids.tabulated(b, x, input.zero, node.output, formula)
      or grids.stored(b, formula(grids.centred(b, x, input.zero)), node.output)
  end
)

define("QUANTIZE", "quantisation", {
  inputs = "N",
  types = "float32 int8 uint8 int16 int32",
  lower = function(b, node, x)
    local input, output = node.grids[1], node.output
    local is_level = grids.has_levels(output)
    common.check(is_level or output.dtype == "int32", "its result is %s", output.dtype)
    common.check(output.scale > 0, "its result has no scale")
    local steps = common.is_float(x) and fixed.nearest(x / output.scale)
      or input.scale == output.scale and grids.centred(b, x, input.zero)
      or fixed.times(grids.centred(b, x, input.zero), input.scale / output.scale)
    return is_level and grids.stored(b, steps, output)
      or quantised.saturated(steps + output.zero, output.dtype)
  end,
})

define("DEQUANTIZE", "quantisation", {
  inputs = "N",
  types = "int8 uint8 int16 float16",
  by_channel = 1,
  sets_types = true,
  lower = function(b, node, x)
    if common.is_float(x) then
      return b:cast(x, "float32")
    end
    local scale, scales = node.grids[1].scale, node.channel_scales ---@type Value, number[]?
    if scales then
      local axis = common.axis(node.channel_place[2], #x.shape)
      scale = common
        .check_shape(b:constant("float32", { #scales }, scales), "scale", { x.shape[axis] })
        :align(axis, #x.shape)
    end
    common.check(scale ~= 0, "its input has no scale")
    return E.cast(grids.centred(b, x, node.grids[1].zero), "float32") * scale
  end,
})

define("CAST", "abrupt", {
  inputs = "A",
  sets_types = true,
  lower = function(b, node, x)
    common.demand(rawget(dtypes, node.type), "its result is %s", node.type)
    return b:cast(x, node.type)
  end,
})
