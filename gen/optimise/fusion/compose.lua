-- Composes two nodes into one, by reading the first one's operands where the second would read its result.
local E = require("ir.expr")
local graph = require("ir.graph")
local list = require("base.list")
local tier = require("ir.expr.tier")
local view = require("ir.view")

local compose = {}

---@param stride integer not 0
---@param dense View row-major
---@return integer? axis the axis of `dense` along which the stride moves
---@return integer step
local function direction(stride, dense)
  for axis, unit in ipairs(dense.strides) do
    if unit <= math.abs(stride) then
      return stride % unit == 0 and axis or nil, stride // unit
    end
  end
  return nil, 0
end

---Splits each axis of a read so that no piece crosses from one axis of the written view into the next.
---@param read View
---@param dense View the whole of the same tensor, row-major, with no axis of size 1
---@return integer[][]? the pieces of each axis
function compose.pieces(read, dense)
  local pieces = {}
  for axis, extent in ipairs(read.shape) do
    local stride, inner = read.strides[axis], {}
    while stride ~= 0 do
      local along, step = direction(stride, dense)
      if not along then
        return nil
      end
      local length = dense.shape[along]
      if math.abs(step) * (extent - 1) < length then
        break
      elseif step < 0 or length % step ~= 0 or extent % (length // step) ~= 0 then
        return nil
      end
      table.insert(inner, 1, length // step)
      stride, extent = stride * inner[1], extent // inner[1]
    end
    pieces[axis] = list.join({ extent }, inner)
  end
  return pieces
end

---@param read View whose axes are already in pieces
---@param dense View as above
---@return (fun(operand: View): View)? takes a view of dense's shape to the elements that match the read's
function compose.through(read, dense)
  local start, lowest, highest, moves = {}, {}, {}, {}
  for axis, unit in ipairs(dense.strides) do
    start[axis] = read.offset // unit % dense.shape[axis]
    lowest[axis], highest[axis] = start[axis], start[axis]
  end
  for axis, stride in ipairs(read.strides) do
    if stride ~= 0 then
      local along, step = direction(stride, dense)
      if not along then
        return nil
      end
      local span = step * (read.shape[axis] - 1)
      lowest[along], highest[along] = lowest[along] + math.min(span, 0), highest[along] + math.max(span, 0)
      if lowest[along] < 0 or highest[along] >= dense.shape[along] then
        return nil
      end
      moves[axis] = { along = along, step = step }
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

---@param node Node
---@param pieces integer[][]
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
  if not (load and load.view:covers_tensor()) then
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
