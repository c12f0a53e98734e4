-- Moves a whole staged build into the output folder, in place of an earlier build and of nothing else.

local errors = require("errors")
local files = require("host.files")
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
---@param earlier table<string, any>
---@param current string[]
local function remove_stale(destination, earlier, current)
  local is_current, stale = {}, {}
  for _, path in ipairs(current) do
    is_current[path] = true
  end
  for path in pairs(earlier) do
    stale[#stale + 1] = not is_current[path] and earlier[path] ~= true and path or nil
  end
  table.sort(stale)
  for _, path in ipairs(stale) do
    local target = destination .. "/" .. path
    local sha256 = staging.hash_file(target)
    if sha256 == earlier[path] then
      folder.check_written(target, select(2, os.remove(target)))
    elseif sha256 then
      errors.notice("%s is not part of this build, but stays because it was changed", errors.quote(target))
    end
  end
end

---@param stage Stage
---@param destination string
---@param created string[] takes the folders that this makes
local function replace_build(stage, destination, created)
  folder.check_written(destination, paths.make_folders(destination, created))
  local lock <close>, lock_failure = files.lock_folder(destination)
  folder.check_written(destination, not lock and lock_failure or nil)
  local earlier = manifest.earlier_files(destination)
  refuse_to_overwrite(stage, destination, earlier)

  local incoming = destination .. "/" .. INCOMING
  files.remove_tree(incoming) -- what a killed build may have left
  local _ <close> = setmetatable({}, {
    __close = function()
      files.remove_tree(incoming)
    end,
  })
  folder.check_written(destination, paths.make_folders(incoming, {}))
  for i, path in ipairs(stage.paths) do
    local target = destination .. "/" .. path
    folder.check_written(target, paths.make_folders(paths.parent(target), created))
    folder.check_written(target, move(stage.folder .. "/" .. path, incoming .. "/" .. i))
  end
  staging.stop_if_interrupted()
  for i, path in ipairs(stage.paths) do
    local target = destination .. "/" .. path
    folder.check_written(target, select(2, os.rename(incoming .. "/" .. i, target)))
  end
  remove_stale(destination, earlier, stage.paths)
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
