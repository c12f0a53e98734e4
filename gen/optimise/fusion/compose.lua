-- Composes two nodes into one, by reading the first one's operands where the second would read its result.
local E = require("ir.expr")
local S = require("ir.size")
local graph = require("ir.graph")
local list = require("base.list")
local polynomial = require("ir.size.polynomial")
local quantised = require("ir.expr.quantised")
local tier = require("ir.expr.tier")
local view = require("ir.view")

local compose = {}

---@param stride Size not 0
---@param dense View row-major
---@return integer? axis the outermost axis of `dense` along which the stride is whole steps
---@return Size step
local function direction(stride, dense)
  for axis, unit in ipairs(dense.strides) do
    local step = S.quotient(stride, unit)
    if step then
      return axis, step
    end
  end
  return nil, 0
end

---@param lowest Size
---@param highest Size
---@param length Size of an axis that is not empty, although its range may allow that
---@return boolean whether those positions lie on it in every run
function compose.lie_within(lowest, highest, length)
  local gap = length - highest
  local is_below = S.low(gap) > 0 or gap == length or S.low(gap) == 0 and S.quotient(length, gap) ~= nil
  return is_below and (S.low(lowest) >= 0 or lowest == length - 1)
end

---Splits each axis of a read so that no piece crosses from one axis of the written view into the next.
---@param read View
---@param dense View the whole of the same tensor, row-major, with no axis of size 1
---@return Size[][]? the pieces of each axis
function compose.pieces(read, dense)
  local pieces = {}
  for axis, extent in ipairs(read.shape) do
    local stride, inner = read.strides[axis], {}
    while stride ~= 0 do
      local along, step = direction(stride, dense)
      local length, backwards, forwards = dense.shape[along], read:signed_parts(step)
      local pace = forwards - backwards
      if
        (along or 1) == 1
        or S.quotient(length, pace * extent)
        or compose.lie_within(0, pace * (extent - 1), length)
      then
        break
      end
      local steps = backwards == 0 and S.quotient(length, step)
      local lines = steps and S.quotient(extent, steps)
      if not lines then
        return nil
      end
      table.insert(inner, 1, steps)
      stride, extent = stride * steps, lines
    end
    pieces[axis] = list.join({ extent }, inner)
  end
  return pieces
end

---@param offset Size
---@param length Size of an axis
---@return Size lines whole lengths in the offset, judged by the length's leading term
---@return Size position what is left, which need not lie on the axis
local function divided(offset, length)
  if offset == 0 or S.are_fixed({ offset, length }) then
    return offset // length, offset % length
  end
  local leader, lines = polynomial.terms(length)[1], 0 ---@type Term, Size
  for _, term in ipairs(polynomial.terms(offset)) do
    local part = S.quotient(polynomial.product(term.atoms), polynomial.product(leader.atoms))
    lines = lines + (part or 0) * (term.factor // leader.factor)
  end
  lines = S.low(offset - lines * length) < 0 and lines - 1 or lines
  return lines, offset - lines * length
end

---@param read View whose axes are already in pieces
---@param dense View as above
---@return (fun(operand: View): View)? takes a view of dense's shape to the elements that match the read's
function compose.through(read, dense)
  local start, moves = { dense.shape[1] and read.offset }, {}
  for axis = #dense.shape, 2, -1 do
    start[1], start[axis] = divided(start[1], dense.shape[axis])
  end
  local lowest, highest = list.slice(start), list.slice(start)
  for axis, stride in ipairs(read.strides) do
    if stride ~= 0 then
      local along, step = direction(stride, dense)
      if not along then
        return nil
      end
      local backwards, forwards = read:signed_parts(step)
      lowest[along] = lowest[along] + backwards * (read.shape[axis] - 1)
      highest[along] = highest[along] + forwards * (read.shape[axis] - 1)
      moves[axis] = { along = along, step = step }
    end
  end
  for axis = 2, #dense.shape do -- the read stays in the tensor, and so then on the outermost axis
    if not compose.lie_within(lowest[axis], highest[axis], dense.shape[axis]) then
      return nil
    end
  end
  return function(operand)
    local offset = operand.offset
    for axis, position in ipairs(start) do
      offset = offset + position * operand.strides[axis]
    end
    local strides = list.map(read.shape, function(_, axis)
      return moves[axis] and moves[axis].step * operand.strides[moves[axis].along] or 0
    end)
    return view.new(operand.tensor, read.shape, strides, offset)
  end
end

---@param node Node
---@param subject Tensor
---@return Expr[] the loads of the tensor in the node's main expression
function compose.loads(node, subject)
  return list.filter(E.walk(node.expr), function(expr)
    return expr.op == "load" and expr.view.tensor == subject
  end)
end

---The one view through which an expression reads a tensor.
---@param node Node
---@param subject Tensor
---@return Expr? nil if the node reads it in several ways, or by computed positions
function compose.only_load(node, subject)
  return #graph.reads_of(node, subject) == 1 and compose.loads(node, subject)[1] or nil
end

---@param node Node
---@return boolean
function compose.is_vector(node)
  local axis = node.shape and #node.shape or node.output:innermost_axis()
  return not tier.obstacle(node.expr, axis)
end

---@param map Node
---@return boolean whether what lies side by side in its output does so in its first operand
function compose.keeps_rows(map)
  local axis = map.output:innermost_axis()
  return not axis or map.output.strides[axis] == 1 and E.views(map.expr)[1].strides[axis] == 1
end

---@param node Node
---@param pieces Size[][]
---@return Node? with each axis split into its pieces
local function split_axes(node, pieces)
  local shape = list.join(table.unpack(pieces))
  if #shape == #pieces then
    return node
  elseif node.kind == "scan" then
    return nil
  end
  local kept = list.join(table.unpack(pieces, 1, #node.output.shape))
  local split = graph.map_views(node, function(source, field)
    return assert(source:try_reshape(field == "expr" and shape or kept))
  end)
  split.shape = node.shape and shape
  return split
end

---The consumer with the producer's expression in place of every load of its result.
---@param producer Node a map
---@param consumer Node
---@param round Rounding
---@return Node?
function compose.as_prologue(producer, consumer, round)
  local subject = producer.output.tensor
  local has_table = quantised.looked_up(producer.expr) or quantised.looked_up(consumer.expr)
  local copy = graph.copied(producer) and producer or graph.copied(consumer) and consumer
  if has_table and not (copy and compose.keeps_rows(copy)) then
    return nil -- a table goes several times as fast over plain rows
  end
  producer = graph.in_memory_order(producer)
  for _ = 1, #compose.loads(consumer, subject) do
    local pieces = compose.pieces(compose.loads(consumer, subject)[1].view, producer.output)
    local split = pieces and split_axes(consumer, pieces)
    local load = split and compose.loads(split, subject)[1]
    local follow = load and compose.through(load.view, producer.output)
    if not (split and load and follow) then
      return nil
    end
    local value = round(E.map_views(producer.expr, follow), subject.dtype)
    consumer = list.changed(split, { expr = E.replace(split.expr, load, value) })
  end
  return consumer
end

---The writer with the map's expression as the rest of its epilogue.
---@param writer Node of the map's input, or of a piece of it
---@param map Node
---@param round Rounding
---@return Node?
function compose.as_epilogue(writer, map, round)
  local written = writer.output
  local load = compose.only_load(map, written.tensor)
  if not (load and load.view:covers_tensor()) or quantised.looked_up(map.expr) then
    return nil
  end
  map = graph.in_memory_order(map, load.view)
  load = assert(compose.only_load(map, written.tensor))
  local follow = compose.through(written, load.view)
  if not follow then
    return nil
  end
  local value = round(writer.epilogue, written.dtype)
  local epilogue = E.substitute(E.map_views(map.expr, follow), function(expr)
    return expr.view and expr.view.tensor == written.tensor and value or nil
  end)
  local axis = writer.kind == "reduce" and written:innermost_axis() or #written.shape
  local must_be_vector = writer.kind ~= "reduce" or not tier.reduction_obstacle(writer)
  if must_be_vector and tier.obstacle(epilogue, axis) then
    return nil
  end
  return list.changed(writer, { epilogue = epilogue, output = follow(map.output) })
end

return compose
