-- The memory order of new tensors. Convolutions and windows write channels last, and everything else follows
-- its operands, so a network stays in that order until something needs another.
local S = require("ir.size")
local list = require("base.list")

local layout = {}

---The order decides what fuses, and so what a mode rounds, which must not depend on a bound.
---@param size Size
---@return number
local function nominal(size)
  return S.is_symbolic(size) and 16.0 or size --[[@as number]]
end

---The order of the largest operand. Among equals, one that a kernel chose beats the model's row-major one.
---@param operands View[] all of one rank
---@param rank integer
---@return integer[]
function layout.follow(operands, rank)
  local best, best_score = list.range(1, rank), 0
  for _, operand in ipairs(operands) do
    if not operand:is_constant() then
      local order = operand:memory_order()
      local is_row_major = list.equal(order, list.range(1, rank))
      local score = 2 * list.product(list.map(operand:unbroadcast().shape, nominal))
        + (is_row_major and 0 or 1)
      if score > best_score then
        best, best_score = order, score
      end
    end
  end
  return best
end

---@param x View [N, C, spatial...]
---@return View [N, spatial..., C]
function layout.channels_last(x)
  return x:move_axis(2, #x.shape)
end

---@param x View [N, spatial..., C]
---@return View [N, C, spatial...]
function layout.channels_first(x)
  return x:move_axis(#x.shape, 2)
end

return layout
