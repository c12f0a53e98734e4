-- Every step from a source graph to a planned program, in order. build/compile.lua runs them.
local inline = require("optimise.fusion.inline")
local place = require("optimise.fusion.place")
local share = require("optimise.fusion.share")

local pipeline = {}

---Makes a core graph of each gear's source graph.
pipeline.lower = require("build.lower")

---On each of those graphs, which then become the entries of one module.
---@type { [1]: string, [2]: fun(entry: Entry) }[]
pipeline.core = {
  { "carry_state", require("optimise.carry_state") },
  { "check_terms", require("optimise.check_terms") },
  { "read_narrow", require("optimise.read_narrow") },
  { "prune", require("optimise.prune") },
  { "replace_slow_paths", require("optimise.replace_slow_paths") },
  { "choose_winograd", require("optimise.choose_winograd") },
  { "layout", require("optimise.layout") },
  { "hoist_outputs", place.outputs },
  { "plan_fusion", require("optimise.fusion.survey") },
  { "interleave_pieces", inline.interleavings },
  { "fuse_epilogues", inline.epilogues },
  { "fuse_maps", inline.maps_within_operators },
  { "fuse_maps", inline.maps },
  { "fuse_epilogues", inline.epilogues },
  { "fuse_pieces", inline.pieces },
  { "fuse_reductions", inline.reductions },
  { "fuse_concats", place.concats },
  { "fold_batchnorm", require("optimise.fold_batchnorm") },
  { "compact_constants", require("optimise.compact_constants") },
  { "fuse_rows", share.rows },
  { "split_epilogues", require("optimise.split_epilogues") },
  { "fuse_gates", inline.gates },
  { "fuse_excitations", share.excitations },
  { "band_layers", require("optimise.band_layers") },
}

---On that module, for a target.
---@type { [1]: string, [2]: fun(program: Program) }[]
pipeline.plan = {
  { "choices", require("plan.choices") },
  { "panels", require("plan.panels") },
  { "kernels", require("plan.kernels") },
  { "memory", require("plan.memory") },
  { "weights", require("plan.weights") },
}

return pipeline
