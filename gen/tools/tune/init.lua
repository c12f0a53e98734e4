-- Tunes a model's precision: a search on one build with switches, and then a real build of what it found.

local Int8Switches = require("tools.tune.int8_switches")
local SwitchedBinary = require("tools.tune.switched_binary")
local Switches = require("tools.tune.switches")
local Trials = require("tools.tune.trials")
local binary = require("tools.verify.binary")
local calibrate = require("tools.tune.calibrate")
local errors = require("base.errors")
local gears = require("read.gears")
local list = require("base.list")
local log = require("base.log")
local plan_files = require("tools.tune.plan_files")
local reference = require("tools.verify.reference")
local report = require("tools.tune.report")
local search = require("tools.tune.search")
local source = require("build.source")
local summary = require("emit.summary")
local temp_folder = require("build.temp_folder")
local variants = require("options.variants")
local wording = require("base.wording")

local tune = {}

---@class Tuning
---@field subject Subject whose settings have no mode
---@field gates Gate[]
---@field temp TempFolder
---@field reference Reference
---@field switches Switches
---@field trials Trials
---@field macs number
---@field calibration string? the text of a new one

---@class TunedBuild
---@field plan TunePlan
---@field place TempFolder with its files
---@field rules integer
---@field binary Binary
---@field verdict Verdict on the samples of the search

-- What HiFloat8 cannot hold may still be halved.
local TYPES = { float16 = { "float16" }, bfloat16 = { "bfloat16" }, hifloat8 = { "float16", "hifloat8" } }
local MOST_SEARCHES = 3

---@param tuning Tuning
---@param attempt integer
---@return TunedBuild? nil if nothing takes the type
local function search_and_build(tuning, attempt)
  local settings, graph = tuning.subject.settings, tuning.subject.model.graph
  local plan = search.run(tuning.trials, tuning.switches, tuning.macs, function(activity)
    log.step(settings, activity)
  end)
  if not list.find(tuning.switches.units, function(unit)
    return plan[unit] == settings.to
  end) then
    return nil
  end
  log.step(settings, "building the plan")
  local place = tuning.temp:beside("plan-" .. attempt)
  local rules = plan_files.write(place, graph, settings, tuning.switches.sites, plan, tuning.calibration)
  local built = errors.quietly(
    binary.build_tiled,
    tuning.temp,
    graph,
    plan_files.settings(settings, place.folder, rules > 0)
  )
  local verdict = tuning.reference:hold(built, tuning.subject.samples, tuning.gates)
  return { plan = plan, place = place, rules = rules, binary = built, verdict = verdict }
end

---A real build rounds a little differently from the switches. If that fails it, the margin grows.
---@param tuning Tuning
---@return TunedBuild?
local function best_build(tuning)
  local build
  for attempt = 1, MOST_SEARCHES do
    build = search_and_build(tuning, attempt)
    if not build or build.verdict.passed then
      break
    end
    tuning.trials.share = tuning.trials.share / 2
  end
  return build
end

---@param subject Subject whose settings have no mode
---@param temp TempFolder
---@return SwitchedBinary
---@return string? calibration
local function build_with_switches(subject, temp)
  local settings, graph = subject.settings, subject.model.graph
  local spanning = gears.graph(graph, graph.spanning_gear or gears.ONLY) -- one build serves every gear
  local calibration = plan_files.calibrates(settings) and calibrate(subject, spanning, temp) or nil
  local switches = settings.to == "int8" and Int8Switches.new() or Switches.new(TYPES[settings.to])
  if settings.to == "int8" then
    local place, path = temp:beside("calibrated"), nil
    if calibration then
      place:write(plan_files.CALIBRATION, calibration)
      path = { place.folder .. "/" .. plan_files.CALIBRATION }
    end
    settings = errors.quietly(variants.derive, settings, { precision = { "mixed_int8" }, calibration = path })
  end
  log.step(settings, "building the model with switches")
  return errors.quietly(SwitchedBinary.build, temp, spanning, settings, switches), calibration
end

---@param subject Subject whose settings have no mode
---@param held_out Samples
---@param gates Gate[]
---@return TuneResult
function tune.run(subject, held_out, gates)
  local settings, graph = subject.settings, subject.model.graph
  local result = { passed = false, to = settings.to, trials = 0 }
  local function failure(format, ...)
    result.problem = format:format(...)
    return result
  end

  log.step(settings, "optimising")
  local wide = summary.of(source.compile(graph, settings))
  local temp <close> = temp_folder.open()
  local switched, calibration = build_with_switches(subject, temp)
  local switches, expected = switched.switches, reference.open(temp, graph, settings, true)
  if not list.find(switches.units, function(unit)
    return unit.allows[settings.to]
  end) then
    local need = "; int8 is for the products and tables of a float32 model that is not quantised yet"
    local problem = "the model has no node that is wider than %s and may take it%s"
    return failure(problem, settings.to, settings.to == "int8" and need or "")
  end
  local verdict = expected:hold(switched.binary, subject.samples, gates)
  if not verdict.passed then
    result.data = verdict
    return failure(
      "the model fails in its own types; check the gates and any expected outputs, or add --exact"
    )
  end

  local trials = Trials.new(switched, subject, expected, gates, verdict)
  local build = best_build({
    subject = subject,
    gates = gates,
    temp = temp,
    reference = expected,
    switches = switches,
    trials = trials,
    macs = wide.macs,
    calibration = calibration,
  })
  result.trials, result.data = trials.count, build and build.verdict
  if not build then
    return failure(
      "nothing can be %s within the gates; loosen them, or choose another type with --to",
      settings.to
    )
  elseif not build.verdict.passed then
    return failure("real builds fail where the search passed; add --exact, which keeps their roundings alike")
  end
  result.held_out = expected:hold(build.binary, held_out, gates)
  if not result.held_out.passed then
    return failure(
      "the plan for --data fails on --held_out; add such samples to --data, and hold out new ones"
    )
  end

  plan_files.publish(build.place, settings)
  local tuned = plan_files.settings(settings, settings.folder, build.rules > 0)
  result.passed, result.command = true, wording.command(variants.build_words(tuned))
  result.files = list.map(build.place.paths, function(name)
    return (settings.folder:gsub("/*$", "/", 1)) .. name
  end)
  result.nodes = report.nodes(switches.sites, build.plan, settings.to)
  result.weights = {
    before_bytes = wide.memory.weight_bytes,
    after_bytes = build.binary.memory.weight_bytes,
    narrow_share = report.narrow_share(
      list.join(switches.sites, switches.bystanders or {}),
      build.plan,
      settings.to
    ),
  }
  return result
end

return tune
