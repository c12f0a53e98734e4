-- The placement of buffers, against a check of every pair and every step.

local Occupancy = require("ir.memory.occupancy")
local list = require("base.list")
local luaunit = require("luaunit")
local placement = require("ir.memory.placement")

local tests = {}

local ALIGNMENT = 64

local function random_buffers()
  local step = 0
  return list.map(list.range(1, math.random(0, 40)), function()
    step = step + math.random(0, 2)
    return { bytes = math.random(1 << math.random(12)), first = step, last = step + math.random(0, 6) }
  end)
end

local function most_alive(buffers)
  local most = 0
  for _, starting in ipairs(buffers) do
    local alive = 0
    for _, buffer in ipairs(buffers) do
      alive = alive + (buffer.first <= starting.first and starting.first <= buffer.last and buffer.bytes or 0)
    end
    most = math.max(most, alive)
  end
  return most
end

function tests.test_buffers_that_are_alive_together_never_overlap()
  math.randomseed(1)
  for _ = 1, 300 do
    local buffers = random_buffers()
    local size, highest = placement.assign(buffers, ALIGNMENT), 0
    for index, a in ipairs(buffers) do
      luaunit.assertTrue(a.offset >= 0 and a.offset % ALIGNMENT == 0)
      highest = math.max(highest, a.offset + a.bytes)
      for _, b in ipairs(list.slice(buffers, index + 1)) do
        local apart_in_time = a.last < b.first or b.last < a.first
        luaunit.assertTrue(apart_in_time or a.offset + a.bytes <= b.offset or b.offset + b.bytes <= a.offset)
      end
    end
    luaunit.assertEquals(size, highest)
    luaunit.assertEquals(placement.live_bytes(buffers), most_alive(buffers))
  end
end

function tests.test_a_chain_needs_room_for_only_two_of_its_buffers()
  local buffers = list.map(list.range(1, 50), function(step)
    return { bytes = 4096, first = step, last = step + 1 }
  end)
  luaunit.assertEquals(placement.assign(buffers, ALIGNMENT), 2 * 4096)
end

function tests.test_each_search_finds_the_lowest_gap()
  math.randomseed(2)
  for _ = 1, 40 do
    local steps = math.random(40)
    local occupancy, is_taken = Occupancy.new(steps), {}
    for _ = 1, 40 do
      local first, bytes = math.random(0, steps - 1), math.random(6)
      local last, lowest, byte = math.random(first, steps - 1), 0, 0
      while byte < lowest + bytes do
        for step = first, last do
          lowest = is_taken[byte * steps + step] and byte + 1 or lowest
        end
        byte = byte + 1
      end
      luaunit.assertEquals(occupancy:lowest_gap(first, last, bytes, math.maxinteger), lowest)
      luaunit.assertTrue(occupancy:lowest_gap(first, last, bytes, 0) >= lowest)
      occupancy:take(first, last, lowest, lowest + bytes)
      for taken = lowest, lowest + bytes - 1 do
        for step = first, last do
          is_taken[taken * steps + step] = true
        end
      end
    end
  end
end

function tests.test_a_search_that_runs_out_of_probes_still_finds_free_bytes()
  local occupancy = Occupancy.new(4)
  for place = 0, 9 do
    occupancy:take(place % 4, 3, 2 * place, 2 * place + 1)
  end
  occupancy:take(0, 3, 30, 31)
  luaunit.assertEquals(occupancy:lowest_gap(0, 3, 2, math.maxinteger), 19)
  luaunit.assertEquals(occupancy:lowest_gap(0, 3, 2, 0), 31)
end

function tests.test_a_wide_graph_wastes_only_its_alignment()
  local buffers = list.map(list.range(1, 300), function(step)
    return { bytes = 40, first = step, last = 301 }
  end)
  luaunit.assertEquals(placement.assign(buffers, ALIGNMENT), 299 * ALIGNMENT + 40)
end

return tests
