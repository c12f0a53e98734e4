-- The samples that confirm a plan, none of which the search may have seen.

local errors = require("base.errors")
local samples = require("tools.verify.samples")
local wording = require("base.wording")

---@param subject Subject
---@return Samples
return function(subject)
  local settings, graph, searched = subject.settings, subject.model.graph, subject.samples
  local held = settings.held_out and samples.read(settings.held_out, graph, settings)
    or samples.seeded(graph, settings, 1)
  local seen, shared = {}, {}
  for index = searched.count, 1, -1 do
    seen[searched:hash(index)] = index
  end
  for index = 1, held.count do
    local twin = seen[held:hash(index)]
    shared[#shared + 1] = twin and { held.found[index].name, searched.found[twin].name }
  end
  if shared[1] and held.is_seeded then
    errors.input("seeded inputs repeat for this model, so none can be held out; give --data and --held_out")
  elseif shared[1] then
    errors.input(
      "--held_out overlaps --data in %s: %s has the same inputs as %s; keep each in only one of the two",
      wording.count(#shared, "sample"),
      errors.quote(shared[1][1]),
      errors.quote(shared[1][2])
    )
  end
  return held
end
