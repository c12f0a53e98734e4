-- Chooses among the kernels of a convolution.
local contraction = require("ir.contraction")
local gemm = require("kernels.products.gemm")
local gemm_tiling = require("kernels.products.gemm_tiling")
local planar = require("kernels.products.planar")
local winograd = require("kernels.products.winograd")

---@param node Node
---@param target Target
---@param choice string? one of the kernel's tilings
---@return Kernel
return function(node, target, choice)
  if node.winograd then
    return winograd(node, target, choice)
  elseif choice or node.output.shape[#node.output.shape] >= target.lanes then
    return gemm(node, target, choice)
  end
  local best = gemm_tiling.ranked(contraction.of(node), target)[1]
  return planar(node, target, best.cycles + contraction.epilogue_cycles(node, target)) or gemm(node, target)
end
