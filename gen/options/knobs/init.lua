-- The values of the generator's knobs, as the passes read them.
local errors = require("base.errors")
local globs = require("base.globs")
local list = require("base.list")
local mapping = require("options.knobs.mapping")
local needs = require("options.knobs.needs")
local wording = require("base.wording")

local knobs = {}

---What a set of assignments adds up to.
---@class KnobOutcome
---@field values KnobValues
---@field winners table<string, Request> by knob
---@field unmet UnmetNeed[]

---@class KnobCache
---@field by_node table<string, KnobOutcome> by name; "" stands for the whole model
---@field by_matches table<string, KnobOutcome> nodes that the same assignments concern share one

---@type table<KnobSettings, KnobCache>
local caches = setmetatable({}, { __mode = "k" })

---@param item Request
---@param name string a node's, or "" for the whole model
---@return boolean
function knobs.concerns(item, name)
  return not item.globs or name ~= "" and globs.any_matches(item.globs, { name })
end

---@param settings Settings
---@param name string a node's, or "" for the whole model
---@return KnobOutcome
local function outcome_at(settings, name)
  local resolved = settings.knobs
  caches[resolved] = caches[resolved] or { by_node = {}, by_matches = {} }
  local cache = caches[resolved]
  if not cache.by_node[name] then
    local indices = list.filter(list.range(1, #resolved.assignments), function(index)
      return knobs.concerns(resolved.assignments[index], name)
    end)
    local key = table.concat(indices, " ")
    if not cache.by_matches[key] then
      local values, winners, unmet =
        {}, needs.settle(settings.request.schema.knobs, list.pick(resolved.assignments, indices))
      for knob, winner in pairs(winners) do
        values[knob] = winner.value
      end
      cache.by_matches[key] = { values = values, winners = winners, unmet = unmet }
    end
    cache.by_node[name] = cache.by_matches[key]
  end
  return cache.by_node[name]
end

---@param settings Settings
---@param node {name: string}? without one, the values for the whole model
---@return KnobValues values which other nodes share, and so must not be changed
function knobs.of(settings, node)
  return outcome_at(settings, node and node.name or "").values
end

---For work whose bits no value of the knob changes.
---@param settings Settings
---@param node {name: string}
---@param name string
---@return KnobValue the one that it had before it gave way to --exact
function knobs.wanted(settings, node, name)
  local winner = outcome_at(settings, node.name).winners[name]
  return winner.wanted or winner.value
end

---@param resolved KnobSettings
---@param names string[] of all nodes
local function check_targets(resolved, names)
  local function is_matched(target)
    return globs.any_matches(resolved.groups[target] or { target }, names)
  end
  local function refuse(place, target)
    local hint = wording.suggestion(target, list.join(list.sorted_keys(resolved.groups), names))
    local wrong = "%s: %q is no group and matches no node%s; the nodes are %s"
    errors.input(wrong, place, target, hint, wording.names(names))
  end
  for _, item in ipairs(resolved.assignments) do
    if item.target and not item.via and not resolved.groups[item.target] and not is_matched(item.target) then
      refuse(item.place, item.target)
    end
  end
  -- One part may lack a layer that the others have, so a mapping is wrong only if it never matches.
  for _, knob in ipairs(resolved.model_knobs) do
    for _, template in ipairs(knob.templates) do
      local targets = list.map(knob.parts, function(part)
        return mapping.target(knob, template, part)
      end)
      if template.target and not list.find(targets, is_matched) then
        refuse(template.place, targets[1])
      end
    end
  end
end

---Refuses values for nodes that do not exist, and values that contradict each other at some node.
---@param settings Settings
---@param names string[] of all nodes
function knobs.check_groups(settings, names)
  check_targets(settings.knobs, names)
  for _, name in ipairs(names) do
    for _, need in ipairs(outcome_at(settings, name).unmet) do
      if need.asked.target or need.cause.target then
        needs.judge(need)
      end
    end
  end
end

return knobs
