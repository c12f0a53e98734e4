-- Moves a finished build into the output folder, in place of its model's earlier build and of nothing else.

local depfile = require("build.depfile")
local disk = require("base.disk")
local errors = require("base.errors")
local files = require("host.files")
local layout = require("emit.layout")
local list = require("base.list")
local manifest = require("emit.manifest")
local paths = require("base.paths")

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
  disk.check_written(
    errors.quote(path),
    reason,
    "check permissions and free space, or choose another folder with -o"
  )
end

---Makes the folder, and waits for others that write to it. Keep the result in a `<close>` variable.
---@param path string
---@param created string[] takes the folders that this makes
---@param before_waiting function?
---@return any lock
function folder.lock(path, created, before_waiting)
  folder.check_written(path, paths.make_folders(path, created))
  local lock, reason = files.lock_folder(path, before_waiting)
  if not lock then
    errors.stop_if_interrupted()
    folder.check_written(path, reason)
  end
  return lock
end

---@param destination string
---@param name string of the model
---@return string prefix of its files in that folder
local function choose_prefix(destination, name)
  if files.status(("%s/%s.%s"):format(destination, name, layout.MANIFEST)) then
    return name .. "."
  end
  local _, first = manifest.earlier_files(destination, layout.MANIFEST)
  return first and first ~= name and name .. "." or ""
end

---@param destination string
---@param arriving table<string, string> hashes by path
---@param earlier table<string, string>
local function refuse_to_overwrite(destination, arriving, earlier)
  local lines = {}
  for _, path in ipairs(list.sorted_keys(arriving)) do
    local target = destination .. "/" .. path
    folder.check(paths.parent(target))
    local sha256 = disk.hash(target)
    if files.status(target) and not (sha256 and (sha256 == earlier[path] or sha256 == arriving[path])) then
      local why = earlier[path] and "it was changed after the last build" or "it is not as a build wrote it"
      lines[#lines + 1] = ("%s is in the way: %s"):format(errors.quote(target), why)
    end
  end
  if lines[1] then
    local remedy = "nothing was written; move or delete %s, or choose another folder with -o"
    errors.input("%s\n" .. remedy, table.concat(lines, "\n"), lines[2] and "these files" or "it")
  end
end

---A build copies the file of --tiling, but that may be the very file in the folder, as its user edited it.
---@param destination string
---@param hashes table<string, string> of the new build
---@param earlier table<string, string>
---@return string? path which stays the user's
local function users_file(destination, hashes, earlier)
  return list.find(list.sorted_keys(hashes), function(path)
    local place = earlier[path] ~= hashes[path] and files.real_path(destination .. "/" .. path)
    return place
      and list.find(list.sorted_keys(paths.mapped_inputs), function(input)
        return files.real_path(input) == place
      end)
  end)
end

---As `mv` does, this copies between file systems.
---@param source string
---@param target string
---@return string? reason for a failure
local function move(source, target)
  if not os.rename(source, target) then
    return disk.write(target, assert(disk.blocks(source)))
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
  local file = manifest.names_in(incoming)[1] or layout.MANIFEST
  local arriving = manifest.earlier_files(incoming, file)
  for _, path in ipairs(list.sorted_keys(arriving)) do
    local target, new = places(destination, path)
    if not files.status(new) and disk.hash(target) == arriving[path] then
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
  os.remove(incoming .. "/" .. file) -- first: beside it, a missing file means one that has arrived
  files.remove_tree(incoming)
end

---@param destination string
---@param earlier table<string, string>
---@param current string[]
---@return string[] paths that only the earlier build has, and that nobody has changed
local function stale_files(destination, earlier, current)
  return list.filter(list.without(list.sorted_keys(earlier), current), function(path)
    local target = destination .. "/" .. path
    local sha256 = disk.hash(target)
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
    list.extend(renames, index < #stale + #current and files.status(target) and { target, old } or {})
    list.extend(renames, index > #stale and { new, target } or {})
  end
  return renames
end

---@param temp TempFolder which gains the manifest
---@param destination string
---@param contents table the manifest, which takes the names that the files have in this folder
---@return string[] current those names, in the order of the temporary folder's paths
---@return table<string, string> earlier
local function fit(temp, destination, contents)
  local prefix = choose_prefix(destination, contents.settings.name.value)
  local function placed(path)
    return layout.placed(prefix, path)
  end
  local file = placed(layout.MANIFEST)
  local earlier = manifest.earlier_files(destination, file)
  layout.rename(contents, placed)
  contents.users_file = users_file(destination, contents.files, earlier)
  temp:write(layout.MANIFEST, manifest.sealed(contents))
  local arriving = { [file] = temp:sha256(layout.MANIFEST) }
  for path, sha256 in pairs(contents.files) do
    arriving[path] = sha256
  end
  refuse_to_overwrite(destination, arriving, earlier)
  return list.map(temp.paths, placed), earlier
end

---@param temp TempFolder
---@param contents table the manifest
---@param settings Settings
---@param created string[] takes the folders that this makes
---@return string manifest its name
local function replace_build(temp, contents, settings, created)
  local destination = settings.folder
  local _ <close> = folder.lock(destination, created, function()
    errors.notice("another build is writing to %s; waiting for it", errors.quote(destination))
  end)
  errors.stop_if_interrupted()
  clear_incoming(destination) -- what a killed build may have left
  local current, earlier = fit(temp, destination, contents)
  if settings.depfile then -- first, so that a new manifest never stands beside an old rule
    errors.within("--depfile", depfile.write, settings.depfile, destination, current)
  end

  local _ <close> = errors.finally(function()
    clear_incoming(destination)
  end)
  folder.check_written(destination, paths.make_folders(destination .. "/" .. INCOMING, {}))
  local moved = list.without(current, { contents.users_file })
  for _, path in ipairs(moved) do
    local target, new = places(destination, path)
    folder.check_written(target, paths.make_folders(paths.parent(target), created))
    folder.check_written(target, move(temp.folder .. "/" .. layout.plain(path), new))
    if files.status(target) then -- or a loss of power could leave neither of the two
      folder.check_written(target, select(2, files.flush(new)))
    end
  end
  local renames = renames_for(destination, stale_files(destination, earlier, current), moved)
  errors.stop_if_interrupted()
  folder.check_written(destination, select(2, files.rename_all(renames)))
  return current[#current]
end

---The files arrive in the order in which they were written, and then the manifest.
---@param temp TempFolder
---@param contents table the manifest
---@param settings Settings
---@return string manifest its name
function folder.publish(temp, contents, settings)
  local created = {}
  local succeeded, outcome = xpcall(replace_build, errors.trace, temp, contents, settings, created)
  if not succeeded then
    for i = #created, 1, -1 do
      os.remove(created[i]) -- only if it is empty
    end
    error(outcome, 0)
  end
  return outcome
end

return folder
