-- Every step from a source graph to a planned program, in order. build/compile.lua runs them.
local pipeline = {}

---Makes a core graph of each gear's source graph.
pipeline.lower = require("build.lower")

---On each of those graphs, which then become the entries of one module.
---@type { [1]: string, [2]: fun(entry: Entry) }[]
pipeline.core = {
  { "carry_state", require("plan.states") },
  { "check_terms", require("optimise.check_terms") },
  { "read_narrow", require("optimise.read_narrow") },
  { "prune", require("optimise.prune") },
  { "replace_slow_paths", require("optimise.replace_slow_paths") },
  { "choose_winograd", require("optimise.choose_winograd") },
  { "layout", require("optimise.layout") },
  { "hoist_outputs", require("optimise.hoist_outputs") },
  { "plan_fusion", require("optimise.fusion.plan_fusion") },
  { "interleave_pieces", require("optimise.fusion.interleave_pieces") },
  { "fuse_epilogues", require("optimise.fusion.fuse_epilogues") },
  { "fuse_maps", require("optimise.fusion.fuse_maps") },
  { "fuse_epilogues", require("optimise.fusion.fuse_epilogues") },
  { "fuse_pieces", require("optimise.fusion.fuse_pieces") },
  { "fuse_reductions", require("optimise.fusion.fuse_reductions") },
  { "fuse_concats", require("optimise.fusion.fuse_concats") },
  { "fold_batchnorm", require("optimise.fold_batchnorm") },
  { "compact_constants", require("optimise.compact_constants") },
  { "fuse_rows", require("optimise.fusion.fuse_rows") },
  { "split_epilogues", require("optimise.fusion.split_epilogues") },
  { "fuse_gates", require("optimise.fusion.fuse_gates") },
  { "fuse_excitations", require("optimise.fusion.fuse_excitations") },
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
