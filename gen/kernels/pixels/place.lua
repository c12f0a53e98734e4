-- Where the window of a pixel lies in a layer's input, and which of its taps may be in the padding.
local code = require("kernels.text.code")
local index = require("kernels.text.index")
local list = require("base.list")
local loops = require("kernels.text.loops")

---@class PixelPlace
---@field bindings Code[]
---@field y RowAxis
---@field x RowAxis
---@field top Index
---@field left Index
---@field start Index the offset of its first tap, which may lie before the input
local Place = {}
Place.__index = Place

local NO_AXIS = { extent = 1, size = 1, stride = 0, step = 1, kernel = 1, dilation = 1, pad = 0 }

---@param problem Contraction
---@param pixel Index
---@return PixelPlace
function Place.of(problem, pixel)
  local axes, bindings = list.join({ NO_AXIS }, problem.axes), {}
  local at, last = index.coordinates(pixel, list.field(axes, "extent")), #axes
  local y, x = axes[last - 1], axes[last]
  local top = loops.let(bindings, "top", at[last - 1] * y.step - y.pad)
  local left = loops.let(bindings, "left", at[last] * x.step - x.pad)
  local start = top * y.stride + left * x.stride
  for place = 1, last - 2 do
    start = start + at[place] * axes[place].stride
  end
  start = loops.let(bindings, "start", start)
  return setmetatable({ bindings = bindings, y = y, x = x, top = top, left = left, start = start }, Place)
end

---@param first Index
---@param axis RowAxis
---@param tap IndexLike
---@return Condition
local function is_inside(first, axis, tap)
  local shift = index.of(tap) * axis.dilation
  local after, before = index.at_least(first, 0 - shift), index.less(first, axis.size - shift)
  return type(after) == "table"
      and type(before) == "table"
      and code.format("(size_t)(%s) < %d", first + shift, axis.size)
    or index.all({ after, before })
end

---@param tap IndexLike
---@return Condition
function Place:has_row(tap)
  return is_inside(self.top, self.y, tap)
end

---@param tap IndexLike
---@return Condition
function Place:has_column(tap)
  return is_inside(self.left, self.x, tap)
end

---@param row IndexLike
---@param column IndexLike
---@return Index the offset of that tap from the first
function Place:tap(row, column)
  return index.of(row) * (self.y.dilation * self.y.stride)
    + index.of(column) * (self.x.dilation * self.x.stride)
end

return Place
