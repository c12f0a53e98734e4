-- Makes a new source graph from the drafts of a rewrite.
local list = require("base.list")
local source_graph = require("ir.source")
local stand_ins = require("source.rewriting.stand_ins")

---@class Editor
---@field rewrite SourceRewrite
---@field drafts table<SourceGraph, Draft[]> one for each time that it was lowered
---@field is_kept table<Scopes, any> the turns that belong to the form that their loop took in the end
---@field removed table<SourceNode, string> to extend

---@param source SourceGraph
---@param nodes SourceNode[]
---@param draft Draft
---@return SourceNode[] without the stand-ins and the removable nodes whose results nothing reads
local function needed(source, nodes, draft)
  local read, is_kept = list.inverse(list.names(source.outputs)), {}
  for index = #nodes, 1, -1 do
    local node = nodes[index]
    is_kept[node] = not (draft.removable[node] or node.is_spare)
      or list.find(node.outputs, function(name)
        return name ~= "" and read[name]
      end)
    local readers, graphs = source_graph.flatten({ is_kept[node] and node or nil })
    for _, reader in ipairs(readers) do
      list.merge(read, list.inverse(reader.inputs))
    end
    for _, inner in ipairs(graphs) do
      list.merge(read, list.inverse(list.names(inner.outputs)))
    end
  end
  return list.filter(nodes, function(node)
    return is_kept[node]
  end)
end

---@param first SourceNode[]
---@param others SourceNode[]?
---@return boolean whether they are the same stand-ins. A recipe holds for one turn only
local function are_alike(first, others)
  return #first == #(others or {})
    and not list.find(first, function(own, index)
      local other = assert(others)[index]
      return stand_ins.is_recipe(own)
        or not (list.equal(own.inputs, other.inputs) and list.equal(own.outputs, other.outputs))
        or not source_graph.is_same_operation(own, other)
    end)
end

---The shapes and constants of an unrolled loop may differ from turn to turn.
---@param editor Editor
---@param drafts Draft[]
---@return Draft with only the edits on which all the turns agree
local function agreed(editor, drafts)
  local kept, replaced = list.filter(drafts, function(draft)
    return editor.is_kept[draft.scope]
  end), {}
  local function is_agreed(edits, node)
    return list.all(kept, function(draft)
      return are_alike(kept[1][edits][node], draft[edits][node])
    end)
  end
  local first = kept[1] or { added = {}, replaced = {} }
  local has_additions, is_whole = next(first.added) ~= nil, true
  for node in pairs(first.added) do
    is_whole = is_whole and is_agreed("added", node)
  end
  for node, stand_in in pairs(first.replaced) do
    is_whole = is_whole and is_agreed("replaced", node)
    replaced[node] = #stand_in == 1 and not has_additions and is_agreed("replaced", node) and stand_in or nil
  end
  return has_additions and is_whole and first
    or list.changed(drafts[1], { added = {}, replaced = replaced, removable = {} })
end

---@param editor Editor
---@param source SourceGraph
---@param repeats boolean? it lies in a graph that was lowered more than once
---@return SourceGraph the same table if no rule fires
local function edited(editor, source, repeats)
  local drafts, nodes, is_changed = editor.drafts[source], {}, false
  if not drafts then
    return source
  end
  repeats = repeats or #drafts > 1
  local draft = repeats and agreed(editor, drafts) or drafts[1]
  if editor.rewrite.reaches_inwards and next(drafts[1].added) and not next(draft.added) then
    return source
  end
  for _, node in ipairs(source.nodes) do
    local changes = {}
    for _, name in ipairs(source_graph.graph_attributes(node)) do
      local inner = edited(editor, node.attributes[name].value, repeats)
      changes[name] = inner ~= node.attributes[name].value and { type = "graph", value = inner } or nil
    end
    local own = next(changes) and stand_ins.new(node, { attributes = list.changed(node.attributes, changes) })
    is_changed = is_changed or own ~= nil
    list.extend(list.extend(nodes, draft.added[node] or {}), draft.replaced[node] or { own or node })
  end
  nodes = needed(source, nodes, draft)
  nodes = editor.rewrite.revise and needed(source, editor.rewrite.revise(nodes), draft) or nodes
  local made, stays = list.without(nodes, source.nodes), list.inverse(nodes)
  is_changed = is_changed or list.find(made, function(node)
    return node.rule
  end) ~= nil
  if not is_changed then
    return source
  end
  for node, dtype in pairs(draft.removable) do
    editor.removed[node] = not stays[node] and dtype or nil
  end
  for _, node in ipairs(made) do
    node.absorbed = node.absorbed
      and list.filter(node.absorbed, function(each)
        return editor.removed[each]
      end)
  end
  return list.changed(source, { nodes = nodes })
end

return edited
