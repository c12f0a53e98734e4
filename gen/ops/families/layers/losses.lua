-- The classification losses.
local E = require("ir.expr")
local common = require("ops.common")
local list = require("base.list")
local positions = require("ops.positions")
local registry = require("ops.registry")
local softmax = require("ops.softmax")

local define = registry.family("Losses")

local SHARED = { ignore_index = registry.optional("int"), reduction = registry.choice("mean", "sum", "none") }

---@param b Builder
---@param node Call
---@param logarithms View [N, C, ...]
---@param labels View [N, ...]
---@param class_weights View? [C]
---@return Operand
local function likelihood_loss(b, node, logarithms, labels, class_weights)
  common.check_rank(logarithms, "input", 2)
  local classes, shape =
    logarithms.shape[2], list.join({ logarithms.shape[1] }, list.slice(logarithms.shape, 3))
  local axes = list.range(1, #shape)
  common.check(classes ~= 0, "its input has no classes")
  local label = E.cast(common.check_shape(labels, "target", shape), "int64")
  local function unless_ignored(value)
    return node.ignore_index and E.where(E.eq(label, node.ignore_index), 0, value) or value
  end
  positions.check_readable(b, list.product(shape), classes)
  local class = E.checked(unless_ignored(label), classes)
  local places = positions.own(shape)
  table.insert(places, 2, class)
  local weight = E.const(logarithms.dtype, 1)
  if class_weights then
    weight = E.element(common.check_shape(class_weights, "weight", { classes }), { class })
  end
  local losses = unless_ignored(-E.element(logarithms, places) * weight)
  if node.reduction == "none" then
    return b:map(losses, { shape = shape })
  end
  local function total(value)
    return b:reshape(b:reduce("add", value, axes, shape), {})
  end
  return node.reduction == "sum" and total(losses) or total(losses) / total(unless_ignored(weight))
end

define("NegativeLogLikelihoodLoss", "loss", { inputs = "FIf", attributes = SHARED, lower = likelihood_loss })

define("SoftmaxCrossEntropyLoss", "loss", {
  inputs = "FIf",
  attributes = SHARED,
  lower = function(b, node, scores, labels, class_weights)
    common.check_rank(scores, "input", 2)
    local logarithms = b:map(softmax.logarithms(b, scores, { 2 }))
    return likelihood_loss(b, node, logarithms, labels, class_weights), logarithms
  end,
})
