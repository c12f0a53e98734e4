-- What ONNX Runtime's optimisers make of several plain operators, each with the parts that it came from.
local common = require("ops.common")
local fused = require("ops.fused")
local list = require("base.list")
local registry = require("ops.registry")
local sliding = require("ops.sliding")

local FAMILY = "ONNX Runtime's fusions"
local define, passed_on = fused.family(FAMILY), fused.passed_on

---@param approximate string
---@return Unfusing
local function gelu(approximate)
  return function(parts, _, x, bias)
    return parts:main("Gelu", { parts:plus(x, bias) }, { approximate = approximate })
  end
end

define("Gelu", "F", {}, gelu("none"))
define("BiasGelu", "FT", {}, gelu("none"))
define("FastGelu", "Ft", {}, gelu("tanh"))

define("QuickGelu", "F", { alpha = 1.702 }, function(parts, node, x)
  return parts:main("Swish", { x }, { alpha = node.alpha })
end)

-- The attributes that a FusedConv's activation_params stand for.
local CONV_ACTIVATIONS = {
  Clip = { "min", "max" },
  HardSigmoid = { "alpha", "beta" },
  HardSwish = {},
  LeakyRelu = { "alpha" },
  Relu = {},
  Sigmoid = {},
  Tanh = {},
}
local GEMM_ACTIVATIONS = "Elu HardSigmoid LeakyRelu Relu Selu Sigmoid Softplus Softsign Tanh ThresholdedRelu"
local CONV_ATTRIBUTES = sliding.attributes({ group = 1 })

define(
  "FusedConv",
  "FTtt",
  list.changed(CONV_ATTRIBUTES, {
    activation = { type = "string", choices = list.sorted_keys(CONV_ACTIVATIONS) },
    activation_params = registry.optional("floats", {}),
  }),
  function(parts, node, x, weights, bias, residual)
    local names, given, values = CONV_ACTIVATIONS[node.activation] or {}, node.activation_params, {}
    common.check(#given == #names, "it has %d activation_params for an activation of %d", #given, #names)
    for index, name in ipairs(names) do
      values[name] = given[index]
    end
    local y = parts:main("Conv", { x, weights, bias }, passed_on(node, list.sorted_keys(CONV_ATTRIBUTES)))
    y = parts:plus(y, residual)
    return node.activation and parts:add(node.activation, { y }, values) or y
  end
)

define("FusedGemm", "FTt", {
  activation = { type = "string", required = true, choices = list.matches(GEMM_ACTIVATIONS, "%S+") },
  activation_alpha = registry.optional("float"),
  activation_beta = registry.optional("float"),
  activation_gamma = registry.optional("float"),
  alpha = 1.0,
  beta = 1.0,
  transA = 0,
  transB = 0,
}, function(parts, node, left, right, bias)
  local y =
    parts:main("Gemm", { left, right, bias }, passed_on(node, { "alpha", "beta", "transA", "transB" }))
  local values = { alpha = node.activation_alpha, beta = node.activation_beta, gamma = node.activation_gamma }
  return parts:add(node.activation, { y }, values)
end)

-- A Transpose would need the rank, which the reader does not know.
registry.family("Rewrites", registry.INTERNAL)("TransposeMatrices", "rearrangement", {
  inputs = "A",
  attributes = { swaps = 0, rows_first = 0 },
  lower = function(_, node, x)
    local rank = #x.shape
    common.check_rank(x, "input", node.rows_first ~= 0 and 3 or 1)
    x = node.rows_first ~= 0 and x:move_axis(1, rank - 1) or x
    return node.swaps ~= 0 and rank > 1 and x:move_axis(rank - 1, rank) or x
  end,
})

for _, name in ipairs({ "FusedMatMul", "TransposeMatMul" }) do
  local attributes = { alpha = 1.0, transA = 0, transB = 0, transBatchA = 0, transBatchB = 0 }
  define(name, "FT", attributes, function(parts, node, left, right)
    local function operand(x, swaps, rows_first)
      local values = { swaps = swaps, rows_first = rows_first }
      return swaps | rows_first == 0 and x or parts:add("TransposeMatrices", { x }, values)
    end
    left, right = operand(left, node.transA, node.transBatchA), operand(right, node.transB, node.transBatchB)
    local y = parts:main("MatMul", { left, right })
    if node.alpha == 1 then
      return y
    end
    local alpha = parts:add("Constant", {}, { value_float = node.alpha })
    return parts:unrounded(parts:add("Mul", { y, (parts:add("CastLike", { alpha, right })) }))
  end)
end

local EPSILON = 1e-12

---@param parts Parts
---@param x string
---@param bias string?
---@param skip string
---@return string
local function skipped(parts, x, bias, skip)
  local sum = parts:plus(parts:plus(x, bias), skip)
  return bias and parts:unrounded(sum) or sum
end

define("SkipLayerNormalization", "FTTtt", { epsilon = EPSILON }, function(parts, node, x, skip, ...)
  local gain, shift, bias = ...
  local sum, attributes = skipped(parts, x, bias, skip), { epsilon = node.epsilon }
  local y, mean, inverse =
    parts:unrounded(parts:main("LayerNormalization", { sum, gain, shift }, attributes, 3))
  return y, mean, inverse, sum
end)

define("SkipSimplifiedLayerNormalization", "FTTt", { epsilon = EPSILON }, function(parts, node, x, skip, ...)
  local gain, bias = ...
  fused.refuse(node.wants(2), "output mean")
  fused.refuse(node.wants(3), "output inv_std_var")
  local sum = skipped(parts, x, bias, skip)
  return parts:unrounded(parts:main("RMSNormalization", { sum, gain }, { epsilon = node.epsilon })),
    nil,
    nil,
    sum
end)

registry.family(FAMILY)(
  "SimplifiedLayerNormalization",
  "mixing",
  fused.operator({
    inputs = "FF",
    attributes = { axis = -1, epsilon = 1e-5, stash_type = 1 },
    note = "ONNX Runtime puts it in the default domain.",
    parts = function(parts, node, x, gain)
      fused.refuse(node.wants(2), "output inv_std_var")
      return parts:main("RMSNormalization", { x, gain }, passed_on(node, { "axis", "epsilon", "stash_type" }))
    end,
  })
)

---@param parts Parts
---@param ids string
---@param mask string?
---@return string how many tokens of each sample count; 0 without a mask
local function token_counts(parts, ids, mask)
  local flags = mask or parts:add("Sub", { ids, ids })
  local one = parts:add("CastLike", { parts:add("Constant", {}, { value_int = 1 }), flags })
  local ones = parts:add("CastLike", { parts:add("Equal", { flags, one }), flags })
  return parts:add("ReduceSum", { ones }, { axes = { 1 }, keepdims = 0 })
end

---@type Unfusing
local function embedded(parts, node, ids, segment_ids, words, places, segments, gain, shift, mask, place_ids)
  common.check(not segment_ids == not segments, "it needs both segment_ids and segment_embedding, or neither")
  local place = place_ids and parts:add("Gather", { places, place_ids })
    or parts:add("Slice", {
      places,
      parts:add("Constant", {}, { value_ints = { 0 } }),
      parts:add("Shape", { ids }, { start = 1 }),
    })
  local sum = parts:plus(parts:add("Gather", { words, ids }), place)
  sum = parts:plus(sum, segments and parts:add("Gather", { segments, segment_ids }))
  local y = parts:main("LayerNormalization", { sum, gain, shift }, { epsilon = node.epsilon })
  return y, node.wants(2) and token_counts(parts, ids, mask) or nil, sum
end

define(
  "EmbedLayerNormalization",
  "IiFTtTTii",
  { epsilon = EPSILON, mask_index_type = registry.choice(1, 0) },
  embedded
)

define("QEmbedLayerNormalization", "IiIIiIIiFFfFFIIiII", { epsilon = EPSILON }, function(parts, node, ...)
  local given = { ... }
  for place = 3, 7 do -- the tables, the gain and the shift, whose scales and zero points come later
    given[place] = given[place]
      and parts:add("DequantizeLinear", { given[place], given[place + 6] or "", given[place + 11] or "" })
  end
  return embedded(parts, node, table.unpack(given, 1, 8))
end)

local ATTENTION_ATTRIBUTES = {
  do_rotary = registry.choice(0),
  mask_filter_value = registry.optional("float"),
  num_heads = registry.required("int"),
  past_present_share_buffer = registry.choice(0),
  qkv_hidden_sizes = registry.optional("ints"),
  scale = registry.optional("float"),
  unidirectional = registry.choice(0, 1),
}

---@type Unfusing
local function attended(parts, node, projected, mask, past, score_bias)
  local q, k, v = parts:add("Split", { projected }, { axis = 2, split = node.qkv_hidden_sizes }, 3)
  local inputs, first = { q, k, v, "", mask or "", score_bias or "" }, { axes = { 0 } }
  for _, half in ipairs(past and { parts:add("Split", { past }, {}, 2) } or {}) do
    inputs[#inputs + 1] = parts:add("Squeeze", { half }, first)
  end
  local values = passed_on(node, { "mask_filter_value", "num_heads", "scale", "unidirectional" })
  local y, keys, contents = parts:main("MultiHeadAttention", inputs, values, 3)
  if not node.wants(2) then
    return y
  end
  local halves = { parts:add("Unsqueeze", { keys }, first), (parts:add("Unsqueeze", { contents }, first)) }
  return y, parts:add("Concat", halves, { axis = 0 })
end

define("Attention", "FTtiffi", ATTENTION_ATTRIBUTES, function(parts, node, x, weights, bias, ...)
  fused.refuse((select(4, ...)), "input past_sequence_length")
  return attended(parts, node, parts:plus(parts:add("MatMul", { x, weights }), bias), ...)
end)

define("QAttention", "IIFFFiiif", ATTENTION_ATTRIBUTES, function(parts, node, x, weights, bias, ...)
  local x_scale, scale, mask, x_zero, zero, past = ...
  local inputs = { x, weights, x_scale, scale, x_zero or "", zero or "", bias }
  return attended(parts, node, parts:add("MatMulIntegerToFloat", inputs), mask, past)
end)
