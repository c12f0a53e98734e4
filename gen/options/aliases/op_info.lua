-- Reads the file of --operator_dtypes. Ascend's own files have many keys that mean nothing on a CPU.

local errors = require("base.errors")
local json_file = require("base.text.json_file")
local list = require("base.list")
local parsers = require("options.parsers")
local plain_dtype = require("options.aliases.dtype_names")
local wording = require("base.wording")

local op_info = {}

local LIST_OF_FLAG = { ["true"] = "white", ["false"] = "black" }
local KEYS = { "precision_reduce", "input0", "output0", "scalar" }
local ENTRY = '{"input0": {"dtype": "float16,float"}}'

---@param file UserFile
---@param object JsonValue
---@param key string in lower case
---@return JsonValue?
local function member(file, object, key)
  local found
  for _, candidate in ipairs(object) do
    if candidate.key:lower() == key then
      if found then
        file:fail(candidate.line, "%s is also on line %d; keep one", errors.quote(candidate.key), found.line)
      end
      found = candidate
    end
  end
  return found
end

---@param file UserFile
---@param entry JsonValue
---@return ("black"|"white"|"gray")?
local function read_list(file, entry)
  local reduce = member(file, entry, "precision_reduce")
  if not reduce then
    return nil
  end
  for _, setting in ipairs(json_file.expect(file, reduce, "object", '{"flag": "true"}')) do
    json_file.known_key(file, setting, { "flag" })
  end
  local flag = member(file, reduce, "flag")
  if not flag then
    return "gray"
  end
  return LIST_OF_FLAG[tostring(flag.value):lower()]
    or file:fail(flag.line, 'the flag is neither true nor false; write "true" (white) or "false" (black)')
end

---@param file UserFile
---@param entry JsonValue
---@param key string
---@return string[]? dtypes
---@return integer? line
local function read_dtypes(file, entry, key)
  local tensor = member(file, entry, key)
  local listed = tensor
    and member(file, json_file.expect(file, tensor, "object", '{"dtype": "float16"}'), "dtype")
  if not listed then
    return nil
  end
  local text, dtypes = json_file.expect(file, listed, "string", '"float16,float"').value, {}
  for i, name in ipairs(text:find("%S") and parsers.slots(text) or {}) do
    if name == "" then
      file:fail(listed.line, "%s has an empty place; remove the extra comma", errors.quote(text))
    elseif name:find("[^%w_]") then
      file:fail(listed.line, '%s cannot be a type; write for example "float16,float"', errors.quote(name))
    end
    dtypes[i] = plain_dtype(name)
  end
  return dtypes, listed.line
end

---@param file UserFile
---@param entry JsonValue
local function report_misspelt_keys(file, entry)
  for _, item in ipairs(entry) do
    local key = item.key:lower():gsub("^(%a+put)%d+$", "%10") -- other inputs and outputs are skipped
    local hint = not list.index_of(KEYS, key) and wording.suggestion(key, KEYS) or ""
    if hint ~= "" then
      errors.warning("%s: %s is skipped%s", file:place(item.line), errors.quote(item.key), hint)
    end
  end
end

---@param file UserFile
---@param entry JsonValue
---@return OpInfo
local function read_entry(file, entry)
  json_file.expect(file, entry, "object", ENTRY)
  if member(file, entry, "to-add") or member(file, entry, "to-remove") then
    file:fail(entry.line, "this looks like a mixlist; pass the file to --precision_lists")
  end
  report_misspelt_keys(file, entry)
  local inputs = read_dtypes(file, entry, "input0")
  local outputs, line = read_dtypes(file, entry, "output0")
  if inputs and outputs and #inputs ~= #outputs then
    local uneven = "%s has %d types for input0 and %d for output0; give one of each for every form"
    file:fail(line or entry.line, uneven, errors.quote(entry.key), #inputs, #outputs)
  end
  local scalar, scalar_dtypes = member(file, entry, "scalar"), read_dtypes(file, entry, "scalar")
  if scalar and not scalar_dtypes then
    file:fail(scalar.line, 'the scalar tier has no "dtype"; write for example {"dtype": "float"}')
  end
  return {
    text = entry.key,
    place = file:place(entry.line),
    list = read_list(file, entry),
    inputs = inputs,
    outputs = outputs,
    scalar = scalar_dtypes,
  }
end

---@param file UserFile
---@return OpInfo[]
function op_info.parse(file)
  local entries, line_of = {}, {}
  local root = json_file.expect(file, json_file.parse(file), "object", '{"Conv2D": ' .. ENTRY .. "}")
  for i, entry in ipairs(root) do
    if line_of[entry.key] then
      file:fail(entry.line, "%s is also on line %d; keep one", errors.quote(entry.key), line_of[entry.key])
    end
    entries[i], line_of[entry.key] = read_entry(file, entry), entry.line
  end
  return entries
end

return op_info
