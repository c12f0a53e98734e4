-- Turns the settings that a manifest records back into a command line.

local autofuse = require("options.aliases.autofuse")
local declarations = require("options.declarations")
local knob_values = require("options.knobs.values")
local list = require("base.list")
local parsers = require("options.parsers")
local recorded = require("tools.reproduce.recorded")

local replay = {}

-- The rest of the record is knobs.
local NOT_DECLARED = { "gates", "labels" }
local OUTPUT_TYPES = { float32 = "FP32", float16 = "FP16", bfloat16 = "BF16" }

---@param entry {name: string, size: integer}
---@return string
local function named_size(entry)
  return ("%s=%d"):format(entry.name, entry.size)
end

---@param show fun(item: any): string
---@param between string
---@return fun(value: any[]): string[]
local function joined(show, between)
  return function(items)
    return { table.concat(list.map(items, show), between) }
  end
end

---@param show fun(item: any): string
---@return fun(value: any[]): string[]
local function each(show)
  return function(items)
    return list.map(items, show)
  end
end

local TEXTS = {
  dim = each(named_size),
  max_extent = each(named_size),
  input_shape = each(function(entry)
    return entry.name .. ":" .. table.concat(entry.shape, ",")
  end),
  output_type = joined(function(entry)
    return (entry.node and ("%s:%d:"):format(entry.node, entry.index) or "") .. OUTPUT_TYPES[entry.dtype]
  end, ";"),
  autofuse_enable_pass = joined(tostring, ","),
  autofuse_disable_pass = joined(tostring, ","),
  autofuse_enhance_precision_blacklist = joined(tostring, ","),
  fma = function(is_on)
    return { is_on and "on" or "off" }
  end,
}

---@param record SettingsRecord
---@param name string of a setting that takes a value
---@return string[]|false texts of the flag's uses that give the recorded value
function replay.texts(record, name)
  local value = (record[name] or {}).value
  if value == nil then
    return false
  end
  local texts = TEXTS[name] and TEXTS[name](value)
    or list.map(type(value) == "table" and value or { value }, tostring)
  return texts[1] ~= nil and texts
end

---@param entry {source: SettingSource}?
---@return boolean whether neither the description nor a default will give it again
function replay.is_from_outside(entry)
  return entry ~= nil and (entry.source == "command line" or entry.source == "environment")
end

---Older manifests have only the outcome, which lacks the order of the assignments to groups.
---@param record SettingsRecord
---@return {text: string, source: SettingSource}[]
local function knobs_from_outcome(record)
  local others = list.names(declarations)
  local keys = list.filter(
    list.without(list.sorted_keys(record), list.join(others, NOT_DECLARED)),
    function(key)
      return replay.is_from_outside(record[key])
    end
  )
  return list.map(keys, function(key)
    return { text = key .. "=" .. knob_values.show(record[key].value), source = record[key].source }
  end)
end

---Files and the compiler are left to the caller.
---@param manifest table
---@return GivenSettings
function replay.given(manifest)
  local record = manifest.settings
  local given = { ignore_env = true, knob = {}, knob_variables = {} } ---@type GivenSettings
  for _, declaration in ipairs(declarations) do
    local name = declaration.name
    local is_file = declaration.parse == parsers.file or declaration.parse == parsers.named_file
    -- Some defaults depend on the place, and a string of fusion flags hides the description's.
    local is_pinned = list.index_of({ "name", "target", "config" }, name)
      or list.index_of(autofuse.declarations, declaration)
    if record[name] and not is_file and (is_pinned or replay.is_from_outside(record[name])) then
      if declaration.argument then
        given[name] = replay.texts(record, name)
      else
        given[name] = record[name].value == true
      end
    end
  end
  given.fma = record.target.value == "generic" and replay.texts(record, "fma")
  if record.precision_mode then
    given.precision_mode_v2 = nil -- it only restates the older flag
  end
  for _, request in ipairs(manifest.knob_requests or knobs_from_outcome(record)) do
    local words = request.source == "environment" and given.knob_variables or given.knob
    table.insert(words --[[@as string[] ]], recorded.text(request.text))
  end
  return given
end

return replay
