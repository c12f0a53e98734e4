-- Index arithmetic for fusion: reading a producer's operands where a consumer would read its output.
local list = require("base.list")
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

return compose
