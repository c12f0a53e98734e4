-- Reads the settings of a description and of its configurations, in the words of the command line.

local errors = require("base.errors")
local fields = require("options.description.fields")
local list = require("base.list")
local parsers = require("options.parsers")

local described = {}

---@class Given what one source says of one setting
---@field source SettingSource
---@field place string for an error
---@field texts string[]|boolean the text of each use, or the state of a switch

---@param declaration SettingDeclaration
---@return boolean whether a description may give it
function described.allows(declaration)
  if declaration.described ~= nil then
    return declaration.described
  end
  return declaration.record ~= false
end

---@param description Description
---@param declaration SettingDeclaration
---@param value JsonValue
---@return string
local function text_of(description, declaration, value)
  if value.value == nil then
    local form = declaration.repeats and "a text or a list of texts" or "one text, number or truth value"
    errors.input("give %s, as after --%s", form, declaration.name)
  end
  local text = tostring(value.kind == "number" and math.tointeger(value.value) or value.value)
  local parsed = declaration.parse(text)
  if declaration.check_described then
    declaration.check_described(parsed)
  end
  if declaration.parse == parsers.file then
    return description:locate(text)
  elseif declaration.parse == parsers.named_file then
    return parsed[1].name .. "=" .. description:locate(parsed[1].file)
  end
  return text
end

---@param description Description
---@param declaration SettingDeclaration
---@param member JsonValue
---@return string[]|boolean
local function texts_of(description, declaration, member)
  if not declaration.argument then
    return member.kind ~= "boolean" and errors.input("give true or false, without quotes") or member.value
  end
  return list.map(declaration.repeats and member.kind == "list" and member or { member }, function(item)
    return text_of(description, declaration, item)
  end)
end

---@param description Description
---@param declarations SettingDeclaration[]
---@param section JsonValue
---@param source SettingSource
---@return table<string, Given> by setting
local function read_section(description, declarations, section, source)
  local file, by_key, layer = description.file, {}, {}
  local keys = source == "configuration" and { "knobs", "gates" } or { "knobs" }
  local members = fields.of(file, section, '{"precision_mode_v2": "fp16"}')
  for _, declaration in ipairs(declarations) do
    for _, key in ipairs({ declaration.name, declaration.alias }) do
      if described.allows(declaration) then
        by_key[key], keys[#keys + 1] = declaration, key
      elseif members[key] then
        local flag = declaration.flag or ("--" .. key)
        file:fail(members[key].line, "a description cannot set %s; give %s on the command line", key, flag)
      end
    end
  end
  fields.of(file, section, "{}", keys)
  for _, member in ipairs(section) do
    local declaration = by_key[member.key]
    if declaration then
      if layer[declaration.name] then
        file:fail(member.line, "%s and %s are one setting; keep one", declaration.name, declaration.alias)
      end
      local place = fields.place(file, member.line) .. ": " .. member.key
      local texts = errors.within(place, texts_of, description, declaration, member)
      layer[declaration.name] = { source = source, place = place, texts = texts }
    end
  end
  return layer
end

---Checks every configuration, so that a slip shows before someone builds that one.
---@param description Description
---@param declarations SettingDeclaration[]
---@return table<string, Given>[] layers the description's, and then the chosen configuration's
function described.layers(description, declarations)
  local shared = description.members.settings
  local layers = { shared and read_section(description, declarations, shared, "description") }
  description:gates_of(description.root)
  for _, section in ipairs(description.members.configurations or {}) do
    local layer = read_section(description, declarations, section, "configuration")
    description:gates_of(section)
    layers[#layers + 1] = section == description.configuration and layer or nil
  end
  return layers
end

return described
