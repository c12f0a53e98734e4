-- What tilings are timed on: a few samples of each gear, whose sizes span those that the model will meet.
local errors = require("base.errors")
local files = require("host.files")
local gears = require("read.gears")
local input_files = require("tools.verify.input_files")
local list = require("base.list")
local ports = require("tools.verify.ports")
local samples = require("tools.verify.samples")
local source = require("build.source")
local summary = require("emit.summary")
local variants = require("options.variants")
local wording = require("base.wording")

local workloads_of = {}

---@class Workload
---@field name string its sample's
---@field arguments string[] that give a trial its inputs
---@field weight number what its times count for

local SHARES_OF_RANGES = { 1, 1 / 4, 1 / 16 }
local QUANTILES = { 1 / 6, 1 / 2, 5 / 6 }

---@param own FoundSample[] of one gear
---@return FoundSample[] a small, a middling and a large one
local function typical(own)
  local sorted = list.sorted(own, function(found)
    local volume = 1.0
    for _, value in pairs(found.sizes.values) do
      volume = volume * value
    end
    return volume
  end)
  return list.map(QUANTILES, function(quantile)
    return sorted[math.ceil(quantile * #sorted)]
  end)
end

---@param workloads Workload[] which gains those of one graph
---@param graph SourceGraph
---@param settings Settings
---@param own_ports BinaryPorts
---@param temp TempFolder
local function add(workloads, graph, settings, own_ports, temp)
  local labels, is_timed = {}, {}
  local all = settings.data and samples.read(settings.data, graph, settings)
    or samples.seeded(graph, settings, 0, settings.at[1] and { SHARES_OF_RANGES[2] } or SHARES_OF_RANGES)
  for gear in ipairs(gears.of(graph)) do
    local own = all:of_gear(gear)
    for _, found in ipairs((all.is_seeded or own.count == 0) and own.found or typical(own.found)) do
      if not is_timed[gear .. " " .. found.label] then
        is_timed[gear .. " " .. found.label] = true
        local folder = temp:beside(("workload-%d"):format(#workloads + 1)).folder
        files.make_folder(folder)
        local sample = all:get(assert(list.index_of(all.found, found)))
        local arguments =
          list.join(own_ports.arguments, input_files.arguments(sample, own_ports.inputs, folder))
        workloads[#workloads + 1] = { name = found.name, arguments = arguments, weight = 1 }
        labels[#labels + 1] = found.label ~= "" and found.label or nil
      end
    end
  end
  if labels[1] and not settings.at[1] then
    local remedy = all.is_seeded and "; choose other sizes with --at or --data" or ""
    local owner = own_ports.arguments[1] and " of " .. settings.entry or ""
    errors.notice("tilings%s are timed at %s%s", owner, wording.names(list.unique(labels)), remedy)
  end
end

---Each entry is sampled as a model by itself, from the folder of its name.
---@param graph SourceGraph
---@param settings Settings
---@return { graph: SourceGraph, settings: Settings }[]
function workloads_of.graphs(graph, settings)
  return not graph.entries and { { graph = graph, settings = settings } }
    or list.map(graph.entries, function(entry)
      local changes =
        { entry = { entry.name }, data = settings.data and { settings.data .. "/" .. entry.name } }
      local own = errors.quietly(variants.derive, settings, changes)
      return { graph = errors.quietly(source.read, own).graph, settings = own }
    end)
end

---@param graph SourceGraph
---@param program Program
---@param temp TempFolder
---@return Workload[]
function workloads_of.program(graph, program, temp)
  local workloads, whole = {}, summary.of(program)
  for _, each in ipairs(workloads_of.graphs(graph, program.settings)) do
    local own = graph.entries and ports.of_entry(whole, each.settings.entry, each.graph) or ports.of(whole)
    add(workloads, each.graph, each.settings, own, temp)
  end
  if program.module.cuts[1] and not program.settings.data then
    errors.notice("tilings are timed at the extents that seeded inputs give; for real ones, add --data")
  end
  return workloads
end

return workloads_of
