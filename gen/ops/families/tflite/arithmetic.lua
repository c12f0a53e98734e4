-- TFLite's arithmetic on two tensors.
local E = require("ir.expr")
local common = require("ops.common")
local dtypes = require("ir.dtypes")
local fixed = require("ops.tflite.fixed_point")
local grids = require("ops.tflite.grids")
local operators = require("ops.tflite.operators")

local define = operators.define

---Brings both inputs to one fine scale.
---@param b Builder
---@param node TfliteCall
---@param inputs View[]
---@param headroom integer in bits
---@return Expr[] terms
---@return number scale
local function on_one_scale(b, node, inputs, headroom)
  local shared, terms = 2 * math.max(node.grids[1].scale, node.grids[2].scale), {}
  for place, x in ipairs(inputs) do
    local grid = node.grids[place]
    local steps, factor = grids.centred(b, x, grid.zero), grid.scale / shared
    terms[place] = factor == 0.5 and headroom > 0 and steps * (1 << headroom - 1)
      or fixed.times(steps * (1 << headroom), factor)
  end
  return terms, shared / (1 << headroom)
end

for name, sum in pairs({ ADD = { E.add, 11 }, SUB = { E.sub, 28 } }) do
  define(name, "smooth", {
    inputs = "NT",
    options = sum[2] .. " activation:byte",
    types = "int8 uint8 int16 float32 int32 int64",
    lower = function(b, node, x, y)
      if not grids.has_levels(node.grids[1]) then
        return grids.activated(sum[1](x, y), node.activation)
      end
      local terms, scale = on_one_scale(b, node, { x, y }, x.dtype == "int16" and 15 or 20)
      local steps = fixed.times(sum[1](terms[1], terms[2]), scale / node.output.scale)
      return grids.stored(b, steps, node.output, node.activation)
    end,
  })
end

define("MUL", "smooth", {
  inputs = "NT",
  options = "21 activation:byte",
  types = "int8 uint8 int16 float32 int32 int64",
  lower = function(b, node, x, y)
    local left, right = node.grids[1], node.grids[2]
    if not grids.has_levels(left) then
      return grids.activated(x * y, node.activation)
    end
    local product = grids.centred(b, x, left.zero) * grids.centred(b, y, right.zero)
    local steps = fixed.times(product, left.scale * right.scale / node.output.scale)
    return grids.stored(b, steps, node.output, node.activation)
  end,
})

define("SQUARED_DIFFERENCE", "smooth", {
  inputs = "NT",
  types = "int8 int16 float32 int32",
  lower = function(b, node, x, y)
    if not grids.has_levels(node.grids[1]) then
      return (x - y) * (x - y)
    end
    local terms, scale = on_one_scale(b, node, { x, y }, x.dtype == "int8" and 7 or 0)
    local difference = terms[1] - terms[2]
    return grids.stored(
      b,
      fixed.times(difference * difference, scale * scale / node.output.scale),
      node.output
    )
  end,
})

---@param b Builder
---@param node TfliteCall
---@param x View int8, like the next
---@param y View
---@return Expr the steps of x / y. A divisor of 0 counts as one step
local function quotient_of_levels(b, node, x, y)
  local left, right = node.grids[1], node.grids[2]
  local multiplier, exponent = fixed.split(left.scale / (right.scale * node.output.scale))
  common.demand(exponent < 23, "its scales give a factor above 2^22")
  local divisor, every = grids.centred(b, y, right.zero), E.max(E.cast(E.coordinate({ 256 }, 1), "int32"), 1)
  local top = fixed.powers_reached(every, 1, 7)
  local fraction = E.band(fixed.shifted_left(every, 31 - top), dtypes.int32.highest)
  local function of_divisor(entries)
    return E.cast(E.element(b:map(entries), { E.cast(E.abs(divisor), "int64") }), "int32")
  end
  local dividend = grids.centred(b, x, left.zero) * E.where(E.lt(divisor, 0), E.const("int32", -1), 1)
  local headroom = 31 - fixed.powers_reached(E.max(dividend, E.bnot(dividend)), 0, 7)
  local reciprocal = of_divisor(fixed.doubled(fixed.two_over_one_plus(fraction), 1))
  local quotient = fixed.product(fixed.shifted_left(dividend, headroom), reciprocal)
  local places = of_divisor(E.cast(top, "uint8")) + headroom - exponent
  return E.where(E.le(places, 31), E.rescale(quotient, multiplier, E.min(places, 31)), 0)
end

define("DIV", "smooth", {
  inputs = "NT",
  options = "29 activation:byte",
  types = "int8 float32 int32",
  lower = function(b, node, x, y)
    return x.dtype == "int8"
        and grids.stored(b, quotient_of_levels(b, node, x, y), node.output, node.activation)
      or grids.activated(x / y, node.activation)
  end,
})

for name, op in pairs({ FLOOR_MOD = "Mod", POW = "Pow" }) do
  define(name, "abrupt", {
    inputs = "NT",
    types = "float32 int32",
    lower = function(b, _, x, y)
      return operators.as_onnx(b, op, {}, x, y)
    end,
  })
end

define("FLOOR_DIV", "abrupt", {
  inputs = "NT",
  types = "float32 int32",
  lower = function(b, _, x, y)
    return common.is_float(x) and E.floor(x / y) or (x - operators.as_onnx(b, "Mod", {}, x, y)) / y
  end,
})

define("ADD_N", "smooth", {
  inputs = "Nt+",
  types = "float32 int32",
  lower = function(b, _, ...)
    return operators.as_onnx(b, "Sum", {}, ...)
  end,
})

for name, combine in pairs({ LOGICAL_AND = E.band, LOGICAL_OR = E.bor, LOGICAL_NOT = E.bnot }) do
  define(name, "logic", {
    inputs = combine == E.bnot and "B" or "BB",
    types = "bool",
    lower = function(_, _, ...)
      return combine(...)
    end,
  })
end

for name, choose in pairs({ MAXIMUM = E.max, MINIMUM = E.min }) do
  define(name, "smooth", {
    inputs = "NT",
    lower = function(b, node, x, y)
      if not grids.has_levels(node.grids[1]) then
        return choose(x, y)
      end
      local zero = node.output.zero
      return grids.stored(b, choose(grids.centred(b, x, zero), grids.centred(b, y, zero)), node.output)
    end,
  })
end

define("PRELU", "activation", {
  inputs = "NT",
  types = "int8 float32",
  lower = function(b, node, x, slopes)
    if common.is_float(x) then
      return E.where(E.le(0, x), x, x * slopes)
    end
    local input, own = node.grids[1], node.grids[2]
    local steps, factor = grids.centred(b, x, input.zero), input.scale / node.output.scale
    local below =
      fixed.times(steps * grids.centred(b, slopes, own.zero), input.scale * own.scale / node.output.scale)
    return grids.stored(b, E.where(E.le(0, steps), fixed.times(steps, factor), below), node.output)
  end,
})

---@type table<string, fun(x: Operand, y: Operand): Operand>
local COMPARISONS = {
  EQUAL = E.eq,
  LESS = E.lt,
  LESS_EQUAL = E.le,
  NOT_EQUAL = function(x, y)
    return E.bnot(E.eq(x, y))
  end,
  GREATER = function(x, y)
    return E.lt(y, x)
  end,
  GREATER_EQUAL = function(x, y)
    return E.le(y, x)
  end,
}

for name, compare in pairs(COMPARISONS) do
  define(name, "abrupt", {
    inputs = "AT",
    types = "int8 float32 int32 int64 bool",
    lower = function(b, node, x, y)
      local function value(levels, grid)
        return grid.scale > 0 and fixed.times(grids.centred(b, levels, grid.zero) * 256, grid.scale) or levels
      end
      local has_levels = grids.has_levels(node.grids[1])
      return compare(has_levels and value(x, node.grids[1]) or x, has_levels and value(y, node.grids[2]) or y)
    end,
  })
end

for _, name in ipairs({ "SELECT", "SELECT_V2" }) do
  define(name, "logic", {
    inputs = "BAT",
    also_typed_by = { 2, 3 },
    lower = function(_, _, condition, x, y)
      local picks_rows = name == "SELECT" and #condition.shape == 1 and #x.shape > 1
      return E.where(picks_rows and condition:align(1, #x.shape) or condition, x, y)
    end,
  })
end
