-- Reads the file of --operator_dtypes. Ascend's own files have many keys that mean nothing on a CPU.

local errors = require("base.errors")
local list = require("base.list")
local parse_json = require("base.text.json_file")
local parsers = require("options.parsers")
local plain_dtype = require("options.aliases.dtype_names")
local wording = require("base.wording")

local op_info = {}

local LIST_OF_FLAG = { ["true"] = "white", ["false"] = "black" }
local KEYS = { "precision_reduce", "input0", "output0", "scalar" }
local ENTRY = '{"input0": {"dtype": "float16,float"}}'

---@param object JsonValue
---@param key string in lower case
---@return JsonValue?
local function member(object, key)
  local found
  for _, candidate in ipairs(object) do
    if candidate.key:lower() == key then
      if found then
        candidate:fail("%q is also on line %d; keep one", candidate.key, found.line)
      end
      found = candidate
    end
  end
  return found
end

---@param entry JsonValue
---@return ("black"|"white"|"gray")?
local function read_list(entry)
  local reduce = member(entry, "precision_reduce")
  if not reduce then
    return nil
  end
  for _, setting in ipairs(reduce:expect("object", '{"flag": "true"}')) do
    setting:known_key({ "flag" })
  end
  local flag = member(reduce, "flag")
  if not flag then
    return "gray"
  end
  return LIST_OF_FLAG[tostring(flag.value):lower()]
    or flag:fail('the flag is neither true nor false; write "true" (white) or "false" (black)')
end

---@param entry JsonValue
---@param key string
---@return string[]? dtypes
---@return JsonValue? listed
local function read_dtypes(entry, key)
  local tensor = member(entry, key)
  local listed = tensor and member(tensor:expect("object", '{"dtype": "float16"}'), "dtype")
  if not listed then
    return nil
  end
  local text, dtypes = listed:expect("string", '"float16,float"').value, {}
  for i, name in ipairs(text:find("%S") and parsers.slots(text) or {}) do
    if name == "" then
      listed:fail("%q has an empty place; remove the extra comma", text)
    elseif name:find("[^%w_]") then
      listed:fail('%q cannot be a type; write for example "float16,float"', name)
    end
    dtypes[i] = plain_dtype(name)
  end
  return dtypes, listed
end

---@param entry JsonValue
local function report_misspelt_keys(entry)
  for _, item in ipairs(entry) do
    local key = item.key:lower():gsub("^(%a+put)%d+$", "%10") -- other inputs and outputs are skipped
    local hint = not list.index_of(KEYS, key) and wording.suggestion(key, KEYS) or ""
    if hint ~= "" then
      errors.warning("%s: %q is skipped%s", item:short_place(), item.key, hint)
    end
  end
end

---@param entry JsonValue
---@return OpInfo
local function read_entry(entry)
  entry:expect("object", ENTRY)
  if member(entry, "to-add") or member(entry, "to-remove") then
    entry:fail("this looks like a mixlist; pass the file to --precision_lists")
  end
  report_misspelt_keys(entry)
  local inputs = read_dtypes(entry, "input0")
  local outputs, listed = read_dtypes(entry, "output0")
  if inputs and outputs and #inputs ~= #outputs then
    local uneven = "%q has %d types for input0 and %d for output0; give one of each for every form"
    assert(listed):fail(uneven, entry.key, #inputs, #outputs)
  end
  local scalar, scalar_dtypes = member(entry, "scalar"), read_dtypes(entry, "scalar")
  if scalar and not scalar_dtypes then
    scalar:fail('the scalar tier has no "dtype"; write for example {"dtype": "float"}')
  end
  return {
    text = entry.key,
    place = entry:short_place(),
    list = read_list(entry),
    inputs = inputs,
    outputs = outputs,
    scalar = scalar_dtypes,
  }
end

---@param file UserFile
---@return OpInfo[]
function op_info.parse(file)
  local entries, line_of = {}, {}
  local root = parse_json(file):expect("object", '{"Conv2D": ' .. ENTRY .. "}")
  for i, entry in ipairs(root) do
    if line_of[entry.key] then
      entry:fail("%q is also on line %d; keep one", entry.key, line_of[entry.key])
    end
    entries[i], line_of[entry.key] = read_entry(entry), entry.line
  end
  return entries
end

return op_info
