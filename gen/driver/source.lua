-- The first steps of a command that compiles: from the settings to the graph that the passes get.

local errors = require("errors")
local image = require("image")
local importer = require("import.model")
local input_format = require("driver.input_format")
local knobs = require("knobs")
local log = require("log")
local pipeline = require("passes.pipeline")

local source = {}

---Errors have their file's name.
---@param settings Settings
---@return ImportedModel
function source.read(settings)
  log.step(settings, "reading the model")
  local model, place = importer.load(settings), errors.plain(settings.model)
  errors.within(place, input_format.check, model.graph, settings.input_format)
  knobs.check_groups(settings, model.uncut)
  if #model.problems == 0 then -- an image's size comes from the input's
    model.graph = errors.within(place, image.wrap, model.graph, settings)
  end
  return model
end

---Refuses a model whose shapes are open, and says what else would stop its build.
---@param model ImportedModel
---@param settings Settings
function source.refuse_problems(model, settings)
  if #model.problems > 0 then
    errors.within(errors.plain(settings.model), pipeline.run, model.graph, settings)
  end
end

return source
