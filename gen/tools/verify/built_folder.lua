-- The output folder of an earlier build, for `verify --build`: what it holds, and whether MODEL is its model.

local disk = require("base.disk")
local dtypes = require("ir.dtypes")
local errors = require("base.errors")
local json = require("base.json")
local list = require("base.list")
local recorded_build = require("tools.reproduce.recorded")
local replay = require("tools.reproduce.replay")
local spellings = require("options.spellings")
local toolchain = require("build.toolchain")
local variants = require("options.variants")
local wording = require("base.wording")

local built_folder = {}

---@class BuiltFolder
---@field folder string
---@field binary string
---@field inputs PortSummary[]
---@field outputs PortSummary[]
---@field entries { name: string, inputs: PortSummary[], outputs: PortSummary[] }[]?
---@field states StateSummary[]?
---@field memory table<string, integer>
---@field sources table as in the manifest
---@field changes GivenSettings the build's settings that decide which graph it runs

-- A manifest has no paths, so the files are named again. The others are not about the binary.
-- stylua: ignore
local STILL_USED = {
  "build", "data", "samples", "at", "gate", "runner", "model", "framework", "config", "graph", "weights_file",
  "const_input", "cc", "input_format", "json", "log", "ignore_env",
}

---@param number any
---@return integer
local function whole(number)
  return assert(math.tointeger(number))
end

---@param port table
---@return PortSummary
local function read_port(port)
  assert(type(port.name) == "string" and rawget(dtypes, port.dtype))
  local varying = port.dynamic_axes and list.map(port.dynamic_axes, whole)
  return { name = port.name, dtype = port.dtype, shape = list.map(port.shape, whole), dynamic_axes = varying }
end

---@param schema Schema
---@param record SettingsRecord
---@param has_entries boolean then the description's own stay where they are, below each entry's
---@return GivenSettings
local function graph_settings(schema, record, has_entries)
  local changes = {}
  for _, setting in ipairs(schema.settings) do
    if
      setting.decides_graph and (not has_entries or replay.is_from_outside(record[setting.released.key]))
    then
      changes[setting.name] = replay.uses(setting, record)
    end
  end
  return changes
end

---@param schema Schema
---@param build RecordedBuild
---@return BuiltFolder
---@return string? sha256 of the binary, if the build compiled it
local function parse(schema, build)
  local folder, recorded = build.folder, build.manifest
  local name = toolchain.product_of(recorded.compile_command) == build.name .. ".exe" and build.name .. ".exe"
    or build.name
  return {
    folder = folder,
    binary = folder .. "/" .. name,
    inputs = list.map(recorded.inputs, read_port),
    outputs = list.map(recorded.outputs, read_port),
    entries = recorded.entries and list.map(recorded.entries, function(entry)
      local inputs, outputs = list.map(entry.inputs, read_port), list.map(entry.outputs, read_port)
      return { name = recorded_build.text(entry.name), inputs = inputs, outputs = outputs }
    end),
    states = recorded.states and list.map(recorded.states, function(state)
      assert(type(state.input) == "string" and rawget(dtypes, state.dtype))
      return state
    end),
    memory = recorded.memory,
    sources = recorded.sources,
    changes = graph_settings(schema, recorded.settings, recorded.entries ~= nil),
  },
    recorded.files[name]
end

---A flag about the graph may repeat the build's.
---@param settings Settings
---@param record SettingsRecord
---@param built BuiltFolder
---@param built_record SettingsRecord
local function refuse_idle_flags(settings, record, built, built_record)
  for _, setting in ipairs(settings.request.schema.settings) do
    local key, use = setting.released.key, spellings.uses(setting, settings.request.given)[1]
    local repeats = built.changes[setting.name]
      and record[key]
      and json.encode(record[key].value) == json.encode(built_record[key].value)
    if
      use
      and not (
        repeats
        or setting.name == "entry" and built.entries
        or list.index_of(STILL_USED, setting.name)
      )
    then
      errors.input(
        "%s would not change the binary that --build names; drop one of the two",
        use.spelling.flag
      )
    end
  end
end

---@param entries any a manifest's entry for a file, or a list of them
---@return string hashes
local function hashes_of(entries)
  local found = {}
  for sha256 in json.encode(entries or {}):gmatch('"(' .. ("%x"):rep(64) .. ')"') do
    found[#found + 1] = sha256
  end
  table.sort(found)
  return table.concat(found)
end

---@param settings Settings
---@param record SettingsRecord
---@return BuiltFolder
---@return Settings settings that give the build's graph
---@return SettingsRecord
function built_folder.open(settings, record)
  local folder = settings.build:gsub("(.)/+$", "%1")
  local build = errors.within("--build", recorded_build.read, folder, function(candidate)
    local sources = candidate.manifest.sources
    return hashes_of(sources.description or sources.model) == disk.hash(settings.model)
  end)
  local path = build.path
  local built, sha256 = recorded_build.trusting(path, parse, settings.request.schema, build)
  if built.entries and not list.named(built.entries, settings.entry) then
    local choose = "--build: %q has entries; add --entry with one of %s"
    errors.input(choose, folder, wording.names(list.names(built.entries)))
  elseif built.entries then
    built.sources = list.changed(built.sources, list.named(built.sources.entries, settings.entry) or {})
  end
  local actual = disk.hash(built.binary)
  if not actual then
    local missing =
      "--build: there is no binary %s; build without --no_compile, or run the manifest's command"
    errors.input(missing, errors.quote(built.binary))
  elseif sha256 and actual ~= sha256 then
    errors.notice("%s has changed since it was built", errors.quote(built.binary))
  end
  local config = (built.changes.config or {})[1]
  if settings.request.given.config and config and settings.config ~= config then
    errors.input("--config: %s is a build of %s; drop the flag", errors.quote(folder), errors.quote(config))
  end
  local built_settings, built_record = errors.in_file(path, variants.derive, settings, built.changes)
  refuse_idle_flags(settings, record, built, built_record)
  return built, built_settings, built_record
end

---@param built BuiltFolder
---@param model ImportedModel
function built_folder.check_model(built, model)
  for _, source in ipairs({
    { "description", model.description, "description", "name that one as MODEL" },
    { "model", model.file, "graph", "name that one as MODEL, or with --graph" },
    { "weights", model.weights, "weights file", "name that one with --weights_file" },
    { "external_data", model.external:hashes(), "set of external weights", "restore it" },
    { "const_inputs", model.frozen_files, "set of frozen inputs", "repeat its --const_input" },
  }) do
    local key, own, noun, remedy = table.unpack(source, 1, 4)
    if hashes_of(built.sources[key]) ~= hashes_of(own) then
      errors.input("--build: %q was built from another %s; %s, or build again", built.folder, noun, remedy)
    end
  end
end

return built_folder
