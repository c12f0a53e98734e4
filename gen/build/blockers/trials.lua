-- Looks behind a model's first blockers: annotates it as if the user had lifted those that a flag lifts.
local cuts = require("ops.cuts")
local errors = require("base.errors")
local list = require("base.list")
local source_passes = require("build.source_passes")

-- Each round finds the bounds that those of the last were hiding.
local MOST_ROUNDS = 12

---@param source SourceGraph
---@param settings Settings
---@return Finding[]
---@return Cut[]
local function survey(source, settings)
  local typed = source_passes(source, settings, true)
  return typed.problems, assert(typed.entry).cuts
end

---@param settings Settings
---@param unbounded Finding[]
---@param bound integer
---@return Settings
local function with_extents(settings, unbounded, bound)
  local bounds = list.map(unbounded, function(finding)
    return { name = finding.subject, size = bound }
  end)
  return setmetatable({
    runtime_extents = true,
    max_extent = list.join(settings.max_extent, bounds),
  }, { __index = settings })
end

---@param first Finding[] from a lowering without --runtime_extents
---@param all_cuts Cut[] from one with it
---@return Finding[] one for each node that needs it
local function needing_extents(first, all_cuts)
  local all = list.join(list.filter_by(first, "kind", "runtime_extents"), cuts.findings(all_cuts))
  local by_place = list.grouped(all, function(finding)
    return finding.place
  end)
  return list.field(by_place, 1)
end

---@param source SourceGraph with fixed shapes
---@param settings Settings
---@param bound integer for each extent that has none
---@param first Finding[]? what a lowering with these settings has found already
---@return Finding[]
return function(source, settings, bound, first)
  first = first or errors.quietly(survey, source, settings)
  local findings, unbounded, all_cuts = first, {}, {}
  for _ = 1, MOST_ROUNDS do
    local more = list.filter_by(findings, "kind", "bound")
    if not (more[1] or list.find_by(findings, "kind", "runtime_extents")) then
      break
    end
    list.extend(unbounded, more)
    findings, all_cuts = errors.quietly(survey, source, with_extents(settings, unbounded, bound))
  end
  local needing = findings ~= first and not settings.runtime_extents and needing_extents(first, all_cuts)
  return list.join(needing or {}, unbounded, findings)
end
