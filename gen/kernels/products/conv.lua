-- Chooses among the kernels of a convolution or a matrix product.
local contraction = require("ir.contraction")
local gemm = require("kernels.products.gemm")
local gemm_tiling = require("kernels.products.gemm_tiling")
local list = require("base.list")
local planar = require("kernels.products.planar")
local strassen = require("kernels.products.strassen")
local winograd = require("kernels.products.winograd")
local winograd_tiling = require("kernels.products.winograd_tiling")

local conv = {}

---@param node Node a conv or a matmul
---@param problem Contraction
---@param target Target
---@return { width: integer, cycles: number }[] the tilings of its kernel of panels, from the lowest estimate
function conv.ranked(node, problem, target)
  if node.strassen_pairs then
    return strassen.ranked(node, problem, target)
  end
  return winograd_tiling.is_taken(node, problem.choices, target)
      and winograd_tiling.ranked(node, problem, target)
    or gemm_tiling.ranked(problem, target)
end

---@param node Node
---@param choices Choices
---@param target Target
---@return Kernel? the one for few filters, where that is the fastest
function conv.planar(node, choices, target)
  local has_few_filters = node.output.shape[#node.output.shape] < target.lanes
  -- Floats must keep the bits of Winograd's algorithm.
  if node.winograd and not node.zero or node.coding or not has_few_filters then
    return nil
  end
  local rival = conv.ranked(node, contraction.of(node, list.changed(choices, { strips = false })), target)[1]
  return planar(node, choices, target, rival.cycles + contraction.epilogue_cycles(node, target))
end

---@param node Node
---@param choices Choices
---@param target Target
---@return Kernel
function conv.kernel(node, choices, target)
  if node.kind == "matmul" then
    return (node.strassen_pairs and strassen.kernel or gemm)(node, choices, target)
  end
  local kernel = not choices.tiling and conv.planar(node, choices, target)
  if not kernel and winograd_tiling.is_taken(node, choices, target) then
    return winograd(node, choices, target)
  end
  kernel = kernel or gemm(node, choices, target)
  kernel.declined = node.winograd and "integer_winograd"
  return kernel
end

return conv
