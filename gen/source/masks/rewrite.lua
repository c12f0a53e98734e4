-- Applies the rules for indices and masks to a source graph, which it leaves unchanged.
local Walk = require("source.masks.walk")
local graph = require("ir.graph")
local list = require("base.list")
local stand_ins = require("source.masks.stand_ins")

---@class Rewritten
---@field source SourceGraph
---@field removed { node: SourceNode, dtype: string }[] the user's nodes that are not in it as they were

---@param node SourceNode
---@return string[] the names of the attributes that hold graphs
local function graph_attributes(node)
  return list.filter(list.sorted_keys(node.attributes), function(name)
    return node.attributes[name].type == "graph"
  end)
end

---Visits a node, and then the nodes and the graphs inside it.
---@param node SourceNode
---@param visit_node fun(node: SourceNode)
---@param visit_graph fun(source: SourceGraph)
local function visit_within(node, visit_node, visit_graph)
  visit_node(node)
  for _, name in ipairs(graph_attributes(node)) do
    local inner = node.attributes[name].value
    visit_graph(inner)
    for _, each in ipairs(inner.nodes) do
      visit_within(each, visit_node, visit_graph)
    end
  end
end

---@param set table<string, true>
---@param items (string|SourceValue)[]
local function add_names(set, items)
  for _, item in ipairs(items) do
    set[type(item) == "table" and item.name or item] = true
  end
end

---@param source SourceGraph
---@param nodes StandIn[]
---@param draft Draft
---@return StandIn[] without the stand-ins and the removable nodes whose results nothing reads
local function needed(source, nodes, draft)
  local read, is_kept = {}, {}
  add_names(read, source.outputs)
  for index = #nodes, 1, -1 do
    local node = nodes[index]
    is_kept[node] = not (draft.removable[node] or node.is_spare)
      or list.find(node.outputs, function(name)
        return name ~= "" and read[name]
      end)
    if is_kept[node] then
      visit_within(node, function(each)
        add_names(read, each.inputs)
      end, function(inner)
        add_names(read, inner.outputs)
      end)
    end
  end
  return list.filter(nodes, function(node)
    return is_kept[node]
  end)
end

---Takes masked_reduce back where x[mask] is extracted anyway, since there is then less to reduce.
---@param nodes StandIn[]
---@return StandIn[]
local function reducing_what_is_extracted(nodes)
  local is_made = {}
  return list.map(nodes, function(node)
    add_names(is_made, node.outputs)
    return node.rule == "masked_reduce" and is_made[node.user.inputs[1]] and node.user or node
  end)
end

---@param source SourceGraph
---@param drafts table<SourceGraph, Draft|false>
---@param removed table[] to extend
---@return SourceGraph the same table if no rule fires
local function edited(source, drafts, removed)
  local draft, nodes, is_changed = drafts[source], {}, false
  if not draft then
    return source
  end
  for _, node in ipairs(source.nodes) do
    local changes = {}
    for _, name in ipairs(graph_attributes(node)) do
      local inner = edited(node.attributes[name].value, drafts, removed)
      changes[name] = inner ~= node.attributes[name].value and { type = "graph", value = inner } or nil
    end
    local own = next(changes)
      and stand_ins.new(node, { attributes = graph.changed(node.attributes, changes) })
    is_changed = is_changed or own ~= nil
    list.extend(list.extend(nodes, draft.added[node] or {}), draft.replaced[node] or { own or node })
  end
  nodes = needed(source, reducing_what_is_extracted(needed(source, nodes, draft)), draft)
  local stays = {}
  for _, node in ipairs(nodes) do
    stays[node], is_changed = true, is_changed or node.rule ~= nil
  end
  if not is_changed then
    return source
  end
  for _, node in ipairs(source.nodes) do
    if draft.removable[node] and not stays[node] then
      removed[#removed + 1] = { node = node, dtype = draft.removable[node] }
    end
  end
  return graph.changed(source, { nodes = nodes })
end

---@param source SourceGraph
---@param settings Settings
---@return Rewritten? nil if no rule fires
return function(source, settings)
  local names, may_fire = {}, false
  local function note_graph(each)
    add_names(names, list.join(each.inputs, list.sorted_keys(each.constants)))
  end
  local function note_node(node)
    add_names(names, node.outputs)
    may_fire = may_fire or Walk.STARTS[node.op] ~= nil
  end
  note_graph(source)
  for _, node in ipairs(source.nodes) do
    visit_within(node, note_node, note_graph)
  end
  local removed = {}
  local result = may_fire and edited(source, Walk.drafts_of(source, settings, names), removed) or source
  return result ~= source and { source = result, removed = removed } or nil
end
