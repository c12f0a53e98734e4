-- The matcher that all rewrites of the typed source graph share. It shows a rewrite each node in turn, with
-- the shapes and constants before it, even those that the rewrite itself has just made static. For that it
-- lowers what lies behind such an edit, and the subgraphs; every other node keeps its annotation.
local Builder = require("ir.builder")
local Draft = require("source.rewriting.draft")
local Lowering = require("ops.lowering")
local Typing = require("ops.lowering.typing")
local annotate = require("source.annotate")
local edited = require("source.rewriting.edits")
local errors = require("base.errors")
local list = require("base.list")
local registry = require("ops.registry")
local source_graph = require("ir.source")

---@class SourceRewrite
---@field starts string[] operators; a model without any of them has nothing to rewrite
---@field match fun(draft: Draft, node: SourceNode) edits the draft, or gives up through `Draft.need`
---@field prepare fun(draft: Draft)? adds what the rewrite keeps for each graph
---@field reaches_inwards boolean? a subgraph's edits may read what it has added outside
---@field revise (fun(nodes: SourceNode[]): SourceNode[])? takes edits back, once it is known what they leave

local rewriting = {}

---@class Matcher: Observer, Editor
---@field annotated Scopes the main graph's
---@field names table<string, true>
---@field by_scope table<Scopes, Draft>
---@field misfits table<Scopes, UserError> the first of each graph
local Matcher = {}
Matcher.__index = Matcher

function Matcher:enter(lowering, source, scope)
  local draft = Draft.new(lowering, scope, self.names)
  self.by_scope[scope], draft.first = draft, (self.drafts[source] or {})[1]
  list.append_at(self.drafts, source, draft)
  if self.rewrite.prepare then
    self.rewrite.prepare(draft)
  end
end

---@param source SourceGraph the main one
---@param node SourceNode
---@param scope Scopes
---@return boolean whether its annotation still holds
function Matcher:is_untouched(source, node, scope)
  return not source_graph.graph_attributes(node)[1]
    and list.all(node.inputs, function(name)
      return name == "" or source.constants[name] or rawget(scope, name) == rawget(self.annotated, name)
    end)
end

function Matcher:visit(lowering, node, scope)
  if scope == lowering.scope and self:is_untouched(lowering.typed.source, node, scope) then
    lowering.builder.source = node
    for _, name in ipairs(node.outputs) do
      scope[name] = rawget(self.annotated, name)
    end
  else
    local _, failure = errors.attempt(lowering.node, lowering, node, scope)
    self.misfits[scope] = self.misfits[scope] or failure and failure.is_misfit and failure or nil
  end
  if (node.outputs[1] or "") ~= "" and registry.find(node) then
    errors.attempt(self.rewrite.match, self.by_scope[scope], node)
  end
end

function Matcher:leave(lowering, _, scope, results)
  if scope ~= lowering.scope and self.misfits[scope] then
    error(self.misfits[scope], 0) -- its If or Loop may do without it
  end
  Draft.need(scope == lowering.scope or not list.index_of(results, false))
end

---After the precision pass, a stand-in keeps the plan of the node that it replaces, but for its `read_types`.
---@param typed TypedGraph
---@return TypedGraph
local function with_plans_handed_on(typed)
  local plans = list.changed(assert(typed.plans), {})
  for _, node in ipairs((source_graph.flatten(typed.source.nodes))) do
    local inherited = not plans[node] and plans[node.user]
    plans[node] = inherited and list.changed(inherited, { inputs = node.read_types }) or plans[node]
  end
  typed.plans, typed.entry = plans, nil
  return typed
end

---@param typed TypedGraph
---@param rewrite SourceRewrite
---@return TypedGraph the same one if nothing matches
function rewriting.apply(typed, rewrite)
  local source = typed.source
  local nodes, graphs = source_graph.flatten(source.nodes, {}, { source })
  if not list.common(list.field(nodes, "op"), rewrite.starts)[1] then
    return typed
  end
  local matcher = setmetatable({ rewrite = rewrite, drafts = {}, by_scope = {}, misfits = {} }, Matcher)
  matcher.annotated, matcher.names = typed.turns[1].scope, source_graph.tensor_names(nodes, graphs)
  matcher.removed = list.changed(typed.removed, {})
  local lowering = Lowering.new(typed, matcher, Typing.new(Builder.new(typed.settings)))
  local inputs = list.pick(matcher.annotated, list.names(source.inputs))
  lowering:graph(source, inputs, {})
  matcher.is_kept = list.inverse(list.field(lowering.builder.turns, "scope"))
  local result = list.changed(typed, { source = edited(matcher, source), removed = matcher.removed })
  if result.source == source then
    return typed
  end
  return typed.plans and with_plans_handed_on(result) or annotate.again(result)
end

return rewriting
