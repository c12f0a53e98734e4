-- Finds the files that a build was made from, and says which are missing or have changed.

local descriptions = require("options.description")
local differences = require("tools.reproduce.differences")
local disk = require("base.disk")
local errors = require("base.errors")
local files = require("host.files")
local list = require("base.list")
local parsers = require("options.parsers")
local paths = require("base.paths")
local recorded = require("tools.reproduce.recorded")
local replay = require("tools.reproduce.replay")
local search = require("tools.reproduce.search")
local tiling_file = require("tools.tiling.file")

local inputs = {}

local NAME_IT = "name it, or a folder that holds it, with --inputs"

---@class RecordedFile
---@field file string
---@field sha256 string
---@field flag string? the setting that has to name it again; without one, the description does
---@field prefix string? what that flag takes before the path
---@field beside RecordedFile[] its external data

---@param entry table
---@param flag string|false|nil
---@return RecordedFile
local function recorded_file(entry, flag)
  assert(paths.stays_inside(entry.file))
  return { file = entry.file, sha256 = recorded.text(entry.sha256), flag = flag or nil, beside = {} }
end

---@param schema Schema
---@param manifest table
---@return RecordedFile model what the user gave as MODEL
---@return RecordedFile[] others
local function listed(schema, manifest)
  local sources, record, others = manifest.sources, manifest.settings, {}
  local graph = recorded_file(sources.model, record.graph and "graph")
  graph.beside = list.collect(sources.external_data, recorded_file)
  local model = sources.description and recorded_file(sources.description) or graph
  others[1] = graph.sha256 ~= model.sha256 and graph or nil
  others[#others + 1] = sources.weights
    and recorded_file(sources.weights, record.weights_file and "weights_file")
  others[#others + 1] = record.labels and recorded_file(record.labels.value)
  local is_frozen = {}
  local function add_frozen(frozen_files)
    for _, entry in ipairs(frozen_files) do
      local is_given = replay.is_from_outside(record.const_input)
        and list.named(record.const_input.value, entry.input)
      local file =
        list.changed(recorded_file(entry, is_given and "const_input"), { prefix = entry.input .. "=" })
      others[#others + 1] = not (is_given and is_frozen[entry.input]) and file or nil
      is_frozen[entry.input] = true
    end
  end
  add_frozen(sources.const_inputs)
  for _, own in ipairs(sources.entries or {}) do
    local file =
      list.changed(recorded_file(own.model), { beside = list.collect(own.external_data, recorded_file) })
    others[#others + 1] = file.sha256 ~= model.sha256 and file or nil
    others[#others + 1] = own.weights and recorded_file(own.weights, record.weights_file and "weights_file")
    add_frozen(own.const_inputs)
    for _, named in ipairs(own.files or {}) do
      others[#others + 1] = recorded_file(named)
    end
  end
  for _, setting in ipairs(schema.settings) do
    local key = setting.released.key
    if setting.parse == parsers.file and record[key] and sources[key] then
      others[#others + 1] = recorded_file(sources[key], replay.is_from_outside(record[key]) and setting.name)
    end
  end
  if manifest.files[tiling_file.NAME] and not record.tiling then -- measured, which no rebuild can repeat
    local measured = { file = tiling_file.NAME, sha256 = manifest.files[tiling_file.NAME] }
    others[#others + 1] = recorded_file(measured, "tiling")
  end
  return model, others
end

---@param description Description
---@param value JsonValue
---@param name string
---@param found string[] takes the paths with that base name which the value mentions
---@return string[] found
local function mentioned(description, value, name, found)
  for _, text in ipairs(value.kind == "string" and { value.value, value.value:match("=(.+)") } or {}) do
    found[#found + 1] = paths.base_name(text) == name and description:locate(text) or nil
  end
  for _, item in ipairs(value) do
    mentioned(description, item, name, found)
  end
  return found
end

---@param settings Settings
---@param build RecordedBuild
---@return string[] files that the user named
---@return string[] roots
local function places(settings, build)
  local named, roots = { recorded.place(build, tiling_file.NAME) }, {}
  for _, path in ipairs(settings.inputs) do
    local status = files.status(path)
      or errors.input("--inputs: there is no %s; check the path", errors.quote(path))
    table.insert(status.kind == "folder" and roots or named, path)
  end
  roots[#roots + 1] = settings.model and paths.parent(settings.model)
  return named, list.unique(list.join(roots, { build.folder, ".", files.real_path(build.folder .. "/..") }))
end

---@param wanted RecordedFile
---@param path string
---@return Difference[]
local function check_beside(wanted, path)
  return list.collect(wanted.beside, function(data)
    return differences.of_file("input", paths.parent(path) .. "/" .. data.file, data.sha256)
  end)
end

---@param wanted RecordedFile
---@param candidates string[]
---@param roots string[]
---@param found Difference[] takes what is wrong
---@return string? path
local function locate(wanted, candidates, roots, found)
  local path, namesake = search.find(wanted, candidates, roots, function(copy)
    return #check_beside(wanted, copy) == 0
  end)
  if path then
    list.extend(found, check_beside(wanted, path))
    return path
  end
  local suspect = namesake or not roots[1] and candidates[1] or wanted.file
  local difference = differences.of_file("input", suspect, wanted.sha256)
  difference = difference or { kind = "input", name = wanted.file, problem = "is missing" }
  difference.remedy = roots[1] and NAME_IT or nil
  found[#found + 1] = difference
end

---The names of rule files reach the C, so a renamed one is copied under its old name.
---@param wanted RecordedFile
---@param path string
---@param temp TempFolder
---@return string path
local function under_recorded_name(wanted, path, temp)
  if paths.base_name(path) == wanted.file or wanted.beside[1] then
    return path
  end
  local place = temp:beside("input-" .. disk.hash(path))
  place:write(wanted.file, assert(disk.blocks(path)))
  return place.folder .. "/" .. wanted.file
end

---@param build RecordedBuild
---@param settings Settings of `reproduce`
---@param temp TempFolder
---@param given GivenSettings takes the flags that name files
---@return string? model its path
---@return Difference[]
function inputs.find(build, settings, temp, given)
  local model, others = recorded.trusting(build.path, listed, settings.request.schema, build.manifest)
  local named, roots = places(settings, build)
  local found = {}
  local model_path =
    locate(model, settings.model and { settings.model } or named, settings.model and {} or roots, found)
  if not model_path then
    return nil, found
  end
  local description = build.manifest.sources.description and descriptions.read(model_path)
  roots = list.unique(list.join(roots, { paths.parent(model_path) }))
  for _, wanted in ipairs(others) do
    local own = description and mentioned(description, description.root, wanted.file, {}) or {}
    local path =
      locate(wanted, list.join(own, wanted.flag and named or {}), wanted.flag and roots or {}, found)
    if path and wanted.flag then
      local text = (wanted.prefix or "") .. under_recorded_name(wanted, path, temp)
      local earlier = given[wanted.flag]
      given[wanted.flag] = list.join(type(earlier) == "table" and earlier or {}, { text })
    end
  end
  return model_path, found
end

return inputs
