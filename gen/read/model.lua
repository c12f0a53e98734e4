-- Loads the model that the settings name: an ONNX or TFLite file, or a description's graph and weights.

local attention_marks = require("read.attention_marks")
local attention_order = require("read.attention_order")
local cut = require("read.cut")
local errors = require("base.errors")
local expand = require("read.description.expand")
local external = require("read.onnx.external")
local groups = require("options.description.groups")
local inputs = require("read.inputs")
local labels = require("read.labels")
local last_rows = require("read.last_rows")
local list = require("base.list")
local onnx = require("read.onnx")
local order = require("read.order")
local seeded = require("read.description.seeded")
local source_graph = require("ir.source")
local states = require("read.states")
local syntax = require("read.description.syntax")
local tflite = require("read.tflite")
local weights = require("read.weights")

local model = {}

---@class ReadGraph a graph as its file has it
---@field path string
---@field graph SourceGraph
---@field defaulted SourceValue[] the inputs that an initializer makes constant
---@field calls table<string, string[]> the outputs of each function call or use of a block
---@field states StatePair[]? a TFLite file's variables
---@field is_optimised boolean? ONNX Runtime has saved it
---@field file {file: string, sha256: string}
---@field external ExternalData
---@field wanted WantedWeight[]? of a written-out graph
---@field reads table<SourceNode, Read[]>
---@field node_names string[]

---@class ImportedModel
---@field graph SourceGraph fit to compile only if there are no problems
---@field node_names string[] in subgraphs too, and with those that --cut_at dropped
---@field problems string[] the inputs whose shapes are still open
---@field file {file: string, sha256: string} that holds the graph
---@field description {file: string, sha256: string}?
---@field weights {file: string, sha256: string}?
---@field external ExternalData
---@field frozen_files {input: string, file: string, sha256: string}[]
---@field entries table[]? the files of each, as a manifest lists them

---@param settings Settings of a description
---@return { graph: JsonValue, weights: JsonValue? } the part of it that has the model
local function described(settings)
  local description = assert(settings.description)
  return list.named(description.entries or {}, settings.entry) or description.members
end

---@param settings Settings
---@return ReadGraph
local function read_graph(settings)
  local description, path = settings.description, settings.graph or settings.model
  if description and not settings.graph then
    local file, value = description.file, described(settings).graph
    if value.kind ~= "string" then
      local graph, wanted, calls = expand(file, syntax.read(value))
      return {
        path = path,
        graph = graph,
        defaulted = {},
        calls = calls,
        file = description.source,
        external = external.beside(path),
        wanted = wanted,
      }
    end
    path = description:locate_member(value, '"model.onnx"')
  end
  return errors.in_file(path, tflite.is_its_file(path) and tflite.read or onnx.read, path)
end

---@param settings Settings
---@return string? path of the safetensors file
local function weights_path(settings)
  local description = settings.description
  local own = description and (described(settings).weights or description.members.weights)
  if description and own and not (settings.weights_file or settings.graph or settings.seeded_weights) then
    return description:locate_member(own, '"weights.safetensors"')
  end
  return settings.weights_file
end

---@param read ReadGraph sorted
---@param settings Settings
---@return {file: string, sha256: string}? file
local function load_weights(read, settings)
  local path, place = weights_path(settings), errors.plain(read.path)
  if path then
    return errors.in_file(path, weights.load, path, read.graph, read.wanted)
  elseif settings.seeded_weights and not (read.wanted and read.wanted[1]) then
    local format = read.states and "a TFLite" or "an ONNX"
    local cause = read.wanted and "the graph has no weights" or format .. " file has weights of its own"
    errors.input("%s: %s; drop --seeded_weights", place, cause)
  elseif settings.seeded_weights then
    errors.within(place, seeded.fill, read.graph, read.wanted)
  elseif read.wanted and read.wanted[1] then
    errors.input(
      "%s: the description has no weights; give a checkpoint with --weights_file FILE.safetensors, "
        .. "an export with --graph FILE.onnx, or --seeded_weights for stand-ins that only show the speed",
      place
    )
  end
end

---@param read ReadGraph
---@param settings Settings
---@return string[] problems
---@return table[] frozen_files
local function apply_settings(read, settings)
  local source, reads = read.graph, read.reads
  local declared = source.inputs
  if #settings.cut_at > 0 then
    cut.at(source, reads, read.calls, settings.cut_at)
  elseif #source.outputs == 0 then
    errors.input("the model has no outputs; name some with --cut_at")
  end
  labels.apply(source, reads)
  local problems, frozen_files = inputs.apply(source, declared, read.defaulted, settings)
  states.mark(source, settings.state, read.states)
  last_rows(source, settings.last_row)
  return problems, frozen_files
end

---@param settings Settings
---@return ReadGraph # sorted, and with no setting applied
function model.read(settings)
  local read = read_graph(settings)
  read.reads = errors.within(errors.plain(read.path), order.sort, read.graph)
  attention_marks(read.graph)
  if read.is_optimised then
    attention_order(read.graph, read.reads)
  end
  read.node_names = list.names((source_graph.flatten(read.graph.nodes)))
  return read
end

---@param read ReadGraph
---@param settings Settings
---@return ImportedModel
function model.finish(read, settings)
  local weights_file = load_weights(read, settings)
  local problems, frozen_files = errors.within(errors.plain(read.path), apply_settings, read, settings)
  return {
    graph = read.graph,
    node_names = read.node_names,
    problems = problems,
    file = read.file,
    description = settings.description and settings.description.source,
    weights = weights_file,
    external = read.external,
    frozen_files = frozen_files,
  }
end

---Errors have their file's name.
---@param settings Settings
---@return ImportedModel
function model.load(settings)
  local read = model.read(settings)
  if settings.description then
    groups.check(settings.description, read.node_names)
  end
  return model.finish(read, settings)
end

return model
