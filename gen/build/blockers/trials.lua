-- Looks behind a model's first blockers: annotates it as if the user had given the bounds that it lacks.
local errors = require("base.errors")
local list = require("base.list")
local source_passes = require("build.source_passes")

-- Each round finds the bounds that those of the last were hiding.
local MOST_ROUNDS = 12

---@param source SourceGraph
---@param settings Settings
---@param unbounded Finding[]
---@param bound integer for each of those
---@return Finding[]
local function survey(source, settings, unbounded, bound)
  local bounds = list.map(unbounded, function(finding)
    return { name = finding.subject, size = bound }
  end)
  local lifted = setmetatable({ max_extent = list.join(settings.max_extent, bounds) }, { __index = settings })
  return errors.quietly(source_passes, source, lifted, true).problems
end

---@param source SourceGraph with fixed shapes
---@param settings Settings
---@param bound integer for each extent that has none
---@param first Finding[]? what a lowering with these settings has found already
---@return Finding[]
return function(source, settings, bound, first)
  local findings, unbounded = first or survey(source, settings, {}, bound), {}
  for _ = 1, MOST_ROUNDS do
    local more = list.filter_by(findings, "kind", "bound")
    if not more[1] then
      break
    end
    findings = survey(source, settings, list.extend(unbounded, more), bound)
  end
  local forbidden = list.filter_by(findings, "kind", "runtime_extents")
  return list.join(forbidden, unbounded, list.without(findings, forbidden))
end
