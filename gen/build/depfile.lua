-- `--depfile`: the files that a build read, as a rule in the syntax that Make, Ninja and CMake share.

local disk = require("base.disk")
local errors = require("base.errors")
local files = require("host.files")
local layout = require("emit.layout")
local list = require("base.list")
local paths = require("base.paths")

local depfile = {}

local SELF = "/proc/self/exe"

---@param path string
---@return string
local function escaped(path)
  local character = path:match("[\0-\31;|\\]")
  if character then
    local unwritable = "a rule cannot name %s, because of the %s in it; rename it"
    errors.input(unwritable, errors.quote(path), errors.quote(character))
  end
  return (path:gsub("[ #:]", "\\%0"):gsub("%$", "$$"))
end

---Leaves a link as the last part, so that the rule follows it to wherever it leads later.
---@param path string of an existing file
---@return string
local function absolute(path)
  return assert(files.real_path(paths.parent(path))):gsub("/$", "") .. "/" .. paths.base_name(path)
end

---@param path string which need not exist yet
---@return string
local function place_of(path)
  local parent = paths.parent(path)
  return files.real_path(path) or parent == path and path or place_of(parent) .. "/" .. paths.base_name(path)
end

---@param target string
---@param program string
---@param sources string[]
---@return string
local function render(target, program, sources)
  -- ingot itself comes first: Make would take a first name with `=` in it for an assignment.
  local names, empty_rules = { escaped(target) .. ":", escaped(program) }, {}
  for _, path in ipairs(sources) do
    names[#names + 1] = escaped(path)
    -- An empty rule lets Make go on when the file is gone. With these characters, it would be no plain rule.
    empty_rules[#empty_rules + 1] = not path:find("[=%%]") and escaped(path) .. ":\n" or nil
  end
  return table.concat(names, " \\\n  ") .. "\n" .. table.concat(empty_rules)
end

---A rule has no place for a checksum, because Ninja takes no comments. So its form must tell.
---@param text string
---@return boolean whether `render` could have written it
local function is_rendered(text)
  local names = {}
  for name in text:gsub(" \\\n  ", "\0"):match("[^\n]*"):gsub(":%f[\0]", "", 1):gmatch("[^\0]+") do
    names[#names + 1] = name:gsub("\\(.)", "%1"):gsub("%$%$", "$")
  end
  local is_valid, again = pcall(render, names[1], names[2], list.slice(names, 3))
  return is_valid and again == text and layout.plain(paths.base_name(names[1])) == layout.MANIFEST
end

---@param path string
local function refuse_to_overwrite(path)
  local status = files.status(path)
  local text = status and status.kind == "file" and disk.text(path) or ""
  if text ~= "" and not is_rendered(text) then
    local foreign =
      "%s is in the way: it is not a rule as ingot wrote it; move or delete it, or name another file"
    errors.input(foreign, errors.quote(path))
  end
end

---@param path string
---@param folder string of the output, spelled as the user did, because Make compares targets as text
---@param outputs string[] the files in it, of which the last stands for the build
function depfile.write(path, folder, outputs)
  for _, output in ipairs(outputs) do
    if place_of(folder .. "/" .. output) == place_of(path) then
      errors.input("%s is an output of this build; name another file", errors.quote(path))
    end
  end
  local sources = list.sorted_keys(list.inverse(list.map(list.sorted_keys(paths.mapped_inputs), absolute)))
  local existing = files.real_path(path)
  for _, source in ipairs(sources) do
    if files.real_path(source) == existing then
      errors.input("%s is an input of this build; name another file", errors.quote(path))
    end
  end
  refuse_to_overwrite(path)
  local target = folder:gsub("/+$", "") .. "/" .. outputs[#outputs]
  local reason = disk.replace(path, render(target, assert(files.real_path(SELF)), sources))
  disk.check_written(errors.quote(path), reason, "check its path, permissions and free space")
end

return depfile
