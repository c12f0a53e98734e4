-- Softmax and the normalisations. A variance is always the mean of squared differences, which cannot cancel.
local E = require("ir.expr")
local S = require("ir.size")
local common = require("ops.common")
local dtypes = require("ir.dtypes")
local list = require("base.list")
local registry = require("ops.registry")
local softmax = require("ops.softmax")
local tensor = require("ir.tensor")
local view = require("ir.view")

local define = registry.family("Normalisation")

local STASH_NOTE = "Statistics are computed in the widest of `stash_type`, the input's type and float32."
-- A gain within this factor of 1, divided by the root of any float32, neither overflows nor underflows.
local MODERATE_GAIN = 0x1p40
-- Subtracting a mean of this many standard deviations after the scaling cancels six bits.
local MODERATE_MEAN = 64

---@param formula fun(b: Builder, x: View, axes: integer[]): Operand
---@param operator table<string, any> its traits
---@return Operator
local function along_rows(formula, operator)
  operator.inputs, operator.attributes = "F", { axis = registry.optional("int") }
  function operator.lower(b, node, x)
    return formula(b, x, softmax.axes(node, #x.shape))
  end
  return operator
end

define("Softmax", "mixing", along_rows(softmax.probabilities, { scores = "made" }))
define("LogSoftmax", "mixing", along_rows(softmax.logarithms, { precision = "black" }))

---@param b Builder
---@param x Operand
---@param axes integer[]
---@return View mean
---@return Expr variance
local function moments(b, x, axes)
  local mean = b:map(common.mean(b, x, axes))
  return mean, common.mean(b, (x - mean) * (x - mean), axes)
end

---@param gain Operand
---@return Expr
local function is_moderate(gain)
  local size = E.abs(gain)
  return E.bor(E.eq(size, 0), E.band(E.le(1 / MODERATE_GAIN, size), E.le(size, MODERATE_GAIN)))
end

---deviation / spread * gain. Each channel chooses its form, so constants give the bits that inputs would.
---@param b Builder
---@param deviation Operand
---@param spread Operand a square root
---@param gain Operand
---@return Expr
local function rescaled(b, deviation, spread, gain)
  local merges = is_moderate(gain)
  if b:always(merges) then
    return deviation * tensor.for_purpose(b:map(gain / spread), "scale")
  end
  return deviation * b:map(E.where(merges, gain, 1) / spread) * b:map(E.where(merges, 1, gain))
end

---@param node Call
---@param x View
---@return Expr x in the type that its statistics are computed in
local function stashed(node, x)
  local stash = common.float_dtype(node.stash_type, "stash_type")
  return stash == "float64" and E.cast(x, stash) or E.load(x)
end

define("LayerNormalization", "normalisation", {
  inputs = "FTt",
  attributes = { axis = -1, epsilon = 1e-5, stash_type = 1 },
  sets_types = true,
  note = STASH_NOTE,
  lower = function(b, node, x, scale, bias)
    local wide, stash = stashed(node, x), common.dtype(node.stash_type)
    local mean, variance = moments(b, wide, list.range(common.axis(node.axis, #x.shape), #x.shape))
    local inverse = b:map(1 / E.sqrt(variance + node.epsilon))
    local y = E.cast((wide - mean) * inverse, dtypes[x.dtype].compute) * scale:broadcast(x.shape)
    y = bias and y + bias:broadcast(x.shape) or y
    return E.cast(y, x.dtype), E.cast(mean, stash), E.cast(inverse, stash)
  end,
})

define("RMSNormalization", "normalisation", {
  inputs = "FF",
  attributes = { axis = -1, epsilon = 1e-5, stash_type = 1 },
  sets_types = true,
  note = STASH_NOTE,
  precision = "white",
  also_typed_by = { 2 },
  lower = function(b, node, x, scale)
    local wide, axes = stashed(node, x), list.range(common.axis(node.axis, #x.shape), #x.shape)
    local inverse = b:map(1 / E.sqrt(common.mean(b, wide * wide, axes) + node.epsilon))
    return E.cast(E.cast(wide * inverse, dtypes[scale.dtype].compute) * scale:broadcast(x.shape), scale.dtype)
  end,
})

define("InstanceNormalization", "normalisation", {
  inputs = "FTT",
  attributes = { epsilon = 1e-5 },
  lower = function(b, node, x, scale, bias)
    common.check_rank(x, "input", 2)
    local mean, variance = moments(b, x, list.range(3, #x.shape))
    local gain = common.per_channel(scale, "scale", x)
    return rescaled(b, x - mean, E.sqrt(variance + node.epsilon), gain) + common.per_channel(bias, "bias", x)
  end,
})

define("GroupNormalization", "normalisation", {
  inputs = "FTT",
  attributes = { epsilon = 1e-5, num_groups = registry.required("int"), stash_type = 1 },
  note = STASH_NOTE,
  lower = function(b, node, x, scale, bias)
    common.check_rank(x, "input", 2)
    local wide, rank, groups = stashed(node, x), #x.shape, node.num_groups
    local channels = S.fixed(x.shape[2], "the number of channels")
    common.check(groups > 0 and channels % groups == 0, "%d channels do not make %d groups", channels, groups)
    local members = channels // groups
    ---@param values View with an entry for each group along its second axis
    local function for_each_channel(values)
      return b:reshape(values:insert_axis(3, members), list.with(values.shape, 2, channels))
    end
    -- Summing each channel first keeps vectors full in either memory order, however small the groups are.
    local function group_average(value)
      local sums = b:reduce("add", value, list.range(3, rank)):split_axis(2, { groups, members })
      return for_each_channel(
        b:map(b:reduce("add", sums, { 3 }):select(3, 0) / (members * list.product(x.shape, 3)))
      )
    end
    -- Before opset 21, the scale and the bias have an entry for each group.
    local function parameter(values, what)
      values = common.check_shape(values, what, { node.opset < 21 and groups or channels }):align(2, rank)
      return E.cast(node.opset < 21 and for_each_channel(values) or values, wide.dtype)
    end
    local deviation = wide - group_average(wide)
    local gain = parameter(scale, "scale")
    local spread = E.sqrt(group_average(deviation * deviation) + node.epsilon)
    return E.cast(rescaled(b, deviation, spread, gain) + parameter(bias, "bias"), x.dtype)
  end,
})

---@param node Call of a BatchNormalization
---@return boolean whether it takes its statistics from the batch
local function is_training(node)
  common.check(node.opset < 7 or not node.is_test, "is_test was removed in opset 7")
  common.check(node.opset >= 14 or not node.training_mode, "training_mode needs opset 14")
  if node.opset < 7 then
    return (node.is_test or 0) == 0
  elseif node.opset < 14 then
    return list.find(list.range(2, 5), node.wants) ~= nil
  end
  return (node.training_mode or 0) ~= 0
end

define("BatchNormalization", "normalisation", {
  inputs = "FFTFT",
  attributes = {
    epsilon = 1e-5,
    momentum = 0.9,
    spatial = 1,
    is_test = registry.optional("int"),
    training_mode = registry.optional("int"),
  },
  sets_types = true,
  also_typed_by = { 4, 5 },
  is_affine = true,
  image_axes = "channels first",
  lower = function(b, node, input, scale, bias, mean, variance)
    common.check_rank(input, "input", 1)
    local x = #input.shape == 1 and input:insert_axis(2) or input
    local rank, compute = #x.shape, dtypes[x.dtype].compute
    local last_axis = node.spatial ~= 0 and 2 or rank
    local function aligned(values, what)
      return E.cast(
        common.check_shape(values, what, list.slice(x.shape, 2, last_axis)):align(2, rank),
        compute
      )
    end
    local function as_input(y)
      return b:reshape(b:map(E.cast(y, x.dtype)), input.shape)
    end
    local gain, shift = aligned(scale, "scale"), aligned(bias, "bias")
    local known_mean, known_variance = aligned(mean, "mean"), aligned(variance, "variance")
    if not is_training(node) then
      local spread = E.sqrt(known_variance + node.epsilon)
      local joins_shift = E.band(is_moderate(gain), E.lt(E.abs(known_mean), spread * MODERATE_MEAN))
      local deviation = b:always(joins_shift) and x or x - b:map(E.where(joins_shift, 0, known_mean))
      local scaled = rescaled(b, deviation, spread, gain)
      local offset = b:map(E.where(joins_shift, shift - known_mean * (gain / spread), shift))
      return as_input(scaled + tensor.for_purpose(offset, "shift"))
    end
    local batch_mean, batch_variance = moments(b, x, list.join({ 1 }, list.range(last_axis + 1, rank)))
    local function as_statistic(value)
      return b:reshape(b:map(E.cast(value, mean.dtype)), mean.shape)
    end
    return as_input(rescaled(b, x - batch_mean, E.sqrt(batch_variance + node.epsilon), gain) + shift),
      as_statistic(known_mean * node.momentum + batch_mean * (1 - node.momentum)),
      as_statistic(known_variance * node.momentum + batch_variance * (1 - node.momentum)),
      as_statistic(batch_mean),
      as_statistic(batch_variance)
  end,
})

define("ImageScaler", "mixing", {
  inputs = "F",
  attributes = { scale = 1.0, bias = registry.required("floats") },
  note = "ONNX has withdrawn it, but older models have it.",
  lower = function(b, node, x)
    common.check_rank(x, "input", 4, 4)
    common.check(S.equal(#node.bias, x.shape[2]), "it has %d biases for %d channels", #node.bias, x.shape[2])
    return x * node.scale + b:constant(x.dtype, { #node.bias, 1, 1 }, node.bias)
  end,
})

define("MeanVarianceNormalization", "normalisation", {
  inputs = "F",
  attributes = { axes = registry.optional("ints", { 0, 2, 3 }), epsilon = 1e-9 },
  lower = function(b, node, x)
    local rank = #x.shape
    local mean, variance =
      moments(b, x, #node.axes > 0 and common.axes(node.axes, rank) or list.range(1, rank))
    return (x - mean) / b:map(E.sqrt(variance) + node.epsilon)
  end,
})

define("LpNormalization", "normalisation", {
  inputs = "F",
  attributes = { axis = -1, p = registry.choice(2, 1) },
  scores = "kept",
  lower = function(b, node, x)
    local sum = b:reduce("add", node.p == 1 and E.abs(x) or x * x, { common.axis(node.axis, #x.shape) })
    local norm = node.p == 1 and sum or b:map(E.sqrt(sum))
    return E.where(E.eq(norm, 0), 0, x / norm)
  end,
})

define("LRN", "mixing", {
  inputs = "F",
  attributes = { alpha = 1e-4, beta = 0.75, bias = 1.0, size = registry.required("int") },
  lower = function(b, node, x)
    common.check_rank(x, "input", 2)
    common.check(node.size > 0, "its size is %d but must be positive", node.size)
    local rank, channels = #x.shape, x.shape[2]
    local before, after = S.least((node.size - 1) // 2, channels), S.least(node.size // 2, channels)
    local none = list.repeated(0, rank)
    local squares = b:pad(b:map(x * x), list.with(none, 2, before), list.with(none, 2, after), 0)
    local strides = list.join(squares.strides, { squares.strides[2] })
    local windows =
      view.new(squares.tensor, list.join(x.shape, { before + 1 + after }), strides, squares.offset)
    local base = b:reduce("add", windows, { rank + 1 }):select(rank + 1, 0) * (node.alpha / node.size)
      + node.bias
    -- Pow has no vector form, and only a base that may not be positive needs it.
    return node.bias > 0 and node.alpha >= 0 and x * E.exp(E.log(base) * -node.beta)
      or x / E.pow(base, node.beta)
  end,
})
