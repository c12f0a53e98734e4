-- What verify, tune and ab start from: a model with no open size, and the samples for it.

local S = require("ir.size")
local built_folder = require("tools.verify.built_folder")
local errors = require("base.errors")
local frame_folder = require("tools.verify.frame_folder")
local list = require("base.list")
local paths = require("base.paths")
local samples = require("tools.verify.samples")
local shapes = require("read.shapes")
local source = require("build.source")
local states = require("read.states")
local tensor_files = require("read.tensor_files")
local variants = require("options.variants")
local wording = require("base.wording")

local subject = {}

---@class Subject
---@field settings Settings with the shapes that the samples gave to open dimensions
---@field record SettingsRecord
---@field model ImportedModel
---@field samples Samples

local PROVES_LITTLE = "without --data the inputs are seeded noise, which proves little: "
  .. "real inputs have other ranges, and may overflow or lose accuracy where noise does not"

---@param input UnsizedInput
---@param seen integer[][] its shapes in the samples
---@return string[] sizes as --input_shape takes them: a range where the samples differ along an open axis
local function spanning_shape(input, seen)
  local declared = input.shape and #input.shape == #seen[1] and input.shape or {}
  return list.map(seen[1], function(low, axis)
    local high, size = low, declared[axis]
    for _, shape in ipairs(seen) do
      low, high = math.min(low, shape[axis] or low), math.max(high, shape[axis] or high)
    end
    local is_chosen = size and type(size) ~= "string" and not input.is_default[axis]
    return shapes.typed(is_chosen and size or low < high and S.symbol("", low, high) or low)
  end)
end

---@param graph SourceGraph
---@param settings Settings
---@return string[] entries of --input_shape, for the inputs whose sizes the samples choose
local function sampled_shapes(graph, settings)
  local found, visible = {}, list.names(states.visible(graph.inputs))
  for _, folder in ipairs(graph.sizing.unsized[1] and { settings.data, settings.held_out } or {}) do
    list.extend(found, errors.quietly(frame_folder.find, folder, graph, settings))
  end
  return list.collect(graph.sizing.unsized, function(input)
    local seen = list.collect(found, function(sample)
      local path = sample.inputs[list.index_of(visible, input.name)]
      return path and paths.extension(path) ~= "bin" and errors.in_file(path, tensor_files.read, path).shape
        or nil
    end)
    local shape = seen[1] and spanning_shape(input, seen)
    local is_new = shape
      and (
        input.is_open
        or #shape == #input.shape and not list.equal(shape, list.map(assert(input.shape), shapes.typed))
      )
    return is_new and wording.spelled(input.name, ";") .. ":" .. table.concat(assert(shape), ",") or nil
  end)
end

---@param settings Settings
---@param record SettingsRecord
---@return Subject subject without samples
local function read_model(settings, record)
  return { settings = settings, record = record, model = source.read(settings) }
end

---@param settings Settings
---@param record SettingsRecord
---@return Subject subject without samples, whose open dimensions are theirs
local function read_fitted_model(settings, record)
  local remarks, opened = errors.holding_remarks(read_model, settings, record)
  local entries = sampled_shapes(opened.model.graph, settings)
  if entries[1] then
    local given = settings.request.given.input_shape --[[@as table?]]
    local fitted, failure =
      errors.attempt(read_model, variants.derive(settings, { input_shape = list.join(given or {}, entries) }))
    if not fitted then
      errors.input("%s: the samples' shapes do not suit the model\n%s", errors.plain(settings.data), failure)
    end
    errors.notice("the samples give the shapes: --input_shape %q", table.concat(entries, ";"))
    return fitted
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
