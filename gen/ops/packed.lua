-- Quantised weights that stay as narrow as in the file: each run dequantises what it reads of them.
local E = require("ir.expr")
local S = require("ir.size")
local codes = require("ir.expr.codes")
local coding = require("ir.builder.coding")
local dtypes = require("ir.dtypes")
local list = require("base.list")
local positions = require("ops.positions")
local tensor = require("ir.tensor")
local view = require("ir.view")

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

---Lets a product of floats find the levels behind its weights, if they are constant small integers.
---@param b Builder
---@param values View all of them
---@param weights Packed
---@return View values
function packed.note(b, values, weights)
  local levels, dtype, axis = weights.levels, dtypes[weights.levels.dtype], weights.axis
  local zero = weights.zero or b:fill("uint8", weights.scale.shape, 0)
  local format = dtype.encoding or dtype
  local is_fixed = view.are_constant({ levels, weights.scale, zero }) and not levels.is_symbolic
  if not is_fixed or dtype.bytes > 1 or format.kind == "float" or levels:count() == 0 then
    return values
  end
  behind[values.tensor] = values:is_contiguous() and weights or nil
  local shape = view.common_shape({ weights.scale:unbroadcast().shape, zero:unbroadcast().shape })
  local function flat(each)
    return b:reshape(each:broadcast(shape), { list.product(shape) })
  end
  local scales, offset = weights.scale:unbroadcast(), -format.lowest
  return coding.note(values, {
    bits = dtype.bits,
    offset = offset,
    scales = flat(dtypes[scales.dtype].compute == "float32" and scales or b:cast(scales, "float32")),
    zeros = flat(b:map(E.cast(codes.cast(zero:unbroadcast(), "int32") + offset, "uint8"))),
    roundings = { weights.dtype ~= "float32" and weights.dtype or nil },
    block = weights.length > 1 and weights.length or nil,
    parts = function(folder)
      local owners = folder:cast(view.dense(tensor.index, shape), "int32"):broadcast(weights.scale.shape)
      local padded = list.with(owners.shape, axis, owners.shape[axis] * weights.length)
      owners = weights.length > 1 and folder:reshape(owners:insert_axis(axis + 1, weights.length), padded)
        or owners
      return levels, view.new(owners.tensor, levels.shape, owners.strides, owners.offset)
    end,
  })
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
  return packed.note(b, result, weights)
end

---@param x View
---@return Packed? the weights of which it is all the values, in their own shape
function packed.behind(x)
  local weights = behind[x.tensor]
  return weights and x:is_contiguous() and list.equal(x.shape, weights.levels.shape) and weights or nil
end

---@type table<Tensor, table<string, Packed>>
local quantised_tables = setmetatable({}, { __mode = "k" })

---@param x View a constant matrix
---@param dtype string of --weight_type
---@return Packed with blocks along its rows
function packed.quantised(x, dtype)
  local forms, key = quantised_tables[x.tensor] or {}, x:key() .. dtype
  quantised_tables[x.tensor] = forms
  if not forms[key] then
    local levels, scale = coding.quantised(x, dtype)
    forms[key] = { levels = levels, scale = scale, axis = 2, length = coding.BLOCK, dtype = x.dtype }
  end
  return forms[key]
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
