-- `ingot verify --layers`: measures every node, names the one to blame, and tries a fix.
local Tracer = require("tools.layers.tracer")
local binary = require("tools.verify.binary")
local compile = require("build.compile")
local diagnosis = require("tools.layers.diagnosis")
local emulation = require("tools.emulation")
local errors = require("base.errors")
local fix = require("tools.layers.fix")
local gears = require("read.gears")
local host = require("host")
local list = require("base.list")
local log = require("base.log")
local metrics = require("tools.verify.metrics")
local page = require("tools.layers.page")
local rows = require("tools.layers.rows")
local spelling = require("tools.tune.spelling")
local tally = require("tools.layers.tally")
local widening = require("tools.layers.widening")

local layers = { describe = require("tools.layers.text") }

---@class LayersFix
---@field customize_dtypes string[]
---@field passes boolean? absent where the gates held anyway

---@class LayersReport
---@field nodes LayerRow[]
---@field samples integer
---@field passed boolean the gates hold
---@field follows_build boolean the measured outputs had the build's bits on every sample
---@field imitates_int8 boolean? in float32, where a value near a tie may take the next level
---@field tolerance number the rel_l2 above which a node fails
---@field culprit { node: string, index: integer, kind: FaultKind }?
---@field fix LayersFix?
---@field page string

---NaNs may differ in their payloads.
---@param a SourceTensor
---@param b SourceTensor
---@return boolean
local function are_alike(a, b)
  local nans = metrics.range(a).nans
  return nans == metrics.range(b).nans and (nans > 0 or host.sha256(a.data) == host.sha256(b.data))
end

---@param subject VerifiedSubject
---@return integer gear of the worst sample, which is the one to measure: each has its own nodes
local function worst_gear(subject)
  local verdicts, all = subject.verdict.gates, subject.model.graph.gears
  local worst = list.find_by(verdicts, "passed", false) or verdicts[1]
  local gear = list.named(subject.samples.found, worst.sample).sizes.gear
  if all then
    errors.notice("--layers measures the samples of the sizes %s, which has the worst", all[gear].label)
  end
  return gear
end

---@param subject VerifiedSubject
---@param temp TempFolder
---@return Measurements
---@return boolean follows_build
local function measure(subject, temp)
  local settings, gear = subject.settings, worst_gear(subject)
  local samples, entry = subject.samples:of_gear(gear), assert(subject.binary.program).module.entries[gear]
  local graph = gears.graph(subject.model.graph, gears.of(subject.model.graph)[gear])
  local tracer, tallies, follows = Tracer.new(entry, subject.reference:settings()), {}, true
  log.step(settings, "building the model with probes")
  local observed = settings.precision.calibration and emulation.settings(settings) or settings
  local traced = binary.of_program(temp, errors.quietly(compile.run, graph, observed, tracer))
  for index = 1, samples.count do
    log.step(settings, ("measuring the nodes on sample %d of %d"):format(index, samples.count))
    local sample = samples:get(index)
    local outputs = traced:run(sample)
    tally.add(tallies, assert(outputs[#outputs].data):bytes())
    for place, built in ipairs(subject.binary:run(sample)) do
      follows = follows and are_alike(built, outputs[place])
    end
    collectgarbage() -- the collector does not see the size of the mapped files
  end
  traced:remove()
  return { entry = entry, tracer = tracer, tallies = tallies, samples = samples.count }, follows
end

---@param subject VerifiedSubject
---@param temp TempFolder
---@param lines string[]
---@return boolean whether a real build with those rules passes the gates
local function try_fix(subject, temp, lines)
  local precision = subject.settings.precision
  precision =
    list.changed(precision, { node_dtypes = list.join(spelling.rules(lines), precision.node_dtypes) })
  local settings = setmetatable({ precision = precision }, { __index = subject.settings })
  log.step(settings, "building the model with the fix")
  -- With --operator_dtypes, an operator may have no float32 form.
  local fixed, failure = errors.attempt(errors.quietly, binary.build, temp, subject.model.graph, settings)
  if failure and failure.status ~= 2 then
    error(failure, 0)
  end
  return fixed ~= nil and subject.reference:hold(fixed, subject.samples, subject.gates).passed
end

---@param subject VerifiedSubject
---@param temp TempFolder
---@param choose fun(attempt: Attempt): TracedLayer[]
---@return LayersFix? the least that passes, or else the least
local function find_fix(subject, temp, choose)
  if subject.verdict.passed then
    local lines = fix.lines(choose({ mends_all = true, reach = 0 }))
    return lines[1] and { customize_dtypes = lines }
  end
  local least, tried = nil, 0
  for _, attempt in ipairs(widening.ATTEMPTS) do
    local lines = fix.lines(choose(attempt))
    if #lines > tried then
      if try_fix(subject, temp, lines) then
        return { customize_dtypes = lines, passes = true }
      end
      least, tried = least or { customize_dtypes = lines, passes = false }, #lines
    end
  end
  return least
end

---@param subject VerifiedSubject
---@param temp TempFolder
---@return LayersReport
function layers.run(subject, temp)
  local path, passed = page.claim(subject.settings.folder, subject.settings.name), subject.verdict.passed
  local measured, follows_build = measure(subject, temp)
  local all = rows.make(subject.model.graph, assert(subject.binary.program), measured)
  local tolerance = diagnosis.tolerance(subject.gates, all)
  local faults = diagnosis.faults(all, tolerance, passed)
  local first = faults[1]
  local report = {
    nodes = list.field(all, "row"),
    samples = measured.samples,
    passed = passed,
    follows_build = follows_build,
    imitates_int8 = subject.settings.precision.calibration and true,
    tolerance = tolerance,
    culprit = first
      and { node = first.layer.row.name, index = list.index_of(all, first.layer) - 1, kind = first.kind },
    fix = find_fix(subject, temp, function(attempt)
      return widening.choose(all, faults, tolerance, attempt)
    end),
    page = path,
  }
  page.write(report, subject.settings.name)
  return report
end

return layers
