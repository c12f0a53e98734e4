-- Resolves the settings and knobs of one run, once. Of the requests for each, the latest source's wins.

local all = require("options.all")
local atc = require("options.aliases.atc")
local combine_knobs = require("options.knobs.combine")
local descriptions = require("options.description")
local errors = require("base.errors")
local fusion = require("options.declarations.fusion")
local gates = require("options.gates")
local gears = require("options.declarations.gears")
local image = require("options.declarations.image")
local list = require("base.list")
local precision = require("options.declarations.precision")
local read_model_knobs = require("options.knobs.of_model")
local requests = require("options.requests")
local spellings = require("options.spellings")

local settings = {}

---As the manifest has it, with the released names and values.
---@alias SettingsRecord table<string, {value: any, source: SettingSource}>

---@param value any
---@return any view through which nothing can be changed
local function read_only(value)
  if type(value) ~= "table" or getmetatable(value) then -- an object guards itself
    return value
  end
  local contents = {}
  for key, item in pairs(value) do
    contents[key] = read_only(item)
  end
  return setmetatable({}, {
    __index = contents,
    __newindex = function()
      error("settings are read-only", 2)
    end,
    __len = function()
      return #contents
    end,
    __pairs = function()
      return pairs(contents)
    end,
  })
end

---One source's lists are joined. A later source replaces them, but of named items only those that it names.
---@param asked Request[]
---@return any[]
local function joined(asked)
  local items, earlier, own, is_named = {}, {}, {}, {}
  for index, request in ipairs(asked) do
    if index > 1 and request.source ~= asked[index - 1].source then
      earlier, own, is_named = items, {}, {}
    end
    for _, item in ipairs(request.value) do
      if type(item) == "table" and is_named[item.name] then
        errors.input("%s: %q is given twice; keep one", request.place, item.name)
      end
      own[#own + 1], is_named[type(item) == "table" and item.name or item] = item, true
    end
    local kept = list.filter(type(own[1]) == "table" and earlier or {}, function(item)
      return not is_named[item.name]
    end)
    items = list.join(kept, own)
  end
  return items
end

---@param setting Setting
---@param asked Request[] for it
---@return any value
---@return Request origin
local function choose(setting, asked)
  local latest = asked[#asked] or spellings.default(setting, setting.spellings[1].flag)
  for _, request in ipairs(asked) do
    if request.source == latest.source and request.spelling.key ~= latest.spelling.key then
      errors.input(
        "%s: %s is given too, and both choose the mode; keep one",
        latest.place,
        request.spelling.flag
      )
    end
  end
  if setting.repeats then
    return joined(asked), latest
  elseif not setting.argument then
    return latest.value == true, latest
  end
  return latest.value, latest
end

---@param schema Schema
---@param asked Request[] which gains those that stand behind a request for several settings
---@param values table takes each setting's value
---@return Origins
local function choose_all(schema, asked, values)
  for _, setting in ipairs(schema.settings) do
    local uses = setting.expand and list.filter_by(asked, "name", setting.name) or {}
    for index, use in ipairs(uses) do -- the last counts, but each must be valid
      errors.within(use.place, setting.expand, use, index == #uses and asked or { use }, schema)
    end
  end
  local origins = {}
  for _, setting in ipairs(schema.settings) do
    values[setting.name], origins[setting.name] = choose(setting, list.filter_by(asked, "name", setting.name))
  end
  return origins
end

---@param schema Schema
---@param values Settings
---@param origins Origins
---@return SettingsRecord
local function record_of(schema, values, origins)
  local record = {}
  for _, setting in ipairs(schema.settings) do
    local value, origin = values[setting.name], origins[setting.name]
    if setting.record ~= false and value ~= nil then
      record[origin.spelling.key] = origin.word and { value = origin.word, source = origin.source }
      value = setting.record and setting.record(value) or spellings.released(setting, value)
      record[setting.released.key] = { value = value, source = origin.source }
    end
  end
  return record
end

---For --all and --vary, where each build resolves its own, and for the commands that take no model.
---@param asking Asking
---@param values table
---@return Settings
local function flags_only(asking, values)
  local model = values.model
  choose_all(asking.schema, requests.from_flags(asking), values)
  requests.from_description(asking)
  values.model = values.model or model
  values.builds = values.all and all.builds(values) or {}
  return read_only(values)
end

---For a command that works on finished builds.
---@param schema Schema
---@param command string
---@param operands string[]
---@param given GivenSettings
---@return Settings
function settings.without_model(schema, command, operands, given)
  local request = { schema = schema, command = command, given = given }
  return flags_only(request, { command = command, operands = operands, request = request })
end

---@param texts any
---@return string?
local function last(texts)
  return type(texts) == "table" and texts[#texts] or nil
end

---@param schema Schema
---@param command string
---@param model string? its path, unless --model gives it
---@param given GivenSettings
---@param is_reference boolean? float32 throughout, and without the description's knobs
---@return Settings
---@return SettingsRecord record of the settings that the output depends on
function settings.resolve(schema, command, model, given, is_reference)
  local path = model or last(given.model)
  local description = descriptions.is_one(path or "") and descriptions.read(path --[[@as string]]) or nil
  local request = { schema = schema, model = model, given = given }
  local values = { command = command, request = request, model = path, description = description }
  local asking = { schema = schema, command = command, given = given, description = description }
  asking.model_knobs = not is_reference and read_model_knobs(schema, description) or nil
  if given.all or given.vary then
    return flags_only(asking, values), {}
  end
  local config_source = description and description:choose(last(given.config))
  local asked = requests.collect(asking)
  local origins = choose_all(schema, asked, values)
  values.model = path
  for _, setting in ipairs(schema.settings) do
    local name = setting.name
    if setting.resolve then
      values[name] = errors.within(origins[name].place, setting.resolve, values[name], values, origins)
    end
  end
  atc.remark(origins)
  local record = record_of(schema, values, origins)
  if config_source then
    record.config = { value = values.config, source = config_source }
  end
  if origins.gate.source == "description" or origins.gate.source == "configuration" then
    record.gates = { value = values.gate, source = origins.gate.source }
  end
  values.gates = list.map(values.gate, gates.parse)
  values.precision = precision.combine(values, origins, is_reference)
  values.fusion, values.measure_tilings = fusion.combine(values, origins)
  values.prefers_extents = values.runtime_extents and origins.runtime_extents.text ~= nil
  values.knobs = combine_knobs(values, origins, record, asked, asking.model_knobs or {})
  values.image = image.combine(values, record)
  values.gears = gears.combine(values, record)
  return read_only(values), record
end

return settings
