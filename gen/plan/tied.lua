-- Keeps one copy of a product's weights that are also read in another way. No bit depends on it.
local E = require("ir.expr")
local S = require("ir.size")
local graph = require("ir.graph")
local list = require("base.list")
local matrices = require("ir.matrices")
local packing = require("kernels.products.packing")
local view = require("ir.view")

local tied = {}

---The table is the matrix transposed, or else the matrix itself, which the lookup reads with a stride.
---@param expr Expr with a view
---@param matrix View [depth, columns]
---@return boolean whether it reads within one column, which it computes
local function is_column(expr, matrix)
  local address, source = expr.args[1], expr.view --[[@as View]]
  local depth, columns, step = S.high(matrix.shape[1]), S.high(matrix.shape[2]), S.high(matrix.strides[1])
  local lowest, highest = source:reach()
  local is_aligned = list.all(list.join(source.strides, { source.offset }), function(size)
    return S.quotient(size, step) ~= nil
  end)
  return address ~= nil
    and address.op == (step == 1 and "mul" or "checked")
    and address.dtype == "int64"
    and address.args[2].value == (step == 1 and depth or columns)
    and source.tensor.role == "constant"
    and is_aligned
    and S.low(lowest) >= 0
    and S.high(highest) < depth * step
end

---@param use MatrixUse
---@return boolean whether the others only look up the columns of its first product, as embeddings do
local function is_table(use)
  local matrix = assert(matrices.of(use.products[1]))
  return (matrix.strides[1] == 1 or matrix.strides[1] == matrix.shape[2] and matrix.strides[2] == 1)
    and list.all(use.others, function(node)
      local rows = list.filter(graph.steps(node), function(expr)
        return expr.view and expr.view:root() == use.tensor and is_column(expr, matrix)
      end)
      return #rows == #graph.reads_of(node, use.tensor)
    end)
end

---Where no packing suits all the entries, the products take the weights as they are.
---@param program Program
function tied.choose(program)
  for _, use in ipairs(program.module.faces and matrices.uses(program.module) or {}) do
    local forms = list.unique(list.map(use.products, function(node)
      return assert(matrices.of(node)):key()
    end))
    for _, node in
      ipairs((forms[2] or forms[1] and use.others[1] and not is_table(use)) and use.products or {})
    do
      for _, schedule in ipairs(program.schedules) do
        schedule.choices[node].packs_at_run_time = true
      end
    end
  end
end

---@param node Node
---@param matrix View [depth, columns]
---@param packed Tensor
---@param width integer of its strips
---@return Node that finds its rows in the strips
local function looking_in_strips(node, matrix, packed, width)
  local changes, depth, step = {}, S.high(matrix.shape[1]), S.high(matrix.strides[1])
  local function in_strip(distance)
    return assert(S.quotient(distance, step)) * width
  end
  for _, field in ipairs(graph.kinds[node.kind].exprs) do
    changes[field] = E.substitute(node[field], function(expr, args)
      local source = expr.view
      if not (source and source.tensor == matrix.tensor) then
        return nil
      end
      local column = step == 1 and args[1].args[1] or args[1]
      local start = column / width * (depth * width) + E.rem(column, width)
      local strides = list.map(source.strides, in_strip)
      return E.gather(view.new(packed, source.shape, strides, in_strip(source.offset)), start)
    end)
  end
  return list.changed(node, changes)
end

---@param module Module
---@param kernel_of fun(node: Node): Kernel
---@return table<Node, Node> for each lookup in a product's weights, one that reads those as packed
function tied.lookups(module, kernel_of)
  local changed = {}
  for _, use in ipairs(matrices.uses(module)) do
    local is_tied = use.products[1] and use.others[1] and is_table(use)
    for _, operand in ipairs(is_tied and kernel_of(use.products[1]).operands or {}) do
      local width = packing.strip_width(operand.tensor, use.tensor)
      for _, node in ipairs(width and list.unique(use.others) or {}) do
        local matrix = assert(matrices.of(use.products[1]))
        changed[node] = looking_in_strips(changed[node] or node, matrix, operand.tensor, assert(width))
      end
    end
  end
  return changed
end

return tied
