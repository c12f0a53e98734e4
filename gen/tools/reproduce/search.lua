-- Looks for a file by its name and its hash, since a manifest holds no paths.

local disk = require("base.disk")
local files = require("host.files")
local list = require("base.list")

local search = {}

-- Below each root, so that a search from a home folder ends in about a second.
local MOST_ENTRIES = 100000

---@param folder string
---@param name string
---@return string
local function inside(folder, name)
  return folder == "." and name or folder:gsub("/+$", "") .. "/" .. name
end

---The nearest come first. Hidden folders are left out.
---@param root string
---@return fun(): string? next_folder
local function folders_below(root)
  local queue, is_seen, index, entry_count = { root }, {}, 0, 0
  return function()
    local real_path = queue[index] and entry_count < MOST_ENTRIES and files.real_path(queue[index])
    if real_path and not is_seen[real_path] then
      is_seen[real_path] = true
      local names = files.list(real_path) or {}
      table.sort(names)
      entry_count = entry_count + #names
      for _, name in ipairs(names) do
        local status = name:sub(1, 1) ~= "." and files.status(real_path .. "/" .. name)
        queue[#queue + 1] = status and status.kind == "folder" and inside(queue[index], name) or nil
      end
    end
    index = index + 1
    return queue[index]
  end
end

---@param wanted {file: string, sha256: string}
---@param candidates string[] files to try first, whatever their names
---@param roots string[] folders to look in and below
---@param is_complete? fun(path: string): boolean which copies to prefer
---@return string? path of a file with the hash
---@return string? namesake the first file that has the name, but other contents
function search.find(wanted, candidates, roots, is_complete)
  local copy, namesake
  local function try(path)
    local sha256 = disk.hash(path)
    if sha256 == wanted.sha256 then
      copy = copy or path
      return not is_complete or is_complete(path)
    end
    namesake = namesake or sha256 and path:sub(-#wanted.file) == wanted.file and path
    return false
  end
  local found = list.find(candidates, try)
  for _, root in ipairs(found and {} or roots) do
    for folder in folders_below(root) do
      if try(inside(folder, wanted.file)) then
        return inside(folder, wanted.file)
      end
    end
  end
  return found or copy, namesake or nil
end

return search
