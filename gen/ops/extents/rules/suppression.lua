-- NonMaxSuppression's lowering knows of run-time extents itself.
local registry = require("ops.registry")
local rules = require("ops.extents.rules")

rules.define("NonMaxSuppression", {
  takes = { 1, 2 },
  lower = function(b, node, _, ...)
    return registry.onnx.operators.NonMaxSuppression.lower(b, node, ...) --[[@as View]]
  end,
})
