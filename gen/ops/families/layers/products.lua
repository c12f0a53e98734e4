-- Matrix products.
local E = require("ir.expr")
local common = require("ops.common")
local registry = require("ops.registry")

local define = registry.family("Matrix products")

---@param b Builder
---@param left View
---@param right View
---@return View
local function multiply(b, left, right)
  return common.as_matrices(left, right, function(rows, columns)
    return b.multiplier:matmul(rows, columns)
  end)
end

define("MatMul", "product", {
  inputs = "NT",
  weights_first = true,
  weights = { 2, 1 },
  fan_in = function(shape, place)
    return shape[place == 1 and #shape or math.max(#shape - 1, 1)]
  end,
  lower = function(b, _, left, right)
    return multiply(b, left, right)
  end,
})

---@param x Operand
---@param factor number
---@return Operand
local function scaled(x, factor)
  if factor == 1 then
    return x
  end
  return common.is_float(x) and x * factor or E.cast(E.cast(x, "float64") * factor, x.dtype)
end

define("Gemm", "product", {
  inputs = "NTt",
  attributes = { alpha = 1.0, beta = 1.0, transA = 0, transB = 0, broadcast = registry.optional("int") },
  weights_first = true,
  weights = { 2, 1 },
  fan_in = function(shape, place, attribute)
    local is_transposed = attribute(place == 1 and "transA" or "transB", 0) ~= 0
    return place <= 2 and shape[is_transposed == (place == 2) and 2 or 1] or nil
  end,
  lower = function(b, node, left, right, bias)
    local rank, takes_any_rank = #left.shape, node.opset >= 29
    common.check_rank(left, "A", takes_any_rank and 1 or 2, not takes_any_rank and 2 or nil)
    common.check_rank(right, "B", 2, 2)
    left = node.transA ~= 0 and rank > 1 and left:move_axis(rank - 1, rank) or left
    local product = multiply(b, left, node.transB ~= 0 and right:move_axis(1, 2) or right)
    common.check(node.opset < 7 or not node.broadcast, "the attribute broadcast was removed in opset 7")
    if bias and node.opset < 7 and (node.broadcast or 0) == 0 and node.beta ~= 0 then
      bias = common.check_shape(bias, "C, without the attribute broadcast,", product.shape)
    end
    local result = scaled(product, node.alpha)
    return bias and node.beta ~= 0 and result + scaled(bias:broadcast(product.shape), node.beta) or result
  end,
})
