-- Finds the axes along which a tensor does not change: it is broadcast there, or a constant that repeats.
local S = require("ir.size")
local constants = require("ir.constants")
local host = require("host")
local list = require("base.list")

local uniform = {}

---@param x View
---@param axes integer[]
---@return View with only the first position of each of those axes
function uniform.first(x, axes)
  for _, axis in ipairs(axes) do
    x = x:slice(axis, 0, 1)
  end
  return x
end

---@param x View a constant
---@return string
local function digest(x)
  return host.sha256(assert(constants.compact(x).tensor.data))
end

---Constants are compared by their bits, which tells -0 from 0 and finds NaN equal to itself.
---@param x View not empty
---@return integer[] without those that may have no first position
function uniform.axes(x)
  local distinct = x:unbroadcast()
  local whole = x.tensor.role == "constant" and not distinct.is_symbolic and digest(distinct)
  return list.filter(list.range(1, #x.shape), function(axis)
    local repeats = x.strides[axis] == 0
      or whole and digest(uniform.first(distinct, { axis }):broadcast(distinct.shape)) == whole
    return repeats and S.low(x.shape[axis]) > 0
  end)
end

return uniform
