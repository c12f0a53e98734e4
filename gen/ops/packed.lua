-- Quantised weights that stay as narrow as in the file: each run dequantises what it reads of them.
local E = require("ir.expr")
local S = require("ir.size")
local codes = require("ir.expr.codes")
local list = require("base.list")
local positions = require("ops.positions")
local tensor = require("ir.tensor")

---@class Packed
---@field levels View of a storage type or of bytes
---@field scale View in the shape of the levels, but with one element for each block along the axis
---@field zero View? likewise
---@field axis integer
---@field length integer of a block
---@field dtype string of the values

local packed = {}

---@type table<Tensor, Packed>
local behind = setmetatable({}, { __mode = "k" })

---@param weights Packed
---@return Packed the same, with an axis of blocks and one within them if they are all whole
local function split(weights)
  local axis, length = weights.axis, weights.length
  local blocks = weights.scale.shape[axis]
  if length == 1 or blocks * length ~= weights.levels.shape[axis] then
    return weights
  end
  return list.changed(weights, {
    levels = weights.levels:split_axis(axis, { blocks, length }),
    scale = weights.scale:insert_axis(axis + 1, length),
    zero = weights.zero and weights.zero:insert_axis(axis + 1, length),
    length = 1,
  })
end

---@param weights Packed
---@param places Expr[]
---@return Expr
local function value_at(weights, places)
  local axis, length = weights.axis, weights.length
  local block = list.with(places, axis, length == 1 and places[axis] or places[axis] / length)
  local function real(source, at)
    return codes.cast(E.element(source, at), "float32")
  end
  local level = real(weights.levels, places)
  local steps = weights.zero and level - real(weights.zero, block) or level
  return E.cast(steps * real(weights.scale, block), weights.dtype)
end

---All the values. They are never folded, and are pruned if no node needs them whole.
---@param b Builder
---@param weights Packed
---@return View row-major
function packed.dequantise(b, weights)
  local result, parts = b:allocate(weights.dtype, weights.levels.shape), split(weights)
  local shape = parts.levels.shape
  b:append(b.assignment(b:reshape(result, shape), value_at(parts, positions.own(shape))))
  behind[result.tensor] = weights
  return result
end

---@param x View
---@return Packed? the weights of which it is all the values, in their own shape
function packed.behind(x)
  local weights = behind[x.tensor]
  return weights and x:is_contiguous() and list.equal(x.shape, weights.levels.shape) and weights or nil
end

---As positions.take, of the values.
---@param b Builder
---@param weights Packed
---@param axis integer
---@param indices View
---@return View
function packed.take(b, weights, axis, indices)
  local shape = positions.taken_shape(weights.levels, axis, indices)
  if tensor.checked_size(weights.dtype, shape) == 0 then
    return b:fill(weights.dtype, shape, 0)
  end
  local parts = axis ~= weights.axis and S.are_fixed(weights.levels.shape) and split(weights) or weights
  axis = axis + (parts ~= weights and axis > weights.axis and 1 or 0)
  local rows = b:allocate(weights.dtype, positions.taken_shape(parts.levels, axis, indices))
  local value = value_at(parts, positions.taken(b, parts.levels, axis, indices))
  return b:reshape(b:commit(rows, { b.assignment(rows, value) }), shape)
end

return packed
