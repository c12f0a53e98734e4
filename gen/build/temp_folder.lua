-- A temporary folder in which a build's files are made, so that the output folder sees only whole builds.

local disk = require("base.disk")
local errors = require("base.errors")
local files = require("host.files")
local paths = require("base.paths")
local process = require("host.process")

local temp_folder = {}

---@class TempFolder
---@field root string holds `folder`, and beside it the tools' own files
---@field folder string becomes the output
---@field paths string[] of the outputs so far, relative to `folder`
---@field private lock any tells other commands that the temporary folder is in use
local TempFolder = {}
TempFolder.__index = TempFolder

temp_folder.MAKE_ROOM = "free some space, or point $TMPDIR elsewhere"

---@param name string of a file in a temporary folder
---@param reason string? for a failure
function temp_folder.check_written(name, reason)
  disk.check_written(name .. " in the temporary folder", reason, temp_folder.MAKE_ROOM)
end

function TempFolder:__close()
  local _ <close> = self.lock
  files.remove_tree(self.root)
  process.release_signals()
end

---Ends the name of a folder that was locked. Machines that share a folder do not see each other's locks.
---@return string
local function locked_suffix()
  return ".on-" .. process.host_name():gsub("[^%w.-]", "_")
end

---Removes the folders of commands that were killed.
---@param temporary string
local function sweep(temporary)
  local suffix = locked_suffix()
  for _, name in ipairs(files.list(temporary) or {}) do
    if name:match("^ingot%-%w%w%w%w%w%w(.*)") == suffix and files.is_abandoned(temporary .. "/" .. name) then
      files.remove_tree(temporary .. "/" .. name)
    end
  end
end

---Keep the result in a `<close>` variable. Until then, a signal to stop waits for the folder's removal.
---@return TempFolder
function temp_folder.open()
  local temporary = os.getenv("TMPDIR") or ""
  temporary = temporary ~= "" and temporary or "/tmp"
  sweep(temporary)
  process.hold_signals()
  -- Absolute, because tools run in another working directory.
  local root, reason = files.make_unique_folder((files.real_path(temporary) or temporary) .. "/ingot-")
  if not root then
    process.release_signals()
    errors.system("cannot make a folder in %s (%s); point $TMPDIR elsewhere", errors.quote(temporary), reason)
  end
  ---@cast root string
  local lock, locked_root = files.lock_folder(root), root .. locked_suffix()
  root = lock and os.rename(root, locked_root) and locked_root or root
  return setmetatable({ root = root, folder = root .. "/output", paths = {}, lock = lock }, TempFolder)
end

---Writes a file that is for a tool and not for the output.
---@param name string
---@param contents string
function TempFolder:write_aside(name, contents)
  temp_folder.check_written(name, disk.write(self.root .. "/" .. name, contents))
end

---@param path string relative, of a text file that is already written
---@param change fun(text: string): string
function TempFolder:edit(path, change)
  local file <close> = assert(io.open(self.folder .. "/" .. path, "rb"))
  local reason = disk.write(self.folder .. "/" .. path, change(file:read("a")))
  temp_folder.check_written(path, reason)
end

---Counts a file that a tool wrote among the outputs.
---@param path string relative
function TempFolder:adopt(path)
  table.insert(self.paths, path)
end

---@param path string relative
---@param contents string|Chunks
function TempFolder:write(path, contents)
  local absolute = self.folder .. "/" .. path
  local reason = paths.make_folders(paths.parent(absolute), {}) or disk.write(absolute, contents)
  temp_folder.check_written(path, reason)
  self:adopt(path)
end

---A place for files that are no part of the output. It goes away with this one, so it needs no closing.
---@param name string
---@return TempFolder
function TempFolder:beside(name)
  return setmetatable({ root = self.root, folder = self.root .. "/" .. name, paths = {} }, TempFolder)
end

---@param path string relative
---@return string
function TempFolder:sha256(path)
  return disk.hash(self.folder .. "/" .. path)
    or errors.system("%s has vanished from the temporary folder; build again", path)
end

return temp_folder
