-- TFLite's operators that move elements, and leave their levels as they are.
local common = require("ops.common")
local list = require("base.list")
local operators = require("ops.tflite.operators")

local define = operators.define

define("RESHAPE", "rearrangement", {
  inputs = "Ai",
  options = "17 new_shape:ints",
  lower = function(b, node, x, shape)
    if list.product(node.shape) == x:count() then
      return b:reshape(x, node.shape)
    end
    local sizes = shape and common.values(shape, "shape") or node.new_shape or node.shape
    return operators.as_onnx(b, "Reshape", { allowzero = 1 }, x, b:constant("int64", { #sizes }, sizes))
  end,
})
