-- The settings that choose the types of nodes, and the PrecisionSettings that they add up to.

local errors = require("base.errors")
local is_later = require("options.sources").is_later
local list = require("base.list")
local mixlist = require("options.aliases.mixlist")
local node_rules = require("options.aliases.node_rules")
local op_info = require("options.aliases.op_info")
local parsers = require("options.parsers")
local user_file = require("base.text.user_file")
local wording = require("base.wording")

local precision = {}

-- stylua: ignore
local MODES = {
  "origin", "fp16", "cube_fp16in_fp32out", "mixed_float16", "mixed_bfloat16", "mixed_hif8", "cube_hif8",
}

-- Each value of --precision_mode, and the mode that it means.
local OLDER_MODES = {
  { "must_keep_origin_dtype", "origin" },
  { "force_fp16", "fp16" },
  { "cube_fp16in_fp32out", "cube_fp16in_fp32out" },
  { "force_fp32", "cube_fp16in_fp32out" },
  { "allow_mix_precision", "mixed_float16" },
  { "allow_mix_precision_fp16", "mixed_float16" },
  { "allow_mix_precision_bf16", "mixed_bfloat16" },
  { "allow_fp32_to_fp16", "allow_fp32_to_fp16" },
  { "allow_fp32_to_bf16", "allow_fp32_to_bf16" },
}

local older_names, mode_of = {}, {}
for i, pair in ipairs(OLDER_MODES) do
  older_names[i], mode_of[pair[1]] = pair[1], pair[2]
end

local PLAIN_MODES = {
  origin = "original",
  fp16 = "float16",
  cube_fp16in_fp32out = "float16_product_inputs",
  mixed_hif8 = "mixed_hifloat8",
  cube_hif8 = "hifloat8_products",
  allow_fp32_to_fp16 = "float16_products",
  allow_fp32_to_bf16 = "bfloat16_fallback",
}

local OUTPUT_TYPES = { FP32 = "float32", FP16 = "float16", BF16 = "bfloat16" }

---The two mode flags are easily confused, so the error for a value of the other one says so.
---@param own string[]
---@param others string[]
---@param other_flag string
---@return Parser
local function mode_parser(own, others, other_flag)
  return function(text)
    if list.index_of(others, text) and not list.index_of(own, text) then
      local wrong_flag = "%s belongs to the other flag; write %s=%s"
      errors.input(wrong_flag, errors.quote(text), other_flag, text)
    end
    return parsers.one_of(own)(text)
  end
end

---@param mode string
---@param earlier Settings
---@param sources Sources
---@return string
---@return SettingSource?
local function resolve_mode(mode, earlier, sources)
  local older = earlier.precision_mode
  if not older then
    if earlier.soc_version and sources.precision_mode_v2 == "default" then
      errors.notice(
        "ingot keeps the model's types by default; for ATC's default, add --precision_mode_v2=fp16"
      )
    end
    return mode
  elseif sources.precision_mode_v2 ~= "default" then
    errors.input("--precision_mode is given too, and both choose the mode; keep one")
  elseif older == "force_fp32" then
    errors.notice(
      "force_fp32 means cube_fp16in_fp32out: convolutions and matrix products read float16; "
        .. "to keep the model's float32, use --precision_mode_v2=origin"
    )
  end
  return mode_of[older], sources.precision_mode
end

---@param path string?
---@param earlier Settings
---@param sources Sources
---@return ParsedFile?
local function resolve_mixlist(path, earlier, sources)
  if path and not earlier.precision_mode_v2:find("^mixed_") then
    if is_later(sources.precision_mode_v2, sources.modify_mixlist) then
      local dropped = "the mode %s from the %s uses no lists, so the %s's mixlist is dropped"
      errors.notice(dropped, earlier.precision_mode_v2, sources.precision_mode_v2, sources.modify_mixlist)
      return nil
    end
    errors.input(
      "the mode is %s, which uses no lists; choose a mixed mode such as --precision_mode_v2=mixed_float16, "
        .. "or drop the mixlist",
      earlier.precision_mode or earlier.precision_mode_v2
    )
  end
  return user_file.read(path, mixlist.parse)
end

---@param text string
---@return string
local function output_dtype(text)
  return OUTPUT_TYPES[text:upper()] or OUTPUT_TYPES[parsers.one_of({ "FP32", "FP16", "BF16" })(text)]
end

---@param text string "FP16" or "a:0:FP16;b:1:FP32", where a name may hold colons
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
        "%s is not NODE:INDEX:TYPE; write for example conv1:0:FP16, or FP16 alone for every output"
      errors.input(wrong, errors.quote(part))
    end
    local output = node .. ":" .. index
    if is_given[output] then
      errors.input("%s is given twice; keep one", errors.quote(output))
    end
    is_given[output] = true
    entries[i] = { node = node, index = index, dtype = output_dtype(dtype) }
  end
  return entries
end

---@param parse FileParser
---@return fun(path: string?): ParsedFile?
local function reading(parse)
  return function(path)
    return user_file.read(path, parse)
  end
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
      errors.input("there is no group %s%s; add it to a description's groups", errors.quote(name), hint)
    end
  end
  return names
end

---@type SettingDeclaration[]
precision.declarations = {
  {
    name = "precision_mode",
    alias = "ge.exec.precision_mode",
    rival = "precision_mode_v2",
    argument = "MODE",
    help = ("The older way to choose a precision mode: %s."):format(table.concat(older_names, ", ")),
    parse = mode_parser(older_names, MODES, "--precision_mode_v2"),
  },
  {
    name = "precision_mode_v2",
    alias = "ge.exec.precision_mode_v2",
    rival = "precision_mode",
    argument = "MODE",
    help = ("Precision mode: %s. Default: origin, the model's own types."):format(table.concat(MODES, ", ")),
    parse = mode_parser(MODES, older_names, "--precision_mode"),
    default = "origin",
    resolve = resolve_mode,
  },
  {
    name = "modify_mixlist",
    alias = "ge.exec.modify_mixlist",
    argument = "FILE",
    help = "JSON edits to the black, white and gray lists of a mixed mode.",
    parse = parsers.file,
    resolve = resolve_mixlist,
    record = base_name,
  },
  {
    name = "customize_dtypes",
    alias = "ge.customizeDtypes",
    argument = "FILE",
    help = "Types of the inputs and outputs of single nodes or operators, one rule a line.",
    parse = parsers.file,
    resolve = reading(node_rules.parse_customized),
    record = base_name,
  },
  {
    name = "keep_dtype",
    argument = "FILE",
    help = "Nodes, or OpType::TYPE, that keep the model's type, one a line.",
    parse = parsers.file,
    resolve = reading(node_rules.parse_kept),
    record = base_name,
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
    name = "op_info",
    argument = "FILE",
    help = "The types and the list of each operator, in the form of Ascend's aic-*-ops-info.json.",
    parse = parsers.file,
    resolve = reading(op_info.parse),
    record = base_name,
  },
  {
    name = "input_fp16_nodes",
    argument = "NAMES",
    help = 'Inputs that the caller gives as float16, as in "image;mask".',
    parse = parsers.names,
    repeats = true,
  },
  {
    name = "output_type",
    argument = "TYPE",
    help = 'Type of every float output (FP32, FP16, BF16), or of some, as in "conv1:0:FP16;fc:0:FP32".',
    parse = parse_output_types,
  },
  {
    name = "is_weight_clip",
    argument = "CHOICE",
    help = "Whether to clip a constant that its narrow type would make infinite: 1, 0. Default: 1.",
    parse = parsers.boolean,
    default = true,
  },
}

---@param file ParsedFile?
---@return table[]
local function entries_of(file)
  return file and file.entries or {}
end

---@param settings Settings
---@return PrecisionSettings
function precision.combine(settings)
  return {
    mode = PLAIN_MODES[settings.precision_mode_v2] or settings.precision_mode_v2,
    list_edits = entries_of(settings.modify_mixlist),
    node_dtypes = entries_of(settings.customize_dtypes),
    kept = entries_of(settings.keep_dtype),
    kept_groups = list.map(settings.keep_groups, function(name)
      return { name = name, globs = settings.description.groups[name] }
    end),
    operator_dtypes = entries_of(settings.op_info),
    float16_inputs = settings.input_fp16_nodes,
    output_types = settings.output_type or {},
    clips_weights = settings.is_weight_clip,
  }
end

---@param settings Settings
---@return table<string, {file: string, sha256: string}> files by the setting that names each
function precision.files(settings)
  local files = {}
  for _, declaration in ipairs(precision.declarations) do
    local file = declaration.parse == parsers.file and settings[declaration.name]
    files[declaration.name] = file and file.source or nil
  end
  return files
end

return precision
