-- Every step from a source graph to a planned program, in order. build/compile.lua runs them.
local choose_winograd = require("optimise.choose_winograd")
local inline = require("optimise.fusion.inline")
local place = require("optimise.fusion.place")
local share = require("optimise.fusion.share")
local share_state = require("optimise.state.share")

return {
  annotate = require("source.annotate").graph, -- gives each gear's graph its types, shapes and constants
  source = { -- on that TypedGraph; while it has problems, only the passes that may mend them run
    { "masks", require("source.masks"), mends = true },
    { "phases", require("source.phases") },
    { "int8", require("source.precision.int8") },
    { "quantised", require("source.quantised") },
    { "exact_sums", require("source.exact_sums") },
    { "precision", require("source.precision") },
    { "check_halves", require("source.precision.check_halves") },
    { "stem", require("source.image.stem") },
    { "subpixel", require("source.subpixel") },
  },
  lower = require("build.lower"), -- makes a core graph of it
  core = { -- on that Entry; those of all the gears then become one module. Named entries go in step
    { "mask_zero", require("optimise.mask_zero") },
    { "carry_state", require("optimise.state.carry") },
    { "carry_state", share_state.sizes, joins_entries = true },
    { "narrow_state", require("optimise.state.narrow") },
    { "append_state", require("optimise.state.append").pass },
    { "append_state", share_state.storage, joins_entries = true },
    { "read_narrow", require("optimise.read_narrow") },
    { "hoist_checks", require("optimise.hoist_checks") },
    { "prune", require("optimise.prune") },
    { "gelu", require("optimise.gelu") },
    { "swish", require("optimise.swish") },
    { "fuse_attention", require("optimise.attention") },
    { "last_rows", require("optimise.last_rows") },
    { "replace_slow_paths", require("optimise.replace_slow_paths") },
    { "choose_winograd", choose_winograd.tiles },
    { "layout", require("optimise.layout") },
    { "hoist_outputs", place.outputs },
    { "plan_fusion", require("optimise.fusion.survey") },
    { "fuse_maps", inline.dequantisations },
    { "tabulate", require("optimise.levels.tabulate") },
    { "interleave_pieces", inline.interleavings },
    { "fuse_epilogues", inline.epilogues },
    { "fuse_maps", inline.maps_within_operators },
    { "fuse_maps", inline.maps },
    { "fuse_epilogues", inline.epilogues },
    { "fuse_pieces", inline.pieces },
    { "fuse_reductions", inline.reductions },
    { "fuse_concats", place.concats },
    { "simplify_levels", require("optimise.levels.simplify_levels") },
    { "choose_strassen", require("optimise.choose_strassen") },
    { "fold_batchnorm", require("optimise.fold_batchnorm") },
    { "compact_constants", require("optimise.constants.compact_constants") },
    { "pack_constants", require("optimise.constants.pack_constants") },
    { "fuse_rows", share.rows },
    { "split_epilogues", require("optimise.split_epilogues") },
    { "fuse_gates", inline.gates },
    { "fuse_excitations", share.excitations },
    { "read_signed", require("optimise.levels.read_signed") },
    { "band_layers", require("optimise.band_layers") },
    { "small_maps", choose_winograd.small_maps },
    { "overwrite_state", require("optimise.state.overwrite") },
  },
  weights = { -- on that Module, so that its entries still share them
    require("optimise.constants.tie_weights"),
    require("optimise.constants.narrow_weights"),
    require("optimise.constants.widen_weights"),
  },
  plan = { -- on the Program of that module and its targets
    { "choices", require("plan.choices") },
    { "tied", require("plan.tied").choose },
    { "panels", require("plan.panels") },
    { "strips", require("plan.strips") },
    { "kernels", require("plan.kernels") },
    { "memory", require("plan.memory") },
    { "weights", require("plan.weights") },
  },
}
