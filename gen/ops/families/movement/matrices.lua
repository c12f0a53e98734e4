-- Operators on the matrices in a tensor's last two axes: diagonals, triangles and determinants.
local E = require("ir.expr")
local S = require("ir.size")
local common = require("ops.common")
local dtypes = require("ir.dtypes")
local list = require("base.list")
local positions = require("ops.positions")
local registry = require("ops.registry")
local view = require("ir.view")

local define = registry.family("Matrices")

-- Up to this order, a determinant is one expression, which runs across the batch.
local LARGEST_EXPANDED = 3

---A matrix that stores one element for each diagonal.
---@param b Builder
---@param rows Size
---@param columns Size
---@param value_of fun(diagonal: Expr): Expr from column minus row
---@return View
local function by_diagonal(b, rows, columns, value_of)
  local values = b:map(value_of(E.coordinate({ rows + columns }, 1) - rows))
  local stride = values.strides[1]
  return view.new(values.tensor, { rows, columns }, { -stride, stride }, values.offset + rows * stride)
end

define("EyeLike", "generator", {
  inputs = "A",
  attributes = { dtype = registry.optional("int"), k = 0 },
  sets_types = true,
  keeps_types = "reads only a shape",
  reads_as_stored = true,
  lower = function(b, node, x)
    common.check_rank(x, "input", 2, 2)
    local dtype = node.dtype and common.dtype(node.dtype) or x.dtype
    if x:count() == 0 then
      return b:fill(dtype, x.shape, 0)
    end
    return by_diagonal(b, x.shape[1], x.shape[2], function(diagonal)
      return E.cast(E.eq(diagonal, node.k), dtype)
    end)
  end,
})

define("Trilu", "movement", {
  inputs = "Ai",
  attributes = { upper = 1 },
  scores = "unknown",
  lower = function(b, node, x, k_input)
    common.check_rank(x, "input", 2)
    local k = E.cast(k_input and common.scalar(k_input, "k") or 0, "int64")
    if x:count() == 0 then
      return x
    end
    local is_kept = by_diagonal(b, x.shape[#x.shape - 1], x.shape[#x.shape], function(diagonal)
      return node.upper ~= 0 and E.le(k, diagonal) or E.le(diagonal, k)
    end)
    return E.where(is_kept, x, 0)
  end,
})

---Laplace's expansion of the minor that has these columns and as many of the last rows.
---@param x View [batch, order, order]
---@param columns integer[]
---@return Expr
local function expanded_minor(x, columns)
  local row, sum = x:select(2, x.shape[2] - #columns), nil
  for index, column in ipairs(columns) do
    local term = E.load(row:select(2, column))
    term = #columns > 1 and term * expanded_minor(x, list.without(columns, { column })) or term
    sum = not sum and term or index % 2 == 0 and sum - term or sum + term
  end
  return sum
end

---Gaussian elimination with partial pivoting. Rows stay where they are, so that every turn has one shape.
---@param b Builder
---@param x View [batch, order, order]
---@return View
local function eliminated(b, x)
  local batch, order, dtype = x.shape[1], x.shape[2], dtypes[x.dtype].compute
  local matrix = b:variable(b:cast(x, dtype))
  local is_free = b:variable(b:fill("bool", { batch, order, 1 }, 1))
  local product = b:variable(b:fill(dtype, { batch, 1, 1 }, 1))
  local own = positions.own(x.shape)
  b:loop(order, function(at)
    local column = b:copy(at(matrix, 3):insert_axis(3))
    local size = E.where(is_free, E.abs(column), -1)
    local largest = b:reduce("max", size, { 2 })
    local is_best = E.band(is_free, E.bor(E.eq(size, largest), E.is_nan(size)))
    local chosen = b:reduce("min", E.where(is_best, own[2], order - 1), { 2 })
    local pivot = b:map(E.element(column, { own[1], chosen, 0 }))
    local pivot_row = b:map(E.element(matrix, { own[1], chosen, own[3] }))
    -- Moving the chosen row to the front swaps it with each free row above it.
    local sign = b:reduce("mul", E.where(E.band(is_free, E.lt(own[2], chosen)), E.const(dtype, -1), 1), { 2 })
    b:assign(product, product * sign * pivot)
    b:assign(is_free, E.band(is_free, E.bnot(E.eq(own[2], chosen))))
    local factor = b:map(E.where(E.band(is_free, E.bnot(E.eq(pivot, 0))), column / pivot, 0))
    b:assign(matrix, matrix - factor * pivot_row)
  end)
  return product
end

define("Det", "mixing", {
  inputs = "F",
  lower = function(b, _, x)
    common.check_rank(x, "input", 2)
    local shape, side =
      list.slice(x.shape, 1, #x.shape - 2), S.agreed(x.shape[#x.shape - 1], x.shape[#x.shape])
    common.check(side ~= nil, "its input has shape %s but must be square", x.shape)
    local order = S.fixed(side --[[@as Size]], "the order of its matrices")
    x = common.check_shape(x, "input", list.join(shape, { order, order }))
    if x:count() == 0 then
      return b:fill(x.dtype, shape, 1)
    end
    local matrices = b:reshape(x, { list.product(shape), order, order })
    if order > LARGEST_EXPANDED then
      return b:reshape(eliminated(b, matrices), shape)
    end
    return b:reshape(b:map(expanded_minor(matrices, list.range(0, order - 1))), shape)
  end,
})
