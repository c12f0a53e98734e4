-- The whole compiler, from a source graph to a planned program.
local Module = require("ir.module")
local blockers = require("base.blockers")
local diagnose = require("build.blockers.diagnose")
local errors = require("base.errors")
local gears = require("read.gears")
local graph = require("ir.graph")
local list = require("base.list")
local lower = require("build.lower")
local passes = require("build.passes")
local plan = require("plan")

local pipeline = {}

---@type Pass[]
local CORE_PASSES = {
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

pipeline.pass_names = list.join({ "lower" }, passes.names(CORE_PASSES))

---@param source SourceGraph without gears
---@param settings Settings
---@param tracer (Tracer|Switches)?
---@return Entry?
---@return Finding[]
local function compile_entry(source, settings, tracer)
  local entry, problems = lower(source, settings, tracer)
  if #problems > 0 then
    return nil, diagnose(source, settings, problems)
  end
  for _, misfit in ipairs(graph.misfits(entry.nodes)) do
    errors.notice("%s; a run that gets there ends with an error", misfit)
  end
  passes.run(entry, "lower", CORE_PASSES)
  return entry, {}
end

---@param source SourceGraph
---@param settings Settings
---@param tracer (Tracer|Switches)?
---@return Module?
---@return Finding[] each from the first gear that has it
local function compile_module(source, settings, tracer)
  if source.sizing and source.sizing.is_open then
    return nil, diagnose(source, settings)
  end
  assert(not (tracer and source.gears), "a tracer follows one gear")
  local module, findings = Module.new(source.gear_parameters), {}
  for _, gear in ipairs(source.gears or { gears.ONLY }) do
    local entry = gears.attempt(source, gear, findings, compile_entry, settings, tracer)
    if entry and not findings[1] then
      entry.sizes, entry.label = gear.sizes, gear.label
      module:add(entry)
    end
  end
  return not findings[1] and module:close() or nil, findings
end

---@param source SourceGraph
---@param settings Settings
---@param tracer (Tracer|Switches)? makes it measure each node, or switch its roundings
---@return Module
function pipeline.module(source, settings, tracer)
  local module, findings = compile_module(source, settings, tracer)
  return module or blockers.refuse(blockers.grouped(findings))
end

---@param source SourceGraph
---@param settings Settings
---@param tracer (Tracer|Switches)?
---@return Program
function pipeline.run(source, settings, tracer)
  return plan(pipeline.module(source, settings, tracer), settings)
end

---@param source SourceGraph
---@param settings Settings
---@return Program? program
---@return string[] problems everything that stops the build, by cause
function pipeline.try(source, settings)
  local module, findings = compile_module(source, settings)
  return module and plan(module, settings), blockers.grouped(findings)
end

return pipeline
