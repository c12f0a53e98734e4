-- The passes, in order.
local errors = require("errors")
local list = require("ir.list")
local lower = require("passes.lower")
local printer = require("ir.printer")
local targets = require("targets")
local verify = require("ir.verify")

---@class Program
---@field settings Settings
---@field target Target
---@field nodes Node[]
---@field inputs Port[]
---@field outputs Port[]
---@field source_nodes SourceNode[]
---@field plans table<SourceNode, NodePlan>
---@field rules table<string, Rule> those that were tried
---@field fusion FusionLimits
---@field enhancement Enhancement
---@field kernels table<Node, Kernel>
---@field calls Node[] the nodes that the entry function calls a kernel for, in running order
---@field repeats table<Node, integer> the most times that each of those runs
---@field memory MemoryPlan
---@field weights WeightsPlan
---@field weights_mode "inline"|"incbin"
---@field cflags string[]

local pipeline = {}

local PASSES = {
  "lower",
  "check_terms",
  "read_narrow",
  "prune",
  "replace_slow_paths",
  "choose_winograd",
  "layout",
  "hoist_outputs",
  "plan_fusion",
  "interleave_pieces",
  "fuse_epilogues",
  "fuse_maps",
  "fuse_epilogues",
  "fuse_pieces",
  "fuse_reductions",
  "fuse_concats",
  "fold_batchnorm",
  "compact_constants",
  "fuse_rows",
  "split_epilogues",
  "fuse_gates",
  "fuse_excitations",
  "plan_depthwise",
  "apply_presets",
  "band_layers",
  "choose_kernels",
  "plan_memory",
  "plan_weights",
}

pipeline.pass_names = list.unique(PASSES)

---@param source SourceGraph
---@param settings Settings
---@param tracer (Tracer|Switches)? makes it a program that measures each node, or switches its roundings
---@return Program? program
---@return string[] problems everything that stops the build
function pipeline.try(source, settings, tracer)
  local program, problems = lower(source, settings, tracer)
  if #problems > 0 then
    return nil, problems
  end
  program.target = targets.get(settings.target)
  for index, name in ipairs(PASSES) do
    if index > 1 then
      require("passes." .. name)(program)
    end
    verify(program, name)
    if settings.dump_after == name and not list.index_of(list.slice(PASSES, index + 1), name) then
      io.stderr:write(printer.nodes(program.nodes))
    end
  end
  return program, problems
end

---@param source SourceGraph
---@param settings Settings
---@param tracer (Tracer|Switches)?
---@return Program
function pipeline.run(source, settings, tracer)
  local program, problems = pipeline.try(source, settings, tracer)
  if not program then
    local lines = #problems == 1 and problems
      or list.join({ #problems .. " problems stop the build:" }, problems)
    errors.input("%s", table.concat(lines, "\n  "))
  end
  return assert(program)
end

return pipeline
