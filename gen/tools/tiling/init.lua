-- Measured tilings as a build sees them: the choices come from a measurement, or from the file of one.
local choices = require("tools.tiling.choices")
local errors = require("base.errors")
local identity = require("tools.tiling.identity")
local json = require("base.json")
local list = require("base.list")
local samples = require("tools.verify.samples")
local search = require("tools.tiling.search")
local source = require("build.source")
local source_graph = require("ir.source")
local symbols = require("emit.symbols")
local targets = require("targets")
local tiling_file = require("tools.tiling.file")
local workloads_of = require("tools.tiling.workloads")

local tiling = {}

---@param settings Settings
---@return Target the one of the build's that this CPU would take
local function timed_target(settings)
  local missing
  for _, target in ipairs(targets.all_of(settings.target)) do
    missing = targets.lacking(target.name, settings.fma)
    if not missing[1] then
      return target
    end
  end
  return errors.input(
    "--measure_tilings: the target %s cannot be timed here, because this CPU lacks %s; "
      .. "tune on a machine that runs it, and pass its tiling.json with --tiling",
    settings.target,
    table.concat(missing, ", "):upper()
  )
end

---@param program Program
local function check_static(program)
  for _, node in ipairs(program.module:nodes()) do
    if node.kind == "loop" and not (node.parallel or node.space.shape[1]) then
      errors.input(
        "%s: node %s: measuring tilings needs a static graph, and only the data ends this loop; "
          .. "give it a constant trip count, or drop --measure_tilings",
        errors.plain(program.settings.model),
        errors.quote(symbols.label(node))
      )
    end
  end
end

---@param tuned Target[]
---@param built Target[]
local function tell_untuned(tuned, built)
  local others = list.names(list.without(built, tuned))
  if others[1] then
    local partial = "the tilings are for %s; the defaults stay for %s"
    errors.notice(partial, table.concat(list.names(tuned), " and "), table.concat(others, ", "))
  end
end

---Compiles a graph, and refuses what it can before that long work. A given tiling.json is copied unchanged:
---it may be the one in the output folder, and then the build must keep its comments and its hash.
---@param graph SourceGraph as it was imported
---@param settings Settings
---@return Tiler
function tiling.plan(graph, settings)
  local stored = settings.tiling and tiling_file.read(settings.tiling)
  local built = targets.all_of(settings.target)
  local tuned = stored and tiling_file.targets(stored, built)
    or settings.measure_tilings and { timed_target(settings) }
  local made_for = tuned and identity.of(graph, settings, tuned[1]) or nil
  if stored then
    tiling_file.check_identity(stored, assert(made_for))
  end
  local program = source.compile(graph, settings)
  return function(temp)
    if not (tuned and made_for) then
      return program
    end
    tell_untuned(tuned, built)
    if stored then
      temp:write(tiling_file.NAME, stored.bytes)
      local node_names, chosen = list.names(source_graph.all_nodes(graph)), {}
      for _, target in ipairs(tuned) do
        chosen[target] = tiling_file.choices(stored, choices.narrowed(program, target), node_names)
      end
      return choices.apply(program, chosen), stored.source
    end
    check_static(program)
    local target = tuned[1]
    program = choices.apply(program, { [target] = search(graph, choices.narrowed(program, target), temp) })
    temp:write(tiling_file.NAME, tiling_file.render(choices.narrowed(program, target), made_for))
    return program
  end
end

---@param graph SourceGraph as it was imported
---@param settings Settings
---@return string[] texts that change with whatever the tilings are read from or measured on
function tiling.inputs(graph, settings)
  local texts =
    { settings.tiling and tiling_file.read(settings.tiling).source.sha256 or json.line(settings.at) }
  for _, each in ipairs(settings.data and workloads_of.graphs(graph, settings) or {}) do
    local given = samples.read(each.settings.data, each.graph, each.settings)
    for index = 1, given.count do
      texts[#texts + 1] = given:hash(index)
    end
  end
  return texts
end

return tiling
