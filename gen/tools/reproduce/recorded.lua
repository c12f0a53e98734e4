-- Reads the manifest of an earlier build. Anyone may have written it, so its form is checked before any use.

local errors = require("base.errors")
local files = require("host.files")
local json = require("base.json")
local layout = require("emit.layout")
local list = require("base.list")
local manifest = require("emit.manifest")
local model_name = require("options.model_name")
local paths = require("base.paths")
local sources = require("options.sources")

local recorded = {}

---@class RecordedBuild
---@field path string of the manifest
---@field folder string
---@field name string
---@field prefix string of its files, if it shares the folder
---@field manifest table as in a folder of its own

---@param value any
---@return any value with integers for its whole numbers
local function with_integers(value)
  if type(value) == "table" then
    for key, item in pairs(value) do
      value[key] = with_integers(item)
    end
  end
  return type(value) == "number" and math.tointeger(value) or value
end

---Calls `read`, which takes fields of the manifest on trust: whatever it trips over is a flaw in the file.
---@param path string
---@param read function
---@return any ... what `read` returns
function recorded.trusting(path, read, ...)
  local results = table.pack(pcall(read, ...))
  if not results[1] then
    errors.input("%s: this is not a manifest that ingot wrote; build again", errors.plain(path))
  end
  return table.unpack(results, 2, results.n)
end

---@param value any
---@return string
function recorded.text(value)
  assert(type(value) == "string" and not value:find("\0", 1, true))
  return value
end

---@param text string
---@return table
local function parse(text)
  local contents = with_integers(json.decode(text))
  assert(contents.format == 1 and contents.sources.model.sha256 and contents.tools.ingot)
  assert(contents.checksum == nil or contents.checksum:find("^%x+$"))
  model_name.parse(contents.settings.name.value)
  for name, entry in pairs(contents.settings) do
    assert(recorded.text(name) and entry.value ~= nil and sources.is_one(entry.source))
  end
  for path, sha256 in pairs(contents.files) do
    assert(manifest.may_list(path) and recorded.text(sha256))
  end
  for tool, version in pairs(contents.tools) do
    assert(recorded.text(tool) and recorded.text(version))
  end
  for _, field in ipairs(layout.COMMANDS) do
    assert(contents[field] == nil or list.map(contents[field], recorded.text)[1])
  end
  assert(list.map(contents.settings.cc.value, recorded.text)[1])
  list.map(contents.settings.cflags.value, recorded.text)
  assert(contents.compile_command)
  return contents
end

---@param path string of a folder, of a manifest, or DIR/NAME
---@return string[] paths of the manifests that it may mean
local function manifests_at(path)
  local status = files.status(path)
  if status and status.kind == "folder" then
    local names = manifest.names_in(path)
    return list.map(names[1] and names or { layout.MANIFEST }, function(name)
      return path:gsub("/+$", "") .. "/" .. name
    end)
  end
  local folder, stem = paths.parent(path), paths.base_name(path)
  local own = list.find(manifest.names_in(folder), function(file)
    return select(2, manifest.earlier_files(folder, file)) == stem
  end)
  local is_manifest = status or path:find("%.json$")
  return { own and folder .. "/" .. own or is_manifest and path or path .. "/" .. layout.MANIFEST }
end

---@param path string of a manifest
---@return RecordedBuild
local function read_manifest(path)
  if not files.status(path) then
    errors.input("there is no %s; name an output folder of `ingot build`", errors.quote(path))
  end
  local text = errors.in_file(path, paths.map_input, path):bytes()
  local contents = recorded.trusting(path, parse, text)
  local name = contents.settings.name.value
  local prefix = contents.files[name .. "." .. layout.REPORT] and name .. "." or ""
  layout.rename(contents, function(file)
    return (layout.plain(file))
  end)
  contents.checksum, contents.users_file = nil, nil
  return { path = path, folder = paths.parent(path), name = name, prefix = prefix, manifest = contents }
end

---@param path string of a manifest, of its folder, or DIR/NAME
---@param is_meant? fun(build: RecordedBuild): boolean chooses among the builds that share a folder
---@return RecordedBuild
function recorded.read(path, is_meant)
  local builds = list.map(manifests_at(path), read_manifest)
  local meant = builds[2] and is_meant and list.filter(builds, is_meant) or builds
  if #meant ~= 1 then
    local choices = list.map(builds, function(build)
      return errors.quote(build.folder .. "/" .. build.name)
    end)
    errors.input("%s holds several models; name one of %s", errors.quote(path), table.concat(choices, ", "))
  end
  return meant[1]
end

---@param build RecordedBuild
---@param file string as `build.manifest` names it
---@return string path
function recorded.place(build, file)
  return build.folder .. "/" .. layout.placed(build.prefix, file)
end

return recorded
