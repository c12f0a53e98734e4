-- Moves a whole staged build into the output folder, in place of an earlier build and of nothing else.

local errors = require("errors")
local files = require("host.files")
local list = require("ir.list")
local manifest = require("emit.manifest")
local paths = require("paths")
local staging = require("emit.staging")

local folder = {}

-- Inside the output folder, so that the last step is only renames.
local INCOMING = ".ingot-incoming"

---Refuses, before any long work, a path that cannot become a folder.
---@param path string
function folder.check(path)
  local status = files.status(path)
  if status and status.kind ~= "folder" then
    errors.input("%s is a file, so the output cannot go there; choose a folder with -o", errors.quote(path))
  elseif not status and paths.parent(path) ~= path then
    folder.check(paths.parent(path))
  end
end

---@param path string
---@param reason string? for a failure
function folder.check_written(path, reason)
  if reason then
    local cannot = "cannot write %s (%s); check permissions and free space, or choose another folder with -o"
    errors.system(cannot, errors.quote(path), reason)
  end
end

---@param stage Stage
---@param destination string
---@param earlier table<string, any>
local function refuse_to_overwrite(stage, destination, earlier)
  for _, path in ipairs(stage.paths) do
    local target = destination .. "/" .. path
    folder.check(paths.parent(target))
    local status = files.status(target)
    local is_listed = status and status.kind == "file" and earlier[path]
    if status and not is_listed and staging.hash_file(target) ~= stage:sha256(path) then
      local foreign = "%s is in the way, and no build wrote it; move it, or choose another folder with -o"
      errors.input(foreign, errors.quote(target))
    end
  end
end

---As `mv` does, this copies between file systems.
---@param source string
---@param target string
---@return string? reason for a failure
local function move(source, target)
  if not os.rename(source, target) then
    return staging.write_file(target, assert(staging.read_blocks(source)))
      or select(2, files.set_mode(target, assert(files.status(source)).mode))
  end
end

---@param destination string
---@param path string of an output, relative
---@return string target
---@return string new where the new file waits
---@return string old where the earlier file is kept until the new build is whole
local function places(destination, path)
  local incoming, flat = destination .. "/" .. INCOMING, path:gsub("/", "-")
  return destination .. "/" .. path, incoming .. "/" .. flat, incoming .. "/old-" .. flat
end

---Puts the earlier build back, unless the new manifest has arrived. It may be cut short and repeated.
---@param destination string
local function clear_incoming(destination)
  local incoming = destination .. "/" .. INCOMING
  local arriving = manifest.earlier_files(incoming)
  for _, path in ipairs(list.sorted_keys(arriving)) do
    local target, new = places(destination, path)
    if not files.status(new) and staging.hash_file(target) == arriving[path] then
      os.rename(target, new)
    end
  end
  for _, name in ipairs(next(arriving) and files.list(incoming) or {}) do
    local path = name:match("^old%-(.*)")
    path = path and path:gsub("%-", "/")
    if manifest.may_list(path) and not files.status(destination .. "/" .. path) then
      os.rename(incoming .. "/" .. name, destination .. "/" .. path)
    end
  end
  os.remove(incoming .. "/" .. manifest.FILE) -- first: beside it, a missing file means one that has arrived
  files.remove_tree(incoming)
end

---@param destination string
---@param earlier table<string, any>
---@param current string[]
---@return string[] paths that only the earlier build has, and that nobody has changed
local function stale_files(destination, earlier, current)
  return list.filter(list.without(list.sorted_keys(earlier), current), function(path)
    local target = destination .. "/" .. path
    local sha256 = earlier[path] ~= true and staging.hash_file(target)
    if sha256 and sha256 ~= earlier[path] then
      errors.notice("%s is not part of this build, but stays because it was changed", errors.quote(target))
    end
    return sha256 == earlier[path]
  end)
end

---@param destination string
---@param stale string[]
---@param current string[]
---@return string[] renames of which the last, the manifest's, is the only one that cannot be undone
local function renames_for(destination, stale, current)
  local renames = {}
  for index, path in ipairs(list.join(stale, current)) do
    local target, new, old = places(destination, path)
    list.extend(renames, path ~= manifest.FILE and files.status(target) and { target, old } or {})
    list.extend(renames, index > #stale and { new, target } or {})
  end
  return renames
end

---@param stage Stage
---@param destination string
---@param created string[] takes the folders that this makes
local function replace_build(stage, destination, created)
  folder.check_written(destination, paths.make_folders(destination, created))
  local lock <close>, lock_failure = files.lock_folder(destination, function()
    errors.notice("another build is writing to %s; waiting to replace it", errors.quote(destination))
  end)
  staging.stop_if_interrupted()
  folder.check_written(destination, not lock and lock_failure or nil)
  clear_incoming(destination) -- what a killed build may have left
  local earlier = manifest.earlier_files(destination)
  refuse_to_overwrite(stage, destination, earlier)

  local _ <close> = setmetatable({}, {
    __close = function()
      clear_incoming(destination)
    end,
  })
  folder.check_written(destination, paths.make_folders(destination .. "/" .. INCOMING, {}))
  for _, path in ipairs(stage.paths) do
    local target, new = places(destination, path)
    folder.check_written(target, paths.make_folders(paths.parent(target), created))
    folder.check_written(target, move(stage.folder .. "/" .. path, new))
  end
  local renames = renames_for(destination, stale_files(destination, earlier, stage.paths), stage.paths)
  staging.stop_if_interrupted()
  folder.check_written(destination, select(2, files.rename_all(renames)))
end

---The files arrive in the order in which they were staged, so the manifest is the last.
---@param stage Stage
---@param destination string
function folder.publish(stage, destination)
  local created = {}
  local succeeded, failure = xpcall(replace_build, errors.trace, stage, destination, created)
  if not succeeded then
    for i = #created, 1, -1 do
      os.remove(created[i]) -- only if it is empty
    end
    error(failure, 0)
  end
end

return folder
