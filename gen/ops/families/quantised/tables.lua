-- Rows of a table that is quantised in blocks.
local E = require("ir.expr")
local S = require("ir.size")
local codes = require("ir.expr.codes")
local common = require("ops.common")
local constants = require("ir.constants")
local dtypes = require("ir.dtypes")
local integers = require("base.integers")
local levels = require("ops.levels")
local list = require("base.list")
local packed = require("ops.packed")
local registry = require("ops.registry")

local define = registry.family("Quantisation", "com.microsoft")

---@param b Builder
---@param bytes View with several levels in each, along the last axis and from the low bits up
---@param bits integer
---@return View
local function unpacked(b, bytes, bits)
  local dtype, rank, count = "uint" .. bits, #bytes.shape, 8 // bits
  if bits == 8 then
    return bytes
  elseif bytes:is_constant() and not bytes.is_symbolic then
    return constants.unpacked(bytes, dtype)
  end
  local each = bytes:insert_axis(rank + 1, count)
  local shifted = E.shr(each, E.cast(E.coordinate(each.shape, rank + 1) * bits, "uint8"))
  return b:reshape(b:map(codes.cast(shifted, dtype)), list.with(bytes.shape, rank, bytes.shape[rank] * count))
end

---@param b Builder
---@param node Call
---@param data View
---@param scale View
---@param zero View?
---@return Packed
local function table_of(b, node, data, scale, zero)
  levels.check_scales(scale)
  local are_bytes, rank = data.dtype == "uint8", #data.shape
  local encoding = dtypes[data.dtype].encoding
  common.check(
    are_bytes or encoding,
    "its data is %s but must be uint8, or a 4-bit or float8 type",
    data.dtype
  )
  local is_float = encoding and encoding.kind == "float"
  common.check(
    are_bytes or is_float or node.bits == dtypes[data.dtype].bits,
    "bits is %d, unlike its data",
    node.bits
  )
  levels.check_type((zero or data).dtype, "zero point", { data.dtype })
  common.check(node.block_size >= 0, "block_size is %d but must not be negative", node.block_size)
  local axis = common.axis(node.quantize_axis, rank)
  data = are_bytes and unpacked(b, data, node.bits) or data
  local length = node.block_size > 0 and node.block_size or math.max(S.high(data.shape[axis]), 1)
  local shape = list.with(data.shape, axis, integers.ceil_div(data.shape[axis], length))
  if are_bytes and zero then -- each row starts a byte
    local stored = list.with(shape, rank, integers.ceil_div(shape[rank] * node.bits, 8))
    zero = unpacked(b, common.check_shape(zero, "zero point", stored), node.bits):slice(rank, 0, shape[rank])
  end
  zero = zero or are_bytes and b:fill("uint8", shape, 1 << node.bits - 1) or nil
  return {
    levels = data,
    scale = is_float and scale:broadcast(shape) or common.check_shape(scale, "scale", shape),
    zero = zero and common.check_shape(zero, "zero point", shape),
    axis = axis,
    length = length,
    dtype = scale.dtype,
  }
end

define("GatherBlockQuantized", "quantisation", {
  inputs = "AIFa",
  attributes = { bits = registry.choice(4, 2, 8), block_size = 128, gather_axis = 0, quantize_axis = 1 },
  sets_types = true,
  note = "An index out of range gives zeros.",
  lower = function(b, node, data, indices, scale, zero)
    local weights, axis = table_of(b, node, data, scale, zero), common.axis(node.gather_axis, #data.shape)
    local size, index = weights.levels.shape[axis], E.cast(indices, "int64")
    local is_inside = b:map(E.band(E.le(-size, index), E.lt(index, size)))
    local rows = packed.take(b, weights, axis, b:map(E.clamp(index, -size, size - 1)))
    return E.cast(E.where(is_inside:align(axis, #rows.shape), rows, 0), rows.dtype)
  end,
})
