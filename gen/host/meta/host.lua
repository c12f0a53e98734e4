---@meta host
-- Buffers, SHA-256, embedded files and facts about this machine: host.c, buffer.c and embedded.c.

---@class Buffer
local Buffer = {}

---@return integer bytes
function Buffer:size() end

---@param offset integer? from 0, the default
---@param length integer? by default, all the rest
---@return string
function Buffer:bytes(offset, length) end

---Shares the bytes instead of copying them.
---@param offset integer? from 0, the default
---@param length integer? by default, all the rest
---@return Buffer
function Buffer:slice(offset, length) end

---@class Hasher
local Hasher = {}

---@param bytes string|Buffer
function Hasher:update(bytes) end

---@return string sha256 of everything so far
function Hasher:hex() end

---@class host
---@field machine string as `uname -m` prints it
---@field version string ingot's own
local host = {}

---@param contents integer|string a number of zero bytes, or the bytes to copy
---@return Buffer
function host.buffer(contents) end

---@param bytes string|Buffer
---@return string hex
function host.sha256(bytes) end

---@return Hasher
function host.hasher() end

---@param path string relative to the repository's root
---@return string?
function host.embedded(path) end

---@return string[] sorted
function host.embedded_paths() end

---@param feature "avx2"|"fma"|"f16c"|"avx512f"|"avx512bw"|"avx512dq"|"avx512vl"|"avx512vnni"|"dotprod"
---@return boolean
function host.cpu_has(feature) end

return host
