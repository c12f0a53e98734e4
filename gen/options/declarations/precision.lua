-- The settings that choose the types of nodes, and the PrecisionSettings that they add up to.

local calibration = require("options.calibration")
local errors = require("base.errors")
local is_later = require("options.sources").is_later
local list = require("base.list")
local mixlist = require("options.aliases.mixlist")
local node_rules = require("options.aliases.node_rules")
local op_info = require("options.aliases.op_info")
local parsers = require("options.parsers")
local plain_dtype = require("options.aliases.dtype_names")
local user_file = require("base.text.user_file")
local wording = require("base.wording")

local precision = {}

-- stylua: ignore
local MODES = {
  "original", "float16", "mixed_float16", "mixed_bfloat16", "mixed_hifloat8", "mixed_int8",
  "float16_products", "hifloat8_products", "float16_product_inputs", "bfloat16_fallback",
}
local FILES = { "precision_lists", "node_dtypes", "keep_dtype", "operator_dtypes", "calibration" }
local OTHERS = { "precision", "keep_groups", "float16_inputs", "output_type", "clip_weights" }
local OUTPUT_TYPES = { "float32", "float16", "bfloat16" }

---@param path string?
---@param earlier table
---@param origins Origins
---@return ParsedFile?
local function resolve_lists(path, earlier, origins)
  local mode, source = origins.precision.word or earlier.precision, origins.precision_lists.source
  local is_mixed = earlier.precision:find("^mixed_")
  if path and not (is_mixed or earlier.weight_type) then
    if is_later(origins.precision.source, source) then
      local dropped = "the mode %s from the %s uses no lists, so the %s's lists are dropped"
      errors.notice(dropped, mode, origins.precision.source, source)
      return nil
    end
    local idle = "the mode is %s, which uses no lists; choose a mixed mode such as "
      .. "--precision=mixed_float16, or drop the lists"
    errors.input(idle, mode)
  end
  local lists = user_file.read(path, mixlist.parse)
  for _, edit in ipairs(lists and not is_mixed and lists.entries or {}) do
    if edit.list ~= "black" and edit.action == "add" then
      errors.warning("%s: in the mode %s, only black-list matters, to --weight_type", edit.place, mode)
    end
  end
  return lists
end

---@param dtype string?
---@param earlier table
---@return string? dtype
local function check_weight_type(dtype, earlier)
  if dtype and earlier.precision == "mixed_int8" then
    errors.input("the mode mixed_int8 quantises the weights itself; drop one of the two")
  elseif dtype and earlier.command == "tune" then
    errors.input("tune does not plan it; tune without it, then add it to build and to verify")
  end
  return dtype
end

---@param path string?
---@param earlier table
---@param origins Origins
---@return ParsedFile?
local function resolve_calibration(path, earlier, origins)
  if path and earlier.weight_type then
    errors.input(
      "int8 layers have their own weights, so --weight_type cannot go with it; drop one of the two"
    )
  end
  local is_used = earlier.precision == "mixed_int8"
    or earlier.command == "tune"
    or list.find(earlier.node_dtypes and earlier.node_dtypes.entries or {}, function(rule)
      return list.index_of(list.join(rule.inputs or {}, rule.outputs or {}), "int8")
    end)
  if path and not is_used then
    local mode, source = origins.precision.word or earlier.precision, origins.calibration.source
    if is_later(origins.precision.source, source) then
      local dropped = "the mode %s from the %s has no int8, so the %s's calibration is dropped"
      errors.notice(dropped, mode, origins.precision.source, source)
      return nil
    end
    errors.input(
      "the mode is %s, which needs no calibration; add --precision=mixed_int8, or drop the file",
      mode
    )
  end
  return user_file.read(path, calibration.parse)
end

---@param text string
---@return string
local function output_dtype(text)
  return list.index_of(OUTPUT_TYPES, plain_dtype(text)) and plain_dtype(text)
    or parsers.one_of(OUTPUT_TYPES)(text)
end

---@param text string "float16" or "a:0:float16;b:1:float32", where a name may hold colons
---@return {node: string?, index: integer?, dtype: string}[]
local function parse_output_types(text)
  local parts, entries, is_given = parsers.names(text), {}, {}
  if #parts == 1 and not text:find(":") then
    return { { dtype = output_dtype(parts[1]) } }
  end
  for i, part in ipairs(parts) do
    local node, digits, dtype = part:match("^(.+):(%d+):%s*([^:]*)$")
    local index = node and math.tointeger(tonumber(digits))
    if not index then
      local wrong =
        "%q is not NODE:INDEX:TYPE; write for example conv1:0:float16, or float16 alone for every output"
      errors.input(wrong, part)
    end
    local output = node .. ":" .. index
    if is_given[output] then
      errors.input("%q is given twice; keep one", output)
    end
    is_given[output] = true
    entries[i] = { node = node, index = index, dtype = output_dtype(dtype) }
  end
  return entries
end

---@param entries {node: string?, index: integer?, dtype: string}[]
---@return string
local function show_output_types(entries)
  local parts = list.map(entries, function(entry)
    return (entry.node and ("%s:%d:"):format(entry.node, entry.index) or "") .. entry.dtype
  end)
  return table.concat(parts, ";")
end

---@param file ParsedFile
---@return string
local function base_name(file)
  return file.source.file
end

---@param names string[]
---@param earlier Settings
---@return string[] names
local function check_groups(names, earlier)
  local groups = earlier.description and earlier.description.groups or {}
  for _, name in ipairs(names) do
    if not groups[name] then
      local hint = wording.suggestion(name, list.sorted_keys(groups))
      errors.input("there is no group %q%s; add it to a description's groups", name, hint)
    end
  end
  return names
end

---@param vocabulary Vocabulary
---@return Setting[]
function precision.declarations(vocabulary)
  local function reading(parse)
    return function(path)
      return user_file.read(path, function(file)
        return parse(file, vocabulary.dtypes)
      end)
    end
  end
  local declarations = {
    {
      name = "precision",
      per_entry = true,
      argument = "MODE",
      help = ("Precision mode: %s. Default: original, the model's own types."):format(
        table.concat(MODES, ", ")
      ),
      parse = parsers.one_of(MODES),
      default = "original",
    },
    {
      name = "weight_type",
      per_entry = true,
      argument = "TYPE",
      help = "Quantise the weights of layers and embedding tables alone, in blocks of 32: int4, int8.",
      parse = parsers.one_of({ "int4", "int8" }),
      resolve = check_weight_type,
    },
    {
      name = "precision_lists",
      per_entry = true,
      argument = "FILE",
      help = "JSON edits to the black, white and gray lists of a mixed mode, or for --weight_type.",
      parse = parsers.file,
      resolve = resolve_lists,
    },
    {
      name = "node_dtypes",
      per_entry = true,
      argument = "FILE",
      help = "Types of the inputs and outputs of single nodes or operators, one rule a line.",
      parse = parsers.file,
      resolve = reading(node_rules.parse_customized),
    },
    {
      name = "calibration",
      per_entry = true,
      argument = "FILE",
      help = "The ranges of the model's tensors, for int8. `ingot tune --to int8` writes it.",
      parse = parsers.file,
      resolve = resolve_calibration,
    },
    {
      name = "keep_dtype",
      per_entry = true,
      argument = "FILE",
      help = "Nodes, or OpType::TYPE, that keep the model's type, one a line.",
      parse = parsers.file,
      resolve = reading(node_rules.parse_kept),
    },
    {
      name = "keep_groups",
      argument = "NAMES",
      help = 'Groups of a description whose nodes keep the model\'s types, as in "backbone;head".',
      parse = parsers.names,
      repeats = true,
      resolve = check_groups,
    },
    {
      name = "operator_dtypes",
      argument = "FILE",
      help = "The types and the list of each operator, in the form of Ascend's aic-*-ops-info.json.",
      parse = parsers.file,
      resolve = reading(op_info.parse),
    },
    {
      name = "float16_inputs",
      argument = "NAMES",
      help = 'Inputs that the caller gives as float16, as in "image;mask".',
      parse = parsers.names,
      repeats = true,
      decides_graph = true,
    },
    {
      name = "output_type",
      per_entry = true,
      argument = "TYPE",
      help = "Type of every float output (float32, float16, bfloat16; FP32, FP16, BF16), "
        .. 'or of some, as in "conv1:0:float16;fc:0:float32".',
      parse = parse_output_types,
      show = show_output_types,
    },
    {
      name = "clip_weights",
      argument = "CHOICE",
      help = "Whether to clip a constant that its narrow type would make infinite: 1, 0. Default: 1.",
      parse = parsers.boolean,
      default = true,
    },
  }
  for _, declaration in ipairs(declarations) do
    declaration.in_reference = false
    declaration.record = declaration.parse == parsers.file and base_name or nil
  end
  return declarations
end

---@param values table of the settings, each by itself
---@param origins Origins
---@param is_reference boolean?
---@return PrecisionSettings
function precision.combine(values, origins, is_reference)
  local entries, files, source = {}, {}, "default"
  for _, name in ipairs(FILES) do
    entries[name] = values[name] and values[name].entries or {}
    files[origins[name].spelling.key] = values[name] and values[name].source
  end
  for _, origin in ipairs(list.pick(origins, list.join(FILES, OTHERS))) do
    source = is_later(origin.source, source) and origin.source or source
  end
  return {
    mode = is_reference and "float32" or values.precision,
    weight_type = values.weight_type,
    list_edits = entries.precision_lists,
    node_dtypes = entries.node_dtypes,
    kept = entries.keep_dtype,
    kept_groups = list.map(values.keep_groups, function(name)
      return { name = name, globs = values.description.groups[name] }
    end),
    operator_dtypes = entries.operator_dtypes,
    calibration = values.calibration and entries.calibration,
    float16_inputs = values.float16_inputs,
    output_types = values.output_type or {},
    clips_weights = values.clip_weights,
    files = files,
    source = source,
  }
end

return precision
