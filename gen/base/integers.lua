-- Division of whole numbers that rounds up, and their common divisors.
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

---@param a integer
---@param b integer
---@return integer the greatest
function integers.common_divisor(a, b)
  return b == 0 and math.abs(a) or integers.common_divisor(b, a % b)
end

return integers
