-- Builds the core graph. Its methods read like NumPy's and give views. Work on constants is done at once, so
-- shapes that a model computes are known by the time that they are needed.
-- Axes count from 1.
local E = require("ir.expr")
local S = require("ir.size")
local constants = require("ir.constants")
local contractions = require("ir.builder.contractions")
local control = require("ir.builder.control")
local dtypes = require("ir.dtypes")
local errors = require("base.errors")
local evaluate = require("ir.builder.evaluate")
local graph = require("ir.graph")
local host = require("host")
local knowledge = require("ir.builder.knowledge")
local layout = require("ir.builder.layout")
local limits = require("base.limits")
local list = require("base.list")
local sizes = require("ir.builder.sizes")
local tensor = require("ir.tensor")
local view = require("ir.view")

---@class Builder
---@field nodes Node[] the list that new nodes go to
---@field enclosing Node[][] the lists that hold it, as far as they have come
---@field facts table<any, any> what holds from here to the end of that list, such as a check that has passed
---@field source SourceNode? the node that is being lowered
---@field obstacle Obstacle? keeps that node in the scalar tier
---@field rule string? the rewrite that its lowering applies
---@field settings Settings?
---@field fold_work number
---@field fold_budget number of that work; past it, large constants are left to kernels
---@field cuts Cut[] where a shape has come to depend on the data
---@field turns GraphTurn[] the graphs lowered so far, without the forms that a loop gave up
---@field rehearsal Rehearsal? of the innermost loop whose body is being lowered
---@field rehearsal_work number? of all loops so far
---@field longest_unrolling integer? the most turns of one loop so far
---@field multiplier Multiplier for the node that is being lowered
---@field forbids_cuts boolean? while a loop looks for a form that has no extents
---@field wanted_cut boolean? that was in the way
---@field frame View? int64: the width, the height and the stride in bytes of the frame that a run is given
local Builder = {}
Builder.__index = Builder

Builder.matmul, Builder.conv = contractions.matmul, contractions.conv
Builder.pool, Builder.unfold = contractions.pool, contractions.unfold
Builder.variable, Builder.assign, Builder.update = control.variable, control.assign, control.update
Builder.block, Builder.loop, Builder.branch = control.block, control.loop, control.branch
Builder.check, Builder.forbid = control.check, control.forbid
Builder.adopt, Builder.extend = control.adopt, control.extend
Builder.from_sizes, Builder.sizes_in, Builder.settled = sizes.from_sizes, sizes.sizes_in, sizes.settled
Builder.measure, Builder.require = sizes.measure, sizes.require

-- Longer reductions go in two rounds, which bounds their rounding error and lets threads share them.
local LONGEST_REDUCTION, CHUNK = 1 << 16, 1 << 13
-- Folding this much costs about as much as lowering a node, and covers the arithmetic on shapes.
local SMALL_FOLD = 1 << 12

---@param settings Settings? for lowering a model
---@return Builder
function Builder.new(settings)
  local fields = {
    nodes = {},
    enclosing = {},
    facts = {},
    fold_work = 0,
    fold_budget = math.huge,
    cuts = {},
    turns = {},
    settings = settings,
  }
  return setmetatable(fields, Builder)
end

---@return string
function Builder:name()
  return self.source and self.source.name or "constant"
end

---@param dtype string
---@param shape integer[]
---@param values number[] row-major
---@return View
function Builder:constant(dtype, shape, values)
  return constants.from_values(self:name(), dtype, shape, values)
end

---One value, repeated without taking room.
---@param dtype string
---@param shape Size[]
---@param value number
---@return View
function Builder:fill(dtype, shape, value)
  tensor.checked_size(dtype, shape)
  return self:constant(dtype, {}, { value }):broadcast(shape)
end

---A new tensor, which nodes that go through `commit` or `append` must fill.
---@param dtype string
---@param shape Size[]
---@param order integer[]? memory order
---@return View
function Builder:allocate(dtype, shape, order)
  local owner = tensor.new("temporary", self:name(), dtype, tensor.checked_size(dtype, shape))
  return view.dense(owner, shape, order)
end

---@param node table a Node without its sources
function Builder:append(node)
  if not node.output or node.output:count() ~= 0 then
    node.sources, node.origin, node.obstacle = { self.source }, self.source, self.obstacle
    node.rules = self.rule and { self.rule }
    self.nodes[#self.nodes + 1] = node
  end
end

---@param nodes Node[]
---@return number? the work of folding them; nil unless they can be
local function folding_work(nodes)
  local total = 0
  for _, node in ipairs(nodes) do
    local work = view.are_constant(graph.reads(node)) and evaluate.work(node)
    if not work then
      return nil
    end
    total = total + work
  end
  return total
end

---@param result View
---@param work number
---@return boolean whether there is time to fold it
function Builder:affords_folding(result, work)
  local total = self.fold_work + work
  if result.tensor.size > limits.fold_elements or total > limits.fold_work then
    errors.input(
      "folding a constant of shape %s passes the limit of %d elements, or of %d operations in all; "
        .. "store it in the model or make it an input",
      result.shape,
      limits.fold_elements,
      limits.fold_work
    )
  elseif work > SMALL_FOLD and total > self.fold_budget then
    errors.notice(
      "the model computes constants far larger than those that it stores, so some are computed at run time; "
        .. "store in the model any that are slow or that a shape depends on"
    )
    return false
  end
  self.fold_work = total
  return true
end

---Adds the nodes that fill a new tensor, or runs them now and makes it a constant.
---@param result View
---@param nodes table[]
---@return View result
function Builder:commit(result, nodes)
  nodes = list.filter(nodes, function(node)
    return node.output:count() ~= 0
  end)
  local owner = result.tensor
  local work = not S.is_symbolic(owner.size) and folding_work(nodes)
  if not (work and self:affords_folding(result, work)) then
    knowledge.note(result, nodes)
    for _, node in ipairs(nodes) do
      self:append(node)
    end
    return result
  end
  owner.role, owner.data = "constant", host.buffer(tensor.bytes(owner))
  for _, node in ipairs(nodes) do
    evaluate.node(node)
  end
  return result
end

---The shape that an expression's operands broadcast to.
---@param value Value
---@return Size[]
function Builder.shape_of(value)
  return view.common_shape(list.field(E.views(E.of(value)), "shape"))
end

---Broadcasts every operand to the shape, and writes single constants and sizes as literals.
---@param value Value
---@param shape Size[]
---@return Expr
function Builder.spread(value, shape)
  local expr = E.substitute(E.of(value), function(leaf)
    local owner = leaf.op == "load" and leaf.view.tensor
    local is_known = owner and (owner.role == "constant" or owner.knowledge and owner.knowledge.is_exact)
    local single = is_known and leaf.view:unbroadcast()
    if not single or single.is_symbolic or single:count() ~= 1 then
      return nil
    end
    return E.of((owner.role == "constant" and constants.values or knowledge.of)(single)[1], leaf.dtype)
  end)
  return E.map_views(expr, function(source)
    return source:broadcast(shape)
  end)
end

---A map node. Its store does the rounding to a narrow type.
---@param output View
---@param value Value
---@return Node
function Builder.assignment(output, value)
  local expr = E.cast(E.of(value, output.dtype), output.dtype)
  expr = expr.op == "narrow" and expr.args[1] or expr
  return { kind = "map", sources = {}, output = output, expr = Builder.spread(expr, output.shape) }
end

---Computes an expression for every element of its operands' common shape.
---@param value Value
---@param options { shape: Size[]?, like: View? }? a larger shape; a view whose memory order to follow
---@return View
function Builder:map(value, options)
  options = options or {}
  local expr = E.of(value)
  local shape = options.shape or Builder.shape_of(expr)
  tensor.checked_size(expr.dtype, shape)
  if expr.op == "load" and expr.view.tensor ~= tensor.index then
    return expr.view:broadcast(shape)
  end
  -- Axes along which nothing changes stay a broadcast of the result.
  local operands = list.map(E.views(expr), function(source)
    return source:broadcast(shape)
  end)
  local varying = list.map(shape, function(size, axis)
    local changes = list.find(operands, function(source)
      return source.strides[axis] ~= 0
    end)
    return (changes or size == 0) and size or 1
  end)
  local order = layout.follow(options.like and { options.like } or operands, #shape)
  local result = self:allocate(E.stored_dtype(expr), varying, order)
  expr = E.map_views(expr, function(source)
    return view.new(source.tensor, varying, source:broadcast(shape).strides, source.offset)
  end)
  return self:commit(result, { Builder.assignment(result, expr) }):broadcast(shape)
end

-- For each block, because another may not have run.
---@type table<Node[], table<Operand, View>>
local mapped_in = setmetatable({}, { __mode = "k" })

---Like `map`, but gives the earlier result if this block has computed the same. No operand may have changed.
---@param value Operand
---@return View
function Builder:map_once(value)
  local mapped = mapped_in[self.nodes] or {}
  mapped_in[self.nodes], mapped[value] = mapped, mapped[value] or self:map(value)
  return mapped[value]
end

---@param x View
---@param dtype string
---@return View
function Builder:cast(x, dtype)
  if x.dtype == dtype then
    return x
  end
  local source = x:unbroadcast()
  local result = self:allocate(dtype, source.shape, layout.follow({ source }, #x.shape))
  return self:commit(result, { Builder.assignment(result, source) }):broadcast(x.shape)
end

---@param x View
---@return View the same elements in a new row-major tensor
function Builder:copy(x)
  local result = tensor.for_purpose(self:allocate(x.dtype, x.shape), x.tensor.purpose)
  return self:commit(result, { Builder.assignment(result, x) })
end

---@param x View
---@param shape Size[]
---@return View
function Builder:reshape(x, shape)
  local count = tensor.checked_size(x.dtype, shape)
  if not S.agreed(count, x:count()) then
    errors.misfit("cannot reshape %s to %s: the element counts differ", x.shape, shape)
  elseif count ~= x:count() then
    x = x:is_contiguous() and x or self:copy(x)
    return view.new(x.tensor, shape, view.dense(x.tensor, shape).strides, x.offset)
  end
  return x:try_reshape(shape) or assert(self:copy(x):try_reshape(shape))
end

---@param x View
---@param shape Size[]
---@return View? x in that shape, once a run has checked that it is its own; nil if it never is
function Builder.fitted(x, shape)
  local fits = #shape == #x.shape
    and list.all(list.range(1, #shape), function(axis)
      return S.agreed(shape[axis], x.shape[axis])
    end)
  return fits and (list.equal(shape, x.shape) and x or view.new(x.tensor, shape, x.strides, x.offset)) or nil
end

---@param parts View[]
---@param axis integer
---@param pieces View[]? the same elements in fewer views, to copy in place of the parts
---@return View
function Builder:concat(parts, axis, pieces)
  local first, length, dtype = parts[1], 0, parts[1].dtype
  local function fitted(part)
    return #part.shape == #first.shape
      and Builder.fitted(part, list.with(first.shape, axis, part.shape[axis]))
  end
  for _, part in ipairs(parts) do
    local fits = fitted(part)
    if not fits or dtypes[part.dtype].compute ~= dtypes[dtype].compute then
      errors.misfit(
        "cannot join %s %s and %s %s along axis %d",
        first.dtype,
        first.shape,
        part.dtype,
        part.shape,
        axis - 1
      )
    end
    length, dtype = length + part.shape[axis], part.dtype == dtype and dtype or dtypes[dtype].compute
  end
  if #parts == 1 then
    return first
  end
  local result =
    self:allocate(dtype, list.with(first.shape, axis, length), layout.follow(parts, #first.shape))
  local copies, start = {}, 0
  for index, piece in ipairs(pieces or parts) do
    copies[index] = Builder.assignment(result:slice(axis, start, piece.shape[axis]), assert(fitted(piece)))
    start = start + piece.shape[axis]
  end
  return self:commit(result, copies)
end

---Surrounds x with a value.
---@param x View
---@param before Size[] for each axis, none negative
---@param after Size[]
---@param value Value a number, or an operand with one element
---@return View
function Builder:pad(x, before, after, value)
  local shape = list.map(x.shape, function(size, axis)
    return before[axis] + size + after[axis]
  end)
  if list.equal(shape, x.shape) then
    return x
  end
  local result = self:allocate(x.dtype, shape, layout.follow({ x }, #shape))
  local inside, pieces = result, {}
  for _, axis in ipairs(result:memory_order()) do
    pieces[#pieces + 1] = Builder.assignment(inside:slice(axis, 0, before[axis]), value)
    pieces[#pieces + 1] =
      Builder.assignment(inside:slice(axis, shape[axis] - after[axis], after[axis]), value)
    inside = inside:slice(axis, before[axis], x.shape[axis])
  end
  pieces[#pieces + 1] = Builder.assignment(inside, x)
  return self:commit(result, pieces)
end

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

---Combines an expression's values along axes, which stay in the result with size 1.
---@param combine "add"|"mul"|"max"|"min"
---@param value Value
---@param axes integer[]
---@param shape Size[]? by default, the operands' common shape
---@return View in the type that the expression computes in
function Builder:reduce(combine, value, axes, shape)
  shape = shape or Builder.shape_of(value)
  local expr = Builder.spread(value, shape)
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
  elseif S.high(terms) > LONGEST_REDUCTION then
    return reduce_long(self, combine, expr, shape, axes)
  end
  local memory_order = layout.follow(E.views(expr), #shape)
  local result = self:allocate(expr.dtype, result_shape, memory_order)
  local order = list.join(list.without(memory_order, axes), axes)
  local node = {
    kind = "reduce",
    combine = combine,
    shape = list.pick(shape, order),
    output = result:permute(list.slice(order, 1, #kept)),
    epilogue = E.result(expr.dtype),
    expr = E.map_views(expr, function(source)
      return source:permute(order)
    end),
  }
  return self:commit(result, { node })
end

---@param condition Operand
---@return boolean whether it is known at build time to hold everywhere
function Builder:always(condition)
  local is_known = view.are_constant(E.views(E.of(condition)))
  local all = is_known and self:reduce("min", condition, list.range(1, #Builder.shape_of(condition)))
  return all and all:is_constant() and constants.values(all)[1] == 1
end

---The combination so far along an axis, each element included.
---@param combine "add"|"mul"|"max"|"min"
---@param x View
---@param axis integer
---@return View
function Builder:scan(combine, x, axis)
  local result, last = self:allocate(dtypes[x.dtype].compute, x.shape), #x.shape
  local expr, output = E.load(x:move_axis(axis, last)), result:move_axis(axis, last)
  E[combine](expr, expr) -- refuses a type that cannot be combined so
  return self:commit(result, { { kind = "scan", combine = combine, output = output, expr = expr } })
end

---The first `count` positions of a stable sort along an axis. NaN is larger than every number.
---@param x View
---@param axis integer
---@param count Size
---@param descending boolean
---@return View int64
function Builder:argsort(x, axis, count, descending)
  local result, last = self:allocate("int64", list.with(x.shape, axis, count)), #x.shape
  local input, output = x:move_axis(axis, last), result:move_axis(axis, last)
  return self:commit(result, { { kind = "sort", descending = descending, input = input, output = output } })
end

---A copy of x in which the elements at the positions take the updates, one after another in row-major order.
---@param x View
---@param positions Value[] one for each axis, as for E.element
---@param updates Value
---@param combine ("add"|"mul"|"max"|"min")? with what is there; by default it is replaced
---@return View
function Builder:scatter(x, positions, updates, combine)
  local result = self:allocate(x.dtype, x.shape)
  local place = E.element(result, positions)
  local shape = view.common_shape({ Builder.shape_of(place), Builder.shape_of(updates) })
  E[combine or "eq"](place, updates) -- refuses types that differ or cannot be combined so
  local node = {
    kind = "scatter",
    combine = combine,
    output = place.view:broadcast(shape),
    address = Builder.spread(place.args[1] or 0, shape),
    expr = Builder.spread(E.of(updates, x.dtype), shape),
  }
  return self:commit(result, { Builder.assignment(result, x), node })
end

return Builder
