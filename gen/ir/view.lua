-- Views: a shape laid over a tensor by strides. Transposing, slicing and broadcasting only make new views.
-- A view never changes. Axes count from 1, positions along an axis from 0. Its shape, its strides and its
-- offset are sizes, so a tensor has no gaps whatever sizes a run chooses.
local S = require("ir.size")
local errors = require("base.errors")
local list = require("base.list")
local root_of = require("ir.tensor").root

---@class View: Operand
---@field tensor Tensor
---@field dtype string
---@field shape Size[]
---@field strides Size[] in elements; 0 on every axis of size 1
---@field offset Size
---@field is_symbolic boolean whether a run chooses any of those
---@field private known_key string?
local View = {}
View.__index = View

local view = { class = View }

---@param tensor Tensor
---@param shape Size[]
---@param strides Size[]
---@param offset Size
---@return View
function view.new(tensor, shape, strides, offset)
  local normal = { table.unpack(shape) } -- at its full size at once: growing a table is slow
  local is_symbolic = type(offset) == "table"
  for axis = 1, #shape do
    local size = shape[axis]
    local stride = size ~= 1 and size ~= 0 and strides[axis] or 0
    normal[axis], is_symbolic = stride, is_symbolic or type(size) == "table" or type(stride) == "table"
  end
  return setmetatable({
    tensor = tensor,
    dtype = tensor.dtype,
    shape = shape,
    strides = normal,
    offset = offset,
    is_symbolic = is_symbolic,
  }, View)
end

---@param tensor Tensor
---@param shape Size[]
---@param order integer[]? the axes from the outermost in memory to the innermost; row-major by default
---@return View
function view.dense(tensor, shape, order)
  local strides, stride = { table.unpack(shape) }, 1 ---@type Size[], Size
  for position = #shape, 1, -1 do
    local axis = order and order[position] or position
    strides[axis] = stride
    stride = stride * shape[axis]
  end
  return view.new(tensor, shape, strides, 0)
end

---@param a Size not 1 in every run, like the next
---@param b Size
---@return Size? the size that they broadcast to, once a run has checked that they do
local function common_size(a, b)
  local a_is_one, b_is_one, fault = S.equal(a, 1), S.equal(b, 1), "its operands do not broadcast together"
  if not (a_is_one or b_is_one) then
    return S.agreed(a, b, fault)
  end
  local common = not (a_is_one and b_is_one) and (a_is_one and b or a)
    or S.low(a) > 0 and S.low(b) > 0 and S.most(a, b)
    or S.choose(a_is_one, b, a)
  local fits = S.require(S.any(S.equal(a, common), a_is_one), fault)
    and S.require(S.any(S.equal(b, common), b_is_one), fault)
  return fits and common or nil
end

---The shape that NumPy's broadcasting gives.
---@param shapes Size[][]
---@return Size[]
function view.common_shape(shapes)
  local rank = 0
  for _, shape in ipairs(shapes) do
    rank = math.max(rank, #shape)
  end
  local common = list.repeated(1, rank) ---@type Size[]
  for _, shape in ipairs(shapes) do
    for axis, size in ipairs(shape) do
      local place = axis + rank - #shape
      if common[place] == 1 then
        common[place] = size
      elseif size ~= 1 and size ~= common[place] then
        common[place] = common_size(common[place], size)
          or errors.misfit(
            "the shapes %s do not broadcast together",
            table.concat(list.unique(list.map(shapes, list.show)), " and ")
          )
      end
    end
  end
  return common
end

---The fewest axes that walk views of one shape in the same order: neighbours merge where every view allows.
---@param views View[]
---@param first integer? the first axis to consider
---@param last integer?
---@return Size[] shape
function view.merged_shape(views, first, last)
  local shape, merged, previous = views[1].shape, {}, nil
  for axis = first or 1, last or #shape do
    if shape[axis] ~= 1 then
      local joins = previous
        and not list.find(views, function(each)
          return each.strides[previous] ~= each.strides[axis] * shape[axis]
        end)
      if joins then
        merged[#merged] = merged[#merged] * shape[axis]
      else
        merged[#merged + 1] = shape[axis]
      end
      previous = axis
    end
  end
  return merged
end

---@param tensor Tensor
---@return View the same places in that tensor
function View:over(tensor)
  return tensor == self.tensor and self or view.new(tensor, self.shape, self.strides, self.offset)
end

---@return Tensor that owns the storage
function View:root()
  return root_of(self.tensor)
end

---@return Size
function View:count()
  return list.product(self.shape)
end

---@return boolean whether its values are known at build time. They may still repeat as often as a run chooses
function View:is_constant()
  local is_stored = self.tensor.role == "constant" or self.tensor.role == "index"
  return is_stored and not (self.is_symbolic and self:unbroadcast().is_symbolic) or self:count() == 0
end

---@param views View[]
---@return boolean
function view.are_constant(views)
  return list.all(views, View.is_constant)
end

---@return boolean whether its elements repeat along an axis
function View:is_broadcast()
  return self:count() ~= 0
    and list.find(self.shape, function(size, axis)
        return self.strides[axis] == 0 and S.high(size) > 1
      end)
      ~= nil
end

---@return string equal for views that read the same elements in the same places
function View:key()
  if not self.known_key then
    local shape, strides = self.shape, self.strides
    if self.is_symbolic then
      shape, strides = list.map(shape, S.key), list.map(strides, S.key)
    end
    local form, offset = "%d[%s:%s]%s", S.key(self.offset)
    self.known_key = form:format(self.tensor.id, table.concat(shape, ","), table.concat(strides, ","), offset)
  end
  return self.known_key
end

---@param order integer[] for each new axis, the old one
---@return View
function View:permute(order)
  local is_same = #order == #self.shape
  for axis = 1, #order do
    is_same = is_same and order[axis] == axis
  end
  return is_same and self
    or view.new(self.tensor, list.pick(self.shape, order), list.pick(self.strides, order), self.offset)
end

---@param from integer
---@param to integer
---@return View
function View:move_axis(from, to)
  local order = list.range(1, #self.shape)
  table.insert(order, to, table.remove(order, from))
  return self:permute(order)
end

---@param axis integer
---@param start Size
---@param count Size
---@param step Size?
---@return View
function View:slice(axis, start, count, step)
  local stride = self.strides[axis]
  local strides = list.with(self.strides, axis, stride * (step or 1))
  local offset = self.offset + (count ~= 0 and start * stride or 0)
  return view.new(self.tensor, list.with(self.shape, axis, count), strides, offset)
end

---One position of an axis, without that axis.
---@param axis integer
---@param position Size
---@return View
function View:select(axis, position)
  return self:slice(axis, position, 1):permute(list.without(list.range(1, #self.shape), { axis }))
end

---@param axis integer
---@return View
function View:reverse(axis)
  return self:slice(axis, self.shape[axis] - 1, self.shape[axis], -1)
end

---A new axis along which the elements repeat.
---@param axis integer
---@param size Size? 1 by default
---@return View
function View:insert_axis(axis, size)
  local shape, strides = list.slice(self.shape), list.slice(self.strides)
  table.insert(shape, axis, size or 1)
  table.insert(strides, axis, 0)
  return view.new(self.tensor, shape, strides, self.offset)
end

---Replaces an axis by several whose sizes multiply to its size.
---@param axis integer
---@param sizes Size[]
---@return View
function View:split_axis(axis, sizes)
  local shape = list.join(list.slice(self.shape, 1, axis - 1), sizes, list.slice(self.shape, axis + 1))
  return (assert(self:try_reshape(shape)))
end

---Puts this view's axes at `first` and after, among `rank` axes, ready to broadcast.
---@param first integer
---@param rank integer
---@return View
function View:align(first, rank)
  local before, after = list.repeated(1, first - 1), list.repeated(1, rank - first + 1 - #self.shape)
  local shape, strides = list.join(before, self.shape, after), list.join(before, self.strides, after)
  return view.new(self.tensor, shape, strides, self.offset)
end

---@param shape Size[]
---@return View
function View:broadcast(shape)
  if list.equal(shape, self.shape) then
    return self
  end
  local added = #shape - #self.shape
  local strides = list.repeated(0, #shape) ---@type Size[]
  for axis, size in ipairs(self.shape) do
    local stride, wanted = self.strides[axis], shape[axis + added]
    if added < 0 or size ~= 1 and size ~= wanted then
      local repeats = S.equal(size, 1)
      if added < 0 or not S.require(S.any(S.equal(size, wanted), repeats), "an axis does not broadcast") then
        errors.misfit("the shape %s does not broadcast to %s", self.shape, shape)
      end
      stride = S.choose(repeats, 0, stride)
    end
    strides[axis + added] = stride
  end
  return view.new(self.tensor, shape, strides, self.offset)
end

---Shrinks every axis along which the elements repeat to size 1.
---@return View
function View:unbroadcast()
  local shape = self.shape
  for axis = 1, #shape do
    if self.strides[axis] == 0 and shape[axis] ~= 1 and shape[axis] ~= 0 then
      shape = list.with(shape, axis, 1)
    end
  end
  return shape == self.shape and self or view.new(self.tensor, shape, self.strides, self.offset)
end

---The same elements in the same row-major order under another shape, if strides can express that.
---@param shape Size[]
---@return View?
function View:try_reshape(shape)
  if list.equal(shape, self.shape) and self:count() ~= 0 then
    return self
  end
  assert(list.product(shape) == self:count(), "a reshape keeps the element count")
  local strides = list.repeated(0, #shape) ---@type Size[]
  if self:count() == 0 then
    return view.new(self.tensor, shape, strides, self.offset)
  end
  -- From the innermost axis outwards, new axes take their elements from a run of evenly spaced ones.
  local old, run, stride = #self.shape, 1, 0 ---@type integer, Size, Size
  for axis = #shape, 1, -1 do
    while not S.quotient(run, shape[axis]) do
      if run == 1 then
        stride = self.strides[old]
      elseif self.shape[old] ~= 1 and self.strides[old] ~= stride * run then
        return nil
      end
      run, old = run * self.shape[old], old - 1
    end
    strides[axis] = stride
    run, stride = run // shape[axis], stride * shape[axis]
  end
  return view.new(self.tensor, shape, strides, self.offset)
end

---The axes from the outermost in memory to the innermost. Those that have no stride keep their places.
---@return integer[]
function View:memory_order()
  local order, strides = list.range(1, #self.shape), self.strides
  for axis = 2, #order do -- an insertion sort, since most views are in order already
    local place, stride = axis, S.magnitude(strides[axis])
    for earlier = stride == 0 and 0 or axis - 1, 1, -1 do
      local other = S.magnitude(strides[order[earlier]])
      if other >= stride then
        break
      elseif other ~= 0 then
        order[place], order[earlier], place = order[earlier], axis, earlier
      end
    end
  end
  return order
end

---@return integer? the axis whose elements are closest in memory; nil if there is only one element
function View:innermost_axis()
  local moving = list.filter(self:memory_order(), function(axis)
    return self.strides[axis] ~= 0
  end)
  return moving[#moving]
end

---@return boolean whether the elements lie side by side in row-major order
function View:is_contiguous()
  return list.equal(self.strides, view.dense(self.tensor, self.shape).strides)
end

---@return boolean whether this is every element of the tensor, once each, with no axis reversed
function View:covers_tensor()
  return self.offset == 0
    and self:count() == self.tensor.size
    and self:permute(self:memory_order()):is_contiguous()
end

---@param step Size a stride of the view, or a factor of one
---@return Size backwards the step if it is negative, and else 0, in the runs where the view is not empty
---@return Size forwards
function View:signed_parts(step)
  local factor = step
  for _, size in ipairs(type(step) == "table" and S.low(step) < 0 and self.shape or {}) do
    factor = S.quotient(factor, size) or factor -- an axis is positive, whatever its range says
  end
  local backwards = S.low(factor) >= 0 and 0 or S.high(factor) <= 0 and step or S.least(step, 0)
  return backwards, step - backwards
end

---@return Size lowest the lowest element offset that the view reaches, in the runs where it is not empty
---@return Size highest
function View:reach()
  local lowest, highest = self.offset, self.offset
  for axis, size in ipairs(self.shape) do
    local backwards, forwards = self:signed_parts(self.strides[axis])
    lowest, highest = lowest + (size - 1) * backwards, highest + (size - 1) * forwards
  end
  return lowest, highest
end

---@return Size[] its shape, its strides and its offset
function View:sizes()
  return list.join(self.shape, self.strides, { self.offset })
end

return view
