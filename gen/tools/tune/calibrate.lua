-- Makes the text of calibration.json from samples. It has the same bytes on every machine, because the
-- program's sums have, and because the samples are added up in the order of their contents.

local FORMAT = require("options.calibration").FORMAT
local Survey = require("tools.tune.survey")
local binary = require("tools.verify.binary")
local compile = require("build.compile")
local emulation = require("tools.emulation")
local errors = require("base.errors")
local fingerprint = require("source.fingerprint")
local json = require("base.json")
local list = require("base.list")
local log = require("base.log")
local tally = require("tools.layers.tally")

---@alias ChannelTotals { sums: number[], squares: number[], lowest: number[], highest: number[] }

local FILE = [[
{
  "format": %d,
  "graph": "%s",
  "ranges": {%s
  },
  "means": {%s
  },
  "gains": {%s
  }
}
]]

-- A mean within this many standard errors of 0 may be an accident, and correcting for that does harm.
local STANDARD_ERRORS = 3
-- A channel is an outlier if it reaches further than this share of them.
local ORDINARY_SHARE, LARGEST_GAIN = 0.9, 16
-- How much further the furthest must reach. Few values of a channel say little of the next ones.
local LEAST_EXCESS, LEAST_EXCESS_OF_FEW, FEW = 2, 8, 512

---@param totals ChannelTotals
---@param measured SurveyedTensor
---@param bytes string one sample's figures of the channels
---@return boolean whether they are finite
local function add_channels(totals, measured, bytes)
  for channel = 1, measured.channels do
    local function figure(first)
      return (string.unpack("<d", bytes, 8 * (first + channel) - 7))
    end
    local sum = (totals.sums[channel] or 0) + figure(measured.sums)
    if sum - sum ~= 0 then
      return false
    end
    totals.sums[channel] = sum
    totals.squares[channel] = (totals.squares[channel] or 0) + figure(measured.squares)
    if measured.lowest then
      totals.lowest[channel] = math.min(totals.lowest[channel] or 0, figure(measured.lowest))
      totals.highest[channel] = math.max(totals.highest[channel] or 0, figure(measured.highest))
    end
  end
  return true
end

---@param subject Subject
---@param survey Survey
---@param surveying Binary
---@return Tally[]
---@return table<SurveyedTensor, ChannelTotals>
local function measure(subject, survey, surveying)
  local samples, tallies, totals = subject.samples, {}, {}
  local order = list.range(1, samples.count)
  local hashes = not samples.are_frames
    and list.map(order, function(index)
      return samples:hash(index)
    end)
  for turn, index in
    ipairs(hashes and list.sorted(order, function(index)
      return hashes[index]
    end) or order)
  do
    log.step(subject.settings, ("calibrating on sample %d of %d"):format(turn, samples.count))
    local sample = samples:get(index)
    local outputs = surveying:run(sample)
    local bytes = assert(outputs[#outputs].data):bytes()
    tally.add(tallies, assert(outputs[#outputs - 1].data):bytes())
    for _, measured in ipairs(survey.tensors) do
      totals[measured] = totals[measured] or { sums = {}, squares = {}, lowest = {}, highest = {} }
      if measured.channels and not add_channels(totals[measured], measured, bytes) then
        local boundless = "%s: with this sample, tensor %q has values that are not finite; "
          .. "mend the sample, or leave it out"
        errors.input(boundless, errors.plain(sample.name), measured.name)
      end
    end
    collectgarbage() -- the collector does not see the size of the mapped files
  end
  return tallies, totals
end

---Moves half of each outlier's excess, as a ratio, into the weights. Moving more, or levelling the ordinary
---channels too, costs the weights more than it gives the inputs.
---@param totals ChannelTotals
---@param values number how many each channel has had
---@return number[]? gains as the file has them
local function gains_of(totals, values)
  local peaks = list.map(totals.highest, function(highest, channel)
    return math.max(highest, -totals.lowest[channel])
  end)
  local sorted = list.slice(peaks)
  table.sort(sorted)
  local peak, ordinary = sorted[#sorted], sorted[1 + math.floor(ORDINARY_SHARE * (#sorted - 1))]
  if not peak or peak <= ordinary * (values < FEW and LEAST_EXCESS_OF_FEW or LEAST_EXCESS) then
    return nil
  end
  return list.map(peaks, function(own)
    return tonumber(("%.3g"):format(math.min(math.sqrt(peak / math.max(own, ordinary)), LARGEST_GAIN)))
  end)
end

---@param totals ChannelTotals
---@param values number how many each channel has had
---@return string[]? means unless all are 0
local function means_of(totals, values)
  local texts = list.map(totals.sums, function(sum, channel)
    local mean = sum / values
    local variance = totals.squares[channel] / values - mean * mean
    return mean * mean * (values - 1) > STANDARD_ERRORS ^ 2 * math.max(variance, 0) and ("%.4g"):format(mean)
      or "0"
  end)
  return list.without(texts, { "0" })[1] and texts
end

---@param value number
---@return string the fewest digits that give the same float32
local function float_text(value)
  local bits = string.pack("f", value + 0.0)
  return list.find(
    list.map(list.range(6, 9), function(digits)
      return ("%." .. digits .. "g"):format(string.unpack("f", bits))
    end),
    function(text)
      local number = assert(tonumber(text))
      return math.abs(number) <= 0x1.fffffep127 and string.pack("f", number) == bits
    end
  ) or ("%.17g"):format(value)
end

---@param name string
---@param texts string[]
---@return string
local function entry(name, texts)
  return ("\n    %s: [%s]"):format(json.line({ name }):sub(2, -2), table.concat(texts, ", "))
end

---@param subject Subject
---@param graph SourceGraph with sizes that take in every sample
---@param temp TempFolder
---@return string
return function(subject, graph, temp)
  local survey, settings = Survey.new(), subject.settings
  log.step(settings, "building the model with probes")
  local program =
    errors.quietly(errors.in_file, settings.model, compile.run, graph, emulation.settings(settings), survey)
  local surveying = binary.of_program(temp, program)
  local tallies, totals = measure(subject, survey, surveying)
  surveying:remove()
  if
    survey.inputs[1]
    and list.all(survey.inputs, function(row)
      return tallies[row].lowest == 0 and tallies[row].highest == 0
    end)
  then
    errors.input(
      "%s: every sample is all zeros, which gives no ranges; calibrate on real inputs",
      subject.samples.origin
    )
  end
  local ranges, means, gains = {}, {}, {}
  for _, measured in ipairs(survey.tensors) do
    local seen, own = tallies[measured.row], totals[measured]
    local lowest, highest, values = seen.lowest, seen.highest, seen.counts.count / (measured.channels or 1)
    local factors = gains_of(own, values)
    for channel, gain in ipairs(factors or {}) do
      lowest, highest =
        math.min(lowest, own.lowest[channel] * gain), math.max(highest, own.highest[channel] * gain)
    end
    ranges[#ranges + 1] =
      entry(measured.name, lowest <= highest and list.map({ lowest, highest }, float_text) or { 0, 0 })
    gains[#gains + 1] = factors and entry(measured.name, list.map(factors, float_text))
    local centres = means_of(own, values)
    means[#means + 1] = centres and entry(measured.name, centres)
  end
  return FILE:format(
    FORMAT,
    fingerprint(graph, true),
    table.concat(ranges, ","),
    table.concat(means, ","),
    table.concat(gains, ",")
  )
end
