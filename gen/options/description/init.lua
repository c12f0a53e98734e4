-- Reads the outline of a JSON model description. Its settings, graph, knobs and image have their own readers.

local errors = require("base.errors")
local host = require("host")
local list = require("base.list")
local parse_json = require("base.text.json_file")
local paths = require("base.paths")
local read_entries = require("options.description.entries")
local user_file = require("base.text.user_file")
local wording = require("base.wording")

local description = {}

---@class Description
---@field path string
---@field folder string
---@field file UserFile for errors
---@field source {file: string, sha256: string}
---@field root JsonValue
---@field members table<string, JsonValue> of the root, by key
---@field entries DescribedEntry[]?
---@field configuration_names string[] in the file's order
---@field configuration_name string
---@field configuration JsonValue? absent if the file has none
---@field knob_prefix string? of the variables that set its knobs
---@field groups table<string, string[]> globs by name
local Description = {}
Description.__index = Description

local FORMAT = 1
local LONGEST_NAME = 64

description.UNNAMED = "default"

-- stylua: ignore
local KEYS = {
  "$schema", "format", "graph", "entries", "weights", "groups", "gates", "settings", "configurations",
  "default_configuration", "knob_prefix", "knobs", "image",
}

---@param path string
---@return boolean
function description.is_one(path)
  return path:lower():find("%.jsonc?$") ~= nil
end

---@param path string as the file has it
---@return string path from the working directory
function Description:locate(path)
  if path:find("[\\%c]") then -- JSON makes a control character of the \n in models\net.onnx
    errors.input("%q is a Windows path; write / between folders", path)
  end
  return (path:find("^/") or self.folder == ".") and path or self.folder .. "/" .. path
end

---@param member JsonValue
---@param example string
---@return string path that it names, from the working directory
function Description:locate_member(member, example)
  return errors.within(member:short_place(), self.locate, self, member:text(example))
end

---@param name string?
---@return SettingSource source of the choice
function Description:choose(name)
  local names, default = self.configuration_names, self.members.default_configuration
  local source = name and "command line" or default and "description" or "default"
  name = name or default and default.value or #names == 1 and names[1] or description.UNNAMED
  local index, place = list.index_of(names, name), errors.plain(self.path)
  if not index and source == "command line" and (#names > 0 or name ~= description.UNNAMED) then
    local unknown = "--config: %s has no configuration %q%s; it has %s"
    errors.input(unknown, place, name, wording.suggestion(name, names), wording.names(names))
  elseif not index and #names > 0 then
    local open =
      '%s: no configuration is the default; choose one of %s with --config, or add "default_configuration"'
    errors.input(open, place, wording.names(names))
  end
  self.configuration_name, self.configuration = name, index and self.members.configurations[index]
  return source
end

---@param root JsonValue
local function check_format(root)
  local written = list.find(root:expect("object", '{"format": 1}'), function(member)
    return member.key:lower() == "format"
  end)
  local format = root:required(written, '"format": 1')
  if format:expect("number", "1").value ~= FORMAT then
    format:fail("this ingot reads format %d, not %g; use a newer ingot", FORMAT, format.value)
  end
end

---@param section JsonValue?
---@return table<string, string[]>
local function read_groups(section)
  local groups = {}
  if section then
    section:members('{"head": ["head.*"]}')
    for _, member in ipairs(section) do
      groups[member.key] = member:texts('"head.*"')
    end
  end
  return groups
end

---@param members table<string, JsonValue> the root's
---@return string[]
local function read_configuration_names(members)
  local names, section, default = {}, members.configurations, members.default_configuration
  if section then
    section:members('{"half": {"precision": "float16"}}')
    for i, member in ipairs(section) do
      local in_ascii = errors.printable(member.key):gsub("[\xc2-\xf4][\x80-\xbf]*", "a")
      if not in_ascii:find("^%w[%w_.-]*$") or #in_ascii > LONGEST_NAME then
        local rule =
          "%q cannot name a folder; use up to %d letters, digits, '_', '-' and '.', a letter or digit first"
        member:fail(rule, member.key, LONGEST_NAME)
      end
      names[i] = member.key
    end
  end
  if default and not list.index_of(names, default:text('"half"')) then
    local hint = wording.suggestion(default.value, names)
    default:fail("there is no configuration %q%s; the file has %s", default.value, hint, wording.names(names))
  end
  return names
end

---Call `choose` next.
---@param path string
---@return Description
function description.read(path)
  local contents = user_file.map(path, "keep weights in a safetensors file")
  local file = user_file.new(path, contents:bytes())
  local root = parse_json(file)
  check_format(root)
  local members = root:members("{}", KEYS)
  root:required(members.graph or members.entries, '"graph": "model.onnx"')
  local prefix = members.knob_prefix and members.knob_prefix:expect("string", '"MYNET"').value
  if prefix and not prefix:find("^%u[%u%d_]*$") then
    local wrong = "%q cannot start a variable's name; use a capital, then capitals, digits and underscores"
    members.knob_prefix:fail(wrong, prefix)
  end
  return setmetatable({
    path = path,
    folder = paths.parent(path),
    file = file,
    source = { file = paths.base_name(path), sha256 = host.sha256(contents) },
    root = root,
    members = members,
    entries = read_entries(members),
    configuration_names = read_configuration_names(members),
    knob_prefix = prefix,
    groups = read_groups(members.groups),
  }, Description)
end

return description
