-- File paths as text, and opening the files that a user names.

local errors = require("base.errors")
local files = require("host.files")

local paths = {}

---@type table<string, true> every path that `map_input` has read, as it was named
paths.mapped_inputs = {}

---@param path string
---@return string
function paths.parent(path)
  local parent = path:match("^(.*[^/])/+[^/]+/*$")
  return parent or (path:sub(1, 1) == "/" and "/" or ".")
end

---@param path string
---@return string
function paths.base_name(path)
  return path:match("([^/]+)/*$") or path
end

---@param path string
---@return string extension in lower case
function paths.extension(path)
  return (path:match("%.(%w+)$") or ""):lower()
end

---Whether a path, read as text, names something below the folder that it is relative to.
---@param path string
---@return boolean
function paths.stays_inside(path)
  local depth = 0
  for part in path:gmatch("[^/]+") do
    depth = depth + (part == ".." and -1 or part == "." and 0 or 1)
    if depth < 0 then
      return false
    end
  end
  return depth > 0 and path:sub(1, 1) ~= "/" and not path:find("\0", 1, true)
end

---Makes a folder and those above it, unless they exist.
---@param path string
---@param created string[] takes the new folders, the outermost first
---@return string? reason for a failure
function paths.make_folders(path, created)
  local parent = paths.parent(path)
  local reason = parent ~= path and not files.status(parent) and paths.make_folders(parent, created)
  if reason then
    return reason
  end
  local is_new, failure = files.make_folder(path)
  created[#created + 1] = is_new and path or nil
  local status = files.status(path)
  return not (status and status.kind == "folder") and failure or nil
end

---Maps a file that the user named. The caller puts its name in front of an error.
---@param path string
---@param check_size fun(size: integer)? may refuse it first, because even a mapping takes address space
---@return Buffer
function paths.map_input(path, check_size)
  local status, reason = files.status(path)
  if status and status.kind == "folder" then
    errors.input("this is a folder; name the file inside it")
  elseif status and status.kind ~= "file" then
    errors.input("this is a pipe or a device; save its contents to a file and name that")
  end
  if status and check_size then
    check_size(status.size)
  end
  local contents
  if status then
    contents, reason = files.map(path)
  end
  paths.mapped_inputs[path] = contents and true or nil
  return contents or errors.input("cannot read the file (%s); check its path and permissions", reason)
end

return paths
