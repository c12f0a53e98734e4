-- Places buffers again, now that some may overlap those that they are computed from. Each such buffer lies a
-- little lower than the last, so a run of them must start high: hence a search, for one size after another.
local integers = require("base.integers")
local list = require("base.list")

---Where the buffers lie up to one of them.
---@class Layout
---@field alive table<Placed, integer> the offsets of those that the next may meet
---@field height integer their sum
---@field offset integer? of the latest
---@field before Layout?

-- Of the layouts so far, the search goes on with this many of the highest and of the lowest.
local KEPT = 8
-- Beyond this many pairs of buffers that are alive together, it would take too long.
local MOST_PAIRS = 1 << 13

---@class Arrival
---@field buffer Placed
---@field floor integer its least offset
---@field others Placed[] the earlier ones that it is alive with

---@param arrival Arrival
---@param layout Layout
---@param size integer
---@param alignment integer
---@return integer[] the ends of each range of offsets that is free for the buffer
local function free_offsets(arrival, layout, size, alignment)
  local buffer = arrival.buffer
  local top = (size - buffer.bytes) // alignment * alignment
  local belows, aboves = {}, {}
  for place, other in ipairs(arrival.others) do
    local lead, offset =
      math.min((buffer.leads or {})[other] or buffer.bytes, buffer.bytes), layout.alive[other]
    belows[place] = (offset - lead) // alignment * alignment
    aboves[place] = integers.round_up(offset + other.bytes, alignment)
  end
  return list.filter(list.join({ top, arrival.floor }, belows, aboves), function(offset)
    for place, below in ipairs(belows) do
      if below < offset and offset < aboves[place] then
        return false
      end
    end
    return arrival.floor <= offset and offset <= top
  end)
end

---@param arrivals Arrival[]
---@param size integer
---@param alignment integer
---@return Layout? of all the buffers in that size
local function search(arrivals, size, alignment)
  local layouts = { { alive = {}, height = 0 } }
  for place, arrival in ipairs(arrivals) do
    local found, is_known, still_alive = {}, {}, arrivals[place + 1] and arrivals[place + 1].others or {}
    for _, layout in ipairs(layouts) do
      for _, offset in ipairs(free_offsets(arrival, layout, size, alignment)) do
        local longer, offsets = { alive = {}, height = 0, offset = offset, before = layout }, {}
        for index, other in ipairs(still_alive) do
          offsets[index] = layout.alive[other] or offset
          longer.alive[other], longer.height = offsets[index], longer.height + offsets[index]
        end
        local key = table.concat(offsets, " ")
        found[#found + 1], is_known[key] = not is_known[key] and longer or nil, true
      end
    end
    layouts = list.sorted(found, function(layout)
      return layout.height
    end)
    if #layouts > 2 * KEPT then
      layouts = list.join(list.slice(layouts, 1, KEPT), list.slice(layouts, #layouts - KEPT + 1))
    end
  end
  return layouts[1]
end

---@param buffers Placed[]
---@param alignment integer
---@param lowest Placed[]
---@return Arrival[]? unless there are too many
local function arrivals_of(buffers, alignment, lowest)
  local arrivals, alive, count = {}, {}, 0
  for place, buffer in ipairs(buffers) do
    local arrival = { buffer = buffer, floor = 0 }
    arrival.others = list.filter(alive, function(other)
      return other.last >= buffer.first
    end)
    for _, other in ipairs(lowest) do
      if other.first <= buffer.last and buffer.first <= other.last then
        arrival.floor = math.max(arrival.floor, integers.round_up(other.bytes, alignment) --[[@as integer]])
      end
    end
    arrivals[place], alive, count =
      arrival, list.join(arrival.others, { buffer }), count + (#arrival.others + 1) ^ 2
    if count > MOST_PAIRS then
      return nil
    end
  end
  return arrivals
end

---Leaves the offsets as they are unless it finds better ones.
---@param buffers Placed[] in the order of their first steps, with offsets at which none overlap
---@param alignment integer
---@param lowest Placed[] more, which have the offset 0
---@param size integer that those offsets need
---@return integer size
return function(buffers, alignment, lowest, size)
  local arrivals, too_small = arrivals_of(buffers, alignment, lowest), -1
  for _, other in ipairs(lowest) do
    too_small = math.max(too_small, other.bytes - 1)
  end
  while arrivals and size - too_small > 1 do
    local middle = (size + too_small) // 2
    local layout = search(arrivals, middle, alignment)
    size, too_small = layout and middle or size, layout and too_small or middle
    for place = layout and #buffers or 0, 1, -1 do
      buffers[place].offset, layout = assert(layout).offset, assert(layout).before
    end
  end
  return size
end
