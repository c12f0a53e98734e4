-- The generator's knobs, each declared once. They work on any model, by pattern.
local parse_preset = require("options.knobs.preset")

---@alias KnobValue boolean|integer|string
---@alias KnobValues table<string, any> by name

---@class Knob
---@field name string
---@field default KnobValue a boolean makes it a switch, and an integer without choices a count
---@field choices KnobValue[]?
---@field check (fun(text: string): any)? raises an error for a bad value of a knob that takes text
---@field syntax string? what that text may be
---@field kind "exact"|"gated"|"inert" every value gives the same bits, may round differently, or does nothing
---@field off KnobValue? the value that takes the general path, unless that is false
---@field needs string[]? the knobs that must not be off, which are declared before it
---@field needs_bfloat16 boolean? unless it is off, it needs a bfloat16 layer
---@field under_exact KnobValue[]? the values that --exact allows, if not all; the first replaces the others
---@field is_global boolean? it cannot be set for a group of nodes
---@field help string

---@type Knob[]
return {
  {
    name = "FIDELITY",
    default = "HiFi3",
    choices = { "HiFi4", "HiFi3", "HiFi2", "LoFi" },
    kind = "gated",
    off = "HiFi4",
    under_exact = { "HiFi4" },
    help = "HiFi4: direct convolutions. HiFi3: Winograd up to F(4). HiFi2: up to F(6). "
      .. "LoFi: also shorter polynomials in activations.",
  },
  {
    name = "SUBPIXEL",
    default = true,
    kind = "gated",
    under_exact = { false },
    help = "A 2x2 transposed convolution, its skip and the next 3x3 become convolutions of the small map.",
  },
  {
    name = "SUBPIXEL_Z",
    default = "p",
    choices = { "s", "e", "p", "t", "r", "q" },
    kind = "gated",
    help = "Those convolutions: s one for all phases and terms, e one for each term, p one for each phase; "
      .. "t, r, q the same with 3x3 taps.",
  },
  {
    name = "WEIGHT_TERMS",
    default = 1,
    choices = { 1, 2 },
    kind = "gated",
    off = 1,
    needs_bfloat16 = true,
    help = "A bfloat16 layer's weights as one term, or as a high and a low one.",
  },
  {
    name = "ACT_TERMS",
    default = 1,
    choices = { 1, 2 },
    kind = "gated",
    off = 1,
    needs_bfloat16 = true,
    help = "The same for its activations, which with 2 stay float32 between layers.",
  },
  {
    name = "TERM_STACK",
    default = "exact",
    choices = { "off", "exact", "all" },
    kind = "gated",
    off = "off",
    under_exact = { "exact", "off" },
    help = "off: a convolution for each weight term. exact: one for both, with the same bits. "
      .. "all: the terms are added before one product.",
  },
  {
    name = "EPI",
    default = true,
    kind = "exact",
    help = "The sum of terms, the bias, the activation and the cast happen in a layer's store.",
  },
  {
    name = "EPI_SPLIT",
    default = true,
    kind = "exact",
    needs = { "EPI" },
    help = "So do the residual and the next layer's terms, and a gate is applied as the next layer reads.",
  },
  {
    name = "CLASS_KERNEL",
    default = true,
    kind = "exact",
    needs = { "EPI" },
    help = "The last layer's store decides the class, so that no logit is stored.",
  },
  {
    name = "FOLD_BN",
    default = true,
    kind = "gated",
    under_exact = { false },
    help = "A batch normalisation's scale moves into the weights before it; 0 leaves them as they are.",
  },
  {
    name = "DW_KERNEL",
    default = true,
    kind = "gated",
    help = "A depthwise convolution, its bias and its activation are one float32 kernel; "
      .. "0 takes the path of other grouped convolutions.",
  },
  {
    name = "DW_STAGE",
    default = false,
    kind = "exact",
    needs = { "DW_KERNEL" },
    help = "A strided depthwise convolution copies its input into a padded band; 0 reads it in place.",
  },
  {
    name = "DW_WPACK",
    default = true,
    kind = "exact",
    needs = { "DW_KERNEL" },
    help = "Depthwise taps are packed for each block of channels; 0 keeps the model's order.",
  },
  {
    name = "SE_KERNEL",
    default = true,
    kind = "gated",
    help = "Both layers of a squeeze-excitation block are one kernel.",
  },
  {
    name = "STEM_KERNEL",
    default = true,
    kind = "gated",
    under_exact = { false },
    help = "The first convolution reads an image's pixels, with the normalisation in its weights and bias.",
  },
  {
    name = "S1_SHARDED",
    default = "skip",
    choices = { "off", "skip", "all" },
    kind = "exact",
    off = "off",
    help = "Which results of a sub-pixel block stay in cache-sized blocks, and out of the arena.",
  },
  {
    name = "CONV_L1",
    default = 3200,
    kind = "exact",
    help = "Maps of at most this many pixels are processed whole, and larger ones in bands.",
  },
  {
    name = "CONV_CFG",
    default = "",
    check = parse_preset,
    syntax = "[h<n>|w<n>][adb|wdb|db]",
    kind = "exact",
    help = "h<n> or w<n> cuts a layer into slices; "
      .. "adb, wdb and db fetch the next activations, weights or both.",
  },
  {
    name = "TAIL_MK",
    default = false,
    kind = "gated",
    help = "The last convolutions and the class decision run band by band, so their maps never exist whole.",
  },
  {
    name = "HOST_SQUASH",
    default = "fast",
    choices = { "fast", "numba", "reference", "numpy" },
    kind = "exact",
    is_global = true,
    help = "An image's resize: the fused kernel (fast, numba), or the plain loop (reference, numpy).",
  },
  {
    name = "HOST_SQUASH_THREADS",
    default = 4,
    kind = "exact",
    is_global = true,
    help = "The most threads of the fused resize; 0 makes it two passes.",
  },
  {
    name = "HOST_POST",
    default = "fast",
    choices = { "fast", "numba", "reference", "numpy" },
    kind = "exact",
    is_global = true,
    help = "Scaling a class map and its mask to the image: fused (fast, numba), or plain (reference, numpy).",
  },
  {
    name = "EPI_BIAS_LOCAL",
    default = true,
    kind = "inert",
    is_global = true,
    help = "Concerns an accelerator's memory.",
  },
  {
    name = "INPUT_LAYOUT",
    default = "rows",
    choices = { "rows", "pixels" },
    kind = "inert",
    is_global = true,
    help = "Concerns the upload to an accelerator.",
  },
  {
    name = "LOAD_BIAS_HASH",
    default = true,
    kind = "inert",
    is_global = true,
    help = "Concerns an accelerator's loader.",
  },
}
