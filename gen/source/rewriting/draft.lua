-- What a rewrite sees of one graph, and its edits so far. Edits may be generous, because whatever turns out
-- to be unused is dropped at the end.
local S = require("ir.size")
local containers = require("ops.containers")
local errors = require("base.errors")
local list = require("base.list")
local registry = require("ops.registry")
local stand_ins = require("source.rewriting.stand_ins")

---@class Draft
---@field lowering Lowering whose core nodes are thrown away
---@field builder Builder
---@field settings Settings
---@field plans table<SourceNode, NodePlan> empty before the precision pass
---@field scope Scopes
---@field names table<string, true> of all the model's tensors
---@field first Draft? that of the graph's first turn, unless this is it
---@field added table<SourceNode, SourceNode[]> what goes before each node
---@field replaced table<SourceNode, SourceNode[]>
---@field removable table<SourceNode, string> the nodes that go if nothing needs them, and their types
local Draft = {}
Draft.__index = Draft

---@param lowering Lowering
---@param scope Scopes
---@param names table<string, true>
---@return Draft
function Draft.new(lowering, scope, names)
  local typed = lowering.typed
  local draft = { lowering = lowering, builder = lowering.builder, scope = scope, names = names }
  draft.settings, draft.plans = typed.settings, typed.plans or {}
  draft.added, draft.replaced, draft.removable = {}, {}, {}
  return setmetatable(draft, Draft)
end

---Gives up on the node that is being looked at, unless the condition holds. The node then stays as it is, and
---any problem that it has is left for its lowering to report.
---@generic T
---@param condition T?
---@return T
function Draft.need(condition)
  return condition or errors.input("no rule applies")
end

---Needs a tensor that has been lowered.
---@param name string?
---@return View
function Draft:view(name)
  local value = Draft.need(name and self.scope[name]).view
  Draft.need(not containers.of(value))
  return value
end

---Needs one whose shape is known at build time.
---@param name string?
---@return View
function Draft:static(name)
  local value = self:view(name)
  Draft.need(S.are_fixed(value.shape))
  return value
end

---Needs an input that is a stored or folded constant, unless it is omitted.
---@param node SourceNode
---@param place integer
---@return View?
function Draft:constant(node, place)
  local input = (node.inputs[place] or "") ~= "" and self:static(node.inputs[place]) or nil
  Draft.need(not input or input.tensor.role == "constant" and not input.is_symbolic)
  return input
end

---@param name string
---@param op string
---@return SourceNode? the node that computes the tensor, if it has that operator
function Draft:made_by(name, op)
  local maker = self.scope[name] and self.scope[name].maker
  return maker and maker.op == op and registry.find(maker) and maker or nil
end

---@param name string
---@return { dtype: string }?
function Draft:typed(name)
  return self.scope[name] or nil
end

---Needs a node that agrees with its operator's declaration.
---@param node SourceNode
---@return Call its attributes, with their defaults
function Draft:call(node)
  local declared = {}
  for place, name in ipairs(node.inputs) do
    declared[place] = name ~= "" and Draft.need(self:typed(name)) or nil
  end
  return registry.bind(registry.of(node), node, declared)
end

---@param wanted string
---@return string a name that no tensor of the model has
function Draft:new_name(wanted)
  while self.names[wanted] do
    wanted = wanted .. "_"
  end
  self.names[wanted] = true
  return wanted
end

---Puts a stand-in before a node, with outputs of its own.
---@param node SourceNode
---@param changes table<string, any>
---@param suffix string of their names
---@param before SourceNode? a later node, to put it before that one
---@return string[] outputs
function Draft:add(node, changes, suffix, before)
  before = before or node
  local twin, place = stand_ins.new(node, changes), #(self.added[before] or {}) + 1
  -- Each turn of a loop gets the same names, so that their drafts can agree.
  local earlier = self.first and (self.first.added[before] or {})[place]
  twin.is_spare = true
  twin.outputs = earlier and #earlier.outputs == #twin.outputs and earlier.outputs
    or list.map(twin.outputs, function(name)
      return name ~= "" and self:new_name(name .. suffix) or ""
    end)
  self.lowering:node(twin, self.scope)
  list.append_at(self.added, before, twin)
  return twin.outputs
end

---Puts a stand-in in a node's place, whose results have the same types and shapes.
---@param node SourceNode
---@param changes table<string, any>
function Draft:replace(node, changes)
  self.replaced[node] = { stand_ins.new(node, changes) }
end

---Likewise, where more is known of the stand-in's results. The nodes that read them are annotated again.
---@param node SourceNode
---@param changes table<string, any>
function Draft:refine(node, changes)
  local stand_in = stand_ins.new(node, changes)
  self.lowering:node(stand_in, self.scope)
  self.replaced[node] = { stand_in }
end

return Draft
