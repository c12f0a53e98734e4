-- The builder's operations that put elements in other places.
local E = require("ir.expr")
local S = require("ir.size")
local coding = require("ir.builder.coding")
local dtypes = require("ir.dtypes")
local errors = require("base.errors")
local layout = require("ir.builder.layout")
local list = require("base.list")
local tensor = require("ir.tensor")
local view = require("ir.view")

local movement = {}

---@param self Builder
---@param x View
---@return View the same elements in a new row-major tensor
function movement.copy(self, x)
  local result = tensor.for_purpose(self:allocate(x.dtype, x.shape), x.tensor.purpose)
  return self:commit(result, { self.assignment(result, x) })
end

---@param self Builder
---@param x View
---@param shape Size[]
---@return View
function movement.reshape(self, x, shape)
  local count = tensor.checked_size(x.dtype, shape)
  if not S.agreed(count, x:count(), "a new shape has another number of elements") then
    errors.misfit("cannot reshape %s to %s: the element counts differ", x.shape, shape)
  elseif count ~= x:count() then
    x = x:is_contiguous() and x or self:copy(x)
    return view.new(x.tensor, shape, view.dense(x.tensor, shape).strides, x.offset)
  end
  return x:try_reshape(shape) or assert(coding.copied(self:copy(x), x):try_reshape(shape))
end

---@param x View
---@param shape Size[]
---@return View? x in that shape, once a run has checked that it is its own; nil if it never is
function movement.fitted(x, shape)
  local fits = #shape == #x.shape
    and list.all(list.range(1, #shape), function(axis)
      return S.agreed(shape[axis], x.shape[axis])
    end)
  return fits and (list.equal(shape, x.shape) and x or view.new(x.tensor, shape, x.strides, x.offset)) or nil
end

---@param self Builder
---@param parts View[]
---@param axis integer
---@param pieces View[]? the same elements in fewer views, to copy in place of the parts
---@return View
function movement.concat(self, parts, axis, pieces)
  local first, dtype = parts[1], parts[1].dtype
  local length = 0 ---@type Size
  local function fitted(part)
    local has_rank = #part.shape == #first.shape
    return has_rank and movement.fitted(part, list.with(first.shape, axis, part.shape[axis])) or nil
  end
  for _, part in ipairs(parts) do
    if not fitted(part) or dtypes[part.dtype].compute ~= dtypes[dtype].compute then
      errors.misfit(
        "cannot join %s %s and %s %s along axis %d",
        first.dtype,
        first.shape,
        part.dtype,
        part.shape,
        axis - 1
      )
    end
    length, dtype = length + part.shape[axis], part.dtype == dtype and dtype or dtypes[dtype].compute
  end
  if #parts == 1 then
    return first
  end
  local result =
    self:allocate(dtype, list.with(first.shape, axis, length), layout.follow(parts, #first.shape))
  local copies, start = {}, 0 ---@type Node[], Size
  for index, piece in ipairs(pieces or parts) do
    copies[index] = self.assignment(result:slice(axis, start, piece.shape[axis]), assert(fitted(piece)))
    start = start + piece.shape[axis]
  end
  return self:commit(result, copies)
end

---Surrounds x with a value.
---@param self Builder
---@param x View
---@param before Size[] for each axis, none negative
---@param after Size[]
---@param value Value a number, or an operand with one element
---@return View
function movement.pad(self, x, before, after, value)
  local shape = list.map(x.shape, function(size, axis)
    return before[axis] + size + after[axis]
  end)
  if list.equal(shape, x.shape) then
    return x
  end
  local result = self:allocate(x.dtype, shape, layout.follow({ x }, #shape))
  local inside, pieces = result, {}
  for _, axis in ipairs(result:memory_order()) do
    pieces[#pieces + 1] = self.assignment(inside:slice(axis, 0, before[axis]), value)
    pieces[#pieces + 1] = self.assignment(inside:slice(axis, shape[axis] - after[axis], after[axis]), value)
    inside = inside:slice(axis, before[axis], x.shape[axis])
  end
  pieces[#pieces + 1] = self.assignment(inside, x)
  return self:commit(result, pieces)
end

---A copy of x in which the elements at the positions take the updates, one after another in row-major order.
---@param self Builder
---@param x View
---@param positions Value[] one for each axis, as for E.element
---@param updates Value
---@param combine ("add"|"mul"|"max"|"min")? with what is there; by default it is replaced
---@return View
function movement.scatter(self, x, positions, updates, combine)
  local result = self:allocate(x.dtype, x.shape)
  local place = E.element(result, positions)
  local shape = view.common_shape({ self.shape_of(place), self.shape_of(updates) })
  -- This refuses types that differ or cannot be combined so.
  local _ = combine and E[combine](place, updates) or E.where(E.const("bool", 1), place, updates)
  local node = {
    kind = "scatter",
    combine = combine,
    output = place.view:broadcast(shape),
    address = self.spread(place.args[1] or 0, shape),
    expr = self.spread(E.of(updates, x.dtype), shape),
  }
  return self:commit(result, { self.assignment(result, x), node })
end

return movement
