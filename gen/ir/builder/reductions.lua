-- The builder's operations that combine or order the elements along axes.
local E = require("ir.expr")
local S = require("ir.size")
local constants = require("ir.constants")
local dtypes = require("ir.dtypes")
local graph = require("ir.graph")
local layout = require("ir.builder.layout")
local list = require("base.list")
local source_graph = require("ir.source")
local view = require("ir.view")

local reductions = {}

-- Longer reductions go in two rounds, which bounds their rounding error and lets threads share them.
local LONGEST_REDUCTION, CHUNK = 1 << 16, 1 << 13

---@param self Builder
---@param combine string
---@param expr Expr spread over the shape
---@param shape Size[]
---@param axes integer[] ascending
---@return View
local function reduce_long(self, combine, expr, shape, axes)
  local terms = list.product(list.pick(shape, axes))
  if #axes > 1 and S.is_symbolic(terms) then
    -- Which axes make a round must not depend on the bounds, so they count as one.
    local kept = list.without(list.range(1, #shape), axes)
    local order, flat = list.join(kept, axes), list.join(list.pick(shape, kept), { terms })
    local function merged(source)
      return source:permute(order):try_reshape(flat)
    end
    local along_one = list.all(E.views(expr), merged) and E.map_views(expr, merged)
      or self:reshape(self:map(expr, { shape = shape }):permute(order), flat)
    local result = self:reduce(combine, along_one, { #flat }, flat):select(#flat, 0)
    for _, axis in ipairs(axes) do
      result = result:insert_axis(axis)
    end
    return result
  elseif #axes > 1 then
    local first = #axes
    while list.product(list.pick(shape, list.slice(axes, first - 1))) <= LONGEST_REDUCTION do
      first = first - 1
    end
    local inner = self:reduce(combine, expr, list.slice(axes, first), shape)
    return self:reduce(combine, inner, list.slice(axes, 1, first - 1))
  end
  local axis = axes[1]
  local function chunks(start, count, length)
    local split = list.with(shape, axis, count)
    table.insert(split, axis + 1, length)
    local part = E.map_views(expr, function(source)
      return source:slice(axis, start, count * length):split_axis(axis, { count, length })
    end)
    return self:reduce(combine, part, { axis + 1 }, split):select(axis + 1, 0)
  end
  local whole = S.choose(S.less(LONGEST_REDUCTION, terms), terms // CHUNK, 0)
  local rest = S.clamp(terms - whole * CHUNK, 0, LONGEST_REDUCTION)
  local partials = { chunks(0, whole, CHUNK), rest ~= 0 and chunks(whole * CHUNK, 1, rest) or nil }
  local count = whole + S.count(S.less(0, rest))
  return self:reduce(combine, self:concat(partials, axis):slice(axis, 0, count), axes)
end

---@param self Builder
---@return boolean whether the node at hand is attention's, whose sums take one form for any number of keys
function reductions.sums_keys(self)
  return self.source ~= nil and source_graph.user_of(self.source).sums_keys == true
end

---Combines an expression's values along axes, which stay in the result with size 1.
---@param self Builder
---@param combine "add"|"mul"|"max"|"min"
---@param value Value
---@param axes integer[]
---@param shape Size[]? by default, the operands' common shape
---@return View in the type that the expression computes in
function reductions.reduce(self, combine, value, axes, shape)
  shape = shape or self.shape_of(value)
  local expr = self.spread(value, shape)
  local kept = list.without(list.range(1, #shape), axes)
  axes = list.without(list.range(1, #shape), kept)
  local result_shape = list.map(shape, function(size, axis)
    return list.index_of(axes, axis) and 1 or size
  end)
  local terms = list.product(list.pick(shape, axes))
  E[combine](expr, expr) -- refuses a type that cannot be combined so
  if terms == 0 then
    return self:fill(expr.dtype, result_shape, graph.identity(combine, dtypes[expr.dtype]))
  elseif terms == 1 then
    return self:cast(self:map(expr, { shape = shape }), expr.dtype)
  elseif S.high(terms) > LONGEST_REDUCTION and not self:sums_keys() then
    return reduce_long(self, combine, expr, shape, axes)
  end
  local memory_order = layout.follow(E.views(expr), #shape)
  local result = self:allocate(expr.dtype, result_shape, memory_order)
  local order = list.join(list.without(memory_order, axes), axes)
  local node = {
    kind = "reduce",
    combine = combine,
    is_folded = combine == "add" and dtypes[expr.dtype].kind == "float" and self:sums_keys() or nil,
    shape = list.pick(shape, order),
    output = result:permute(list.slice(order, 1, #kept)),
    epilogue = E.result(expr.dtype),
    expr = E.map_views(expr, function(source)
      return source:permute(order)
    end),
  }
  return self:commit(result, { node })
end

---@param self Builder
---@param condition Operand
---@return boolean whether it is known at build time to hold everywhere
function reductions.always(self, condition)
  local is_known = view.are_constant(E.views(E.of(condition)))
  local all = is_known and self:reduce("min", condition, list.range(1, #self.shape_of(condition)))
  return all and all:is_constant() and constants.values(all)[1] == 1
end

---The combination so far along an axis, each element included.
---@param self Builder
---@param combine "add"|"mul"|"max"|"min"
---@param x View
---@param axis integer
---@return View
function reductions.scan(self, combine, x, axis)
  local result, last = self:allocate(dtypes[x.dtype].compute, x.shape), #x.shape
  local expr, output = E.load(x:move_axis(axis, last)), result:move_axis(axis, last)
  E[combine](expr, expr) -- refuses a type that cannot be combined so
  return self:commit(result, { { kind = "scan", combine = combine, output = output, expr = expr } })
end

---The first `count` positions of a stable sort along an axis. NaN is larger than every number.
---@param self Builder
---@param x View
---@param axis integer
---@param count Size
---@param descending boolean
---@return View int64
function reductions.argsort(self, x, axis, count, descending)
  local result, last = self:allocate("int64", list.with(x.shape, axis, count)), #x.shape
  local input, output = x:move_axis(axis, last), result:move_axis(axis, last)
  return self:commit(result, { { kind = "sort", descending = descending, input = input, output = output } })
end

return reductions
