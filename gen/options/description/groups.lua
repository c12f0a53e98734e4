-- Checks a description's groups against the graph.

local errors = require("base.errors")
local globs = require("base.globs")
local list = require("base.list")
local wording = require("base.wording")

local groups = {}

---@param glob string
---@param names string[]
---@return string? the first that it covers
local function first_match(glob, names)
  return list.find(names, function(name)
    return globs.matches(glob, name)
  end)
end

---A glob may be meant for another graph, so only one that nearly matches is suspect.
---@param glob string which matches nothing
---@param names string[]
---@return string hint or nothing
local function near_miss(glob, names)
  if not glob:find("[*?[]") then
    return wording.suggestion(glob, names)
  end
  return first_match(
    glob:lower(),
    list.map(names, function(name)
      return name:lower()
    end)
  ) and " (letter case matters)" or ""
end

---@param description Description
---@param names string[] of all nodes, before --cut_at drops any
function groups.check(description, names)
  for _, group in ipairs(description.members.groups or {}) do
    local patterns = description.groups[group.key]
    local idle = list.filter(patterns, function(glob)
      return not first_match(glob, names)
    end)
    if #idle == #patterns then
      description.file:fail(
        group.line,
        "the group %s matches no node%s; correct its globs, which must cover whole names such as %s",
        errors.quote(group.key),
        wording.suggestion(patterns[1] or "", names),
        wording.names(list.slice(names, math.max(#names - 2, 1)))
      )
    end
    for _, glob in ipairs(idle) do
      local hint = near_miss(glob, names)
      if hint ~= "" then
        errors.warning(
          "%s: %s matches no node%s",
          description.file:place(group.line),
          errors.quote(glob),
          hint
        )
      end
    end
  end
end

return groups
