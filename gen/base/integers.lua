-- Division of whole numbers that rounds up.
local integers = {}

---@generic T: Size
---@param amount T
---@param unit Size
---@return T
function integers.ceil_div(amount, unit)
  return (amount + unit - 1) // unit
end

---@generic T: Size
---@param amount T
---@param unit Size
---@return T
function integers.round_up(amount, unit)
  return integers.ceil_div(amount, unit) * unit
end

return integers
