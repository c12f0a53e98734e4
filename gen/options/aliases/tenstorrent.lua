-- The names and values that Tenstorrent's port of SceneSeg gives the knobs, and its knobs for the card alone.

local parsers = require("options.parsers")

local tenstorrent = {}

local RESIZES = { { "fast", "fused" }, { "numba", "fused" }, { "reference", "plain" }, { "numpy", "plain" } }
local CUTS = { h = "rows", w = "columns", rows = "h", columns = "w" }
local FETCHES = { adb = "fetch_inputs", wdb = "fetch_weights", db = "fetch_both" }

---@param text string such as h3db
---@return string? preset
local function read_preset(text)
  local axis, count, rest = text:match("^([hw])([1-9]%d?%d?%d?)(.*)$")
  local cut, fetch = axis and CUTS[axis] .. count, FETCHES[rest or text]
  return cut and fetch and cut .. "+" .. fetch or fetch or rest == "" and cut or nil
end

---@param preset string
---@return string
local function write_preset(preset)
  for word, fetch in pairs(FETCHES) do
    preset = preset:gsub("%+?" .. fetch, word)
  end
  return (preset:gsub("^%l+%f[%d]", CUTS))
end

---@type Alias[]
tenstorrent.aliases = {
  {
    name = "FIDELITY",
    of = "arithmetic",
    values = {
      { "HiFi4", "direct" },
      { "HiFi3", "winograd4" },
      { "HiFi2", "winograd6" },
      { "LoFi", "approximate" },
    },
  },
  { name = "SUBPIXEL", of = "subpixel" },
  {
    name = "SUBPIXEL_Z",
    of = "subpixel_form",
    values = {
      { "s", "joined" },
      { "e", "by_half" },
      { "p", "by_phase" },
      { "t", "joined_3x3" },
      { "r", "by_half_3x3" },
      { "q", "by_phase_3x3" },
    },
  },
  { name = "WEIGHT_TERMS", of = "weight_halves" },
  { name = "ACT_TERMS", of = "activation_halves" },
  {
    name = "TERM_STACK",
    of = "halves",
    values = { { "off", "separate" }, { "exact", "stacked" }, { "all", "merged" } },
  },
  { name = "EPI", of = "epilogue" },
  { name = "EPI_SPLIT", of = "long_epilogue" },
  { name = "CLASS_KERNEL", of = "class_epilogue" },
  { name = "FOLD_BN", of = "fold_batchnorm" },
  { name = "DW_KERNEL", of = "depthwise_kernel" },
  { name = "DW_STAGE", of = "stage_depthwise" },
  { name = "DW_WPACK", of = "pack_depthwise" },
  { name = "SE_KERNEL", of = "excitation_kernel" },
  { name = "STEM_KERNEL", of = "stem_kernel" },
  { name = "S1_SHARDED", of = "subpixel_in_cache" },
  { name = "CONV_L1", of = "whole_map_pixels" },
  {
    name = "CONV_CFG",
    of = "conv_preset",
    read = read_preset,
    write = write_preset,
    syntax = "[h<n>|w<n>][adb|wdb|db]",
  },
  { name = "TAIL_MK", of = "banded_tail" },
  { name = "HOST_SQUASH", of = "image_resize", values = RESIZES },
  { name = "HOST_SQUASH_THREADS", of = "resize_threads" },
  { name = "HOST_POST", of = "class_map_resize", values = RESIZES },
}

---@param name string
---@param help string
---@param choices string[]? the default first; without them, a switch
---@return Knob
local function inert(name, help, choices)
  local knob = { name = name, help = help, choices = choices, kind = "inert", is_global = true }
  knob.default = choices and choices[1] or true
  knob.parse = choices and parsers.one_of(choices) or parsers.boolean
  return knob
end

---@type Knob[]
tenstorrent.declarations = {
  inert("EPI_BIAS_LOCAL", "Concerns an accelerator's memory."),
  inert("INPUT_LAYOUT", "Concerns the upload to an accelerator.", { "rows", "pixels" }),
  inert("LOAD_BIAS_HASH", "Concerns an accelerator's loader."),
}

return tenstorrent
