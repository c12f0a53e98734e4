-- The generator's knobs, each declared once. They work on any model, by pattern.
local list = require("base.list")
local parse_preset = require("options.knobs.preset")
local parsers = require("options.parsers")

---@alias KnobValue boolean|integer|string
---@alias KnobValues table<string, any> by name

---@class Knob: Declaration
---@field default KnobValue a boolean makes it a switch, and an integer without choices a count
---@field choices KnobValue[]?
---@field syntax string? of a knob that has a parser of its own
---@field kind "exact"|"gated"|"inert" every value gives the same bits, may round differently, or does nothing
---@field off KnobValue? the value that takes the general path, unless that is false
---@field needs string[]? the knobs that must not be off, which are declared before it
---@field needs_bfloat16 boolean? unless it is off, it needs a bfloat16 layer
---@field under_exact KnobValue[]? the values that --exact allows, if not all; the first replaces the others
---@field is_global boolean? it cannot be set for a group of nodes

local LARGEST_COUNT = (1 << 31) - 1

---@type Knob[]
local knobs = {
  {
    name = "arithmetic",
    default = "winograd4",
    choices = { "direct", "winograd4", "winograd6", "approximate" },
    kind = "gated",
    off = "direct",
    under_exact = { "direct" },
    help = "Convolutions are direct, or Winograd's up to F(4, 3) or F(6, 3), with Strassen's large "
      .. "products. approximate: F(6, 3), and shorter polynomials in activations.",
  },
  {
    name = "subpixel",
    default = true,
    kind = "gated",
    under_exact = { false },
    help = "A 2x2 transposed convolution, its skip and the next 3x3 become convolutions of the small map.",
  },
  {
    name = "subpixel_form",
    default = "by_phase",
    choices = { "joined", "by_half", "by_phase", "joined_3x3", "by_half_3x3", "by_phase_3x3" },
    kind = "gated",
    help = "Those convolutions: one for all phases and halves, one for each half, or one for each phase; "
      .. "with 2x2 taps, or 3x3.",
  },
  {
    name = "weight_halves",
    default = 1,
    choices = { 1, 2 },
    kind = "gated",
    off = 1,
    needs_bfloat16 = true,
    help = "A bfloat16 layer's weights as the high half alone, or as a high and a low one.",
  },
  {
    name = "activation_halves",
    default = 1,
    choices = { 1, 2 },
    kind = "gated",
    off = 1,
    needs_bfloat16 = true,
    help = "The same for its activations, which with 2 stay float32 between layers.",
  },
  {
    name = "halves",
    default = "stacked",
    choices = { "separate", "stacked", "merged" },
    kind = "gated",
    off = "separate",
    under_exact = { "stacked", "separate" },
    help = "separate: a convolution for each half of the weights. stacked: one for both, with the same bits. "
      .. "merged: the halves are added before one product.",
  },
  {
    name = "epilogue",
    default = true,
    kind = "exact",
    help = "The sum of the halves, the bias, the activation and the cast happen in a layer's store.",
  },
  {
    name = "long_epilogue",
    default = true,
    kind = "exact",
    needs = { "epilogue" },
    help = "So do the residual and the next layer's halves, and a gate is applied as the next layer reads.",
  },
  {
    name = "class_epilogue",
    default = true,
    kind = "exact",
    needs = { "epilogue" },
    help = "The last layer's store decides the class, so that no logit is stored.",
  },
  {
    name = "fold_batchnorm",
    default = true,
    kind = "gated",
    under_exact = { false },
    help = "A batch normalisation's scale moves into the weights before it; 0 leaves them as they are.",
  },
  {
    name = "depthwise_kernel",
    default = true,
    kind = "gated",
    help = "A depthwise convolution, its bias and its activation are one kernel; "
      .. "0 takes the path of other grouped convolutions.",
  },
  {
    name = "stage_depthwise",
    default = false,
    kind = "exact",
    needs = { "depthwise_kernel" },
    help = "A strided depthwise convolution copies its input into a padded band; 0 reads it in place.",
  },
  {
    name = "pack_depthwise",
    default = true,
    kind = "exact",
    needs = { "depthwise_kernel" },
    help = "Depthwise taps are packed for each block of channels; 0 keeps the model's order.",
  },
  {
    name = "excitation_kernel",
    default = true,
    kind = "gated",
    help = "Both layers of a squeeze-excitation block are one kernel.",
  },
  {
    name = "stem_kernel",
    default = true,
    kind = "gated",
    under_exact = { false },
    help = "The first convolution reads an image's pixels, with the normalisation in its weights and bias.",
  },
  {
    name = "subpixel_in_cache",
    default = "skip",
    choices = { "off", "skip", "all" },
    kind = "exact",
    off = "off",
    help = "Which results of a sub-pixel block stay in cache-sized blocks, and out of the arena.",
  },
  {
    name = "whole_map_pixels",
    default = 3200,
    kind = "exact",
    help = "Maps of at most this many pixels are processed whole, and larger ones in bands.",
  },
  {
    name = "conv_preset",
    default = "",
    parse = function(text)
      return parse_preset(text) and text
    end,
    syntax = "[rows<n>|columns<n>][+][fetch_inputs|fetch_weights|fetch_both]",
    kind = "exact",
    help = "Cuts a layer into n slices, and fetches inputs or weights ahead, as in rows3+fetch_both.",
  },
  {
    name = "banded_tail",
    default = false,
    kind = "gated",
    help = "The last convolutions and the class decision run band by band, so their maps never exist whole.",
  },
  {
    name = "image_resize",
    default = "fused",
    choices = { "fused", "plain" },
    kind = "exact",
    is_global = true,
    help = "An image's resize: the fused kernel, or the plain loop.",
  },
  {
    name = "resize_threads",
    default = 4,
    kind = "exact",
    is_global = true,
    help = "The most threads of the fused resize; 0 makes it two passes.",
  },
  {
    name = "class_map_resize",
    default = "fused",
    choices = { "fused", "plain" },
    kind = "exact",
    is_global = true,
    help = "Scaling a class map and its mask to the image: fused, or plain.",
  },
}

for _, knob in ipairs(knobs) do
  local texts = list.map(knob.choices or {}, parsers.show)
  knob.parse = knob.parse
    or knob.choices and function(text)
      return knob.choices[list.index_of(texts, parsers.one_of(texts)(text))]
    end
    or type(knob.default) == "boolean" and parsers.boolean
    or parsers.count(LARGEST_COUNT, 0)
end

return knobs
