-- Plans an epilogue whose long function, such as a sigmoid, is computed for a group of vectors side by side.
-- The kernel gets that function's arguments from NAME_argument, and hands its values to NAME_finish.
local E = require("ir.expr")
local Formula = require("kernels.text.formula")
local code = require("kernels.text.code")
local index = require("kernels.text.index")
local integers = require("base.integers")
local list = require("base.list")
local loops = require("kernels.text.loops")
local primitives = require("ir.expr.primitives")

local grouped_epilogue = {}

-- The time that a group of each size takes for each member. Fewer wait, and more run out of registers.
local MEMBER_COSTS = { 1.5, 1.3, 1.1, 1, 1.05 }

---@param node Node
---@param target Target
---@return Expr? the first long function of the node's result
function grouped_epilogue.call(node, target)
  local has_room = target.lanes > 1 and not target.pixel_tiles
  return list.find(has_room and E.walk(node.epilogue) or {}, function(expr)
    local primitive = primitives[expr.op]
    return primitive ~= nil
      and primitive.is_chain == true
      and expr.dtype == "float32"
      and list.find_by(E.walk(expr), "op", "result") ~= nil
  end)
end

---@param rows integer
---@param columns integer
---@return integer down
---@return integer across
local function best_shape(rows, columns)
  local down, across, least = 1, 1, math.huge
  for height = 1, #MEMBER_COSTS do
    for width = 1, #MEMBER_COSTS // height do
      local members = integers.round_up(rows, height) * integers.round_up(columns, width)
      if members * MEMBER_COSTS[height * width] < least then
        down, across, least = height, width, members * MEMBER_COSTS[height * width]
      end
    end
  end
  return down, across
end

---@class GroupedEpilogue
---@field type string
---@field call string the function's name
---@field statements Piece[] of NAME_argument
---@field rows Loop
---@field columns Loop
---@field members table[] each with its `field`, and whether it `exists`

---@param kernel Kernel
---@param call Expr
---@param place FormulaPlace of the epilogue
---@param rows IndexLike of a tile of vectors
---@param columns IndexLike
---@param member fun(row: Index, column: Index): table what the template needs of a vector
---@return GroupedEpilogue
function grouped_epilogue.plan(kernel, call, place, rows, columns, member)
  local down, across = best_shape(index.of(rows).high, index.of(columns).high)
  local formula, type = Formula.new(kernel, place), "vf" .. down * across
  local group = {
    type = type,
    call = type .. "_" .. call.op,
    statements = formula:statements(code.format("return %s;", formula:value(call.args[1]))),
    rows = loops.over("i", 0, rows, down),
    columns = loops.over("j", 0, columns, across),
  }
  group.members = list.map(list.range(0, down * across - 1), function(number)
    local below, beside = number // across, number % across
    local row, column = group.rows.at + below, group.columns.at + beside
    local fields = member(row, column)
    fields.field = "v" .. number
    fields.exists =
      index.all({ below == 0 or index.less(row, rows), beside == 0 or index.less(column, columns) })
    return fields
  end)
  return group
end

return grouped_epilogue
