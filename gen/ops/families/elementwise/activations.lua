-- Activation functions.
local E = require("ir.expr")
local common = require("ops.common")
local dtypes = require("ir.dtypes")
local elementwise = require("ops.elementwise")
local errors = require("base.errors")
local registry = require("ops.registry")

local define = registry.family("Activations")

---@param name string
---@param operator table<string, any> its attributes and its own traits
---@param formula fun(x: View, node: Call): Operand
local function activation(name, operator, formula)
  operator.inputs = "F"
  function operator.lower(_, node, x)
    return formula(x, node)
  end
  define(name, "activation", operator)
end

define("Sigmoid", "activation", elementwise.operator("F", E.sigmoid, { curve = "gate", scores = "made" }))
define("Tanh", "activation", elementwise.operator("F", E.tanh))

activation("Elu", { attributes = { alpha = 1.0 } }, function(x, node)
  return E.where(E.lt(x, 0), elementwise.negative_exp_minus_one(x) * node.alpha, x)
end)

activation("Selu", { attributes = { alpha = 1.67326319, gamma = 1.05070102 } }, function(x, node)
  return E.where(E.lt(x, 0), elementwise.negative_exp_minus_one(x) * node.alpha, x) * node.gamma
end)

activation("Celu", { attributes = { alpha = 1.0 } }, function(x, node)
  common.check(node.alpha ~= 0, "alpha is 0, and the operator divides by it")
  local curve = node.alpha > 0 and elementwise.negative_exp_minus_one or elementwise.exp_minus_one
  return E.where(E.lt(x, 0), curve(x / node.alpha) * node.alpha, x)
end)

activation("LeakyRelu", { attributes = { alpha = 0.01 }, curve = "rectifier" }, function(x, node)
  return E.where(E.lt(x, 0), x * node.alpha, x)
end)

activation("ThresholdedRelu", { attributes = { alpha = 1.0 }, last_bits = "magnified" }, function(x, node)
  return E.where(E.lt(node.alpha, x), x, 0)
end)

activation(
  "HardSigmoid",
  { attributes = { alpha = 0.2, beta = 0.5 }, curve = "gate", scores = "made" },
  function(x, node)
    return E.clamp(x * node.alpha + node.beta, 0, 1)
  end
)

activation("HardSwish", { curve = "rectifier" }, function(x)
  return x * E.clamp(x * (1 / 6) + 0.5, 0, 1)
end)

---An activation, and the operator that multiplies it by a second input.
---@param name string
---@param gated_name string
---@param attributes table<string, any>
---@param formula fun(x: View, node: Call): Operand
local function gate(name, gated_name, attributes, formula)
  activation(name, { attributes = attributes, curve = "rectifier" }, formula)
  define(gated_name, "activation", {
    inputs = "FT",
    attributes = attributes,
    lower = function(_, node, x, value)
      return formula(x, node) * value
    end,
  })
end

gate("Swish", "SwiGLU", { alpha = 1.0 }, function(x, node)
  return x * E.sigmoid(node.alpha == 1 and x or x * node.alpha)
end)

gate("Gelu", "GeGLU", { approximate = registry.choice("none", "tanh") }, function(x, node)
  if node.approximate == "none" then
    return x * E.fma(E.erf(x * math.sqrt(0.5)), 0.5, 0.5)
  end
  -- (1 + tanh u) / 2 is the sigmoid of 2u, which is cheaper and does not cancel.
  local slope = 2 * math.sqrt(2 / math.pi)
  return x * E.sigmoid(x * E.fma(x * x, 0.044715 * slope, slope))
end)

activation("Softsign", {}, function(x)
  return x / (1 + E.abs(x))
end)

activation("Softplus", { last_bits = "blurred" }, function(x)
  local small = E.exp(-E.abs(x))
  local sum = 1 + small
  -- The last term is what the sum rounded away, which far below 0 is the whole result.
  return E.max(x, 0) + (E.log(sum) + (small - (sum - 1)))
end)

activation("Mish", { curve = "rectifier" }, function(x)
  -- tanh(log(1 + g)) is n / (n + 2) for n = g (g + 2). From x = 20 on it is 1, even in float64.
  local growth = E.exp(E.min(x, 20))
  local numerator = growth * (growth + 2)
  return x * (numerator / (numerator + 2))
end)

define("Relu", "activation", {
  inputs = "N",
  scores = "kept",
  curve = "rectifier",
  lower = function(_, _, x)
    return E.max(x, 0)
  end,
})

define("PRelu", "activation", {
  inputs = "NT",
  curve = "rectifier",
  lower = function(_, node, x, slope)
    if node.opset < 7 and #slope.shape == 1 and #x.shape > 1 then
      slope = slope:align(2, #x.shape) -- one for each channel
    end
    return E.where(E.lt(x, 0), x * slope:broadcast(x.shape), x)
  end,
})

define("Shrink", "activation", {
  inputs = "N",
  attributes = { bias = 0.0, lambd = 0.5 },
  last_bits = "magnified",
  lower = function(_, node, x)
    return elementwise.on_reals(x, function(real)
      local not_below = E.where(E.lt(node.lambd, real), real - node.bias, 0)
      return E.where(E.lt(real, -node.lambd), real + node.bias, not_below)
    end)
  end,
})

---@param attribute number?
---@param input View?
---@param what string
---@return Value?
local function clip_bound(attribute, input, what)
  common.check_given_once(attribute, input, what)
  local bound = input and common.scalar(input, what)
  return attribute or bound and bound:is_constant() and common.value(bound, what) or bound
end

define("Clip", "activation", {
  inputs = "Ntt",
  attributes = { min = registry.optional("float"), max = registry.optional("float") },
  scores = "kept",
  curve = "rectifier",
  image_axes = "kept",
  lower = function(_, node, x, min, max)
    local lowest, highest = clip_bound(node.min, min, "min"), clip_bound(node.max, max, "max")
    if node.opset < 11 and common.is_float(x) then
      lowest, highest = lowest or dtypes.float32.lowest, highest or dtypes.float32.highest
    end
    local raised = lowest and E.max(x, lowest) or x
    return highest and E.min(raised, highest) or raised
  end,
})

---@param node Call
---@param ratio View?
---@param training_mode View?
---@return boolean
local function drops_elements(node, ratio, training_mode)
  common.check(node.opset < 7 or not node.is_test, "the attribute is_test ended with opset 6")
  if ratio and ratio:is_constant() and common.value(ratio, "ratio") == 0 or node.ratio == 0 then
    return false
  elseif node.opset < 7 then
    return (node.is_test or 0) == 0
  end
  return training_mode ~= nil and common.value(training_mode, "training_mode") ~= 0
end

define("Dropout", "activation", {
  inputs = "Afb",
  takes_codes = true,
  attributes = { is_test = registry.optional("int"), ratio = 0.5, seed = registry.optional("int") },
  note = "Inference only: it passes its input on, and the mask is all ones.",
  scores = "kept",
  steering = { 2 },
  lower = function(b, node, x, ratio, training_mode)
    if drops_elements(node, ratio, training_mode) then
      errors.input("in training mode its result is random; export the model for inference")
    end
    return x, b:fill(node.opset < 10 and x.dtype or "bool", x.shape, 1)
  end,
})
