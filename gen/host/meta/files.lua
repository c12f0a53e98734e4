---@meta host.files
-- The system calls that Lua's own library lacks: files.c. A failure gives nil and the system's reason.

local files = {}

---Follows symbolic links.
---@param path string
---@return {kind: "file"|"folder"|"other", size: integer, mode: integer}?, string?
function files.status(path) end

---@param path string
---@param mode integer
---@return true?, string?
function files.set_mode(path, mode) end

---@param path string
---@return string? absolute, string?
function files.real_path(path) end

---@param path string
---@return Buffer? read_only, string?
function files.map(path) end

---@param file file*
---@param bytes string|Buffer
---@return true?, string?
function files.write(file, bytes) end

---Waits until the file's contents are on the disk.
---@param path string
---@return true?, string?
function files.flush(path) end

---@param path string
---@return string[]? names in no order, the dots among them
---@return string?
function files.list(path) end

---@param path string
---@return true?, string?
function files.make_folder(path) end

---@param prefix string
---@return string? path, string?
function files.make_unique_folder(prefix) end

---Never follows a symbolic link.
---@param path string
---@return true?, string?
function files.remove_tree(path) end

---Waits for other processes that hold the lock. Keep the result in a `<close>` variable.
---@param path string
---@param before_waiting function?
---@return any lock, string?
function files.lock_folder(path, before_waiting) end

---@param path string
---@return boolean whether it is a folder of this user's, not a link, and nobody holds its lock
function files.is_abandoned(path) end

---Stops at the first failure. A process of its own does the work, and finishes even if ingot is killed.
---@param paths string[] a source, its target, the next source, and so on
---@return true?, string?
function files.rename_all(paths) end

return files
