-- Runs work band by band along a run-time extent, and stops where the extent ends. No fusion reaches across
-- such a loop, so small bounds are done whole.
local E = require("ir.expr")
local extents = require("ops.extents")
local list = require("base.list")
local view = require("ir.view")

local bands = {}

local FEWEST_BANDS = 3

-- Enough vector work to repay a turn of the loop.
local BAND_ELEMENTS = 8192

---Makes room for a last band that reaches beyond the bound. What it reads there does not matter, so a
---temporary only has to grow.
---@param b Builder
---@param x View
---@param axis integer
---@param length integer
---@return View
local function lengthened(b, x, axis, length)
  local shape = list.with(x.shape, axis, length)
  if x.tensor.role ~= "temporary" or x.strides[axis] < 0 then
    return extents.resized(b, x, shape)
  end
  local longer = view.new(x.tensor, shape, x.strides, x.offset)
  x.tensor.size = math.max(x.tensor.size, select(2, longer:reach()) + 1)
  return longer
end

---@class BandedWork
---@field inputs View[] all with the same size along `axis`
---@field axis integer?
---@field result_axis integer? along which the bands' results follow each other; by default `axis`
---@field rows integer? in a band; by default as suits vector work on the first input
---@field lower fun(...: View): View from the inputs or one band of them, with their extents

---@param work BandedWork
---@return integer? rows in a band; nil if the work is to be done whole
function bands.rows(work)
  local first = work.inputs[1]
  local size = work.axis and extents.of(first)[work.axis]
  if not (size and size.value) or first:count() == 0 then
    return nil
  end
  local rows = work.rows or math.max(BAND_ELEMENTS // (first:count() // size.high), 1)
  return size.high >= FEWEST_BANDS * rows and rows or nil
end

---@param b Builder
---@param work BandedWork
---@return View which needs its extents, and may be longer than its bound
function bands.run(b, work)
  local rows, axis = bands.rows(work), work.axis
  if not (rows and axis) then
    return work.lower(table.unpack(work.inputs))
  end
  local size = extents.of(work.inputs[1])[axis]
  local count = (size.high + rows - 1) // rows
  local inputs = list.map(work.inputs, function(x)
    return lengthened(b, x, axis, count * rows):split_axis(axis, { count, rows })
  end)
  local left = b:variable(b:map(extents.value(size)))
  local goes_on, result = b:variable(b:map(E.lt(0, left))), nil
  b:loop(count, function(at)
    local own = extents.computed(b, E.min(left, rows), rows)
    local part = work.lower(table.unpack(list.map(inputs, function(x, index)
      return extents.attach(b, at(x, axis), list.with(extents.of(work.inputs[index]), axis, own))
    end)))
    local outer = work.result_axis or axis
    local order = list.join({ outer }, list.without(part:memory_order(), { outer }))
    result = b:allocate(part.dtype, list.with(part.shape, outer, count * part.shape[outer]), order)
    b:assign(at(result:split_axis(outer, { count, part.shape[outer] }), outer), part)
    b:assign(left, left - rows)
    b:assign(goes_on, E.lt(0, left))
    return goes_on
  end)
  result = assert(result)
  return result:count() == 0 and b:fill(result.dtype, result.shape, 0) or result
end

return bands
