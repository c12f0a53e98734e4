-- Times binaries in turns, so that a machine whose speed drifts treats them alike.

local errors = require("base.errors")
local list = require("base.list")
local log = require("base.log")

local race = {}

---@class Racer
---@field name string
---@field binary Binary
---@field sample Sample
---@field threads integer?

---@alias Spread {median: number, least: number, most: number} over the rounds

---@class Timing
---@field median_ms number of the rounds' medians
---@field min_ms number of any call
---@field spread_ms number[] the least and the greatest of the rounds' medians
---@field rounds_ms number[]
---@field threads number
---@field speedup Spread? the first binary's time over this one's, round by round

-- Even, so that each binary runs as often before another as after it.
race.ROUNDS = 8

---@param numbers number[]
---@return Spread
local function spread_of(numbers)
  local sorted = list.slice(numbers)
  table.sort(sorted)
  local median = (sorted[(#sorted + 1) // 2] + sorted[#sorted // 2 + 1]) / 2
  return { median = median, least = sorted[1], most = sorted[#sorted] }
end

---@param racers Racer[]
---@param settings Settings
---@return Timing[]
function race.run(racers, settings)
  local timings = list.map(racers, function()
    return { rounds_ms = {}, min_ms = math.huge }
  end)
  for round = 1, race.ROUNDS do
    log.step(settings, ("timing round %d of %d"):format(round, race.ROUNDS))
    for turn = 1, #racers do
      local index = round % 2 == 1 and turn or #racers + 1 - turn
      local racer, timing = racers[index], timings[index]
      local times = errors.within(racer.name, function()
        return racer.binary:bench(settings.seconds / race.ROUNDS, racer.threads, racer.sample)
      end)
      timing.rounds_ms[round], timing.threads = times.median_ms, times.threads
      timing.min_ms = math.min(timing.min_ms, times.min_ms)
    end
  end
  for index, timing in ipairs(timings) do
    local spread = spread_of(timing.rounds_ms)
    timing.median_ms, timing.spread_ms = spread.median, { spread.least, spread.most }
    local ratios = list.map(timing.rounds_ms, function(ms, round)
      return timings[1].rounds_ms[round] / ms
    end)
    timing.speedup = index > 1 and spread_of(ratios) or nil
  end
  return timings
end

return race
