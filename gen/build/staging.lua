-- A temporary folder in which a build's files are made, so that the output folder sees only whole builds.

local errors = require("base.errors")
local files = require("host.files")
local host = require("host")
local paths = require("base.paths")
local process = require("host.process")

local staging = {}

---@class Stage
---@field root string holds `folder`, and beside it the tools' own files
---@field folder string becomes the output
---@field paths string[] of the outputs so far, relative to `folder`
---@field private lock any tells other commands that the stage is in use
local Stage = {}
Stage.__index = Stage

local BLOCK_BYTES = 1 << 16
staging.MAKE_ROOM = "free some space, or point $TMPDIR elsewhere"
staging.TOO_LARGE = "File too large"

---@param reason string the system's, for a write that failed
---@param otherwise string
---@return string
function staging.remedy(reason, otherwise)
  if reason ~= staging.TOO_LARGE then
    return otherwise
  end
  local limit = process.file_size_limit()
  return limit and ("the limit on file size is %d bytes; lift it with `ulimit -f unlimited`"):format(limit)
    or "this file system has a limit on file size; use another"
end

---@param name string of a file in a stage
---@param reason string? for a failure
function staging.check_written(name, reason)
  if reason then
    local remedy = staging.remedy(reason, staging.MAKE_ROOM)
    errors.system("cannot write %s in the temporary folder (%s); %s", name, reason, remedy)
  end
end

function Stage:__close()
  local _ <close> = self.lock
  files.remove_tree(self.root)
  process.release_signals()
end

---Ends the name of a stage that was locked. Machines that share a folder do not see each other's locks.
---@return string
local function locked_suffix()
  return ".on-" .. process.host_name():gsub("[^%w.-]", "_")
end

---Removes the stages of commands that were killed.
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
---@return Stage
function staging.open()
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
  return setmetatable({ root = root, folder = root .. "/output", paths = {}, lock = lock }, Stage)
end

---Unwinds to the stage's removal if a signal has asked ingot to stop.
function staging.stop_if_interrupted()
  if process.is_interrupted() then
    errors.progress(nil)
    errors.system("interrupted")
  end
end

---@alias Chunks fun(): (string|Buffer)?

---@param path string
---@param chunks Chunks
---@return string? reason for a failure
local function write_chunks(path, chunks)
  local file <close>, open_failure = io.open(path, "wb")
  if not file then
    return assert(open_failure):sub(#path + #": " + 1) -- the caller names the file as the user knows it
  end
  for chunk in chunks do
    staging.stop_if_interrupted()
    local is_written, reason = files.write(file, chunk)
    if not is_written then
      return reason
    end
  end
  return (select(2, file:close())) -- a network file system may report a full disk only now
end

---@param path string
---@param contents string|Chunks
---@return string? reason for a failure
function staging.write_file(path, contents)
  if type(contents) == "function" then
    return write_chunks(path, contents)
  end
  local pending = { contents }
  return write_chunks(path, function()
    return table.remove(pending)
  end)
end

---Writes a single file of the user's, and its folders. After a failure, the earlier file is whole.
---Those who write one path must take turns.
---@param path string
---@param contents string
---@return string? reason for a failure
function staging.replace_file(path, contents)
  local status = files.status(path)
  if status and status.kind ~= "file" then -- such as /dev/stdout
    return staging.write_file(path, contents)
  end
  path = files.real_path(path) or path
  local folder = paths.parent(path)
  local reason = paths.make_folders(folder, {})
  local draft = folder .. "/.ingot-draft-" .. host.sha256(paths.base_name(path)):sub(1, 8)
  local _ <close> = setmetatable({}, {
    __close = function()
      os.remove(draft)
    end,
  })
  return reason
    or staging.write_file(draft, contents)
    or status and select(2, files.flush(draft))
    or select(2, os.rename(draft, path))
end

---Writes a file that is for a tool and not for the output.
---@param name string
---@param contents string
function Stage:write_aside(name, contents)
  staging.check_written(name, staging.write_file(self.root .. "/" .. name, contents))
end

---@param path string relative, of a text file that is already staged
---@param change fun(text: string): string
function Stage:edit(path, change)
  local file <close> = assert(io.open(self.folder .. "/" .. path, "rb"))
  local reason = staging.write_file(self.folder .. "/" .. path, change(file:read("a")))
  staging.check_written(path, reason)
end

---Counts a file that a tool wrote among the outputs.
---@param path string relative
function Stage:adopt(path)
  table.insert(self.paths, path)
end

---@param path string relative
---@param contents string|Chunks
function Stage:write(path, contents)
  local absolute = self.folder .. "/" .. path
  local reason = paths.make_folders(paths.parent(absolute), {}) or staging.write_file(absolute, contents)
  staging.check_written(path, reason)
  self:adopt(path)
end

function Stage:write_runtime()
  for _, path in ipairs(host.embedded_paths()) do
    if path:find("^runtime/") then
      self:write(path, assert(host.embedded(path)))
    end
  end
end

---A place for files that are no part of the output. It goes away with this stage, so it needs no closing.
---@param name string
---@return Stage
function Stage:beside(name)
  return setmetatable({ root = self.root, folder = self.root .. "/" .. name, paths = {} }, Stage)
end

---Reads in blocks: mapping the weights and the binary would add their size to the peak memory.
---@param path string
---@return Chunks? blocks nil unless it is a readable file
function staging.read_blocks(path)
  local status = files.status(path)
  local file = status and status.kind == "file" and io.open(path, "rb")
  if not file then
    return nil
  end
  return function()
    local block, reason = file:read(BLOCK_BYTES)
    if not block then
      file:close()
    end
    return reason and errors.system("cannot read %s (%s)", errors.quote(path), reason) or block
  end
end

---@param chunks Chunks
---@return string sha256
function staging.hash_chunks(chunks)
  local hasher = host.hasher()
  for chunk in chunks do
    hasher:update(chunk)
  end
  return hasher:hex()
end

---@param path string
---@return string? sha256 nil unless it is a readable file
function staging.hash_file(path)
  local blocks = staging.read_blocks(path)
  return blocks and staging.hash_chunks(blocks)
end

---@param path string relative
---@return string
function Stage:sha256(path)
  return staging.hash_file(self.folder .. "/" .. path)
    or errors.system("%s has vanished from the temporary folder; build again", path)
end

return staging
