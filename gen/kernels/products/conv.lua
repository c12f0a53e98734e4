-- Chooses among the kernels of a convolution.
local contraction = require("ir.contraction")
local gemm = require("kernels.products.gemm")
local gemm_tiling = require("kernels.products.gemm_tiling")
local planar = require("kernels.products.planar")
local winograd = require("kernels.products.winograd")
local winograd_tiling = require("kernels.products.winograd_tiling")

---@param node Node
---@param choices Choices
---@param target Target
---@return Kernel
return function(node, choices, target)
  if winograd_tiling.is_taken(node, choices, target) then
    return winograd(node, choices, target)
  elseif
    choices.tiling
    or node.zero
    or node.coding
    or node.output.shape[#node.output.shape] >= target.lanes
  then
    return gemm(node, choices, target)
  end
  local best = gemm_tiling.ranked(contraction.of(node, choices), target)[1]
  return planar(node, choices, target, best.cycles + contraction.epilogue_cycles(node, target))
    or gemm(node, choices, target)
end
