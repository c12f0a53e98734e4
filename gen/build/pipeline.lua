-- The passes, in order.
local ConstantPool = require("plan.gears.constant_pool")
local blockers = require("base.blockers")
local common_panels = require("plan.common_panels")
local diagnose = require("build.blockers.diagnose")
local errors = require("base.errors")
local gears = require("plan.gears")
local graph = require("ir.graph")
local list = require("base.list")
local lower = require("build.lower")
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
---@field misfits string[] the subgraphs that cannot run, and why; each has a status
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

local MODULES = {
  "build.lower",
  "plan.carry_state",
  "optimise.check_terms",
  "optimise.read_narrow",
  "optimise.prune",
  "optimise.replace_slow_paths",
  "optimise.choose_winograd",
  "optimise.layout",
  "optimise.hoist_outputs",
  "optimise.fusion.plan_fusion",
  "optimise.fusion.interleave_pieces",
  "optimise.fusion.fuse_epilogues",
  "optimise.fusion.fuse_maps",
  "optimise.fusion.fuse_epilogues",
  "optimise.fusion.fuse_pieces",
  "optimise.fusion.fuse_reductions",
  "optimise.fusion.fuse_concats",
  "optimise.fold_batchnorm",
  "optimise.compact_constants",
  "optimise.fusion.fuse_rows",
  "optimise.fusion.split_epilogues",
  "optimise.fusion.fuse_gates",
  "optimise.fusion.fuse_excitations",
  "plan.plan_depthwise",
  "plan.apply_presets",
  "plan.band_layers",
  "plan.choose_kernels",
  "plan.plan_memory",
  "plan.plan_weights",
}

local PASSES = list.map(MODULES, function(module)
  return module:match("[%w_]+$")
end)

pipeline.modules = MODULES
pipeline.pass_names = list.unique(PASSES)

local KERNELS = assert(list.index_of(PASSES, "choose_kernels"))

---@param program Program
---@param first integer
---@param last integer
local function run_passes(program, first, last)
  local verified = {}
  for index = first, last do
    local name = PASSES[index]
    if name ~= "lower" then
      require(MODULES[index])(program)
    end
    local outline = graph.outline(program.nodes)
    if not list.equal(outline, verified) then
      verify(program, name)
      verified = outline
    end
    if program.settings.dump_after == name and not list.index_of(list.slice(PASSES, index + 1), name) then
      io.stderr:write(printer.nodes(program.nodes))
    end
  end
end

---@param source SourceGraph without gears
---@param settings Settings
---@param last integer
---@param tracer (Tracer|Switches)?
---@return Program?
---@return Finding[]
local function compile(source, settings, last, tracer)
  local program, problems = lower(source, settings, tracer)
  if #problems > 0 then
    return nil, diagnose(source, settings, problems)
  end
  program.misfits = graph.misfits(program.nodes)
  for _, misfit in ipairs(program.misfits) do
    errors.notice("%s; a run that gets there ends with an error", misfit)
  end
  program.target = targets.get(settings.target)
  run_passes(program, 1, last)
  return program, problems
end

---@param source SourceGraph
---@param settings Settings
---@return Program?
---@return Finding[] each from the first gear that has it
local function compile_gears(source, settings)
  local pool, all, programs, findings, is_found = ConstantPool.new(), {}, {}, {}, {}
  for index, gear in ipairs(source.gears) do
    local place = "for the sizes " .. gear.label
    local own = gears.graph(source, gear)
    own.sizing = source.sizing and graph.changed(source.sizing, { unsized = {} })
    local program, problems = errors.within(place, compile, own, settings, KERNELS - 1)
    for _, finding in ipairs(problems) do
      local placed =
        { place = place .. ": " .. finding.place, text = place .. ": " .. blockers.text(finding) }
      findings[#findings + 1] = not is_found[finding.place] and graph.changed(finding, placed) or nil
      is_found[finding.place] = true
    end
    if program and not findings[1] then
      pool:share(program)
      all[index], programs[index] = { sizes = gear.sizes, label = gear.label, program = program }, program
    end
  end
  if findings[1] then
    return nil, findings
  end
  common_panels(programs)
  for _, program in ipairs(programs) do
    run_passes(program, KERNELS, KERNELS)
  end
  local joined = gears.join(all, assert(source.gear_parameters))
  joined.misfits = graph.misfits(joined.nodes)
  run_passes(joined, KERNELS + 1, #PASSES)
  return joined, {}
end

---@param source SourceGraph
---@param settings Settings
---@param tracer (Tracer|Switches)? makes it a program that measures each node, or switches its roundings
---@return Program? program
---@return string[] problems everything that stops the build, by cause
function pipeline.try(source, settings, tracer)
  local program, findings
  if source.sizing and source.sizing.is_open then
    findings = diagnose(source, settings)
  elseif source.gears then
    assert(not tracer, "a tracer follows one gear")
    program, findings = compile_gears(source, settings)
  else
    program, findings = compile(source, settings, #PASSES, tracer)
  end
  return program, blockers.grouped(findings)
end

---@param source SourceGraph
---@param settings Settings
---@param tracer (Tracer|Switches)?
---@return Program
function pipeline.run(source, settings, tracer)
  local program, problems = pipeline.try(source, settings, tracer)
  return program or blockers.refuse(problems)
end

return pipeline
