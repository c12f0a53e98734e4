-- Tries plans on the samples of the search. A plan must pass with a margin, since other samples have the last
-- word.

local Builder = require("ir.builder")
local E = require("ir.expr")
local constants = require("ir.constants")
local dtypes = require("ir.dtypes")
local list = require("base.list")
local metrics = require("tools.verify.metrics")
local scorecard = require("tools.verify.scorecard")

---@class Trials
---@field count integer of the plans that were run
---@field share number of each gate's room that the worst sample may use
---@field private limit number that share, or less where the samples differ widely
---@field private switched SwitchedBinary
---@field private subject Subject
---@field private reference Reference
---@field private gates Gate[]
---@field private floors number[] the load on each gate when nothing is narrow
---@field private order integer[] the samples, with the likeliest to fail first
local Trials = {}
Trials.__index = Trials

local SHARE, DEVIATIONS = 0.8, 4
local PROBED_SAMPLES, PROBED_FRAMES = 2, 16

---@param gate Gate
---@param judged GateVerdict
---@return number load which grows in proportion to a small error, and is 1 at the gate's bound
local function load_on(gate, judged)
  if not judged.passed then
    return math.huge
  end
  local value, bound = judged.value, gate.bound or 1
  if gate.relation ~= "<" and gate.relation ~= "<=" then
    value, bound = 1 - value, 1 - bound
  end
  local load = value > 0 and value / bound or 0
  return gate.metric == "cosine" and math.sqrt(load) or load
end

---@param switched SwitchedBinary
---@param subject Subject
---@param reference Reference
---@param gates Gate[]
---@param wide Verdict a pass, with nothing narrow
---@return Trials
function Trials.new(switched, subject, reference, gates, wide)
  return setmetatable({
    count = 0,
    share = SHARE,
    limit = SHARE,
    switched = switched,
    subject = subject,
    reference = reference,
    gates = gates,
    floors = list.map(gates, function(gate, index)
      return load_on(gate, wide.gates[index])
    end),
    order = list.range(1, subject.samples.count),
  }, Trials)
end

---Forgets how widely the samples differed, which depends on what is being narrowed.
function Trials:start_round()
  self.limit = self.share
end

---@param actual SourceTensor
---@param expected SourceTensor
---@return SourceTensor with twice its error
local function doubled(actual, expected)
  if dtypes[actual.dtype].kind ~= "float" or not list.equal(actual.shape, expected.shape) then
    return actual
  end
  local ours, theirs = table.unpack(list.map({ actual, expected }, function(each)
    return E.cast(constants.new("output", each.dtype, { list.product(each.shape) }, each.data), "float32")
  end))
  return {
    dtype = "float32",
    shape = actual.shape,
    data = Builder.new():map(ours + (ours - theirs)).tensor.data,
  }
end

---@private
---@param actual SourceTensor[]
---@param expected SourceTensor[]
---@return GateVerdict[]
function Trials:judge(actual, expected)
  local card = scorecard.new(self.gates, self.switched.binary.outputs, self.subject.settings)
  card:add("", actual, expected)
  return card:result().gates
end

---@private
---@param index integer of a sample
---@return number share of the room that it uses, under the tightest gate
function Trials:share_used(index)
  local sample = self.subject.samples:get(index)
  local actual, expected, most = self.switched.binary:try(sample), self.reference:outputs(sample), 0
  if not actual then
    return math.huge
  end
  for place, judged in ipairs(self:judge(actual, expected)) do
    local gate, floor = self.gates[place], self.floors[place]
    local load = load_on(gate, judged)
    -- A choice gives no sign before it changes, so its margin is to survive a larger error.
    if gate.metric == "argmax_agreement" and load == 0 then
      local stressed = list.map(actual, function(output, at)
        return doubled(output, expected[at])
      end)
      load = self:judge(stressed, expected)[place].passed and 0 or math.huge
    end
    most = math.max(most, load > floor and (load - floor) / (1 - floor) or 0)
  end
  return most
end

---@param values number[]
---@return number which few other values of their kind will exceed
local function likely_most(values)
  local sum, squares = 0, 0
  for _, value in ipairs(values) do
    sum, squares = sum + value, squares + value * value
  end
  -- A few values tell little of their spread.
  local mean, deviations = sum / #values, DEVIATIONS * (1 + 2 / #values)
  return mean + deviations * math.sqrt(math.max(squares / #values - mean * mean, 0))
end

---@param plan TunePlan
---@return boolean
function Trials:passes(plan)
  self.count = self.count + 1
  self.switched:set(plan)
  local used, are_frames = {}, self.subject.samples.are_frames
  for _, index in ipairs(are_frames and list.range(1, #self.order) or self.order) do
    used[index] = self:share_used(index)
    if used[index] > self.limit then
      table.insert(self.order, 1, table.remove(self.order, list.index_of(self.order, index)))
      return false
    end
  end
  self.order = list.sorted(self.order, function(index)
    return -used[index], index
  end)
  local likely = likely_most(used) * SHARE / self.share
  if likely > 1 then -- so that the next such plan fails at its first sample
    self.limit = used[self.order[1]] / likely
  end
  return likely <= 1
end

---@param base TunePlan
---@return fun(plan: TunePlan): number the squared distance from the base's outputs, on the hardest samples
function Trials:distance_from(base)
  local probed = self.subject.samples.are_frames and list.range(1, math.min(PROBED_FRAMES, #self.order))
    or list.slice(self.order, 1, math.min(PROBED_SAMPLES, #self.order))
  local samples = list.map(probed, function(index)
    return self.subject.samples:get(index)
  end)
  local binary = self.switched.binary
  self.switched:set(base)
  local origins = list.map(samples, function(sample)
    return binary:run(sample)
  end)
  return function(plan)
    self.count = self.count + 1
    self.switched:set(plan)
    local sum = 0
    for index, sample in ipairs(samples) do
      local outputs = binary:try(sample)
      if not outputs then
        return math.huge
      end
      for place, origin in ipairs(origins[index]) do
        sum = sum + metrics.measure(outputs[place], origin).rel_l2 ^ 2
      end
    end
    return sum == sum and sum or math.huge
  end
end

return Trials
