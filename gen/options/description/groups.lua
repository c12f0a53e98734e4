-- Checks a description's groups against the graph.

local errors = require("base.errors")
local globs = require("base.globs")
local list = require("base.list")
local wording = require("base.wording")

local groups = {}

---A glob may be meant for another graph, so only one that nearly matches is suspect.
---@param glob string which matches nothing
---@param names string[]
---@return string hint or nothing
local function near_miss(glob, names)
  if not glob:find("[*?[]") then
    return wording.suggestion(glob, names)
  end
  local lowered = list.map(names, function(name)
    return name:lower()
  end)
  return globs.any_matches({ glob:lower() }, lowered) and " (letter case matters)" or ""
end

---@param description Description
---@param names string[] of all nodes, before --cut_at drops any
function groups.check(description, names)
  for _, group in ipairs(description.members.groups or {}) do
    local patterns = description.groups[group.key]
    local idle = list.filter(patterns, function(glob)
      return not globs.any_matches({ glob }, names)
    end)
    if #idle == #patterns then
      group:fail(
        "the group %q matches no node%s; correct its globs, which must cover whole names such as %s",
        group.key,
        wording.suggestion(patterns[1] or "", names),
        wording.names(list.slice(names, math.max(#names - 2, 1)))
      )
    end
    for _, glob in ipairs(idle) do
      local hint = near_miss(glob, names)
      if hint ~= "" then
        errors.warning("%s: %q matches no node%s", group:short_place(), glob, hint)
      end
    end
  end
end

return groups
