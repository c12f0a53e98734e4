-- Quantising and dequantising.
local E = require("ir.expr")
local S = require("ir.size")
local common = require("ops.common")
local dtypes = require("ir.dtypes")
local integers = require("base.integers")
local levels = require("ops.levels")
local list = require("base.list")
local registry = require("ops.registry")

local define = registry.family("Quantisation")

local LEVELS = { "int8", "uint8", "int16", "uint16", "int32" }

---A scale or zero point at any granularity that the node's attributes ask for.
---@param b Builder
---@param node Call
---@param values View?
---@param what string
---@param x View
---@return View?
local function spread_over(b, node, values, what, x)
  common.check(node.block_size >= 0, "block_size is %d but must not be negative", node.block_size)
  if not values or node.block_size == 0 or values:count() == 1 then
    return levels.along_axis(values, what, x, node.axis)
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
    levels.check_type(dtype, "output", LEVELS)
    local agrees = not zero_point or zero_point.dtype == dtype
    common.check(agrees, "output_dtype is %s, unlike its zero point", dtype)
    local precision = node.precision ~= 0 and common.dtype(node.precision) or scale.dtype
    precision = dtypes[precision].kind == "float" and precision or "float64"
    local steps = E.cast(x, precision) / spread_over(b, node, b:cast(scale, precision), "scale", x)
    return levels.quantise(
      b,
      E.cast(steps, precision),
      spread_over(b, node, zero_point, "zero point", x),
      dtype
    )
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
    levels.check_type(x.dtype, "input", LEVELS)
    levels.check_type(dtype, "output", { "float32", "float16", "bfloat16" })
    levels.check_type((zero_point or x).dtype, "zero point", { x.dtype })
    local steps = levels.centred(b, x, spread_over(b, node, zero_point, "zero point", x))
    return E.cast(steps * spread_over(b, node, scale, "scale", x), dtype)
  end,
})

define("DynamicQuantizeLinear", "quantisation", {
  inputs = "F",
  note = "An input of zeros has a scale of 1.",
  last_bits = "magnified",
  lower = function(b, _, x)
    levels.check_type(x.dtype, "input", { "float32" })
    local function bound(combine)
      return E[combine](common.scalar(b:reduce(combine, x, list.range(1, #x.shape)), "bound"), 0)
    end
    local lowest, highest = bound("min"), bound("max")
    local scale = b:map(E.where(E.eq(lowest, highest), 1, (highest - lowest) / 255))
    local zero_point = levels.quantise(b, -lowest / scale, nil, "uint8")
    return levels.quantise(b, x / scale, zero_point, "uint8"), scale, zero_point
  end,
})
