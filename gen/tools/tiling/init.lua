-- Profile-guided tiling as a build sees it: the choices come from a measurement, or from the file of one.
local choices = require("tools.tiling.choices")
local errors = require("base.errors")
local identity = require("tools.tiling.identity")
local list = require("base.list")
local search = require("tools.tiling.search")
local symbols = require("emit.symbols")
local targets = require("targets")
local tiling_file = require("tools.tiling.file")

local tiling = {}

---@class TilingRequest
---@field stored TilingFile? absent when the tilings are to be measured
---@field identity Identity
---@field node_names string[]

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
        "%s: node %s: profile-guided tiling needs a static graph, and only the data ends this loop; "
          .. "give it a constant trip count, or drop --measure_tilings",
        errors.plain(program.settings.model),
        errors.quote(symbols.label(node))
      )
    end
  end
end

---@param source SourceGraph
---@param names string[] takes those of its nodes and of its subgraphs' nodes
---@return string[] names
local function add_node_names(source, names)
  for _, node in ipairs(source.nodes) do
    names[#names + 1] = node.name
    for _, key in ipairs(list.sorted_keys(node.attributes)) do
      if node.attributes[key].type == "graph" then
        add_node_names(node.attributes[key].value, names)
      end
    end
  end
  return names
end

---Refuses what it can before the long work.
---@param source SourceGraph as it was imported
---@param settings Settings
---@return TilingRequest? request nil for a build with the default tilings
function tiling.request(source, settings)
  if not settings.tiling and not settings.measure_tilings then
    return nil
  end
  local request = { identity = identity.of(source, settings), node_names = add_node_names(source, {}) }
  if not settings.tiling then
    check_target_runs(settings)
    return request
  end
  request.stored = tiling_file.read(settings.tiling)
  tiling_file.check_identity(request.stored, request.identity)
  return request
end

---Stages tiling.json too. A given file goes there unchanged: it may be the one in the output folder, and then
---the build must keep its comments and the hash that the manifest records.
---@param request TilingRequest
---@param program Program with the default tilings
---@param stage Stage
---@return Program
function tiling.fulfil(request, program, stage)
  if request.stored then
    stage:write(tiling_file.NAME, request.stored.bytes)
    return choices.apply(program, tiling_file.choices(request.stored, program, request.node_names))
  end
  check_static(program)
  local tuned = choices.apply(program, search(program, stage))
  stage:write(tiling_file.NAME, tiling_file.render(tuned, request.identity))
  return tuned
end

return tiling
