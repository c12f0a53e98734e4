-- Expands `~` in the paths of a command line. A shell leaves it alone after `=`, as in --output=~/net.

local errors = require("base.errors")
local files = require("host.files")

local home = {}

---@return string path or nothing, if it is not known
function home.folder()
  return os.getenv("HOME") or ""
end

---@param path string
---@return string
function home.expand(path)
  local first, rest = path:match("^(~[^/]*)(.*)$")
  if first == "~" then
    local folder = home.folder()
    if folder == "" then
      errors.input("%q starts with ~, but $HOME is not set; write the path in full", path)
    end
    return folder .. rest
  elseif first and not files.status(first) then
    errors.input("%q seems to be in a user's home folder; write the path in full, or put ./ before it", path)
  end
  return path
end

return home
