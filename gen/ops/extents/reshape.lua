-- Reshapes values with run-time extents. That is a view where only the outermost of the axes that change has
-- one, because the actual elements are then the first ones. Otherwise they have to move.
local E = require("ir.expr")
local common = require("ops.common")
local extents = require("ops.extents")
local list = require("base.list")
local positions = require("ops.positions")
local tensor = require("ir.tensor")

local reshape = {}

---@param sizes Size[]
---@return Size[]
local function without_units(sizes)
  return list.filter(sizes, function(size)
    return not extents.is(size, 1)
  end)
end

---@param sizes Size[]
---@return boolean
local function is_prefix(sizes)
  return #extents.varying(list.slice(sizes, 2)) == 0
end

---Takes out the run-time factors that two products share.
---@param first Size[]
---@param second Size[]
---@return Size[] first
---@return Size[] second
local function cancelled(first, second)
  second = list.slice(second)
  return list.filter(first, function(size)
    local match = size.value
      and list.find(second, function(other)
        return extents.same(size, other)
      end)
    return not (match and table.remove(second, list.index_of(second, match)))
  end),
    second
end

---@param sizes Size[]
---@return integer the product of those that are known at build time
local function fixed_product(sizes)
  return list.product(list.map(sizes, function(size)
    return size.value and 1 or size.low
  end))
end

---The size that ONNX's -1 stands for.
---@param b Builder
---@param x View
---@param others Size[]
---@return Size
function reshape.remainder(b, x, others)
  tensor.checked_size(x.dtype, extents.bounds(others))
  local whole, known = cancelled(extents.of(x), others)
  local divisor, varying = fixed_product(known), extents.varying(whole)
  common.check(divisor > 0, "its shape has both -1 and a size of 0")
  if #varying == 1 and #extents.varying(known) == 0 and fixed_product(whole) == divisor then
    return whole[varying[1]]
  end
  local total = extents.product(b, whole)
  local quotient = extents.value(total) / extents.value(extents.product(b, known))
  return extents.computed(b, quotient, total.high // divisor)
end

---The actual elements in row-major order, at the start of `output`.
---@param b Builder
---@param x View
---@param output View flat, as long as x's bound
function reshape.pack(b, x, output)
  local axes = extents.varying(extents.of(x))
  local sizes = extents.vector(b, list.pick(extents.of(x), axes))
  b:append({ kind = "pack", input = extents.plain(x), axes = axes, sizes = sizes, output = output })
end

---@param b Builder
---@param x View
---@param first integer
---@param merged Size[] those of the axes from `first` on that become one
---@return View
local function flattened(b, x, first, merged)
  local axes, length = list.range(first, first + #merged - 1), list.product(extents.bounds(merged))
  local others = list.without(list.range(1, #x.shape), axes)
  local rest = list.pick(x.shape, others)
  if is_prefix(merged) then
    return b:reshape(x, list.join(list.slice(rest, 1, first - 1), { length }, list.slice(rest, first)))
  end
  local packed, sizes = b:allocate(x.dtype, { x:count() }), list.join(merged, list.map(rest, extents.fixed))
  reshape.pack(b, extents.attach(b, x:permute(list.join(axes, others)), sizes), packed)
  return packed:split_axis(1, list.join({ length }, rest)):move_axis(1, first)
end

---@param b Builder
---@param x View
---@param axis integer
---@param parts Size[] what that axis becomes
---@return View
local function unflattened(b, x, axis, parts)
  local shape = extents.bounds(parts)
  if is_prefix(parts) then
    return extents.resized(b, x, list.with(x.shape, axis, list.product(shape))):split_axis(axis, shape)
  end
  local position = E.coordinate(shape, 1)
  for place = 2, #parts do
    position = position * extents.value(parts[place]) + E.coordinate(shape, place)
  end
  return positions.take(b, x, axis, b:map(E.min(position, x.shape[axis] - 1), { shape = shape }))
end

---@param b Builder
---@param x View
---@param sizes Size[]
---@param is_proved boolean? that the element counts are equal
---@return View
function reshape.to(b, x, sizes, is_proved)
  local count = tensor.checked_size(x.dtype, extents.bounds(sizes))
  local whole, parts = cancelled(extents.of(x), sizes)
  local cancels = #extents.varying(list.join(whole, parts)) == 0
    and fixed_product(whole) == fixed_product(parts)
  if not (is_proved or cancels) then
    -- A shared factor may be 0, so it counts here.
    extents.agreed(b, extents.product(b, extents.of(x)), extents.product(b, sizes))
  end
  if count == 0 or x:count() == 0 then
    return extents.attach(b, b:fill(x.dtype, extents.bounds(sizes), 0), sizes)
  end
  -- Only the axes between those that stay as they are need any thought.
  local from, to = without_units(extents.of(x)), without_units(sizes)
  local shared, before, after = math.min(#from, #to), 0, 0
  while before < shared and extents.same(from[before + 1], to[before + 1]) do
    before = before + 1
  end
  while before + after < shared and extents.same(from[#from - after], to[#to - after]) do
    after = after + 1
  end
  x = b:reshape(x, extents.bounds(from))
  x = flattened(b, x, before + 1, list.slice(from, before + 1, #from - after))
  x = unflattened(b, x, before + 1, list.slice(to, before + 1, #to - after))
  return extents.attach(b, b:reshape(extents.resized(b, x, extents.bounds(to)), extents.bounds(sizes)), sizes)
end

return reshape
