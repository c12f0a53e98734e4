-- Finds a narrow plan that passes. For each type, first the weights and then the nodes are ranked by the
-- error that they add for each byte, and taken in that order while the plan passes.

local dtypes = require("ir.dtypes")
local list = require("base.list")

local search = {}

---Narrows one class of units to one type.
---@class SearchRound
---@field trials Trials
---@field plan TunePlan the best so far, which passes
---@field dtype string
---@field budget integer of trials, for the ranking and again for the taking
---@field report fun()

---@alias UnitGroup { units: TuneUnit[], bytes: integer, error: number }

-- Counts and not seconds, so that every machine finds the same plan. A small model affords more trials.
local NODE_TRIALS, WEIGHT_TRIALS = 48, 96
local USUAL_MACS, MOST_EFFORT = 1e9, 8

---@param plan TunePlan
---@param units TuneUnit[]
---@param dtype string
---@return TunePlan
local function with(plan, units, dtype)
  local changed = list.changed(plan, {})
  for _, unit in ipairs(units) do
    changed[unit] = dtype
  end
  return changed
end

---@param units TuneUnit[]
---@return TuneUnit[][]
local function halves(units)
  return { list.slice(units, 1, #units // 2), list.slice(units, #units // 2 + 1) }
end

---Measures groups, and halves the one with the most at stake, so that a few faults are found in few trials.
---@param round SearchRound
---@param units TuneUnit[]
---@return UnitGroup[]
local function measure(round, units)
  local distance, groups = round.trials:distance_from(round.plan), { { units = units, bytes = 1, error = 1 } }
  for _ = 1, round.budget do
    local widest, most = nil, 0
    for index, group in ipairs(groups) do
      local stake = math.min(group.error, 1) * group.bytes
      if #group.units > 1 and stake > most then
        widest, most = index, stake
      end
    end
    for _, half in ipairs(widest and halves(table.remove(groups, widest).units) or {}) do
      local group = { units = half, bytes = 1, error = distance(with(round.plan, half, round.dtype)) }
      for _, unit in ipairs(half) do
        group.bytes = group.bytes + unit.bytes
      end
      groups[#groups + 1] = group
      round.report()
    end
  end
  return groups
end

---@param round SearchRound
---@param units TuneUnit[]
---@return TuneUnit[] with the least error for a byte first
local function ranked(round, units)
  local groups = list.sorted(measure(round, units), function(group)
    return group.error / group.bytes, group.units[1].index
  end)
  return list.flat_map(groups, function(group)
    return group.units
  end)
end

---@param round SearchRound
---@param units TuneUnit[]
---@return boolean whether the round's plan has them now
local function take(round, units)
  round.report()
  local plan = with(round.plan, units, round.dtype)
  local passes = round.trials:passes(plan)
  round.plan = passes and plan or round.plan
  return passes
end

---@param round SearchRound
---@param units TuneUnit[] which fail together
local function take_some(round, units)
  if #units > 1 and round.budget > 0 then
    round.budget = round.budget - 1
    local first, second = table.unpack(halves(units))
    if take(round, first) then
      return take_some(round, second)
    end
    take_some(round, first)
    if round.budget > 0 then
      round.budget = round.budget - 1
      return take(round, second) or take_some(round, second)
    end
  end
end

---@param unit TuneUnit
---@param plan TunePlan
---@param dtype string
---@return boolean
local function is_candidate(unit, plan, dtype)
  return unit.allows[dtype]
    and not list.find(unit.needs, function(weights)
      return not plan[weights] or dtypes[plan[weights]].bytes > dtypes[dtype].bytes
    end)
end

---@param trials Trials
---@param switches Switches
---@param macs number of one run
---@param report fun(activity: string)
---@return TunePlan
function search.run(trials, switches, macs, report)
  local plan, effort = {}, math.max(1, math.min(USUAL_MACS / (macs + 1), MOST_EFFORT))
  for _, dtype in ipairs(switches.types) do
    for _, is_weights in ipairs({ true, false }) do
      local units = list.filter(switches.units, function(unit)
        return unit.is_weights == is_weights and is_candidate(unit, plan, dtype)
      end)
      local round = {
        trials = trials,
        plan = plan,
        dtype = dtype,
        budget = math.floor(effort * (is_weights and WEIGHT_TRIALS or NODE_TRIALS)),
        report = function()
          report(
            ("narrowing %s to %s, trial %d"):format(
              is_weights and "weights" or "nodes",
              dtype,
              trials.count + 1
            )
          )
        end,
      }
      trials:start_round()
      if units[1] and not take(round, units) and units[2] then
        take_some(round, ranked(round, units))
      end
      plan = round.plan
    end
  end
  return plan
end

return search
