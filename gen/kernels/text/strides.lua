-- Offsets whose strides have names, as in `y * input_y_stride + channel`.
local S = require("ir.size")
local code = require("kernels.text.code")
local index = require("kernels.text.index")

-- A name is an enumerator, which is an int: with a const variable, gcc finds worse induction variables.
local LARGEST_NAMED = 1 << 28

---@alias StrideStep { [1]: IndexLike, [2]: Size, [3]: string? } a count, its stride, and what it counts

---@class Strides
---@field statements Code[] of a C block, with a binding for each name
---@field values table<string, integer>
local Strides = {}
Strides.__index = Strides

---@return Strides
function Strides.new()
  return setmetatable({ statements = {}, values = {} }, Strides)
end

---@param name string
---@param value Size that fits an int
---@return Index the value by that name, if it is fixed
function Strides:constant(name, value)
  if not self.values[name] and not S.is_symbolic(value) then
    table.insert(self.statements, code.format("enum { %s = %d };", name, value):binding(name))
  end
  return index.stride(self.values, name, value)
end

---@param owner Piece the pointer that the stride belongs to
---@param counted string
---@param stride Size
---@return Index the stride by its name, unless a run chooses it, or it is too plain or too large for one
function Strides:named(owner, counted, stride)
  if S.is_symbolic(stride) or S.magnitude(stride) <= 1 or S.magnitude(stride) > LARGEST_NAMED then
    return index.of(stride)
  end
  local stem, repeats = ("%s_%s_stride"):format(tostring(owner):match("[%w_]+$"), counted), 1
  local name = stem
  while (self.values[name] or stride) ~= stride do
    name, repeats = stem .. repeats + 1, repeats + 1
  end
  return self:constant(name, stride)
end

---@param axis RowAxis
---@return Index its stride, as a multiple of the input's own
function Strides:along(axis)
  return self:named("input", axis.name, axis.stride // axis.sampling) * axis.sampling
end

---@param owner Piece
---@param steps StrideStep[]
---@return Index
function Strides:offset(owner, steps)
  local offset = index.of(0)
  for _, step in ipairs(steps) do
    local count = index.of(step[1])
    local size = S.magnitude(step[2] * (count.value or 1))
    local is_named = step[3] and size > 0 and size <= LARGEST_NAMED
    offset = offset + count * (is_named and self:named(owner, step[3], step[2]) or step[2])
  end
  return offset
end

---@param pointer string
---@param steps StrideStep[]
---@return Index the pointer, those steps further
function Strides:at(pointer, steps)
  return index.at(pointer, self:offset(pointer, steps))
end

return Strides
