-- TFLite's arithmetic on two tensors.
local E = require("ir.expr")
local common = require("ops.common")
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
    types = "int8 int16 float32 int32 int64",
    lower = function(b, node, x, y)
      if not grids.has_levels(node.grids[1]) then
        return grids.activated(sum[1](x, y), node.activation)
      end
      local terms, scale = on_one_scale(b, node, { x, y }, x.dtype == "int8" and 20 or 15)
      local steps = fixed.times(sum[1](terms[1], terms[2]), scale / node.output.scale)
      return grids.stored(b, steps, node.output, node.activation)
    end,
  })
end

define("MUL", "smooth", {
  inputs = "NT",
  options = "21 activation:byte",
  types = "int8 int16 float32 int32 int64",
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

define("DIV", "smooth", {
  inputs = "NT",
  options = "29 activation:byte",
  types = "float32 int32",
  lower = function(_, node, x, y)
    return grids.activated(x / y, node.activation)
  end,
})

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

---@type table<string, fun(x: View, y: View): Operand>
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
    types = "float32 int32 int64 bool",
    lower = function(_, _, x, y)
      return compare(x, y)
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
