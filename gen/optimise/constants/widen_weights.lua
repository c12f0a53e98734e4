-- Stores in float32 the few narrow weights that a kernel would dearly decode again for each output: biases,
-- scales and the taps of depthwise layers.
local S = require("ir.size")
local dtypes = require("ir.dtypes")
local evaluator = require("evaluator")
local graph = require("ir.graph")
local tensor = require("ir.tensor")

local FEWEST_LOADS = 16

---@param node Node
---@param source View that it reads
---@return boolean
local function is_loaded_often(node, source)
  local is_decoded_once = source == node.input or source == node.weights and node.kind ~= "window"
  return not is_decoded_once
    and S.high(source:is_broadcast() and source:count() or node.output:count())
      >= FEWEST_LOADS * source.tensor.size
end

---@param module Module
return function(module)
  local wanted, wide = {}, {}
  for _, node in ipairs(module:nodes()) do
    for _, source in ipairs(graph.reads(node)) do
      local root = source:root()
      if root.role == "constant" and dtypes[root.dtype].is_dear_to_load then
        wanted[root] = wanted[root] ~= false and root == source.tensor and is_loaded_often(node, source)
      end
    end
  end
  for narrow, is_wanted in pairs(wanted) do
    if is_wanted then
      wide[narrow] = tensor.replacing(narrow, "constant", "float32", narrow.size)
      wide[narrow].data = evaluator.convert(assert(narrow.data), narrow.dtype, "float32")
    end
  end
  module:replace_tensors(wide)
end
