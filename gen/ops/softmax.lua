-- Softmax and its logarithm, which the losses and attention use too.
local E = require("ir.expr")
local common = require("ops.common")
local dtypes = require("ir.dtypes")
local elementwise = require("ops.elementwise")
local list = require("base.list")

local softmax = {}

---The axes of a row. Before opset 13 those are all from the node's axis on.
---@param node Call
---@param rank integer
---@return integer[]
function softmax.axes(node, rank)
  local axis = common.axis(node.axis or (node.opset < 13 and 1 or -1), rank)
  return list.range(axis, node.opset < 13 and rank or axis)
end

---@param b Builder
---@param x View
---@param axes integer[]
---@return Expr
function softmax.probabilities(b, x, axes)
  local powers = b:map(E.exp_of_negative(x - b:reduce("max", x, axes)))
  return powers / b:reduce("add", powers, axes)
end

---The same, except that a row of only minus infinity gives zeros.
---@param b Builder
---@param x View
---@param axes integer[]
---@return Expr
function softmax.masked_probabilities(b, x, axes)
  local powers = b:map(E.exp_of_negative(x - E.max(b:reduce("max", x, axes), dtypes[x.dtype].lowest)))
  local sum = b:reduce("add", powers, axes)
  return powers / E.where(E.eq(sum, 0), 1, sum)
end

---@param b Builder
---@param x View
---@param axes integer[]
---@return Expr
function softmax.logarithms(b, x, axes)
  local shifted = x - b:reduce("max", x, axes)
  -- Each maximum adds 1 to the sum. Counted apart, they do not swamp the rest, which is all of a small loss.
  local is_largest = E.eq(shifted, 0)
  local ties = b:reduce("add", E.where(is_largest, E.const(shifted.dtype, 1), 0), axes) - 1
  local rest = b:reduce("add", E.where(is_largest, 0, E.exp(shifted)), axes)
  return shifted - b:map(elementwise.log_one_plus(rest + ties))
end

return softmax
