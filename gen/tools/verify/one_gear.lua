-- `verify --layers` measures one shape: of a model with gears, that of the worst sample.

local binary = require("tools.verify.binary")
local errors = require("base.errors")
local gears = require("read.gears")
local list = require("base.list")

---@param subject VerifiedSubject
---@param temp TempFolder
---@return VerifiedSubject subject with that gear's graph, samples and verdict
return function(subject, temp)
  local source, all, verdicts = subject.model.graph, subject.samples, subject.verdict.gates
  local worst = list.find(verdicts, function(verdict)
    return not verdict.passed
  end) or verdicts[1]
  local gear = all:get(list.find(list.range(1, all.count), function(index)
    return all:name(index) == worst.sample
  end) or 1).gear
  errors.notice(
    "--layers measures the samples of the sizes %s, which has the worst",
    source.gears[gear].label
  )
  local own, samples = gears.graph(source, source.gears[gear]), all:of_gear(assert(gear))
  local built = binary.build(temp, own, subject.settings)
  return list.changed(subject, {
    model = list.changed(subject.model, { graph = own }),
    samples = samples,
    binary = built,
    verdict = subject.reference:hold(built, samples, subject.gates),
  })
end
