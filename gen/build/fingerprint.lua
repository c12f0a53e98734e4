-- `--fingerprint`: one hash of all that decides a build, for caches.

local disk = require("base.disk")
local errors = require("base.errors")
local host = require("host")
local json = require("base.json")
local list = require("base.list")
local paths = require("base.paths")
local temp_folder = require("build.temp_folder")
local toolchain = require("build.toolchain")

local SELF = "/proc/self/exe"

---@param model ImportedModel
---@param settings Settings
---@param record SettingsRecord
---@param tiling_inputs string[] the hashes of what decides the tilings
---@return string
return function(model, settings, record, tiling_inputs)
  local temp <close> = temp_folder.open()
  temp_folder.check_written("a folder", paths.make_folders(temp.folder, {}))
  return host.sha256(json.encode({
    ingot = disk.hash(SELF) or errors.system("cannot read %s; mount /proc", SELF),
    tools = toolchain.versions(temp, settings),
    settings = record,
    -- The record has these without their folders, and the knobs without their order.
    compiler = list.join(settings.cc, settings.cflags),
    knobs = list.map(settings.knobs.requests, function(request)
      return { name = request.name, target = request.target, text = request.text }
    end),
    model = model.file,
    description = model.description,
    weights = model.weights,
    external_data = model.external:hashes(),
    const_inputs = model.frozen_files,
    entries = model.entries,
    precision_files = settings.precision.files,
    tiling_inputs = tiling_inputs,
  }))
end
