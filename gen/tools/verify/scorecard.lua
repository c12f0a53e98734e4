-- Keeps each output's worst sample under each metric, and judges the gates on those.

local errors = require("base.errors")
local gates = require("options.gates")
local list = require("base.list")
local metrics = require("tools.verify.metrics")
local wording = require("base.wording")

local scorecard = {}

---@alias Worst {value: number, sample: string, problem: string?}
---@alias OutputScore {name: string, worst: table<string, Worst>}

---@class GateVerdict
---@field gate string
---@field metric string
---@field passed boolean
---@field value number the worst of all outputs and samples
---@field output string
---@field sample string
---@field problem string?

---@class Verdict
---@field passed boolean
---@field samples integer
---@field gates GateVerdict[]
---@field outputs OutputScore[]
---@field reference string? what the outputs were compared with
---@field data string? where the samples came from

---@class Scorecard
---@field private gates Gate[]
---@field private readings Reading[]
---@field private outputs OutputScore[]
---@field private samples integer
local Scorecard = {}
Scorecard.__index = Scorecard

---@param chosen Gate[]
---@param outputs {name: string, dtype: string}[]
---@param settings Settings
---@return Scorecard
function scorecard.new(chosen, outputs, settings)
  return setmetatable({
    gates = chosen,
    readings = list.map(outputs, function(output)
      return metrics.reading(output, settings)
    end),
    outputs = list.map(outputs, function(output)
      return { name = output.name, worst = {} }
    end),
    samples = 0,
  }, Scorecard)
end

---@param sample string its name
---@param actual SourceTensor[]
---@param expected SourceTensor[]
function Scorecard:add(sample, actual, expected)
  self.samples = self.samples + 1
  for index, output in ipairs(self.outputs) do
    local measures = metrics.measure(actual[index], expected[index], self.readings[index])
    for _, metric in ipairs(metrics.NAMES) do
      local value, so_far = measures[metric], output.worst[metric]
      if value and (not so_far or metrics.is_worse(metric, value, so_far.value)) then
        output.worst[metric] = { value = value, sample = sample, problem = measures.problem }
      end
    end
  end
end

---@param gate Gate
---@param outputs OutputScore[]
---@return GateVerdict
local function judge(gate, outputs)
  local worst, name
  for _, output in ipairs(outputs) do
    local own = output.worst[gate.metric]
    if own and (not worst or metrics.is_worse(gate.metric, own.value, worst.value)) then
      worst, name = own, output.name
    end
  end
  if not worst then
    errors.input(
      "the gate %s needs an output with several classes along an axis; use another gate",
      gate.text
    )
  end
  return {
    gate = gate.text,
    metric = gate.metric,
    passed = gates.passes(gate, worst.value),
    value = worst.value,
    output = name,
    sample = worst.sample,
    problem = worst.problem,
  }
end

---@return Verdict verdict on the samples so far, of which there must be one
function Scorecard:result()
  local verdict = { passed = true, samples = self.samples, gates = {}, outputs = self.outputs }
  for index, gate in ipairs(self.gates) do
    verdict.gates[index] = judge(gate, self.outputs)
    verdict.passed = verdict.passed and verdict.gates[index].passed
  end
  return verdict
end

---@param judged GateVerdict
---@return string[] cells
function scorecard.gate_row(judged)
  local place = ("output %s, %s"):format(errors.quote(judged.output), errors.plain(judged.sample))
  return {
    judged.passed and "pass" or "FAIL",
    judged.gate,
    metrics.show(judged.metric, judged.value),
    judged.problem and place .. ": " .. judged.problem or place,
  }
end

---@param output OutputScore
---@return string[] cells its name, and its worst value of each metric
function scorecard.output_row(output)
  return list.join(
    { errors.plain(output.name) },
    list.map(metrics.NAMES, function(metric)
      return output.worst[metric] and metrics.show(metric, output.worst[metric].value) or "-"
    end)
  )
end

---@param verdict Verdict
---@return string
function scorecard.describe(verdict)
  local failed = list.filter_by(verdict.gates, "passed", false)
  local rows =
    list.join({ { "output", table.unpack(metrics.NAMES) } }, list.map(verdict.outputs, scorecard.output_row))
  return ("The worst of %s%s%s:\n%s\n%s\n%s\n"):format(
    wording.count(verdict.samples, "sample"),
    verdict.data and " from " .. verdict.data or "",
    verdict.reference and ", against " .. verdict.reference or "",
    wording.columns(rows),
    wording.columns(list.map(verdict.gates, scorecard.gate_row)),
    verdict.passed and "Passed."
      or ("Failed %d of %s."):format(#failed, wording.count(#verdict.gates, "gate"))
  )
end

return scorecard
