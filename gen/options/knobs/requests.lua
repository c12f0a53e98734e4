-- Collects what each source asks of the knobs, as text, from the weakest source to the strongest.
local errors = require("base.errors")
local fields = require("options.description.fields")
local json_file = require("base.text.json_file")
local list = require("base.list")
local process = require("host.process")
local values = require("options.knobs.values")
local wording = require("base.wording")

local requests = {}

---@class KnobOrigin
---@field source SettingSource
---@field place string where the user wrote it

---@class KnobRequest: KnobOrigin
---@field name string
---@field target string? a group or a glob; without one, the whole model
---@field text string

local OWN_PREFIX = "INGOT"

---@param key string NAME or NAME@TARGET
---@return string name
---@return string? target
local function split_key(key)
  local name, target = key:match("^([^@]*)@(.*)$")
  return name or key, target
end

---@param file UserFile
---@param member JsonValue
---@return string text as it would be written on the command line
function requests.text_of(file, member)
  if member.value == nil then
    json_file.expect(file, member, "string", '"HiFi4", 2 or true')
  end
  return values.show(member.kind == "number" and math.tointeger(member.value) or member.value)
end

---@param file UserFile
---@param object JsonValue? whose keys are NAME or NAME@TARGET
---@param source SettingSource
---@return KnobRequest[]
function requests.from_json(file, object, source)
  if not object then
    return {}
  end
  fields.of(file, object, '{"EPI": false}')
  return list.map(object, function(member)
    local name, target = split_key(member.key)
    local place = fields.place(file, member.line) .. ": " .. errors.plain(member.key)
    return {
      name = name,
      target = target,
      text = requests.text_of(file, member),
      source = source,
      place = place,
    }
  end)
end

---@param description Description
---@param section JsonValue? the shared settings, or a configuration
---@param source SettingSource
---@return KnobRequest[]
local function from_section(description, section, source)
  return requests.from_json(
    description.file,
    section and fields.of(description.file, section, "{}").knobs,
    source
  )
end

---@param description Description?
---@return KnobRequest[] those of every configuration, chosen or not
function requests.of_configurations(description)
  local found = {}
  for _, section in ipairs(description and description.members.configurations or {}) do
    list.extend(found, from_section(assert(description), section, "configuration"))
  end
  return found
end

---@param description Description
---@return string?
local function declared_prefix(description)
  local file, member = description.file, description.members.knob_prefix
  local prefix = member and json_file.expect(file, member, "string", '"MYNET"').value
  if member and not prefix:find("^%u[%u%d_]*$") then
    local wrong = "%s cannot start a variable's name; use a capital, then capitals, digits and underscores"
    file:fail(member.line, wrong, errors.quote(prefix))
  end
  return prefix
end

---@param prefixes string[]
---@param names string[] of all knobs
---@return KnobRequest[]
local function from_environment(prefixes, names)
  local found, known = {}, {}
  for _, prefix in ipairs(prefixes) do
    for _, name in ipairs(names) do
      local variable = prefix .. "_" .. name
      local text = os.getenv(variable)
      known[#known + 1] = variable
      if text then
        errors.notice("%s is %s, from $%s in the environment", name, errors.quote(text), variable)
        found[#found + 1] = { name = name, text = text, source = "environment", place = "$" .. variable }
      end
    end
  end
  local others = list.without(process.variable_names(), known)
  table.sort(others)
  for _, variable in ipairs(others) do
    local has_prefix = list.find(prefixes, function(prefix)
      return variable:find("^" .. prefix .. "_")
    end)
    if has_prefix then
      local hint = wording.suggestion(variable, known)
      errors.warning(
        "$%s names no knob%s, so it has no effect; see `ingot knobs`",
        errors.plain(variable),
        hint
      )
    end
  end
  return found
end

---@param word string
---@return KnobRequest
local function from_command_line(word)
  local key, text = word:match("^([^=]+)=(.*)$")
  if not key then
    errors.input("--knob: %s is not NAME=VALUE; write for example EPI=0", errors.quote(word))
  end
  local name, target = split_key(key)
  local place = "--knob " .. errors.plain(key)
  return { name = name, target = target, text = text, source = "command line", place = place }
end

---@param settings Settings
---@param description Description?
---@param names string[] of all knobs
---@return KnobRequest[]
function requests.collect(settings, description, names)
  local found, prefixes = {}, { OWN_PREFIX }
  if description then
    prefixes[2] = declared_prefix(description)
    found = list.join(
      from_section(description, description.members.settings, "description"),
      from_section(description, description.configuration, "configuration")
    )
  end
  local variables = settings.ignore_env and {} or from_environment(list.unique(prefixes), names)
  local replayed = settings.request.given.knob_variables
  for _, word in ipairs(type(replayed) == "table" and replayed or {}) do
    variables[#variables + 1] = from_command_line(word)
    variables[#variables].source = "environment"
  end
  return list.join(found, variables, list.map(settings.knob, from_command_line))
end

return requests
