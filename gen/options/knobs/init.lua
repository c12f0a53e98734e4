-- The values of the generator's knobs, as the passes read them.
local errors = require("base.errors")
local globs = require("base.globs")
local list = require("base.list")
local mapping = require("options.knobs.mapping")
local needs = require("options.knobs.needs")
local order = require("read.order")
local tenstorrent = require("options.aliases.tenstorrent")
local wording = require("base.wording")

local knobs = {}

---What a set of assignments adds up to.
---@class KnobOutcome
---@field values KnobValues
---@field unmet UnmetNeed[]

---@class KnobCache
---@field by_node table<string, KnobOutcome> by name; "" stands for the whole model
---@field by_matches table<string, KnobOutcome> nodes that the same assignments concern share one

---@type table<KnobSettings, KnobCache>
local caches = setmetatable({}, { __mode = "k" })

---@param patterns string[]
---@param name string
---@return boolean
local function matches_any(patterns, name)
  return list.find(patterns, function(glob)
    return globs.matches(glob, name)
  end) ~= nil
end

---@param item KnobAssignment
---@param name string a node's, or "" for the whole model
---@return boolean
function knobs.concerns(item, name)
  return not item.globs or name ~= "" and matches_any(item.globs, name)
end

---@param assignments KnobAssignment[]
---@return KnobOutcome
local function add_up(assignments)
  local values, winners, unmet = {}, needs.settle(assignments)
  for name, winner in pairs(winners) do
    local plain = tenstorrent[name] or { name }
    values[plain[1]] = plain[2] and plain[2][winner.value] or winner.value
  end
  return { values = values, unmet = unmet }
end

---@param settings Settings
---@param node SourceNode?
---@return KnobOutcome
local function outcome_at(settings, node)
  -- A node that a rewrite added has the knobs of the one that it stands in for.
  local resolved, name = settings.knobs, node and ((node --[[@as StandIn]]).user or node).name or ""
  caches[resolved] = caches[resolved] or { by_node = {}, by_matches = {} }
  local cache = caches[resolved]
  if not cache.by_node[name] then
    local indices = list.filter(list.range(1, #resolved.assignments), function(index)
      return knobs.concerns(resolved.assignments[index], name)
    end)
    local key = table.concat(indices, " ")
    cache.by_matches[key] = cache.by_matches[key] or add_up(list.pick(resolved.assignments, indices))
    cache.by_node[name] = cache.by_matches[key]
  end
  return cache.by_node[name]
end

---@param settings Settings
---@param node SourceNode? without one, the values for the whole model
---@return KnobValues values which other nodes share, and so must not be changed
function knobs.of(settings, node)
  return outcome_at(settings, node).values
end

---@param graph SourceGraph
---@param nodes SourceNode[]
---@return SourceNode[] nodes with the graph's, and those of its subgraphs
local function with_nodes_of(graph, nodes)
  for _, node in ipairs(graph.nodes) do
    nodes[#nodes + 1] = node
    for _, subgraph in ipairs(order.subgraphs(node)) do
      with_nodes_of(subgraph, nodes)
    end
  end
  return nodes
end

---@param resolved KnobSettings
---@param names string[] of all nodes
local function check_targets(resolved, names)
  local function is_matched(target)
    return list.find(names, function(name)
      return matches_any(resolved.groups[target] or { target }, name)
    end)
  end
  local function refuse(place, target)
    local hint = wording.suggestion(target, list.join(list.sorted_keys(resolved.groups), names))
    local wrong = "%s: %s is no group and matches no node%s; the nodes are %s"
    errors.input(wrong, place, errors.quote(target), hint, wording.names(names))
  end
  for _, item in ipairs(resolved.assignments) do
    if item.target and not item.via and not resolved.groups[item.target] and not is_matched(item.target) then
      refuse(item.place, item.target)
    end
  end
  -- One part may lack a layer that the others have, so a mapping is wrong only if it never matches.
  for _, knob in ipairs(resolved.model_knobs) do
    for _, template in ipairs(mapping.templates(knob)) do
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
---@param graph SourceGraph
function knobs.check_groups(settings, graph)
  local nodes, notices = with_nodes_of(graph, {}), {}
  check_targets(settings.knobs, list.names(nodes))
  for _, node in ipairs(nodes) do
    for _, need in ipairs(outcome_at(settings, node).unmet) do
      notices[#notices + 1] = (need.asked.target or need.cause.target) and needs.judge(need)
    end
  end
  for _, notice in ipairs(list.unique(notices)) do
    errors.notice("%s", notice)
  end
end

return knobs
