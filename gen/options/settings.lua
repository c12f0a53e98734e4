-- Resolves the settings of one run, once: the default, then the description, its configuration, the
-- environment and the command line.

local all = require("options.all")
local atc = require("options.aliases.atc")
local autofuse = require("options.aliases.autofuse")
local declarations = require("options.declarations")
local described = require("options.description.settings")
local descriptions = require("options.description")
local errors = require("base.errors")
local gates = require("options.gates")
local gears = require("options.gears")
local image = require("options.image")
local is_later = require("options.sources").is_later
local knobs = require("options.knobs.settings")
local list = require("base.list")
local precision = require("options.precision")

local settings = {}

-- The commands that work on finished builds take only these of the flags that all others take.
local COMMON_FLAGS = { reproduce = { "model", "json", "log", "ignore_env" }, diff = { "json" } }

---@alias GivenSettings table<string, string[]|boolean> by name: the text of each use, or true for a switch;
---false keeps the default, whatever the other sources say; `knob_variables` stands in for the environment
---@alias SettingsRecord table<string, {value: any, source: SettingSource}>

---@param declaration SettingDeclaration
---@return string
function settings.flag(declaration)
  return declaration.flag or ("--" .. declaration.name)
end

---@param name string as a flag, with or without its dashes, or as an environment variable
---@return SettingDeclaration?
function settings.named(name)
  local key = name:gsub("^%-+", ""):gsub("%-", "_")
  return list.find(declarations, function(declaration)
    return key == declaration.name or key == declaration.alias or key == declaration.variable
  end)
end

---@param declaration SettingDeclaration
---@param command string
---@return boolean
function settings.applies(declaration, command)
  if COMMON_FLAGS[command] and not declaration.only then
    return list.index_of(COMMON_FLAGS[command], declaration.name) ~= nil
  end
  return not declaration.only or list.index_of(declaration.only, command) ~= nil
end

---ATC's flags are resolved first, because ingot's own depend on them, but people need them last.
---@return SettingDeclaration[] declarations in the order of the help and the manual
function settings.listed()
  return list.join(list.without(declarations, atc), atc)
end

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

---@param declaration SettingDeclaration
---@param texts string[]
---@return any
local function parse(declaration, texts)
  if not declaration.repeats then
    local value
    for _, text in ipairs(texts) do
      value = declaration.parse(text) -- the last wins, but each must be valid
    end
    return value
  end
  local items, is_named = {}, {}
  for _, text in ipairs(texts) do
    for _, item in ipairs(declaration.parse(text)) do
      if type(item) == "table" then
        if is_named[item.name] then
          errors.input("%s is given twice; keep one", errors.quote(item.name))
        end
        is_named[item.name] = true
      end
      items[#items + 1] = item
    end
  end
  return items
end

---@param given GivenSettings
---@param layers table<string, Given>[] of the description, which lose what the command line cancels
---@return table<string, Given>[] layers with the command line's
local function with_command_line(given, layers)
  local layer = {}
  for _, declaration in ipairs(declarations) do
    local texts = given[declaration.name]
    if texts then
      layer[declaration.name] = { source = "command line", place = settings.flag(declaration), texts = texts }
    elseif texts == false then
      for _, earlier in ipairs(layers) do
        earlier[declaration.name] = nil
      end
    end
  end
  return list.join(layers, { layer })
end

---@param layers table<string, Given>[]
---@param name string?
---@return Given[] the latest last
local function mentions(layers, name)
  local found = {}
  for _, layer in ipairs(layers) do
    found[#found + 1] = layer[name]
  end
  return found
end

---A later source replaces a value, but of a list of named items only those that it names.
---@param declaration SettingDeclaration
---@param found Given[]
---@return any
local function parse_latest(declaration, found)
  local value
  for _, given in ipairs(found) do
    local earlier, texts = value, given.texts
    if type(texts) == "boolean" then
      value = texts
    else
      value = errors.within(given.place, parse, declaration, texts)
    end
    if earlier and declaration.repeats and type(value[1]) == "table" then
      local kept = list.filter(earlier, function(item)
        return not list.find(value, function(newer)
          return newer.name == item.name
        end)
      end)
      value = list.join(kept, value)
    end
  end
  return value
end

---@param declaration SettingDeclaration
---@param layers table<string, Given>[] of the files and the command line
---@param reads_environment boolean
---@return any value
---@return SettingSource
---@return string? place of the value, unless it is the flag's
local function choose(declaration, layers, reads_environment)
  local found, rival = mentions(layers, declaration.name), table.remove(mentions(layers, declaration.rival))
  local latest = found[#found] ---@type Given?
  if latest and rival and is_later(rival.source, latest.source) then
    latest = nil
  end
  local variable = reads_environment and declaration.variable
  local text = variable and os.getenv(variable) or ""
  local is_overruled = latest and (latest.source == "command line" or declaration.variable_is_default)
  if text ~= "" and not is_overruled then
    errors.notice("%s is %s, from $%s in the environment", declaration.name, errors.quote(text), variable)
    return errors.within("$" .. variable, declaration.parse, text), "environment"
  elseif latest then
    return parse_latest(declaration, found), latest.source, latest.place
  elseif not declaration.argument then
    return false, "default"
  end
  return declaration.repeats and {} or declaration.default, "default"
end

---@param description Description
---@param record SettingsRecord takes their text
---@return Gate[]
local function choose_gates(description, record)
  local own = description:gates_of(description.configuration)
  local chosen = own or description:gates_of(description.root)
  if chosen then
    local texts = list.map(chosen, function(gate)
      return gate.text
    end)
    record.gates = { value = texts, source = own and "configuration" or "description" }
  end
  return chosen or {}
end

---@param texts string[]|boolean|nil
---@return string?
local function last(texts)
  return type(texts) == "table" and texts[#texts] or nil
end

---For --all and --vary. Resolves no configuration, because each build does that for itself.
---@param values Settings
---@param given GivenSettings
---@return Settings
local function parse_only(values, given)
  local description, layers = values.description, with_command_line(given, {})
  for _, declaration in ipairs(declarations) do
    values[declaration.name] = choose(declaration, layers, false)
  end
  if description then
    described.layers(description, declarations)
  end
  values.builds = given.all and all.builds(declarations, given, values) or {}
  return read_only(values)
end

---For a command that works on finished builds.
---@param command string
---@param operands string[]
---@param given GivenSettings
---@return Settings
function settings.without_model(command, operands, given)
  local values = { command = command, operands = operands, request = { given = given } }
  return parse_only(values, given)
end

---@param command string
---@param model string? its path, unless --model gives it
---@param given GivenSettings
---@param is_reference boolean? float32 throughout, and without the description's knobs
---@return Settings
---@return SettingsRecord record of the settings that the output depends on
function settings.resolve(command, model, given, is_reference)
  local path = model or last(given.model) or ""
  local description = descriptions.is_one(path) and descriptions.read(path) or nil
  local request = { model = model, given = given }
  local values = { command = command, request = request, model = model, description = description }
  if given.all or given.vary then
    return parse_only(values, given), {}
  end
  local sources, own_sources, record, layers = {}, {}, {}, {}
  if description then
    local source = description:choose(last(given.config))
    layers = described.layers(description, declarations)
    record.config = { value = description.configuration_name, source = source }
  end
  layers = with_command_line(given, layers)
  for _, declaration in ipairs(declarations) do
    local name = declaration.name
    local reads_environment = not given.ignore_env and given[name] ~= false
    local value, source, place =
      choose(declaration, layers, reads_environment and settings.applies(declaration, command))
    sources[name], own_sources[name] = source, source
    if declaration.resolve then
      place = place or settings.flag(declaration)
      value, source = errors.within(place, declaration.resolve, value, values, sources)
      sources[name] = source or sources[name]
    end
    values[name] = value
    if declaration.record ~= false and value ~= nil then
      record[name] =
        { value = declaration.record and declaration.record(value) or value, source = sources[name] }
    end
  end
  values.gates = description and choose_gates(description, record) or {}
  values.gates = values.gate[1] and list.map(values.gate, gates.parse) or values.gates
  values.precision = precision.combine(values)
  values.precision.mode = is_reference and "float32" or values.precision.mode
  values.fusion = autofuse.combine(values, record, own_sources, command)
  values.runtime_extents, values.measure_tilings = values.fusion.partitions, values.fusion.pgo
  values.cut_at = values.out_nodes
  values.knobs = knobs.combine(values, record, given, not is_reference and description or nil)
  values.image = image.combine(values, record, given, description)
  values.gears = gears.combine(values, record)
  return read_only(values), record
end

return settings
