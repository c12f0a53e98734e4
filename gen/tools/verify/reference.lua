-- What a build's outputs are held to: a sample's expected outputs, or else those of the reference build.

local binary = require("tools.verify.binary")
local dtypes = require("ir.dtypes")
local errors = require("base.errors")
local list = require("base.list")
local log = require("base.log")
local metrics = require("tools.verify.metrics")
local scorecard = require("tools.verify.scorecard")
local temp_folder = require("build.temp_folder")
local tensor_files = require("read.tensor_files")
local variants = require("options.variants")
local wording = require("base.wording")

local reference = {}

---@class Reference
---@field private temp TempFolder
---@field private graph SourceGraph
---@field private users Settings
---@field private binary Binary?
---@field private kept table<string, string[]>? the files of each sample's outputs
---@field private kept_count integer
local Reference = {}
Reference.__index = Reference

---Compiles nothing until a sample lacks expected outputs.
---@param temp TempFolder
---@param graph SourceGraph
---@param settings Settings the user's
---@param keeps boolean? whether outputs stay on disk, for samples that are run many times
---@return Reference
function reference.open(temp, graph, settings, keeps)
  local fields = { temp = temp, graph = graph, users = settings, kept = keeps and {} or nil, kept_count = 0 }
  return setmetatable(fields, Reference)
end

---@return Settings
function Reference:settings()
  return variants.reference(self.users)
end

---@private
---@param sample Sample
---@return SourceTensor[]
function Reference:run(sample)
  if not self.binary then
    log.step(self.users, "building the reference")
    self.binary = errors.quietly(binary.build, self.temp, self.graph, self:settings())
  end
  return self.binary:run(sample)
end

---@param sample Sample
---@return SourceTensor[]
function Reference:outputs(sample)
  if sample.expected or not self.kept then
    return sample.expected or self:run(sample)
  end
  self.kept[sample.name] = self.kept[sample.name]
    or list.map(self:run(sample), function(tensor)
      self.kept_count = self.kept_count + 1
      local path = ("%s/reference-%d.npy"):format(self.temp.root, self.kept_count)
      temp_folder.check_written("a tensor", tensor_files.write(path, tensor))
      return path
    end)
  return list.collect(self.kept[sample.name], tensor_files.read)
end

---An axis that varies is for the gates to judge. Any other mismatch means the wrong file.
---@param sample Sample
---@param actual SourceTensor[]
---@param outputs PortSummary[]
local function check_expected(sample, actual, outputs)
  for index, tensor in ipairs(sample.expected or {}) do
    local output = list.changed(outputs[index], { shape = actual[index].shape })
    local fits = metrics.are_comparable(tensor.shape, output.shape, output.dynamic_axes or {})
      and (dtypes[tensor.dtype].kind == "float") == (dtypes[actual[index].dtype].kind == "float")
    if not fits then
      errors.input(
        "%s: the file holds %s %s, but output %s is %s %s; save that output, or remove the expected outputs",
        errors.plain(sample.expected_files[index]),
        tensor.dtype,
        wording.shape(tensor.shape),
        errors.quote(output.name),
        output.dtype,
        wording.shape(output.shape)
      )
    end
  end
end

---@param candidate Binary
---@param samples Samples
---@param gates Gate[]
---@return Verdict
function Reference:hold(candidate, samples, gates)
  local card = scorecard.new(gates, candidate.outputs, self.users)
  for index = 1, samples.count do
    local sample = samples:get(index)
    log.step(self.users, ("running sample %d of %d"):format(index, samples.count))
    -- First, so that a cross build without --runner is told so before its compiler gets the reference.
    local actual = candidate:run(sample)
    check_expected(sample, actual, candidate.outputs)
    card:add(sample.name, actual, self:outputs(sample))
  end
  local verdict = card:result()
  verdict.reference = samples.has_expected and "their expected outputs" or "the unfused float32 build"
  verdict.data = samples.origin
  return verdict
end

return reference
