-- Runs the pipeline: once for each entry and gear up to the module, and then once for all the targets.
local Module = require("ir.module")
local blockers = require("base.blockers")
local diagnose = require("build.blockers.diagnose")
local errors = require("base.errors")
local gears = require("read.gears")
local graph = require("ir.graph")
local list = require("base.list")
local new_program = require("plan.program")
local pipeline = require("build.pipeline")
local printer = require("ir.printer")
local source_passes = require("build.source_passes")
local verify = require("ir.verify")

local compile = {}

local CORE_NAMES = list.field(pipeline.core, 1)

---Those after which --dump_after can print a graph.
compile.pass_names =
  list.unique(list.join({ "annotate" }, list.field(pipeline.source, 1), { "lower" }, CORE_NAMES))

---Verifies the graph after each pass that changes it. Of passes with one name, the last is printed.
---@param entry Entry
local function run_core_passes(entry)
  local verified, last_of = {}, list.inverse(CORE_NAMES)
  local function examine(name, index)
    local outline = graph.outline(entry.nodes)
    if index == #CORE_NAMES or not list.equal(outline, verified) then -- an outline does not show every field
      verify(entry, name)
      verified = outline
    end
    if entry.settings.dump_after == name and index == last_of[name] then
      io.stderr:write(printer.nodes(entry.nodes))
    end
  end
  examine("lower")
  for index, pass in ipairs(pipeline.core) do
    pass[2](entry)
    examine(pass[1], index)
  end
end

---@param source SourceGraph without gears
---@param settings Settings
---@param observer Observer?
---@return Entry?
---@return Finding[]
local function compile_entry(source, settings, observer)
  local entry, problems = pipeline.lower(source_passes(source, settings), observer)
  if #problems > 0 then
    return nil, diagnose(source, settings, problems)
  end
  for _, misfit in ipairs(graph.misfits(entry.nodes)) do
    errors.notice("%s; a run that gets there ends with an error", misfit)
  end
  run_core_passes(entry)
  return entry, {}
end

---@param source SourceGraph
---@param settings Settings
---@param observer Observer?
---@param module Module without entries
---@return Module?
---@return Finding[] each from the first gear that has it
local function compile_module(source, settings, observer, module)
  if source.sizing and source.sizing.is_open then
    return nil, diagnose(source, settings)
  end
  assert(not (observer and source.gears), "an observer follows one gear")
  local findings = {}
  for _, gear in ipairs(gears.of(source)) do
    local entry = gears.attempt(source, gear, findings, compile_entry, settings, observer)
    if entry and not findings[1] then
      entry.sizes, entry.label = gear.sizes, gear.label
      module:add(entry)
    end
  end
  return not findings[1] and pipeline.narrow_weights(module:close()) or nil, findings
end

---@param source SourceGraph
---@param settings Settings
---@param observer Observer?
---@param empty Module
---@return Module
local function compile_or_refuse(source, settings, observer, empty)
  local module, findings = compile_module(source, settings, observer, empty)
  return module or blockers.refuse(blockers.grouped(findings))
end

---@param source SourceGraph
---@param settings Settings
---@param observer Observer? of the lowering, which may add to it
---@return Module
function compile.module(source, settings, observer)
  local module = Module.new(source.gear_parameters)
  if not source.entries then
    return compile_or_refuse(source, settings, observer, module)
  end
  for _, entry in ipairs(source.entries) do
    local face = module:new_face(entry.name, entry.graph.gear_parameters)
    errors.within("entry " .. entry.name, compile_or_refuse, entry.graph, entry.settings, nil, face)
  end
  return module:close()
end

---@param module Module
---@param settings Settings
---@param tilings table<Target, Tilings>?
---@return Program
function compile.plan(module, settings, tilings)
  local program = new_program(module, settings, tilings)
  for _, step in ipairs(pipeline.plan) do
    step[2](program)
  end
  return program
end

---@param source SourceGraph
---@param settings Settings
---@param observer Observer?
---@return Program
function compile.run(source, settings, observer)
  return compile.plan(compile.module(source, settings, observer), settings)
end

---@param source SourceGraph
---@param settings Settings
---@return Program? program
---@return string[] problems everything that stops the build, by cause
function compile.try(source, settings)
  local module, findings = compile_module(source, settings, nil, Module.new(source.gear_parameters))
  return module and compile.plan(module, settings), blockers.grouped(findings)
end

return compile
