-- `ingot tune`: finds the narrowest precision plan that passes the gates, and writes it as ATC's files.

local errors = require("base.errors")
local folder = require("build.folder")
local gates = require("options.gates")
local list = require("base.list")
local plan_files = require("tools.tune.plan_files")
local read_held_out = require("tools.tune.held_out")
local report = require("tools.tune.report")
local subjects = require("tools.verify.subject")
local tune = require("tools.tune")
local variants = require("options.variants")

---The plan takes the place of the user's mode, lists and rules. Without --to, that mode gives the type.
---@param settings Settings
---@return Settings
---@return SettingsRecord
local function without_plan(settings)
  local mode = settings.precision.mode
  local implied = mode:match("bfloat16") or mode:match("hifloat8") or mode:match("int8") or "float16"
  local dtype = settings.request.given.to and settings.to or implied
  local keeps_calibration = dtype == "int8" and settings.request.given.calibration
  local replaced = list.join(
    { mode ~= "original" and mode ~= "mixed_" .. dtype and "the mode " .. mode or nil },
    { settings.precision.list_edits[1] and "the edits of --precision_lists" },
    { settings.precision.node_dtypes[1] and "the rules of --node_dtypes" },
    { settings.precision.calibration and not keeps_calibration and "the ranges of --calibration" or nil }
  )
  if replaced[1] then
    errors.warning(
      "the plan replaces %s; to keep nodes wide, use --keep_dtype",
      table.concat(replaced, " and ")
    )
  end
  return errors.quietly(variants.derive, settings, {
    to = { dtype },
    precision = { "original" },
    precision_lists = false,
    node_dtypes = false,
    calibration = keeps_calibration or false,
  })
end

---@param settings Settings
---@return TuneResult
local function run(settings)
  if settings.data and not settings.held_out then
    errors.input(
      "a plan must be confirmed on samples that the search has not seen; name them with --held_out DIR"
    )
  end
  folder.check(settings.folder)
  local own, record = without_plan(settings)
  plan_files.check(own)
  local subject = subjects.open(own, record)
  local held_out = read_held_out(subject)
  return tune.run(subject, held_out, gates.or_default(settings.gates))
end

---@type Command
return {
  name = "tune",
  summary = "Find the narrowest precision plan that passes the accuracy gates.",
  examples = {
    'ingot tune net.onnx --data samples --held_out others --gate "cosine>=0.999" -o tuned',
    'ingot tune net.onnx --data samples --held_out others --to hifloat8 --gate "cosine>=0.99"',
    'ingot tune net.onnx --data samples --held_out others --to int8 --gate "cosine>=0.99" -o plan',
  },
  run = run,
  describe = report.describe,
}
