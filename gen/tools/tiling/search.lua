-- Finds the fastest tilings by measurement. Each round tries one candidate of every kernel at once. The best
-- of many noisy times flatters itself, so the winners must then win again, together, in a fresh measurement.
local choices = require("tools.tiling.choices")
local comparison = require("tools.tiling.comparison")
local errors = require("base.errors")
local list = require("base.list")
local log = require("base.log")
local symbols = require("emit.symbols")
local trial = require("tools.tiling.trial")
local wording = require("base.wording")
local workloads_of = require("tools.tiling.workloads")

---Layers that share a function, and so a choice.
---@class TilingGroup
---@field kernels TiledKernel[]
---@field calls integer[]
---@field candidates string[] without the default

---@alias Proposal { group: TilingGroup, tiling: string }

local ROUND_TURNS, FINAL_TURNS, SHARED_TURNS = 5, 9, 5
-- Times that differ by a smaller share count as equal.
local NOISE = 0.015
local FEWEST_WINS = 0.75

---@param program Program
---@return TilingGroup[]
local function find_groups(program)
  local function_of = symbols.of(program).function_of
  local alike = list.grouped(choices.kernels(program), function(tiled)
    return function_of[tiled.node].name .. "\n" .. table.concat(tiled.kernel.tilings(), "\n")
  end)
  return list.map(alike, function(kernels)
    return {
      kernels = kernels,
      calls = list.unique(list.field(kernels, "call")),
      candidates = list.slice(kernels[1].kernel.tilings(), 2),
    }
  end)
end

---Only whole calls are timed, so kernels in the same bands take their turns in different rounds.
---@param groups TilingGroup[]
---@return Proposal[][]
local function plan_rounds(groups)
  local rounds, taken = {}, {}
  for _, group in ipairs(groups) do
    local round = 0
    local function is_taken(call)
      return taken[round] and taken[round][call]
    end
    for _, tiling in ipairs(group.candidates) do
      repeat
        round = round + 1
      until not list.find(group.calls, is_taken)
      rounds[round], taken[round] = rounds[round] or {}, taken[round] or {}
      table.insert(rounds[round], { group = group, tiling = tiling })
      for _, call in ipairs(group.calls) do
        taken[round][call] = true
      end
    end
  end
  return rounds
end

---@param proposals Proposal[]
---@return Tilings
local function as_choices(proposals)
  local chosen = {}
  for _, proposal in ipairs(proposals) do
    for _, tiled in ipairs(proposal.group.kernels) do
      chosen[tiled.node] = proposal.tiling
    end
  end
  return chosen
end

---@param default Trial
---@param proposals Proposal[]
---@return Trial
local function build(default, proposals)
  local target = default.program.schedule.target
  local changed = choices.apply(default.program, { [target] = as_choices(proposals) })
  return trial.build(default.temp, "candidate", choices.narrowed(changed, target), default.workloads)
end

---@param measured Comparison
---@return boolean
local function may_compete(measured)
  if not measured.has_same_bits then
    errors.notice(
      "some tilings changed the outputs' bits, so they are left out; check --cflags, or report a bug"
    )
  end
  return measured.has_same_bits
end

---@param default Trial
---@param groups TilingGroup[]
---@param rounds Proposal[][]
---@return Proposal[] the best of each group, where it beat the default
local function play_rounds(default, groups, rounds)
  local best, best_ratio = {}, {}
  for number, proposals in ipairs(rounds) do
    log.step(default.program.settings, ("timing tilings, round %d of %d"):format(number, #rounds))
    local other <close> = build(default, proposals)
    local measured = comparison.run(default, other, ROUND_TURNS, false)
    for _, proposal in ipairs(may_compete(measured) and proposals or {}) do
      local group = proposal.group
      local ratio = measured:verdict(group.calls).ratio
      if ratio < (best_ratio[group] or (1 - NOISE)) then
        best[group], best_ratio[group] = proposal, ratio
      end
    end
  end
  return list.collect(groups, function(group)
    return best[group]
  end)
end

---@param default Trial
---@param winners Proposal[]
---@return Proposal[] those that win again on one thread, and do not lose on several
local function confirm(default, winners)
  local program = default.program
  log.step(program.settings, "checking the best tilings against the default")
  local other <close> = build(default, winners)
  local alone = comparison.run(default, other, FINAL_TURNS, false)
  local shared = program.settings.max_threads > 1 and comparison.run(default, other, SHARED_TURNS, true)
    or alone
  if not (may_compete(alone) and may_compete(shared)) then
    return {}
  end
  local kept, remaining_calls = {}, list.range(1, #program.schedule.calls)
  for _, winner in ipairs(winners) do
    local calls = winner.group.calls
    local verdict = alone:verdict(calls)
    if
      verdict.ratio < 1 - NOISE
      and verdict.wins >= FEWEST_WINS
      and shared:verdict(calls).median < 1 + NOISE
    then
      kept[#kept + 1] = winner
    else
      remaining_calls = list.without(remaining_calls, calls)
    end
  end
  -- A kernel can gain at its neighbours' cost, through what it leaves in the caches.
  return alone:verdict(remaining_calls).median < 1 + NOISE and kept or {}
end

---Makes each workload count alike however long it takes, and says what the workloads leave untimed.
---@param default Trial
---@param groups TilingGroup[]
local function weigh_workloads(default, groups)
  local has_run = {}
  for _, workload in ipairs(default.workloads) do
    local turn, total = default:time(false, { workload }), 1
    for call, nanoseconds in ipairs(turn) do
      total, has_run[call] = total + nanoseconds, has_run[call] or nanoseconds > 0
    end
    workload.weight = 1e9 / total
    if turn.refusal then
      errors.notice(
        "%s: %s, so some kernels may go untimed; give samples with --data",
        errors.plain(workload.name),
        turn.refusal
      )
    end
  end
  local idle = list.flat_map(groups, function(group)
    local is_timed = list.index_of(list.pick(has_run, group.calls), true)
    return group.candidates[1] and not is_timed and list.field(group.kernels, "layer") or {}
  end)
  if idle[1] then
    errors.notice(
      "no sample runs some kernels of %s, so they keep their default tilings",
      wording.names(list.unique(idle))
    )
  end
end

---@param graph SourceGraph
---@param program Program for one target, with the default tilings
---@param temp TempFolder
---@return Tilings
return function(graph, program, temp)
  local groups, workloads = find_groups(program), workloads_of.program(graph, program, temp)
  local rounds = plan_rounds(groups)
  if #rounds == 0 then
    errors.notice("no kernel of this model has a choice of tiling, so nothing was measured")
    return {}
  end
  log.step(program.settings, "compiling the default tilings")
  local default <close> = trial.build(temp, "default", program, workloads)
  weigh_workloads(default, groups) -- a compiler whose output cannot run should fail before more is compiled
  local winners = play_rounds(default, groups, rounds)
  return as_choices(#winners > 0 and confirm(default, winners) or {})
end
