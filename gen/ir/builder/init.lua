-- Builds the core graph. Its methods read like NumPy's and give views. Work on constants is done at once, so
-- shapes that a model computes are known by the time that they are needed.
-- Axes count from 1.
local E = require("ir.expr")
local S = require("ir.size")
local codes = require("ir.expr.codes")
local coding = require("ir.builder.coding")
local constants = require("ir.constants")
local contractions = require("ir.builder.contractions")
local control = require("ir.builder.control")
local errors = require("base.errors")
local evaluate = require("ir.builder.evaluate")
local graph = require("ir.graph")
local host = require("host")
local knowledge = require("ir.builder.knowledge")
local layout = require("ir.builder.layout")
local limits = require("base.limits")
local list = require("base.list")
local movement = require("ir.builder.movement")
local reductions = require("ir.builder.reductions")
local sizes = require("ir.builder.sizes")
local tensor = require("ir.tensor")
local view = require("ir.view")

---Gives the number of a loop's turn, as int64. Only a body that draws random numbers asks.
---@alias LoopTurn fun(): Value

---@class Builder
---@field nodes Node[] the list that new nodes go to
---@field enclosing Node[][] the lists that hold it, as far as they have come
---@field facts table<any, any> what holds from here to the end of that list, such as a check that has passed
---@field source SourceNode? the node that is being lowered
---@field obstacle Obstacle? keeps that node in the scalar tier
---@field weight_type string? that its constant weights are quantised to
---@field rule string? the rewrite that its lowering applies
---@field settings Settings?
---@field fold_work number
---@field fold_budget number of that work; past it, large constants are left to kernels
---@field cuts Cut[] where a shape has come to depend on the data
---@field turns GraphTurn[] the graphs lowered so far, without the forms that a loop gave up
---@field loop_turns LoopTurn[] of the loops around that node, from the outermost
---@field rehearsal Rehearsal? of the innermost loop whose body is being lowered
---@field rehearsal_work number? of all loops so far
---@field longest_unrolling integer? the most turns of one loop so far
---@field multiplier Multiplier for the node that is being lowered
---@field forbids_cuts boolean? while a loop looks for a form that has no extents
---@field wanted_cut boolean? that was in the way
---@field frame View? int64: the width, the height and the stride in bytes of the frame that a run is given
local Builder = {}
Builder.__index = Builder

Builder.copy, Builder.reshape, Builder.fitted = movement.copy, movement.reshape, movement.fitted
Builder.concat, Builder.pad, Builder.scatter = movement.concat, movement.pad, movement.scatter
Builder.reduce, Builder.always = reductions.reduce, reductions.always
Builder.scan, Builder.argsort = reductions.scan, reductions.argsort
Builder.sums_keys = reductions.sums_keys
Builder.matmul, Builder.conv = contractions.matmul, contractions.conv
Builder.pool, Builder.unfold = contractions.pool, contractions.unfold
Builder.variable, Builder.assign, Builder.update = control.variable, control.assign, control.update
Builder.block, Builder.loop, Builder.branch = control.block, control.loop, control.branch
Builder.check, Builder.forbid = control.check, control.forbid
Builder.adopt, Builder.extend = control.adopt, control.extend
Builder.from_sizes, Builder.sizes_in, Builder.settled = sizes.from_sizes, sizes.sizes_in, sizes.settled
Builder.measure, Builder.require, Builder.are_at_hand = sizes.measure, sizes.require, sizes.are_at_hand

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
    loop_turns = {},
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
  if not node.output or S.high(node.output:count()) > 0 then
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
    return E.of(
      (single.tensor.role == "constant" and constants.values or knowledge.of)(single)[1],
      leaf.dtype
    )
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
  local expr = codes.cast(value, output.dtype)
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
  -- An index is checked and followed only in the runs where it occurs, so its axes that may be empty stay.
  local checks_in_run = not S.are_fixed(shape)
    and list.find_by(E.walk(expr), "op", "checked")
    and (E.sizes(expr)[1] or not view.are_constant(operands))
  local varying = list.map(shape, function(size, axis)
    local changes = list.find(operands, function(source)
      return source.strides[axis] ~= 0
    end)
    return (changes or size == 0 or checks_in_run and S.low(size) < 1) and size or 1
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
  return coding.copied(self:commit(result, { Builder.assignment(result, source) }), source):broadcast(x.shape)
end

return Builder
