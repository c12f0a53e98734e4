-- Indices of which only a part is real, or that point into an axis with a run-time extent.
local E = require("ir.expr")
local bands = require("ops.extents.bands")
local extents = require("ops.extents")
local list = require("base.list")
local positions = require("ops.positions")

local take = {}

local BAND_ELEMENTS = 2048 -- they are scalar work

---@param b Builder
---@param indices View
---@param sizes Size[] of the axis that they index; or of several, with the indices' last axis going over them
---@param spare Value? what to give beyond the indices' extents; by default 0
---@return View indices that are safe over the whole bounds, and give an error only for a real one
function take.safe_indices(b, indices, sizes, spare)
  local inside, index = extents.inside(indices), E.cast(indices, "int64")
  index = inside and E.where(inside, index, 0) or index
  if #extents.varying(sizes) > 0 or inside and spare then
    local limit = #sizes == 1 and extents.value(sizes[1]) or extents.vector(b, sizes)
    index = E.checked(index, inside and E.where(inside, limit, 1) or limit)
  elseif not inside then
    return indices
  end
  return b:map(inside and spare and E.where(inside, index, spare) or index, { shape = indices.shape })
end

---Reads at indices, in bands along the first of their axes that has a run-time extent.
---@param b Builder
---@param indices View
---@param offset integer how many axes the result has before those of the indices
---@param sizes Size[] of the result
---@param read fun(indices: View): View
---@return View
function take.in_bands(b, indices, offset, sizes, read)
  local axis = extents.varying(extents.of(indices))[1]
  if not axis then
    return extents.attach(b, read(indices), sizes)
  end
  local row = math.max(list.product(extents.bounds(sizes)) // indices.shape[axis], 1)
  local work = {
    inputs = { indices },
    axis = axis,
    result_axis = offset + axis,
    rows = math.max(BAND_ELEMENTS // row, 1),
    lower = read,
  }
  return extents.attach(b, bands.run(b, work), sizes)
end

---ONNX's Gather.
---@param b Builder
---@param x View
---@param axis integer
---@param indices View
---@return View
function take.slices(b, x, axis, indices)
  local own = extents.of(x)
  local sizes = list.join(list.slice(own, 1, axis - 1), extents.of(indices), list.slice(own, axis + 1))
  return take.in_bands(b, indices, axis - 1, sizes, function(part)
    return positions.take(b, x, axis, take.safe_indices(b, part, { own[axis] }))
  end)
end

return take
