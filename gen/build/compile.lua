-- Runs the pipeline: once for each entry and gear up to the module, and then once for all the targets.
local Module = require("ir.module")
local blockers = require("base.blockers")
local diagnose = require("build.blockers.diagnose")
local errors = require("base.errors")
local fit_ram = require("build.fit_ram")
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

---@param entry Entry
---@param action function
---@param ... any
local function within_entry(entry, action, ...)
  if not entry.face then
    return action(...)
  end
  errors.within(
    "entry " .. entry.face .. (entry.label == "" and "" or " for the sizes " .. entry.label),
    action,
    ...
  )
end

---Verifies the graph after each pass that changes it. Of passes with one name, the last is printed.
---@param entries Entry[] one, or all that have names
local function run_core_passes(entries)
  local verified, last_of = {}, list.inverse(CORE_NAMES)
  local function examine(name, index)
    for _, entry in ipairs(entries) do
      local outline = graph.outline(entry.nodes) -- which does not show every field
      if index == #CORE_NAMES or not list.equal(outline, verified[entry] or {}) then
        verify(entry, name)
        verified[entry] = outline
      end
      if entry.settings.dump_after == name and index == last_of[name] then
        io.stderr:write(entry.face and ("entry %s:\n"):format(entry.face) or "", printer.nodes(entry.nodes))
      end
    end
  end
  examine("lower")
  for index, pass in ipairs(pipeline.core) do
    for _, entry in ipairs(pass.joins_entries and {} or entries) do
      within_entry(entry, pass[2], entry)
    end
    if pass.joins_entries and entries[1].face then
      pass[2](entries)
    end
    examine(pass[1], index)
  end
end

---@param source SourceGraph without gears
---@param settings Settings
---@param observer Observer?
---@return Entry?
---@return Finding[]
local function lower_entry(source, settings, observer)
  local entry, problems = pipeline.lower(source_passes(source, settings), observer)
  if #problems > 0 then
    return nil, diagnose(source, settings, problems)
  end
  for _, misfit in ipairs(graph.misfits(entry.nodes)) do
    errors.notice("%s; a run that gets there ends with an error", misfit)
  end
  return entry, {}
end

---@param source SourceGraph without gears
---@param settings Settings
---@param observer Observer?
---@return Entry?
---@return Finding[]
local function compile_entry(source, settings, observer)
  local entry, findings = lower_entry(source, settings, observer)
  if entry then
    run_core_passes({ entry })
  end
  return entry, findings
end

---@param source SourceGraph
---@param settings Settings
---@param observer Observer?
---@param work fun(source: SourceGraph, settings: Settings, observer: Observer?): Entry?, Finding[]
---@param take fun(entry: Entry)
---@return Finding[] each from the first gear that has it
local function for_each_gear(source, settings, observer, work, take)
  if source.sizing and source.sizing.is_open then
    return diagnose(source, settings)
  end
  assert(not (observer and source.gears), "an observer follows one gear")
  local findings = {}
  for _, gear in ipairs(gears.of(source)) do
    local entry = gears.attempt(source, gear, findings, work, settings, observer)
    if entry and not findings[1] then
      entry.sizes, entry.label = gear.sizes, gear.label
      take(entry)
    end
  end
  return findings
end

---@param module Module with all its entries
---@return Module
local function closed(module)
  module:close()
  for _, pass in ipairs(pipeline.weights) do
    pass(module)
  end
  return module
end

---@param source SourceGraph with named entries
---@return Module?
---@return string[] problems
local function compile_faces(source)
  local module, entries, problems = Module.new(), {}, {}
  for _, named in ipairs(source.entries) do
    local function take(entry)
      entries[#entries + 1], entry.face = entry, named.name
    end
    local place = "entry " .. named.name
    local findings = errors.within(place, for_each_gear, named.graph, named.settings, nil, lower_entry, take)
    for _, problem in ipairs(blockers.grouped(findings)) do
      problems[#problems + 1] = place .. ": " .. problem
    end
  end
  if problems[1] then
    return nil, problems
  end
  run_core_passes(entries)
  for _, named in ipairs(source.entries) do
    local face = module:new_face(named.name, named.graph.gear_parameters)
    for _, entry in ipairs(list.filter_by(entries, "face", named.name)) do
      face:add(entry)
    end
    face:close()
  end
  return closed(module), {}
end

---@param source SourceGraph
---@param settings Settings
---@param observer Observer?
---@return Module?
---@return string[] problems
local function compile_module(source, settings, observer)
  if source.entries then
    return compile_faces(source)
  end
  local module = Module.new(source.gear_parameters)
  local findings = for_each_gear(source, settings, observer, compile_entry, function(entry)
    module:add(entry)
  end)
  return not findings[1] and closed(module) or nil, blockers.grouped(findings)
end

---@param source SourceGraph
---@param settings Settings
---@param observer Observer? of the lowering, which may add to it
---@return Module
function compile.module(source, settings, observer)
  local module, problems = compile_module(source, settings, observer)
  return module or blockers.refuse(problems)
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

---@param module Module
---@param source SourceGraph that it was compiled from
---@param settings Settings
---@return Program
---@return string? problem
local function plan_within_ram(module, source, settings)
  return fit_ram(compile.plan(module, settings), function(whole_map_bytes)
    local tighter = { whole_map_bytes = whole_map_bytes }
    local entries = source.entries
      and list.map(source.entries, function(named)
        return list.changed(named, { settings = list.changed(named.settings, tighter) })
      end)
    local own = list.changed(settings, tighter)
    return compile.plan(compile.module(list.changed(source, { entries = entries }), own), own)
  end, compile.plan)
end

---@param source SourceGraph
---@param settings Settings
---@param observer Observer? which keeps its tensors, so that --max_ram does not apply
---@return Program
function compile.run(source, settings, observer)
  local module = compile.module(source, settings, observer)
  if observer then
    return compile.plan(module, settings)
  end
  local program, problem = plan_within_ram(module, source, settings)
  return problem and errors.input("%s", problem) or program
end

---@param source SourceGraph
---@param settings Settings
---@return Program? program
---@return string[] problems everything that stops the build, by cause
function compile.try(source, settings)
  local module, problems = compile_module(source, settings)
  if not module then
    return nil, problems
  end
  local program, problem = plan_within_ram(module, source, settings)
  return program, { problem }
end

return compile
