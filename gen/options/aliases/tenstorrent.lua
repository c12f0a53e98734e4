-- The names and values that Tenstorrent's port of SceneSeg gives the knobs.

local RESIZES = { fast = "fused", numba = "fused", reference = "plain", numpy = "plain" }

return {
  FIDELITY = {
    "arithmetic",
    { HiFi4 = "direct", HiFi3 = "winograd4", HiFi2 = "winograd6", LoFi = "approximate" },
  },
  SUBPIXEL = { "subpixel" },
  SUBPIXEL_Z = {
    "subpixel_form",
    { s = "joined", e = "by_half", p = "by_phase", t = "joined_3x3", r = "by_half_3x3", q = "by_phase_3x3" },
  },
  WEIGHT_TERMS = { "weight_halves" },
  ACT_TERMS = { "activation_halves" },
  TERM_STACK = { "halves", { off = "separate", exact = "stacked", all = "merged" } },
  EPI = { "epilogue" },
  EPI_SPLIT = { "long_epilogue" },
  CLASS_KERNEL = { "class_epilogue" },
  FOLD_BN = { "fold_batchnorm" },
  DW_KERNEL = { "depthwise_kernel" },
  DW_STAGE = { "stage_depthwise" },
  DW_WPACK = { "pack_depthwise" },
  SE_KERNEL = { "excitation_kernel" },
  STEM_KERNEL = { "stem_kernel" },
  S1_SHARDED = { "subpixel_in_cache" },
  CONV_L1 = { "whole_map_pixels" },
  CONV_CFG = { "conv_preset" },
  TAIL_MK = { "banded_tail" },
  HOST_SQUASH = { "image_resize", RESIZES },
  HOST_SQUASH_THREADS = { "resize_threads" },
  HOST_POST = { "class_map_resize", RESIZES },
}
