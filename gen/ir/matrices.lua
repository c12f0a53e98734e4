-- Finds the large constants of floats, and the products that take one whole as their weights.
local dtypes = require("ir.dtypes")
local graph = require("ir.graph")
local list = require("base.list")
local view = require("ir.view")

local matrices = {}

local FEWEST_ELEMENTS = 1 << 10

---@class MatrixUse
---@field tensor Tensor
---@field products Node[]
---@field others Node[] that read it in any other way

---@param node Node
---@return View? its weights as [depth, columns], if it is a product of floats with all of one constant
function matrices.of(node)
  local weights = node.kind == "matmul" and not (node.coding or node.zero) and node.weights
  if not weights or weights.tensor.role ~= "constant" then
    return nil
  end
  local first = #weights.shape - 1
  local matrix = view.new(
    weights.tensor,
    list.slice(weights.shape, first),
    list.slice(weights.strides, first),
    weights.offset
  )
  return not matrix.is_symbolic and matrix:covers_tensor() and matrix or nil
end

---@param module Module
---@return MatrixUse[] in the order of their first readers
function matrices.uses(module)
  local uses, use_of = {}, {}
  for _, node in ipairs(module:nodes()) do
    for _, source in ipairs(graph.reads(node)) do
      local root = source:root()
      if root.role == "constant" and root.size >= FEWEST_ELEMENTS and dtypes[root.dtype].kind == "float" then
        if not use_of[root] then
          use_of[root] = { tensor = root, products = {}, others = {} }
          uses[#uses + 1] = use_of[root]
        end
        local is_product = source == node.weights and matrices.of(node) and #graph.reads_of(node, root) == 1
        table.insert(use_of[root][is_product and "products" or "others"], node)
      end
    end
  end
  return uses
end

return matrices
