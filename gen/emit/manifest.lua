-- manifest.json: what a build was made from, how, and what it holds.

local disk = require("base.disk")
local files = require("host.files")
local host = require("host")
local json = require("base.json")
local layout = require("emit.layout")
local list = require("base.list")
local public_words = require("options.public_words")
local seal = require("emit.seal")
local summary = require("emit.summary")

local manifest = {}

local FORMAT = 1
local BEFORE_CHECKSUM = '"checksum":%s*"'

---@class BuildFacts
---@field model ImportedModel
---@field program Program
---@field settings SettingsRecord
---@field setting_files table<string, {file: string, sha256: string}> by the setting that names each
---@field temp TempFolder with every output but the manifest
---@field weights_sha256 string
---@field tools table<string, string>
---@field commands table<string, string[]> by field
---@field library string? its file

---The settings have only the outcome, and a rebuild needs the order too.
---@param requests Request[]
---@return {text: string, source: SettingSource}[]? those that no description holds
local function knob_requests(requests)
  local found = {}
  for _, request in ipairs(requests) do
    if request.source == "environment" or request.source == "command line" then
      local key = request.target and request.name .. "@" .. request.target or request.name
      found[#found + 1] = { text = key .. "=" .. request.text, source = request.source }
    end
  end
  return found[1] and found
end

---@param facts BuildFacts
---@return table
function manifest.assemble(facts)
  local hashes = {}
  for _, path in ipairs(facts.temp.paths) do
    hashes[path] = facts.temp:sha256(path)
  end
  local result = {
    format = FORMAT,
    settings = facts.settings,
    knob_requests = knob_requests(facts.program.settings.knobs.requests),
    files = hashes,
    sources = {
      model = facts.model.file,
      description = facts.model.description,
      weights = facts.model.weights,
      external_data = facts.model.external:hashes(),
      const_inputs = facts.model.frozen_files,
      entries = facts.model.entries,
    },
    weights_sha256 = facts.weights_sha256,
    weights_file = facts.program.weights.mode == "external" and facts.program.settings.name .. ".weights"
      or nil,
    tools = facts.tools,
    library = facts.library,
  }
  for field, command in pairs(facts.commands) do
    result[field] = public_words.command(command)
  end
  for name, file in pairs(facts.setting_files) do
    result.sources[name] = file
  end
  for key, value in pairs(summary.of(facts.program)) do
    result[key] = value
  end
  return result
end

---@param contents table which gains its checksum
---@return string text
function manifest.sealed(contents)
  contents.checksum = seal.BLANK
  local text = seal.close(json.encode(contents), BEFORE_CHECKSUM)
  contents.checksum = text:match(BEFORE_CHECKSUM .. "(%x+)")
  return text
end

---@param value any
---@param ... string
---@return any
local function field(value, ...)
  for _, key in ipairs({ ... }) do
    value = type(value) == "table" and value[key] or nil
  end
  return value
end

---Anyone may have written a manifest, so only paths that a build could have are believed.
---@param path any
---@return boolean
function manifest.may_list(path)
  return type(path) == "string" and layout.plain(path):gsub("^runtime/", ""):find("^%w[%w_.]*$") ~= nil
end

---@param folder string
---@return string[] names of the files that are called as manifests are, sorted
function manifest.names_in(folder)
  local names = list.filter(files.list(folder) or {}, function(name)
    return layout.plain(name) == layout.MANIFEST
  end)
  table.sort(names)
  return names
end

---@param folder string
---@param file string the name of a manifest
---@return table<string, string> hashes by path of what its build wrote, with its own; none if it was edited
---@return string? name of its model
function manifest.earlier_files(folder, file)
  local text = disk.text(folder .. "/" .. file)
  local earlier = json.decode(text)
  local listed, name = field(earlier, "files"), field(earlier, "settings", "name", "value")
  if not field(earlier, "tools", "ingot") or type(listed) ~= "table" or type(name) ~= "string" then
    return {}
  elseif seal.is_broken(text, BEFORE_CHECKSUM) then
    return {}, name
  end
  local hashes = { [file] = host.sha256(text) }
  for path, sha256 in pairs(listed) do
    if manifest.may_list(path) and path ~= earlier.users_file then
      hashes[path] = tostring(sha256)
    end
  end
  return hashes, name
end

return manifest
