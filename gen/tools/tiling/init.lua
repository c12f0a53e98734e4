-- Measured tilings as a build sees them: the choices come from a measurement, or from the file of one.
local choices = require("tools.tiling.choices")
local errors = require("base.errors")
local identity = require("tools.tiling.identity")
local list = require("base.list")
local search = require("tools.tiling.search")
local source = require("build.source")
local source_graph = require("ir.source")
local symbols = require("emit.symbols")
local targets = require("targets")
local tiling_file = require("tools.tiling.file")

local tiling = {}

---@param settings Settings
local function check_target_runs(settings)
  local missing = targets.lacking(settings.target, settings.fma)
  if #missing > 0 then
    errors.input(
      "--measure_tilings: the target %s cannot be timed here, because this CPU lacks %s; "
        .. "tune on a machine that runs it, and pass its tiling.json with --tiling",
      settings.target,
      table.concat(missing, ", "):upper()
    )
  end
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

---Compiles a graph, and refuses what it can before that long work. A given tiling.json is copied unchanged:
---it may be the one in the output folder, and then the build must keep its comments and its hash.
---@param graph SourceGraph as it was imported
---@param settings Settings
---@return Tiler
function tiling.plan(graph, settings)
  local made_for = (settings.tiling or settings.measure_tilings) and identity.of(graph, settings) or nil
  local stored = settings.tiling and tiling_file.read(settings.tiling)
  if stored then
    tiling_file.check_identity(stored, assert(made_for))
  elseif made_for then
    check_target_runs(settings)
  end
  local program = source.compile(graph, settings)
  return function(temp)
    if stored then
      temp:write(tiling_file.NAME, stored.bytes)
      return choices.apply(
        program,
        tiling_file.choices(stored, program, list.names((source_graph.flatten(graph.nodes))))
      ),
        stored.source
    elseif made_for then
      check_static(program)
      program = choices.apply(program, search(graph, program, temp))
      temp:write(tiling_file.NAME, tiling_file.render(program, made_for))
    end
    return program
  end
end

return tiling
