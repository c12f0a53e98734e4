-- A command line of Huawei's ATC: its names for ingot's settings, and the flags that only it needs.

local errors = require("base.errors")
local list = require("base.list")
local model_name = require("options.model_name")
local parsers = require("options.parsers")

local atc = {}

local MODES = {
  { "origin", "original" },
  { "fp16", "float16" },
  { "cube_fp16in_fp32out", "float16_product_inputs" },
  { "mixed_float16", "mixed_float16" },
  { "mixed_bfloat16", "mixed_bfloat16" },
  { "mixed_hif8", "mixed_hifloat8" },
  { "mixed_int8", "mixed_int8" },
  { "cube_hif8", "hifloat8_products" },
}

local OLDER_MODES = {
  { "must_keep_origin_dtype", "original" },
  { "force_fp16", "float16" },
  { "cube_fp16in_fp32out", "float16_product_inputs" },
  { "force_fp32", "float16_product_inputs" },
  { "allow_mix_precision", "mixed_float16" },
  { "allow_mix_precision_fp16", "mixed_float16" },
  { "allow_mix_precision_bf16", "mixed_bfloat16" },
  { "allow_fp32_to_fp16", "float16_products" },
  { "allow_fp32_to_bf16", "bfloat16_fallback" },
}

---Those that start with ge. are GraphEngine's.
---@type Alias[]
atc.aliases = {
  { name = "precision_mode_v2", of = "precision", values = MODES },
  { name = "precision_mode", of = "precision", values = OLDER_MODES },
  { name = "ge.exec.precision_mode_v2", of = "precision", values = MODES, key = "precision_mode_v2" },
  { name = "ge.exec.precision_mode", of = "precision", values = OLDER_MODES, key = "precision_mode" },
  { name = "modify_mixlist", of = "precision_lists" },
  { name = "ge.exec.modify_mixlist", of = "precision_lists", key = "modify_mixlist" },
  { name = "customize_dtypes", of = "node_dtypes" },
  { name = "ge.customizeDtypes", of = "node_dtypes", key = "customize_dtypes" },
  { name = "op_info", of = "operator_dtypes" },
  { name = "input_fp16_nodes", of = "float16_inputs" },
  { name = "is_weight_clip", of = "clip_weights" },
  { name = "out_nodes", of = "cut_at" },
}

local ONNX_FRAMEWORK = "5"
local OTHER_FRAMEWORKS = { ["0"] = "Caffe", ["1"] = "MindSpore", ["3"] = "TensorFlow" }

---@param text string
---@return string
local function parse_framework(text)
  if OTHER_FRAMEWORKS[text] then
    errors.input("%s means %s; convert the model to ONNX, and give 5", text, OTHER_FRAMEWORKS[text])
  end
  return parsers.one_of({ ONNX_FRAMEWORK })(text)
end

---ATC allows names such as resnet-50_bs1, which cannot prefix C symbols.
---@param text string "folder/name"
---@return {folder: string, name: string}
local function parse_output(text)
  local folder, stem = text:match("^(.-)([^/]*)$")
  if not stem:find("[^.]") then
    errors.input("%q has no name at its end; write for example out/net", text)
  end
  local name = pcall(model_name.parse, stem) and stem or model_name.from_stem(stem)
  if name ~= stem then
    errors.notice("--output: %q cannot prefix C symbols, so the name is %s", stem, name)
  end
  return { folder = folder == "" and "." or folder:gsub("(.)/$", "%1"), name = name }
end

---@param request Request for --output
---@param all Request[]
---@param schema Schema
local function expand_output(request, all, schema)
  for _, part in ipairs({ "name", "folder" }) do
    local other = list.find_by(list.filter_by(all, "name", part), "source", request.source)
    if other then
      errors.input("%s gives the %s too; keep one", other.place, part)
    end
    all[#all + 1] = schema.spellings[part]:request(request.value[part], request)
  end
end

---@param name string
---@param argument string
---@return Setting
local function ascend_only(name, argument)
  return {
    name = name,
    argument = argument,
    help = "For Ascend hardware; only prints a notice.",
    parse = tostring,
    record = false,
    resolve = function(value)
      if value then
        errors.notice("--%s concerns only Ascend hardware, and does nothing here", name)
      end
      return value
    end,
  }
end

---Says where a precision mode is not what a user of ATC would expect.
---@param origins Origins
function atc.remark(origins)
  if origins.soc_version.text and origins.precision.source == "default" then
    errors.notice("ingot keeps the model's types by default; for ATC's default, add --precision=float16")
  elseif origins.precision.word == "force_fp32" then
    errors.notice(
      "force_fp32 means cube_fp16in_fp32out: convolutions and matrix products read float16; "
        .. "to keep the model's float32, use --precision=original"
    )
  end
end

---@type Setting[]
atc.declarations = {
  {
    name = "framework",
    argument = "5",
    help = "The model's format, which must be 5, ONNX.",
    parse = parse_framework,
    record = false,
  },
  {
    name = "output",
    argument = "DIR/NAME",
    help = "The same as -o DIR --name NAME.",
    parse = parse_output,
    expand = expand_output,
    takes_path = true,
    only = { "build" },
    record = false,
  },
  {
    name = "insert_op_conf",
    argument = "FILE",
    help = "Refused: put the pre-processing into a description's image section.",
    parse = function()
      errors.input(
        "ingot has no AIPP, and without it the inputs would mean something else; "
          .. "put the pre-processing into the model or a description's image section "
          .. "(docs/descriptions.md), and drop the flag"
      )
    end,
    record = false,
  },
  ascend_only("soc_version", "CHIP"),
  ascend_only("enable_small_channel", "CHOICE"),
  ascend_only("op_select_implmode", "MODE"),
  ascend_only("optypelist_for_implmode", "TYPES"),
  ascend_only("op_precision_mode", "FILE"),
  ascend_only("fusion_switch_file", "FILE"),
  ascend_only("buffer_optimize", "MODE"),
}

return atc
