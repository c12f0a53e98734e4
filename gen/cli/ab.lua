-- `ingot ab`: builds a model with each value of a setting or a knob, and compares speed, memory and outputs.

local binary = require("tools.verify.binary")
local errors = require("base.errors")
local gates = require("options.gates")
local list = require("base.list")
local log = require("base.log")
local metrics = require("tools.verify.metrics")
local race = require("tools.verify.race")
local scorecard = require("tools.verify.scorecard")
local subjects = require("tools.verify.subject")
local temp_folder = require("build.temp_folder")
local vary = require("options.vary")
local wording = require("base.wording")

---@class BuiltVariant: Variant, Racer
---@field samples Samples

---@class ComparedVariant
---@field name string
---@field values table<string, string>
---@field time Timing
---@field memory table<string, integer>
---@field timed_at string? the sizes of the first sample, if the variant has ranges
---@field identical boolean? to the first variant, on every sample
---@field comparison Verdict? with the first variant
---@field incomparable string? why there is no comparison

---@class AbResult
---@field variants ComparedVariant[]
---@field passed boolean
---@field samples integer
---@field data string
---@field rounds integer

---@param variant Variant
---@param temp TempFolder
---@return BuiltVariant
local function build(variant, temp)
  local subject = subjects.open(variant.settings, variant.record)
  log.step(subject.settings, "building " .. variant.name)
  local built = variant --[[@as BuiltVariant]]
  built.binary = binary.build_tiled(temp, subject.model.graph, subject.settings)
  built.binary.program = nil -- or every variant's weights would stay in memory
  built.samples, built.sample, built.threads =
    subject.samples, subject.samples:get(1), subject.settings.threads
  collectgarbage()
  return built
end

---@param variant BuiltVariant
---@param index integer
---@return SourceTensor[]
local function outputs_on(variant, index)
  return errors.within(variant.name, variant.binary.run, variant.binary, variant.samples:get(index))
end

---@param variant BuiltVariant
---@param first BuiltVariant
---@return string? reason why their outputs cannot be compared
local function obstacle(variant, first)
  for index = 1, first.samples.count do
    if
      variant.samples.count ~= first.samples.count
      or variant.samples:hash(index) ~= first.samples:hash(index)
    then
      return "it takes other inputs"
    end
  end
  local ours, theirs = outputs_on(variant, 1), outputs_on(first, 1)
  local are_comparable = #ours == #theirs
    and list.all(list.range(1, #ours), function(place)
      local varying = list.join(
        variant.binary.outputs[place].dynamic_axes or {},
        first.binary.outputs[place].dynamic_axes or {}
      )
      return metrics.are_comparable(ours[place].shape, theirs[place].shape, varying)
    end)
  return not are_comparable and "its outputs have other shapes" or nil
end

---A description's gates are about the reference build, so only those of --gate count between variants.
---@param built BuiltVariant[]
---@param reports ComparedVariant[]
---@param settings Settings
local function compare_outputs(built, reports, settings)
  local first, chosen, cards = built[1], list.map(settings.gate, gates.parse), {}
  for place = 2, #built do
    reports[place].incomparable = obstacle(built[place], first)
    if not reports[place].incomparable then
      local card = scorecard.new(chosen, built[place].binary.outputs, built[place].settings)
      cards[#cards + 1] = { card = card, variant = built[place], report = reports[place] }
    end
  end
  for index = 1, first.samples.count do
    log.step(settings, ("running sample %d of %d"):format(index, first.samples.count))
    local expected = outputs_on(first, index)
    for _, entry in ipairs(cards) do
      entry.card:add(first.samples.found[index].name, outputs_on(entry.variant, index), expected)
    end
  end
  for _, entry in ipairs(cards) do
    entry.report.comparison = entry.card:result()
    entry.report.identical = list.all(entry.report.comparison.outputs, function(output)
      return output.worst.identical.value == 1
    end)
  end
end

---@param settings Settings
---@return AbResult
local function run(settings)
  local variants = vary.variants(settings)
  for _, variant in ipairs(variants) do
    log.step(settings, "resolving " .. variant.name)
    log.settings(variant.settings, variant.record)
  end
  local temp <close> = temp_folder.open()
  ---@type BuiltVariant[]
  local built = list.map(variants, function(variant)
    return errors.within(variant.name, build, variant, temp)
  end)
  local samples = built[1].samples
  if samples.has_expected then
    errors.notice("the variants are compared with each other; `ingot verify` uses the expected outputs")
  end
  local reports = list.map(built, function(variant)
    local label = variant.sample.label ~= "" and variant.sample.label or nil
    return { name = variant.name, values = variant.values, memory = variant.binary.memory, timed_at = label }
  end)
  compare_outputs(built, reports, settings)
  for index, timing in ipairs(race.run(built, settings)) do
    reports[index].time = timing
  end
  local passed = not list.find(reports, function(report)
    return report.comparison and not report.comparison.passed or report.incomparable and settings.gate[1]
  end)
  return {
    variants = reports,
    passed = passed,
    samples = samples.count,
    data = samples.origin,
    rounds = race.ROUNDS,
  }
end

---@param speedup Spread?
---@return string
local function show_speedup(speedup)
  if not speedup then
    return "-"
  end
  local is_noise = speedup.least <= 1 and speedup.most >= 1
  return ("%.2fx (%.2f to %.2f%s)"):format(
    speedup.median,
    speedup.least,
    speedup.most,
    is_noise and ", noise" or ""
  )
end

---@param variant ComparedVariant
---@return string[]
local function row_of(variant)
  local time, memory = variant.time, variant.memory
  return {
    variant.name .. (variant.timed_at and " at " .. errors.plain(variant.timed_at) or ""),
    ("%.4g (%.4g to %.4g)"):format(time.median_ms, table.unpack(time.spread_ms)),
    show_speedup(time.speedup),
    ("%d"):format(time.threads),
    wording.bytes(memory.weight_bytes),
    wording.bytes(memory.arena_bytes),
    wording.bytes(memory.scratch_bytes),
    variant.identical and "identical" or variant.comparison and "differ" or "-",
  }
end

---@param variant ComparedVariant
---@param result AbResult
---@return string text nothing if the table says it all
local function details_of(variant, result)
  local verdict, first = variant.comparison, result.variants[1].name
  if variant.incomparable then
    return ("\n%s cannot be compared with %s: %s.\n"):format(variant.name, first, variant.incomparable)
  elseif not verdict or variant.identical and not verdict.gates[1] then
    return ""
  end
  local rows = { { "output", table.unpack(metrics.NAMES) } }
  for _, output in ipairs(verdict.outputs) do
    rows[#rows + 1] = list.join(scorecard.output_row(output), { output.worst.max_abs.problem })
  end
  local judged = wording.columns(list.map(verdict.gates, scorecard.gate_row))
  return ("\n%s against %s, on the worst sample:\n%s%s"):format(
    variant.name,
    first,
    wording.columns(rows),
    judged
  )
end

---@param result AbResult
---@return string
local function describe(result)
  local heads = { "variant", "ms", "speed-up", "threads", "weights", "arena", "scratch", "outputs" }
  return ("The median and range of %d interleaved rounds, and the outputs on %s from %s:\n%s%s%s"):format(
    result.rounds,
    wording.count(result.samples, "sample"),
    result.data,
    wording.columns(list.join({ heads }, list.map(result.variants, row_of))),
    table.concat(list.map(result.variants, function(variant)
      return details_of(variant, result)
    end)),
    result.passed and "" or "\nFailed: not every variant passes the gates.\n"
  )
end

---@type Command
return {
  name = "ab",
  summary = "Build each value of a setting or a knob, and compare speed, memory and outputs.",
  examples = {
    "ingot ab net.onnx --vary precision=original --vary precision=mixed_float16",
    "ingot ab net.onnx --vary epilogue=0 --vary epilogue=1 --gate identical",
    "ingot ab model.json --data photographs --vary config=fp32 --vary config=fast --threads 2",
  },
  run = run,
  describe = describe,
}
