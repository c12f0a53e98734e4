-- Stand-ins for the ends of a quantised group: its levels, and what becomes of its sums.
local E = require("ir.expr")
local exact = require("ops.exact_products")
local levels = require("ops.levels")
local registry = require("ops.registry")

local define = registry.family("Rewrites", registry.INTERNAL)

-- Quantisers work out a bias's scale in other orders and precisions.
local SCALE_TOLERANCE = 2 ^ -21

-- The operands of a DequantizeLinear. Activations become unsigned, and a scale or a zero point has either no
-- axes or those of the levels.
define("Levels", "quantisation", {
  inputs = "IFi",
  attributes = { axis = 1, are_weights = 0 },
  sets_types = true,
  lower = function(b, node, x, scale, zero)
    local function spread(values)
      local aligned = assert(levels.along_axis(values, "scale", x, node.axis))
      local first = aligned:permute({})
      local is_single = #aligned.shape == 0 or aligned:count() ~= 0 and b:always(E.eq(aligned, first))
      return is_single and first or aligned:broadcast(x.shape)
    end
    zero = zero or b:constant(x.dtype, {}, { 0 })
    if x.dtype == "int8" and node.are_weights == 0 then
      x, zero = levels.unsigned(b, x), levels.unsigned(b, zero)
    end
    return x, spread(b:cast(scale, "float32")), spread(zero)
  end,
})

define("Signed", "quantisation", {
  inputs = "I",
  lower = function(b, _, x)
    return levels.signed(b, x)
  end,
})

-- The real values of what "Levels" gives. They are never folded.
define("Real", "quantisation", {
  inputs = "IFI",
  lower = function(b, _, x, scale, zero)
    if not x:is_constant() then
      return levels.centred(b, x, zero) * scale
    end
    local values = b:allocate("float32", x.shape)
    b:append(b.assignment(values, (E.cast(x, "float32") - b:cast(zero, "float32")) * scale))
    return values
  end,
})

---@param b Builder
---@param node Call
---@param sums View
---@param scale View theirs
---@param bias View?
---@param bias_scale View? if the bias is quantised, like the next
---@param bias_zero View
---@return Expr total float32, in that scale
---@return View? rest a bias that is in another
local function with_bias(b, node, sums, scale, bias, bias_scale, bias_zero)
  local function aligned(values)
    return node.has_channels == 1 and #values.shape == 1 and values:align(2, #sums.shape) or values
  end
  if not bias then
    return exact.as_float(b, sums)
  elseif not bias_scale then
    return exact.as_float(b, sums), b:map(E.cast(aligned(bias), "float32") * node.beta)
  end
  bias_scale, bias_zero = b:map(aligned(bias_scale) * node.beta), aligned(bias_zero)
  if b:always(E.le(E.abs(bias_scale - scale), E.abs(scale) * SCALE_TOLERANCE)) then
    return exact.as_float(b, sums, b:map(E.cast(aligned(bias), "int64") - E.cast(bias_zero, "int64")))
  end
  return exact.as_float(b, sums), b:map(levels.centred(b, aligned(bias), bias_zero) * bias_scale)
end

-- Sums with their bias, between bounds: as real values, or as the levels of a further scale and zero point.
define("Rescale", "quantisation", {
  inputs = "IFfinfi",
  attributes = {
    dtype = registry.required("string"),
    axis = 1,
    has_channels = 0,
    beta = 1.0,
    lowest = -math.huge,
    highest = math.huge,
  },
  sets_types = true,
  lower = function(b, node, sums, scale, y_scale, y_zero, ...)
    local total, rest = with_bias(b, node, sums, scale, ...)
    local step = y_scale and b:cast(assert(levels.along_axis(y_scale, "scale", sums, node.axis)), "float32")
    local function in_steps(value)
      return b:map(step and E.of(value) / step or value)
    end
    local value = total * in_steps(scale)
    value = rest and value + in_steps(rest) or value
    y_zero = levels.along_axis(y_zero, "zero point", sums, node.axis)
    -- A bound has nothing to do where the levels end anyway, as they do after most rectifiers.
    local function binds(bound, infinity)
      return bound ~= infinity
        and not (
          step
          and b:always(
            E.eq(
              levels.quantise(b, in_steps(bound), y_zero, node.dtype),
              levels.quantise(b, in_steps(infinity), y_zero, node.dtype)
            )
          )
        )
    end
    value = binds(node.lowest, -math.huge) and E.max(value, in_steps(node.lowest)) or value
    value = binds(node.highest, math.huge) and E.min(value, in_steps(node.highest)) or value
    return step and levels.quantise(b, value, y_zero, node.dtype) or E.cast(value, node.dtype)
  end,
})
