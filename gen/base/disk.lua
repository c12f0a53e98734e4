-- Writes, reads and hashes files of any size, a block at a time.

local errors = require("base.errors")
local files = require("host.files")
local host = require("host")
local paths = require("base.paths")
local process = require("host.process")

local disk = {}

local BLOCK_BYTES = 1 << 16
disk.TOO_LARGE = "File too large"

---@param reason string the system's, for a write that failed
---@param otherwise string
---@return string
function disk.remedy(reason, otherwise)
  if reason ~= disk.TOO_LARGE then
    return otherwise
  end
  local limit = process.file_size_limit()
  return limit and ("the limit on file size is %d bytes; lift it with `ulimit -f unlimited`"):format(limit)
    or "this file system has a limit on file size; use another"
end

---@param what string
---@param reason string? for a write that failed
---@param remedy string unless a limit on size is the cause
function disk.check_written(what, reason, remedy)
  if reason then
    errors.system("cannot write %s (%s); %s", what, reason, disk.remedy(reason, remedy))
  end
end

---@alias Chunks fun(): (string|Buffer)?

---@param path string
---@param contents string|Chunks
---@param rest Buffer? to follow a string
---@return string? reason for a failure
function disk.write(path, contents, rest)
  local pending = { contents, rest }
  local chunks = type(contents) == "function" and contents
    or function()
      return table.remove(pending, 1)
    end
  local file <close>, open_failure = io.open(path, "wb")
  if not file then
    return assert(open_failure):sub(#path + #": " + 1) -- the caller names the file as the user knows it
  end
  for chunk in chunks do
    errors.stop_if_interrupted()
    local is_written, reason = files.write(file, chunk)
    if not is_written then
      return reason
    end
  end
  return (select(2, file:close())) -- a network file system may report a full disk only now
end

---Writes a single file of the user's, and its folders. After a failure, the earlier file is whole.
---Those who write one path must take turns.
---@param path string
---@param contents string
---@return string? reason for a failure
function disk.replace(path, contents)
  local status = files.status(path)
  if status and status.kind ~= "file" then -- such as /dev/stdout
    return disk.write(path, contents)
  end
  path = files.real_path(path) or path
  local folder = paths.parent(path)
  local reason = paths.make_folders(folder, {})
  local draft = folder .. "/.ingot-draft-" .. host.sha256(paths.base_name(path)):sub(1, 8)
  local _ <close> = errors.finally(function()
    os.remove(draft)
  end)
  return reason
    or disk.write(draft, contents)
    or status and select(2, files.flush(draft))
    or select(2, os.rename(draft, path))
end

---@param path string
---@return string contents empty unless it is a readable file
function disk.text(path)
  local contents = files.map(path)
  return contents and contents:bytes() or ""
end

---Reads in blocks: mapping the weights and the binary would add their size to the peak memory.
---@param path string
---@return Chunks? blocks nil unless it is a readable file
function disk.blocks(path)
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
    return reason and errors.system("cannot read %q (%s)", path, reason) or block
  end
end

---@param chunks Chunks
---@return string sha256
function disk.hash_chunks(chunks)
  local hasher = host.hasher()
  for chunk in chunks do
    hasher:update(chunk)
  end
  return hasher:hex()
end

---@param path string
---@return string? sha256 nil unless it is a readable file
function disk.hash(path)
  local blocks = disk.blocks(path)
  return blocks and disk.hash_chunks(blocks)
end

return disk
