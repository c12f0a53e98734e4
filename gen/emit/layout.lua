-- The names of a build's files where models share a folder. The first has the plain names, and each later one
-- puts "NAME." before those that do not hold its name. A build is always made under the plain names.

local list = require("base.list")

local layout = {}

layout.MANIFEST, layout.REPORT = "manifest.json", "report.html"

---The manifest's fields that hold commands, in the order in which they run. Only --shared has all.
layout.COMMANDS = { "object_command", "compile_command", "library_command" }

local COMMON = { layout.MANIFEST, layout.REPORT, "tiling.json" }

---@param path string
---@return boolean
local function is_common(path)
  return list.index_of(COMMON, path) ~= nil or path:find("^runtime/") ~= nil
end

---@param prefix string "NAME.", or empty
---@param path string plain
---@return string
function layout.placed(prefix, path)
  return is_common(path) and prefix .. path or path
end

---@param path string
---@return string plain
---@return string prefix
function layout.plain(path)
  local prefix, rest = path:match("^(%a[%w_]*%.)(.+)$")
  if prefix and is_common(rest) then
    return rest, prefix
  end
  return path, ""
end

---@param contents table a manifest, which this changes
---@param rename fun(path: string): string
function layout.rename(contents, rename)
  local hashes = {}
  for path, sha256 in pairs(contents.files) do
    hashes[rename(path)] = sha256
  end
  for _, field in ipairs(layout.COMMANDS) do
    contents[field] = contents[field]
      and list.map(contents[field], function(word)
        return contents.files[word] and rename(word) or word
      end)
  end
  contents.files = hashes
end

return layout
