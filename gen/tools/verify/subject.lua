-- What verify, tune and ab start from: a model with fixed shapes, and the samples for it.

local built_folder = require("tools.verify.built_folder")
local errors = require("base.errors")
local frame_folder = require("tools.verify.frame_folder")
local list = require("base.list")
local paths = require("base.paths")
local samples = require("tools.verify.samples")
local source = require("build.source")
local states = require("read.states")
local tensor_files = require("read.tensor_files")
local variants = require("options.variants")

local subject = {}

---@class Subject
---@field settings Settings with the shapes that the samples gave to open dimensions
---@field record SettingsRecord
---@field model ImportedModel
---@field samples Samples

local PROVES_LITTLE = "without --data the inputs are seeded noise, which proves little: "
  .. "real inputs have other ranges, and may overflow or lose accuracy where noise does not"

---@param graph SourceGraph
---@param settings Settings
---@return string[] shapes as --input_shape takes them, for the inputs where the first sample's is another
local function other_shapes(graph, settings)
  local first, shapes = errors.quietly(frame_folder.find, settings.data, graph, settings)[1], {}
  for index, input in ipairs(states.visible(graph.inputs)) do
    local path = first.inputs[index]
    if not list.named(settings.input_shape, input.name) and paths.extension(path) ~= "bin" then
      local shape = errors.in_file(path, tensor_files.read, path).shape
      local is_same = input.shape and list.equal(shape, input.shape)
      shapes[#shapes + 1] = not is_same and input.name .. ":" .. table.concat(shape, ",") or nil
    end
  end
  return shapes
end

---@param settings Settings
---@param record SettingsRecord
---@return Subject subject without samples
local function read_model(settings, record)
  return { settings = settings, record = record, model = source.read(settings) }
end

---@param settings Settings
---@param record SettingsRecord
---@return Subject subject without samples, whose open dimensions the first sample has fixed
local function read_fitted_model(settings, record)
  local remarks, opened = errors.holding_remarks(read_model, settings, record)
  local shapes = other_shapes(opened.model.graph, settings)
  if shapes[1] then
    local changes = {
      input_shape = list.join(settings.request.given.input_shape --[[@as table?]] or {}, shapes),
    }
    local fitted, failure = errors.attempt(read_model, variants.derive(settings, changes))
    if fitted then
      errors.notice("the samples give the shapes: --input_shape %s", errors.quote(table.concat(shapes, ";")))
      return fitted
    elseif opened.model.problems[1] then
      errors.input(
        "%s: the first sample's shapes do not suit the model\n%s",
        errors.plain(settings.data),
        failure
      )
    end
    -- The shapes are fixed, and reading the samples will name the file that has another.
  end
  for _, remark in ipairs(remarks) do
    errors.remark(remark)
  end
  return opened
end

---@param settings Settings
---@param record SettingsRecord
---@param built BuiltFolder? which must be of this model
---@return Subject
function subject.open(settings, record, built)
  local takes_shapes = settings.data and not (settings.image or settings.build or settings.gears)
  local opened = (takes_shapes and read_fitted_model or read_model)(settings, record)
  source.refuse_problems(opened.model, settings)
  if built then
    built_folder.check_model(built, opened.model)
  end
  if settings.data then
    opened.samples = samples.read(settings.data, opened.model.graph, opened.settings)
  else
    errors.warning("%s", PROVES_LITTLE)
    opened.samples = samples.seeded(opened.model.graph, opened.settings, 0)
  end
  return opened
end

return subject
