-- Division of whole numbers that rounds up.
local integers = {}

---@param amount integer
---@param unit integer
---@return integer
function integers.ceil_div(amount, unit)
  return (amount + unit - 1) // unit
end

---@param amount integer
---@param unit integer
---@return integer
function integers.round_up(amount, unit)
  return integers.ceil_div(amount, unit) * unit
end

return integers
