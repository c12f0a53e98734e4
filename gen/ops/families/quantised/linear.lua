-- Quantising and dequantising.
local E = require("ir.expr")
local S = require("ir.size")
local common = require("ops.common")
local dtypes = require("ir.dtypes")
local integers = require("base.integers")
local levels = require("ops.levels")
local list = require("base.list")
local packed = require("ops.packed")
local registry = require("ops.registry")

local define = registry.family("Quantisation")

local LEVELS = { "int8", "uint8", "int16", "uint16", "int32" }
for _, dtype in ipairs(dtypes.all) do
  LEVELS[#LEVELS + 1] = dtype.encoding and not dtype.encoding.is_power and dtype.name or nil
end

-- A smaller constant of a storage type is folded, since a kernel would take more room than it saves.
local FEWEST_PACKED = 512
-- A shorter row is not worth a reduction of its own.
local SHORTEST_ROW = 64

---@param node Call
---@param values View a scale or a zero point
---@param x View
---@return integer? axis
---@return integer length of its blocks
local function blocking(node, values, x)
  common.check(node.block_size >= 0, "block_size is %d but must not be negative", node.block_size)
  if node.block_size == 0 or values:count() == 1 then
    return nil, 1
  end
  local axis = common.axis(node.axis, #x.shape)
  return axis, math.min(node.block_size, math.max(S.high(x.shape[axis]), 1))
end

---@param values View
---@param what string
---@param node Call
---@param x View
---@param axis integer? of the blocks
---@param length integer
---@return View with one element for each block, ready to broadcast along the other axes
local function by_block(values, what, node, x, axis, length)
  if not axis or values:count() == 1 then
    return levels.along_axis(values, what, x, node.axis) --[[@as View]]
  end
  return common.check_shape(values, what, list.with(x.shape, axis, integers.ceil_div(x.shape[axis], length)))
end

---A scale or zero point at any granularity that the node's attributes ask for.
---@param b Builder
---@param node Call
---@param values View
---@param what string
---@param x View
---@return View
local function spread_over(b, node, values, what, x)
  local axis, length = blocking(node, values, x)
  values = by_block(values, what, node, x, axis, length)
  if not axis then
    return values
  end
  return b
    :reshape(values:insert_axis(axis + 1, length), list.with(x.shape, axis, values.shape[axis] * length))
    :slice(axis, 0, x.shape[axis])
end

---@param scale View
---@return string the type that arithmetic with it has
local function scale_type(scale)
  local encoding = dtypes[scale.dtype].encoding
  common.check(not encoding or encoding.is_power, "its scale is %s, which only levels may be", scale.dtype)
  return encoding and "float32" or scale.dtype
end

define("QuantizeLinear", "quantisation", {
  inputs = "NAa",
  attributes = {
    axis = 1,
    block_size = 0,
    output_dtype = 0,
    precision = 0,
    saturate = registry.choice(1, 0), -- concerns only float8
  },
  note = "NaN becomes the zero point of an integer type.",
  last_bits = "magnified",
  scores = "kept",
  lower = function(b, node, x, scale, zero_point)
    local dtype = node.output_dtype ~= 0 and common.dtype(node.output_dtype)
      or zero_point and zero_point.dtype
      or "uint8"
    levels.check_type(dtype, "output", LEVELS)
    local agrees = not zero_point or zero_point.dtype == dtype
    common.check(agrees, "output_dtype is %s, unlike its zero point", dtype)
    common.check(scale.dtype ~= "bool", "its scale is bool but must be a number")
    levels.check_scales(scale)
    local own = scale_type(scale)
    local precision = node.precision ~= 0 and common.dtype(node.precision) or own
    precision = dtypes[precision].kind == "float" and precision or "float64"
    local steps = E.cast(x, precision) / spread_over(b, node, b:cast(scale, precision), "scale", x)
    zero_point = zero_point and spread_over(b, node, zero_point, "zero point", x)
    return levels.quantise(b, E.cast(steps, precision), zero_point, dtype, node --[[@as CastOptions]])
  end,
})

---@param node Call
---@param x View
---@param scale View
---@param zero_point View?
---@param dtype string
---@return Packed
local function as_packed(node, x, scale, zero_point, dtype)
  local axis, length = blocking(node, scale, x)
  scale = by_block(scale, "scale", node, x, axis, length)
  scale = axis and scale or scale:broadcast(x.shape)
  local zero = zero_point and by_block(zero_point, "zero point", node, x, axis, length):broadcast(scale.shape)
  return { levels = x, scale = scale, zero = zero, axis = axis or 1, length = length, dtype = dtype }
end

define("DequantizeLinear", "quantisation", {
  inputs = "AAa",
  attributes = { axis = 1, block_size = 0, output_dtype = 0 },
  sets_types = true,
  note = "Weights of a storage type are not widened at build time.",
  scores = "kept",
  lower = function(b, node, x, scale, zero_point)
    levels.check_scales(scale)
    local own = scale_type(scale)
    common.check(dtypes[own].kind == "float", "its scale is %s but must be a float type", own)
    local dtype = node.output_dtype ~= 0 and common.dtype(node.output_dtype) or own
    levels.check_type(x.dtype, "input", LEVELS)
    levels.check_type(dtype, "output", { "float32", "float16", "bfloat16" })
    levels.check_type((zero_point or x).dtype, "zero point", { x.dtype })
    if dtypes[x.dtype].encoding and x:is_constant() and not x.is_symbolic and x:count() >= FEWEST_PACKED then
      return packed.dequantise(b, as_packed(node, x, scale, zero_point, dtype))
    end
    local steps = levels.centred(b, x, zero_point and spread_over(b, node, zero_point, "zero point", x))
    local values = E.cast(steps * spread_over(b, node, b:cast(scale, own), "scale", x), dtype)
    local is_matrix = x:is_constant() and #x.shape > 1
    return is_matrix and packed.note(b, b:map(values), as_packed(node, x, scale, zero_point, dtype)) or values
  end,
})

---How far the values reach on either side of 0; one of the two is NaN if a value is. The bits of positive
---floats have their order, so one reduction of integers finds both, with the signs as they are and flipped.
---It takes each row first, which threads can share, as can the loop that writes the rows.
---@param b Builder
---@param x View
---@return Expr above
---@return Expr below
local function reaches(b, x)
  local rows = x:permute(x:memory_order())
  rows = (#x.shape == 0 and rows:insert_axis(1) or rows)
  local sides = #rows.shape
  local signs = b:constant("int32", { 2, 1 }, { 0, dtypes.int32.lowest })
  local bits = E.bxor(E.bitcast(rows:insert_axis(sides), "float32", "int32"), signs)
  local of_rows = S.high(rows.shape[sides]) >= SHORTEST_ROW and b:reduce("max", bits, { sides + 1 }) or bits
  local both = b:reshape(b:reduce("max", of_rows, list.without(list.range(1, sides + 1), { sides })), { 2 })
  return E.bitcast(E.max(both:select(1, 0), 0), "int32", "float32"),
    E.bitcast(E.max(both:select(1, 1), 0), "int32", "float32")
end

define("DynamicQuantizeLinear", "quantisation", {
  inputs = "F",
  note = "An input of zeros has a scale of 1.",
  last_bits = "magnified",
  lower = function(b, _, x)
    levels.check_type(x.dtype, "input", { "float32" })
    local above, below = reaches(b, x)
    local scale = b:map(E.where(E.eq(above + below, 0), 1, (above + below) / 255))
    local zero_point = levels.quantise(b, below / scale, nil, "uint8")
    return levels.quantise(b, x / scale, zero_point, "uint8"), scale, zero_point
  end,
})
