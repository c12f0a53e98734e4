-- Places buffers with known lifetimes in one block of memory, so that no two overlap while both are alive.
local Occupancy = require("ir.memory.occupancy")
local integers = require("base.integers")
local list = require("base.list")

---@class Placed
---@field tensor Tensor
---@field bytes integer
---@field first integer the step that first uses it
---@field last integer
---@field offset integer?
---@field leads table<Placed, integer>? those whose last step is its first, and that it may overlap if it
---starts at least this many bytes before them

local placement = {}

---@param buffers Placed[]
---@return integer
local function count_steps(buffers)
  local steps = 0
  for _, buffer in ipairs(buffers) do
    steps = math.max(steps, buffer.last + 1)
  end
  return steps
end

---@param buffers Placed[]
---@return integer the most bytes that are alive at once
function placement.live_bytes(buffers)
  local change = {}
  for _, buffer in ipairs(buffers) do
    change[buffer.first] = (change[buffer.first] or 0) + buffer.bytes
    change[buffer.last + 1] = (change[buffer.last + 1] or 0) - buffer.bytes
  end
  local live, peak = 0, 0
  for step = 0, count_steps(buffers) - 1 do
    live = live + (change[step] or 0)
    peak = math.max(peak, live)
  end
  return peak
end

-- A search for a gap may take this many probes, and those that earlier ones have left. Only thousands of
-- buffers of mixed sizes, alive at once, use them up; a buffer then goes above all that it is alive with.
local PROBES_PER_BUFFER = 1024

---Puts each buffer, in turn, in the lowest gap that holds it.
---@param order Placed[]
---@param steps integer
---@param alignment integer
---@return table<Placed, integer> offsets
---@return integer size
---@return Placed? highest
---@return integer probes
local function first_fit(order, steps, alignment)
  local occupancy, offsets, size, highest = Occupancy.new(steps), {}, 0, nil
  for index, buffer in ipairs(order) do
    local room = integers.round_up(buffer.bytes, alignment)
    local offset = occupancy:lowest_gap(buffer.first, buffer.last, room, index * PROBES_PER_BUFFER)
    occupancy:take(buffer.first, buffer.last, offset, offset + room)
    offsets[buffer] = offset
    if offset + buffer.bytes > size then
      size, highest = offset + buffer.bytes, buffer
    end
  end
  return offsets, size, highest, occupancy.probes
end

local MOST_ATTEMPTS, CLOSE_ENOUGH = 24, 1.01
-- A very large graph gets fewer attempts.
local ENOUGH_PROBES = 1 << 19

---Sets each buffer's offset. The largest go first; while that leaves room to gain, the buffer that ended up
---highest moves to the front for another attempt.
---@param buffers Placed[] in the order of their first steps
---@param alignment integer
---@param lowest Placed[]? more, which are never alive together, and all get the offset 0
---@return integer size
function placement.assign(buffers, alignment, lowest)
  lowest = lowest or {}
  local all = list.join(lowest, buffers)
  local floor, rank = placement.live_bytes(all), list.inverse(buffers)
  local order = list.slice(buffers)
  table.sort(order, function(a, b)
    return a.bytes > b.bytes or a.bytes == b.bytes and rank[a] < rank[b]
  end)
  local best, best_size
  local steps, all_probes = count_steps(all), 0
  for _ = 1, MOST_ATTEMPTS do
    local offsets, size, highest, probes = first_fit(list.join(lowest, order), steps, alignment)
    all_probes = all_probes + #order + probes
    if not best or size < best_size then
      best, best_size = offsets, size
    end
    if size <= floor * CLOSE_ENOUGH + alignment or all_probes > ENOUGH_PROBES or not rank[highest] then
      break
    end
    table.insert(order, 1, table.remove(order, list.index_of(order, highest)))
  end
  for _, buffer in ipairs(buffers) do
    buffer.offset = best[buffer]
  end
  return best_size
end

return placement
