-- The first steps of a command that compiles: from the settings to the graph that the passes get.

local compile = require("build.compile")
local errors = require("base.errors")
local image = require("source.image")
local importer = require("read.model")
local input_format = require("read.input_format")
local knobs = require("options.knobs")
local load_entries = require("read.entries")
local log = require("base.log")

local source = {}

---Errors have their file's name.
---@param settings Settings
---@return ImportedModel
function source.read(settings)
  log.step(settings, "reading the model")
  local load = settings.description and settings.description.entries and load_entries or importer.load
  local model, place = load(settings), errors.plain(settings.model)
  for _, each in ipairs(model.graph.entries or { model }) do
    errors.within(place, input_format.check, each.graph, settings.input_format)
    knobs.check_groups(each.settings or settings, model.node_names)
    if #model.problems == 0 then -- an image's size comes from the input's
      local within = each.name and place .. ": entry " .. each.name or place
      each.graph = errors.within(within, image.wrap, each.graph, each.settings or settings)
    end
  end
  return model
end

---Errors have the model's name.
---@param graph SourceGraph
---@param settings Settings
---@return Program with the default tilings
function source.compile(graph, settings)
  return errors.in_file(settings.model, compile.run, graph, settings)
end

---Refuses a model whose shapes are open, and says what else would stop its build.
---@param model ImportedModel
---@param settings Settings
function source.refuse_problems(model, settings)
  if #model.problems > 0 then
    source.compile(model.graph, settings)
  end
end

return source
