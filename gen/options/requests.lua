-- Reads what the description, the environment and the command line ask of settings and knobs, in that order.

local Schema = require("options.schema")
local errors = require("base.errors")
local knob_names = require("options.knobs.names")
local list = require("base.list")
local parsers = require("options.parsers")
local process = require("host.process")
local spellings = require("options.spellings")
local wording = require("base.wording")
local written = require("options.knobs.written")

local requests = {}

---What one source says of one setting or knob.
---@class Request
---@field name string plain
---@field spelling Spelling that the user chose
---@field target string? of a knob: a group or a glob; without one, the whole model
---@field text (string|boolean)?
---@field value any
---@field word string? the value, if it was written in an alias's own words
---@field source SettingSource
---@field place string where the user wrote it
---@field via string? the setting, or the model's knob, that it follows from
---@field is_implied boolean? by what that one leaves out
---@field globs string[]? the target's
---@field wanted any the value that gave way to --exact, if one did

---@alias Origins table<string, Request> by setting: the request that won, or the default

---@class Asking
---@field schema Schema
---@field command string
---@field given GivenSettings
---@field description Description?
---@field model_knobs ModelKnob[]? absent where the description's knobs do not count

local OWN_PREFIX = "INGOT"

---For the requests of one source, where no order says which would win.
---@param found Request[]
---@return Request[] found
local function each_once(found)
  local seen = {}
  for _, request in ipairs(found) do
    local key = knob_names.key(request.name, request.target)
    local first = seen[key] or request
    if first.place ~= request.place then
      local twice = "%s: %s and %s are one setting; keep one"
      errors.input(twice, first.place, first.spelling.name, request.spelling.name)
    end
    seen[key] = first
  end
  return found
end

---@param spelling Spelling
---@param text string|boolean
---@param origin Origin
---@return Request
local function ask(spelling, text, origin)
  return errors.within(origin.place, spelling.request, spelling, text, origin)
end

---@param asking Asking
---@param key string NAME or NAME@TARGET
---@param text string
---@param origin Origin
---@return Request
local function of_knob(asking, key, text, origin)
  return errors.within(origin.place, function()
    local spelling, target = knob_names.find(asking.schema, asking.model_knobs or {}, key)
    return spelling:request(text, origin, target)
  end)
end

---@param asking Asking
---@param spelling Spelling
---@param member JsonValue
---@param origin Origin
---@return Request[]
local function from_member(asking, spelling, member, origin)
  local setting = spelling.declaration
  if not setting.argument then
    local is_on = member.kind ~= "boolean" and errors.input("give true or false, without quotes")
      or member.value
    return { spelling:request(is_on, origin) }
  end
  local found = list.map(setting.repeats and member.kind == "list" and member or { member }, function(item)
    if item.value == nil then
      local form = setting.repeats and "a text or a list of texts" or "one text, number or truth value"
      errors.input("give %s, as after %s", form, spelling.flag)
    end
    local text = tostring(item.kind == "number" and math.tointeger(item.value) or item.value)
    local located = parsers.change_path(setting, text, function(path)
      return asking.description:locate(path)
    end)
    local request = spelling:request(located, origin)
    if setting.check_described then
      setting.check_described(request.value)
    elseif setting.expand then
      setting.expand(request, { request }, asking.schema)
    end
    return request
  end)
  return found[1] and found or { spelling:imply({}, origin) } -- an empty list still replaces an earlier one
end

---@param asking Asking
---@param member JsonValue? the list of the root or of a configuration
---@param source SettingSource
---@return Request[]
local function from_gates(asking, member, source)
  if not member then
    return {}
  end
  local gate = asking.schema.spellings.gate
  local found = list.map(member:expect("list", '["cosine>=0.999"]'), function(item)
    local origin = { source = source, place = item:place() }
    return ask(gate, item:text('"cosine>=0.999"'), origin)
  end)
  return found[1] and found or { gate:imply({}, { source = source, place = member:place() }) }
end

---@param asking Asking
---@param section JsonValue the shared settings, an entry's, or a configuration
---@param source SettingSource
---@return Request[]
local function from_section(asking, section, source)
  local found = {}
  local keys = source == "configuration" and { "knobs", "gates" } or { "knobs" }
  local members = section:members('{"precision": "float16"}')
  for _, setting in ipairs(asking.schema.settings) do
    for _, spelling in ipairs(setting.spellings) do
      if Schema.is_described(setting) then
        keys[#keys + 1] = spelling.name
      elseif members[spelling.name] then
        local refused = "a description cannot set %s; give %s on the command line"
        members[spelling.name]:fail(refused, spelling.name, spelling.flag)
      end
      if source == "entry" and members[spelling.name] and not Schema.suits_an_entry(setting) then
        members[spelling.name]:fail('%s is for all entries; move it to the shared "settings"', spelling.name)
      end
    end
  end
  members = section:members("{}", keys)
  for _, member in ipairs(section) do
    local spelling = asking.schema.spellings[member.key]
    local origin = { source = source, place = member:key_place() }
    if spelling then
      list.extend(found, errors.within(origin.place, from_member, asking, spelling, member, origin))
    end
  end
  for _, item in ipairs(written.assignments(asking.model_knobs and members.knobs)) do
    found[#found + 1] = of_knob(asking, item.key, item.text, { source = source, place = item.place })
  end
  return list.join(each_once(found), from_gates(asking, members.gates, source))
end

---Checks every configuration, so that a slip shows before someone builds that one.
---@param asking Asking
---@return Request[] the description's, and then the chosen entry's and configuration's
function requests.from_description(asking)
  local members = asking.description and asking.description.members or {}
  local found = from_gates(asking, members.gates, "description")
  list.extend(found, members.settings and from_section(asking, members.settings, "description") or {})
  local chosen = asking.given.entry or {}
  for _, entry in ipairs(members.entries and asking.description.entries or {}) do
    local own = entry.settings and from_section(asking, entry.settings, "entry") or {}
    list.extend(found, entry.name == chosen[#chosen] and own or {})
  end
  for _, section in ipairs(members.configurations or {}) do
    local own = from_section(asking, section, "configuration")
    list.extend(found, section == asking.description.configuration and own or {})
  end
  return found
end

---@param name string
---@param variable string
---@param text string
---@return Origin
local function announced(name, variable, text)
  errors.notice("%s is %q, from $%s in the environment", name, text, variable)
  return { source = "environment", place = "$" .. variable }
end

---@param asking Asking
---@param prefixes string[]
---@return Request[]
local function from_knob_variables(asking, prefixes)
  local found, known = {}, {}
  for _, prefix in ipairs(prefixes) do
    local own = {}
    for _, name in ipairs(knob_names.all(asking.schema, asking.model_knobs or {})) do
      local variable = prefix .. "_" .. name:upper()
      local text = not list.index_of(known, variable) and os.getenv(variable)
      known[#known + 1] = variable
      own[#own + 1] = text and of_knob(asking, name, text, announced(name, variable, text)) or nil
    end
    list.extend(found, each_once(own))
  end
  local others = list.without(process.variable_names(), known)
  table.sort(others)
  for _, variable in ipairs(others) do
    for _, prefix in ipairs(prefixes) do
      if variable:find("^" .. prefix .. "_") then
        local idle = "$%s names no knob%s, so it has no effect; see `ingot knobs`"
        errors.warning(idle, errors.plain(variable), wording.suggestion(variable, known))
      end
    end
  end
  return found
end

---@param asking Asking
---@param described Request[]
---@return Request[]
local function from_environment(asking, described)
  local prefixes = list.unique({ OWN_PREFIX, asking.description and asking.description.knob_prefix })
  local found = {}
  for _, setting in ipairs(asking.schema.settings) do
    local variable, plain = setting.variable, setting.spellings[1]
    local text = variable and Schema.applies(setting, asking.command) and os.getenv(variable) or ""
    local is_overruled = asking.given[setting.name] ~= nil
      or setting.variable_is_default and list.index_of(list.names(described), setting.name)
    if variable and text ~= "" and not is_overruled then
      found[#found + 1] = ask(plain, text, announced(plain.name, variable, text))
    end
  end
  return list.join(found, from_knob_variables(asking, prefixes))
end

---@param asking Asking
---@param words any NAME=VALUE, each
---@param source SettingSource
---@return Request[]
local function from_knob_words(asking, words, source)
  return list.map(words or {}, function(word)
    local key, text = word:match("^([^=]+)=(.*)$")
    if not key then
      errors.input("--knob: %q is not NAME=VALUE; write for example epilogue=0", word)
    end
    return of_knob(asking, key, text, { source = source, place = "--knob " .. errors.plain(key) })
  end)
end

---@param asking Asking
---@return Request[] of the settings alone
function requests.from_flags(asking)
  for name in pairs(asking.given) do
    assert(name == "knob_variables" or not asking.schema.spellings[name].of, "not a plain name")
  end
  local found = {}
  for _, setting in ipairs(asking.schema.settings) do
    for _, use in ipairs(spellings.uses(setting, asking.given)) do
      found[#found + 1] = ask(use.spelling, use.text, { source = "command line", place = use.spelling.flag })
    end
  end
  return found
end

---@param asking Asking
---@return Request[] the strongest last
function requests.collect(asking)
  local described, given = requests.from_description(asking), asking.given
  local found = list.join(
    described,
    given.ignore_env and {} or from_environment(asking, described),
    from_knob_words(asking, given.knob_variables, "environment"),
    requests.from_flags(asking),
    from_knob_words(asking, given.knob, "command line")
  )
  return list.filter(found, function(request)
    return given[request.name] ~= false
  end)
end

return requests
