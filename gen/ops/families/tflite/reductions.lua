-- TFLite's softmax, and its other operators that combine the elements along axes.
local E = require("ir.expr")
local S = require("ir.size")
local common = require("ops.common")
local dtypes = require("ir.dtypes")
local fixed = require("ops.tflite.fixed_point")
local grids = require("ops.tflite.grids")
local list = require("base.list")
local operators = require("ops.tflite.operators")
local words = require("ops.tflite.words")

local define = operators.define

-- The integer bits of a softmax's differences, and of its sum.
local DIFFERENCE_BITS, SUM_BITS = 5, 12

---@param b Builder
---@param scale number of a difference
---@return View exponentials for each distance below the largest byte, and 0 for those too far to count
---@return Expr exponents likewise, and the lowest int32 for those
local function exponentials(b, scale)
  local point = 31 - DIFFERENCE_BITS
  local multiplier, exponent = fixed.split(math.min(scale * (1 << point), dtypes.int32.highest))
  common.demand(exponent >= 0 and multiplier > 0, "its input's scale times beta is only %s", scale)
  local farthest = ((1 << DIFFERENCE_BITS) - 1 << point) >> exponent
  local distance = E.cast(E.coordinate({ 256 }, 1), "int32")
  local real, counts =
    fixed.scaled(-E.min(distance, farthest), multiplier, exponent), E.le(distance, farthest)
  return b:map(E.where(counts, fixed.exp(real, DIFFERENCE_BITS), 0)),
    E.where(counts, real, dtypes.int32.lowest)
end

---@param b Builder
---@param x View of bytes
---@return fun(entries: View): Expr the entry for each one's distance below the largest of its row
local function by_distance(b, x)
  local level = grids.centred(b, x, dtypes[x.dtype].lowest)
  local distance = b:reduce("max", level, { #x.shape }) - level
  return function(entries)
    return E.gather(entries:select(1, 0):broadcast(x.shape), distance)
  end
end

---@param x View
---@return integer how often a sum along the last axis can double its largest term
local function most_bits(x)
  return math.floor(math.log(math.max(S.high(x.shape[#x.shape]), 1) + 0.5, 2))
end

---@param b Builder
---@param node TfliteCall
---@param x View of bytes
---@return View
local function softmax_of_bytes(b, node, x)
  local dtype = dtypes[node.output.dtype == "int16" and "int16" or x.dtype]
  local powers = by_distance(b, x)((exponentials(b, node.beta * node.grids[1].scale)))
  local sum = b:reduce("add", fixed.halved(powers, SUM_BITS), { #x.shape })
  local point = 31 - SUM_BITS
  local excess = b:map(fixed.powers_reached(sum, point + 1, point + most_bits(x)))
  local fraction = E.band(fixed.shifted_left(sum, SUM_BITS - excess), dtypes.int32.highest)
  local places = excess + (31 - 8 * dtype.bytes)
  local reciprocal = b:map(E.where(E.le(places, 31), fixed.doubled(fixed.two_over_one_plus(fraction), 1), 0))
  local output = { dtype = node.output.dtype, scale = node.output.scale, zero = dtype.lowest }
  return grids.stored(b, E.rescale(powers, reciprocal, E.min(places, 31)), output)
end

---@param b Builder
---@param node TfliteCall
---@param x View int16
---@return View
local function softmax_of_words(b, node, x)
  local axis, level, lowest, highest = #x.shape, E.cast(x, "int32"), dtypes.int16.lowest, dtypes.int16.highest
  local distance =
    fixed.times(level - b:reduce("max", level, { axis }), node.beta * node.grids[1].scale / (10 / 65535))
  local powers = b:map(words.exp(b, E.max(distance + highest, lowest)))
  local sum = b:reduce("add", powers, { axis })
  local top = b:map(fixed.powers_reached(sum, 1, 15 + most_bits(x))) -- its highest bit
  local fraction = fixed.halved(fixed.shifted_left(sum, 30 - top), 14) - (3 << 15)
  local reciprocal = b:map(words.reciprocal(b, E.clamp(fraction, lowest, highest)))
  local output = { dtype = node.output.dtype, scale = node.output.scale, zero = 0 }
  return grids.stored(b, fixed.halved(powers * reciprocal, top), output)
end

define("SOFTMAX", "normalisation", {
  inputs = "N",
  options = "9 beta:float",
  types = "int8 uint8 int16 float32",
  scores = "made",
  lower = function(b, node, x)
    common.check_rank(x, "input", 1)
    if not common.is_float(x) then
      return (x.dtype == "int16" and softmax_of_words or softmax_of_bytes)(b, node, x)
    end
    return operators.as_onnx(b, "Softmax", { axis = -1 }, node.beta == 1 and x or b:map(x * node.beta))
  end,
})

define("LOG_SOFTMAX", "normalisation", {
  inputs = "N",
  types = "int8 float32",
  precision = "black",
  lower = function(b, node, x)
    if common.is_float(x) then
      return operators.as_onnx(b, "LogSoftmax", { axis = -1 }, x)
    end
    common.check_rank(x, "input", 1)
    local look_up, point = by_distance(b, x), 31 - DIFFERENCE_BITS
    local powers, exponents = exponentials(b, node.grids[1].scale)
    local total = b:map(fixed.log(b:reduce("add", fixed.halved(look_up(powers), SUM_BITS), { #x.shape })))
    -- The result's steps are sixteenths, so all below -16 is one level.
    local steps = fixed.halved(look_up(b:map(E.max(exponents, -16 << point))) - total, point - 4)
    return grids.stored(b, steps, list.changed(node.output, { zero = dtypes.int8.highest }))
  end,
})

define("L2_NORMALIZATION", "normalisation", {
  inputs = "N",
  types = "int8 float32",
  lower = function(b, node, x)
    common.check_rank(x, "input", 1)
    if common.is_float(x) then
      return x / b:map(E.max(E.sqrt(b:reduce("add", x * x, { #x.shape })), 1e-6))
    end
    local steps = grids.centred(b, x, node.grids[1].zero)
    local multiplier, places = fixed.inverse_root(b:reduce("add", steps * steps, { #x.shape }))
    local shift = b:map(places - 7)
    steps = E.rescale(fixed.shifted_left(steps, E.max(-shift, 0)), b:map(multiplier), E.max(shift, 0))
    return grids.stored(b, steps, list.changed(node.output, { zero = 0 }))
  end,
})

---@param name string
---@param types string
---@param reduce fun(b: Builder, node: TfliteCall, x: View, axes: integer[]): Operand
local function reduction(name, types, reduce)
  define(name, "reduction", {
    inputs = "AI",
    options = "27 keep_dims:byte",
    types = types,
    lower = function(b, node, x, given)
      local axes = list.unique(list.map(common.values(given, "axes"), function(axis)
        return common.axis(axis, #x.shape)
      end))
      local result = b:map(reduce(b, node, x, axes))
      return node.keep_dims ~= 0 and result or result:permute(list.without(list.range(1, #x.shape), axes))
    end,
  })
end

---@param b Builder
---@param node TfliteCall
---@param x View
---@param axes integer[]
---@param divisor integer which joins the multiplier
---@return View
local function rescaled_sum(b, node, x, axes, divisor)
  local input = node.grids[1]
  local multiplier, exponent = fixed.split(input.scale / node.output.scale)
  local places = math.min(math.floor(math.log(divisor + 0.5, 2)), 32, 31 + exponent)
  local sum = b:reduce("add", grids.centred(b, x, input.zero), axes)
  return grids.stored(b, fixed.scaled(sum, (multiplier << places) // divisor, exponent - places), node.output)
end

reduction("MEAN", "int8 uint8 int16 float32", function(b, node, x, axes)
  if common.is_float(x) then
    return common.mean(b, x, axes)
  end
  local count = math.max(S.fixed(list.product(list.pick(x.shape, axes)), "the number of its terms"), 1)
  return rescaled_sum(b, node, x, axes, count)
end)

reduction("SUM", "int8 int16 float32 int32", function(b, node, x, axes)
  return grids.has_levels(node.grids[1]) and rescaled_sum(b, node, x, axes, 1) or b:reduce("add", x, axes)
end)

reduction("REDUCE_PROD", "float32 int32", function(b, _, x, axes)
  return b:reduce("mul", x, axes)
end)

for name, combine in pairs({ REDUCE_ANY = "max", REDUCE_ALL = "min" }) do
  reduction(name, "bool", function(b, _, x, axes)
    return b:reduce(combine, x, axes)
  end)
end

define("CUMSUM", "mixing", {
  inputs = "NI",
  options = "102 exclusive:byte reverse:byte",
  types = "float32 int32",
  lower = function(b, node, x, axis)
    local flags = { exclusive = node.exclusive ~= 0 and 1 or 0, reverse = node.reverse ~= 0 and 1 or 0 }
    return operators.as_onnx(b, "CumSum", flags, x, axis)
  end,
})

for name, combine in pairs({ REDUCE_MAX = "max", REDUCE_MIN = "min" }) do
  reduction(name, "int8 int16 float32 int32", function(b, node, x, axes)
    if not grids.has_levels(node.grids[1]) then
      return b:reduce(combine, x, axes)
    end
    grids.check_alike(node, 1)
    return grids.stored(b, E.of(b:reduce(combine, grids.centred(b, x, node.output.zero), axes)), node.output)
  end)
end

for name, search in pairs({ ARG_MAX = "ArgMax", ARG_MIN = "ArgMin" }) do
  define(name, "search", {
    inputs = "NI",
    lower = function(b, node, x, axis)
      common.check(node.type == "int32" or node.type == "int64", "its result is %s", node.type)
      local terms = x.dtype == "int8" and b:map(grids.centred(b, x, 0)) or x
      local attributes = { axis = common.value(axis, "axis"), keepdims = 0 }
      return E.cast(operators.as_onnx(b, search, attributes, terms), node.type)
    end,
  })
end
