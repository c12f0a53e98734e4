-- What prepares the features of a classical model, and what presents its results.
local E = require("ir.expr")
local S = require("ir.size")
local common = require("ops.common")
local list = require("base.list")
local positions = require("ops.positions")
local registry = require("ops.registry")
local scores = require("ops.scores")

local define = registry.family("Classical features", "ai.onnx.ml")

local FLOATS, INTS = registry.optional("floats"), registry.optional("ints")

---@param b Builder
---@param x View
---@param dtype string
---@param values number[]? one for each feature, or one for all
---@param what string
---@return View
local function per_feature(b, x, dtype, values, what)
  common.check_rank(x, "input", 1, values and #values > 1 and 2 or nil)
  local count, features = #(values or {}), x.shape[#x.shape]
  common.check(
    count == 1 or S.equal(count, features),
    "its %s has %d values for %d features",
    what,
    count,
    features
  )
  return b:constant(dtype, { count }, values or {})
end

define("Scaler", "classical", {
  inputs = "N",
  attributes = { offset = FLOATS, scale = FLOATS },
  lower = function(b, node, x)
    local dtype = x.dtype == "float64" and x.dtype or "float32"
    local centred = E.cast(x, dtype) - per_feature(b, x, dtype, node.offset, "offset")
    return E.cast(centred * per_feature(b, x, dtype, node.scale, "scale"), "float32")
  end,
})

define("Imputer", "classical", {
  inputs = "N",
  attributes = {
    imputed_value_floats = FLOATS,
    imputed_value_int64s = INTS,
    replaced_value_float = 0.0,
    replaced_value_int64 = 0,
  },
  lower = function(b, node, x)
    local kind = common.is_float(x) and "float" or "int64"
    local name, missing = "imputed_value_" .. kind .. "s", node["replaced_value_" .. kind]
    local is_missing = missing ~= missing and E.is_nan(x) or E.eq(x, missing)
    return E.where(
      is_missing,
      per_feature(b, x, common.is_float(x) and x.dtype or "int64", node[name], name),
      x
    )
  end,
})

define("Binarizer", "classical", {
  inputs = "N",
  attributes = { threshold = 0.0 },
  note = "NaN gives 0, where ONNX Runtime ends the run.",
  lower = function(_, node, x)
    return E.cast(E.lt(node.threshold, common.is_float(x) and x or E.cast(x, "float64")), x.dtype)
  end,
})

define("Normalizer", "classical", {
  inputs = "N",
  attributes = { norm = registry.choice("MAX", "L1", "L2") },
  note = "MAX divides by the largest value, not the largest magnitude, as in ONNX Runtime.",
  lower = function(b, node, x)
    common.check_rank(x, "input", 1, 2)
    local real, axes = E.cast(x, "float32"), { #x.shape }
    local norm = node.norm == "MAX" and b:reduce("max", E.where(E.is_nan(real), -math.huge, real), axes)
      or node.norm == "L1" and b:reduce("add", E.abs(real), axes)
      or E.sqrt(b:reduce("add", real * real, axes))
    return real / b:map(E.where(E.eq(norm, 0), 1, norm))
  end,
})

define("ArrayFeatureExtractor", "gather", {
  inputs = "AI",
  lower = function(b, _, x, indices)
    common.check_rank(x, "input", 1)
    x = #x.shape == 1 and x:insert_axis(1) or x
    indices = b:reshape(indices, { indices:count() })
    -- Unlike Gather's, they do not count from the end.
    b:check(b:reduce("min", E.le(0, indices), { 1 }), "INDEX_OUT_OF_RANGE")
    return positions.take(b, x, #x.shape, indices)
  end,
})

define("FeatureVectorizer", "classical", {
  inputs = "Nn+",
  attributes = { inputdimensions = registry.required("ints") },
  lower = function(b, node, ...)
    local inputs, widths = { ... }, node.inputdimensions
    common.check(
      #widths == select("#", ...),
      "it has %d inputdimensions for %d inputs",
      #widths,
      select("#", ...)
    )
    local parts = list.map(widths, function(width, place)
      local x = inputs[place]
      common.check(x and #x.shape > 0 and width >= 0, "input %d has no features", place - 1)
      x = #x.shape == 1 and x:insert_axis(1) or b:reshape(x, { x.shape[1], list.product(x.shape, 2) })
      local kept = S.least(width, x.shape[2])
      return b:pad(b:cast(x:slice(2, 0, kept), "float32"), { 0, 0 }, { 0, width - kept }, 0)
    end)
    return b:concat(parts, 2)
  end,
})

define("ZipMap", "classical", {
  inputs = "F",
  attributes = { classlabels_int64s = INTS, classlabels_strings = registry.optional("strings") },
  note = "Gives the tensor of scores, whose columns have [labels](classical.md#labels).",
  lower = function(_, node, x)
    x = scores.rows(x)
    return common.check_shape(x, "input", { x.shape[1], #scores.classes(node, "classlabels_int64s") })
  end,
})

for _, name in ipairs({ "CastMap", "DictVectorizer" }) do
  registry.domains["ai.onnx.ml"].refused[name] = { reason = "it takes a map" }
end
