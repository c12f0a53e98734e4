-- `ingot verify`: builds a model, runs it on samples, and holds its outputs to gates.

local binary = require("tools.verify.binary")
local built_folder = require("tools.verify.built_folder")
local errors = require("base.errors")
local gates = require("options.gates")
local log = require("base.log")
local reference = require("tools.verify.reference")
local scorecard = require("tools.verify.scorecard")
local subjects = require("tools.verify.subject")
local temp_folder = require("build.temp_folder")

---@class VerifiedSubject: Subject
---@field binary Binary
---@field reference Reference
---@field gates Gate[]
---@field verdict Verdict

---@param settings Settings
local function check_flags(settings)
  local given = settings.request.given
  if settings.layers and settings.build then
    errors.input("--layers builds the model itself; in place of --build, give the flags of that build")
  elseif settings.layers and given.tiling then
    errors.input("--layers takes the default tilings, which give the same bits; drop --tiling")
  elseif given.folder and not settings.layers then
    errors.input("-o is where the page of --layers goes; add that flag, or keep a build with `ingot build`")
  end
end

---@param settings Settings
---@param record SettingsRecord
---@return Verdict result with the nodes under `layers`, if they were asked for
local function run(settings, record)
  check_flags(settings)
  local built
  if settings.build then
    built, settings, record = built_folder.open(settings, record)
  end
  local subject = subjects.open(settings, record, built) --[[@as VerifiedSubject]]
  local graph = subject.model.graph
  settings, subject.gates = subject.settings, gates.or_default(settings.gates)

  local temp <close> = temp_folder.open()
  if built then
    if settings.request.given.cc and subject.samples.has_expected then
      errors.input("--cc: with --build and expected outputs there is nothing to compile; drop the flag")
    end
    subject.binary = binary.found(temp, built, graph, settings)
  else
    log.step(settings, "building the model")
    subject.binary = binary.build_tiled(temp, graph, settings)
  end
  subject.reference = reference.open(temp, graph, settings)
  subject.verdict = subject.reference:hold(subject.binary, subject.samples, subject.gates)
  local result = subject.verdict --[[@as table]]
  if settings.layers then
    result.layers = require("tools.layers").run(subject, temp)
  end
  return result
end

---@type Command
return {
  name = "verify",
  summary = "Build a model, run it on samples, and hold its outputs to accuracy gates.",
  examples = {
    'ingot verify net.onnx --data samples --precision float16 --gate "cosine>=0.999"',
    "ingot verify net.onnx --data samples --precision float16 --layers -o report",
    "ingot verify model.json --data photographs --build build-out/net/fast",
    "ingot verify net.onnx --target generic --cc aarch64-linux-gnu-gcc --static --runner qemu-aarch64",
  },
  run = run,
  describe = function(result)
    return (result.layers and require("tools.layers").describe(result.layers) .. "\n" or "")
      .. scorecard.describe(result)
  end,
}
