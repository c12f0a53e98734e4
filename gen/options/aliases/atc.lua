-- The rest of a command line of Huawei's ATC: flags that restate ingot's own, and those for Ascend hardware.

local errors = require("base.errors")
local list = require("base.list")
local model_name = require("options.model_name")
local parsers = require("options.parsers")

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
    errors.input("%s has no name at its end; write for example out/net", errors.quote(text))
  end
  local name = pcall(model_name.parse, stem) and stem or model_name.from_stem(stem)
  if name ~= stem then
    errors.notice("--output: %s cannot prefix C symbols, so the name is %s", errors.quote(stem), name)
  end
  return { folder = folder == "" and "." or folder:gsub("(.)/$", "%1"), name = name }
end

---@param name string
---@param argument string
---@return SettingDeclaration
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

---@type SettingDeclaration[]
local restating = {
  {
    name = "model",
    argument = "FILE",
    help = "Another way to give MODEL.",
    parse = parsers.file,
    record = false,
    resolve = function(path, earlier)
      return path or earlier.model
    end,
  },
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
    takes_path = true,
    only = { "build" },
    record = false,
  },
  {
    name = "input_format",
    argument = "FORMAT",
    help = "The inputs' layout, to check against the model: NCHW, NHWC, NCDHW, NDHWC, ND (any).",
    parse = parsers.one_of({ "NCHW", "NHWC", "NCDHW", "NDHWC", "ND" }),
    default = "ND",
    described = true,
    record = false,
  },
  {
    name = "log",
    argument = "LEVEL",
    help = "How work is shown: null or error (not at all), warning (progress on a terminal), "
      .. "info (a line for each step), debug (the settings too). Default: warning.",
    parse = parsers.one_of({ "debug", "info", "warning", "error", "null" }),
    default = "warning",
    record = false,
  },
  {
    name = "insert_op_conf",
    argument = "FILE",
    help = "Refused: put the pre-processing into a description's image section.",
    parse = function()
      errors.input(
        "ingot has no AIPP, and without it the inputs would mean something else; "
          .. "put the pre-processing into the model or a description's image section (docs/images.md), "
          .. "and drop the flag"
      )
    end,
    record = false,
  },
}

return list.join(restating, {
  ascend_only("soc_version", "CHIP"),
  ascend_only("enable_small_channel", "CHOICE"),
  ascend_only("op_select_implmode", "MODE"),
  ascend_only("optypelist_for_implmode", "TYPES"),
  ascend_only("op_precision_mode", "FILE"),
  ascend_only("fusion_switch_file", "FILE"),
  ascend_only("buffer_optimize", "MODE"),
})
