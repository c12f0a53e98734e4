-- Linear models.
local E = require("ir.expr")
local S = require("ir.size")
local common = require("ops.common")
local registry = require("ops.registry")
local scores = require("ops.scores")

local define = registry.family("Classical models", "ai.onnx.ml")

---@param b Builder
---@param node Call
---@param x View
---@param count integer of the scores in a row
---@return View [rows, count]
local function affine(b, node, x, count)
  x = b:cast(scores.rows(x), "float32")
  local features, intercepts = S.fixed(x.shape[2], "the number of features"), node.intercepts or {}
  local wrong = "it has %d coefficients for %d scores of %d features"
  common.check(
    count > 0 and #node.coefficients == count * features,
    wrong,
    #node.coefficients,
    count,
    features
  )
  common.check(
    #intercepts == 0 or #intercepts == count,
    "it has %d intercepts for %d scores",
    #intercepts,
    count
  )
  local sums = b:matmul(x, b:constant("float32", { count, features }, node.coefficients):move_axis(1, 2))
  return intercepts[1] and b:map(sums + b:constant("float32", { count }, intercepts)) or sums
end

---As in ONNX Runtime, a row of one score takes no transform but PROBIT.
---@param b Builder
---@param x View
---@param name string
---@return View
local function transformed(b, x, name)
  return (x.shape[2] ~= 1 or name == "PROBIT") and scores.transform(b, x, name) or x
end

define("LinearRegressor", "classical", {
  inputs = "N",
  attributes = {
    coefficients = registry.required("floats"),
    intercepts = registry.optional("floats"),
    post_transform = scores.TRANSFORM,
    targets = 1,
  },
  lower = function(b, node, x)
    return transformed(b, affine(b, node, x, node.targets), node.post_transform)
  end,
})

define("LinearClassifier", "classical", {
  inputs = "N",
  attributes = {
    classlabels_ints = registry.optional("ints"),
    classlabels_strings = registry.optional("strings"),
    coefficients = registry.required("floats"),
    intercepts = registry.optional("floats"),
    multi_class = 0, -- only says how the model was trained
    post_transform = scores.TRANSFORM,
  },
  lower = function(b, node, x)
    local classes = scores.classes(node, "classlabels_ints")
    local count = (node.intercepts or {})[1] and #node.intercepts or #classes
    local is_binary = count == 1 and #classes == 2
    common.check(is_binary or count == #classes, "it has %d intercepts for %d classes", count, #classes)
    local raw = affine(b, node, x, count)
    if count > 1 then
      return scores.label(b, classes, scores.best(b, raw)), scores.transform(b, raw, node.post_transform)
    end
    return scores.label(b, is_binary and classes or { 0, 1 }, E.lt(0, raw:select(2, 0))),
      is_binary and scores.both(b, raw, 1 - raw, node.post_transform) or transformed(
        b,
        raw,
        node.post_transform
      )
  end,
})
