-- Times a trial build against the default one in alternating turns, so that both meet the same load.
local list = require("base.list")

local comparison = {}

---@class Comparison
---@field default TrialTiming[]
---@field other TrialTiming[]
---@field has_same_bits boolean
local Comparison = {}
Comparison.__index = Comparison

---Each ratio is the other build's time over the default's.
---@class TimingVerdict
---@field median number of the ratios of neighbouring turns
---@field ratio number the worse of that and the ratio of the best times, since luck can favour either
---@field wins number the share of the turns in which the other was faster

---@param default Trial
---@param other Trial
---@param turns integer an odd number
---@param is_shared boolean
---@return Comparison
function comparison.run(default, other, turns, is_shared)
  local result = setmetatable({ default = {}, other = {}, has_same_bits = true }, Comparison)
  for turn = 1, turns do
    if turn % 2 == 0 then
      result.other[turn] = other:time(is_shared)
    end
    result.default[turn] = default:time(is_shared)
    result.other[turn] = result.other[turn] or other:time(is_shared)
    result.has_same_bits = result.has_same_bits and result.other[turn].outputs == result.default[turn].outputs
  end
  return result
end

---@param turns TrialTiming[]
---@param calls integer[]
---@return number the sum of each call's best time, and at least 1: a call in a branch may never run
local function best_time(turns, calls)
  local sum = 0
  for _, call in ipairs(calls) do
    sum = sum + math.min(table.unpack(list.field(turns, call)))
  end
  return math.max(sum, 1)
end

---@param calls integer[] places in `program.schedule.calls`
---@return TimingVerdict
function Comparison:verdict(calls)
  local wins, ratios = 0, {}
  for index, turn in ipairs(self.other) do
    ratios[index] = best_time({ turn }, calls) / best_time({ self.default[index] }, calls)
    wins = wins + (ratios[index] < 1 and 1 or 0)
  end
  table.sort(ratios)
  local median = ratios[(#ratios + 1) // 2]
  local ratio = math.max(median, best_time(self.other, calls) / best_time(self.default, calls))
  return { median = median, ratio = ratio, wins = wins / #ratios }
end

return comparison
