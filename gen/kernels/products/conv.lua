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
  local is_winograd = winograd_tiling.is_taken(node, choices, target)
  local usual = is_winograd and winograd or gemm
  local has_few_filters = node.output.shape[#node.output.shape] < target.lanes
  -- Floats must keep the bits of Winograd's algorithm.
  if is_winograd and not node.zero or choices.tiling or node.coding or not has_few_filters then
    return usual(node, choices, target)
  end
  local problem = contraction.of(node, choices)
  local rivals = is_winograd and winograd_tiling.ranked(node, problem, target)
    or gemm_tiling.ranked(problem, target)
  return planar(node, choices, target, rivals[1].cycles + contraction.epilogue_cycles(node, target))
    or usual(node, choices, target)
end
