-- Reads the outline of a JSON model description. Its settings, graph, knobs and image have their own readers.

local errors = require("base.errors")
local fields = require("options.description.fields")
local host = require("host")
local json_file = require("base.text.json_file")
local list = require("base.list")
local paths = require("base.paths")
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
  "$schema", "format", "graph", "weights", "groups", "gates", "settings", "configurations",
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
    errors.input("%s is a Windows path; write / between folders", errors.quote(path))
  end
  return (path:find("^/") or self.folder == ".") and path or self.folder .. "/" .. path
end

---@param member JsonValue
---@param example string
---@return string path that it names, from the working directory
function Description:locate_member(member, example)
  return errors.within(
    self.file:place(member.line),
    self.locate,
    self,
    fields.text(self.file, member, example)
  )
end

---@param name string?
---@return SettingSource source of the choice
function Description:choose(name)
  local names, default = self.configuration_names, self.members.default_configuration
  local source = name and "command line" or default and "description" or "default"
  name = name or default and default.value or #names == 1 and names[1] or description.UNNAMED
  local index, place = list.index_of(names, name), errors.plain(self.path)
  if not index and source == "command line" and (#names > 0 or name ~= description.UNNAMED) then
    local unknown = "--config: %s has no configuration %s%s; it has %s"
    errors.input(unknown, place, errors.quote(name), wording.suggestion(name, names), wording.names(names))
  elseif not index and #names > 0 then
    local open =
      '%s: no configuration is the default; choose one of %s with --config, or add "default_configuration"'
    errors.input(open, place, wording.names(names))
  end
  self.configuration_name, self.configuration = name, index and self.members.configurations[index]
  return source
end

---@param file UserFile
---@param root JsonValue
local function check_format(file, root)
  local written = list.find(json_file.expect(file, root, "object", '{"format": 1}'), function(member)
    return member.key:lower() == "format"
  end)
  local format = fields.required(file, root, written, '"format": 1')
  if json_file.expect(file, format, "number", "1").value ~= FORMAT then
    file:fail(format.line, "this ingot reads format %d, not %g; use a newer ingot", FORMAT, format.value)
  end
end

---@param file UserFile
---@param section JsonValue?
---@return table<string, string[]>
local function read_groups(file, section)
  local groups = {}
  if section then
    fields.of(file, section, '{"head": ["head.*"]}')
    for _, member in ipairs(section) do
      groups[member.key] = fields.texts(file, member, '"head.*"')
    end
  end
  return groups
end

---@param file UserFile
---@param members table<string, JsonValue> the root's
---@return string[]
local function read_configuration_names(file, members)
  local names, section, default = {}, members.configurations, members.default_configuration
  if section then
    fields.of(file, section, '{"half": {"precision": "float16"}}')
    for i, member in ipairs(section) do
      local in_ascii = errors.printable(member.key):gsub("[\xc2-\xf4][\x80-\xbf]*", "a")
      if not in_ascii:find("^%w[%w_.-]*$") or #in_ascii > LONGEST_NAME then
        local rule =
          "%s cannot name a folder; use up to %d letters, digits, '_', '-' and '.', a letter or digit first"
        file:fail(member.line, rule, errors.quote(member.key), LONGEST_NAME)
      end
      names[i] = member.key
    end
  end
  if default and not list.index_of(names, fields.text(file, default, '"half"')) then
    local unknown, hint =
      "there is no configuration %s%s; the file has %s", wording.suggestion(default.value, names)
    file:fail(default.line, unknown, errors.quote(default.value), hint, wording.names(names))
  end
  return names
end

---Call `choose` next.
---@param path string
---@return Description
function description.read(path)
  local contents = user_file.map(path, "keep weights in a safetensors file")
  local file = user_file.new(path, contents:bytes())
  local root = json_file.parse(file)
  check_format(file, root)
  local members = fields.of(file, root, "{}", KEYS)
  fields.required(file, root, members.graph, '"graph": "model.onnx"')
  local prefix = members.knob_prefix
    and json_file.expect(file, members.knob_prefix, "string", '"MYNET"').value
  if prefix and not prefix:find("^%u[%u%d_]*$") then
    local wrong = "%s cannot start a variable's name; use a capital, then capitals, digits and underscores"
    file:fail(members.knob_prefix.line, wrong, errors.quote(prefix))
  end
  return setmetatable({
    path = path,
    folder = paths.parent(path),
    file = file,
    source = { file = paths.base_name(path), sha256 = host.sha256(contents) },
    root = root,
    members = members,
    configuration_names = read_configuration_names(file, members),
    knob_prefix = prefix,
    groups = read_groups(file, members.groups),
  }, Description)
end

return description
