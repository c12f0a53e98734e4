-- The rewrite of one graph while it is being walked: what is known of its tensors, and the edits so far.
-- Edits are generous, because whatever turns out to be unused is dropped at the end.
local Lowering = require("ops.lowering")
local common = require("ops.common")
local errors = require("base.errors")
local list = require("base.list")
local registry = require("ops.registry")
local rules = require("source.masks.rules")
local stand_ins = require("source.masks.stand_ins")

---@class Draft
---@field walk DraftWalk
---@field builder Builder
---@field settings Settings
---@field scope Scopes
---@field selections MaskSelection[]
---@field cores table<string, View[]> those of the selections, by signature
---@field selected table<string, Selected> by tensor
---@field extents table<string, TokenShape> by tensor
---@field added table<SourceNode, StandIn[]> what goes before each node
---@field replaced table<SourceNode, StandIn[]>
---@field removable table<SourceNode, string> the nodes that go if nothing needs them, and their types
local Draft = {}
Draft.__index = Draft

---@param walk DraftWalk
---@param scope Scopes
---@return Draft
function Draft.new(walk, scope)
  return setmetatable({
    walk = walk,
    builder = walk.builder,
    settings = assert(walk.builder.settings),
    scope = scope,
    selections = {},
    cores = {},
    selected = {},
    extents = {},
    added = {},
    replaced = {},
    removable = {},
  }, Draft)
end

---Gives up on the node that is being looked at, unless the condition holds. The node then stays as it is.
---@generic T
---@param condition T?
---@return T
function Draft.need(condition)
  return condition or errors.input("no rule applies")
end

---@param node SourceNode
---@param name string
---@param default any
---@return any
function Draft.attribute(node, name, default)
  local given = node.attributes[name]
  if not given then
    return default
  end
  Draft.need(given.type == "int" or given.type == "ints" or given.type == "string" or given.type == "tensor")
  Draft.need(default == nil or type(given.value) == type(default))
  return given.value
end

---@param rule string
---@return boolean
function Draft:is_on(rule)
  return rules.is_on(self.settings, rule)
end

---A tensor whose shape is known at build time; without one, no rule applies.
---@param name string?
---@return View
function Draft:static(name)
  Draft.need(name and not (self.selected[name] or self.extents[name]))
  local known = Draft.need(self.scope[name]) --[[@as Known]]
  Draft.need(not next(known.facts.dynamic or {}))
  return known.view
end

---A list that older opsets give as an attribute and newer ones as a constant input.
---@param node SourceNode
---@param name string
---@param place integer
---@return integer[]?
function Draft:list(node, name, place)
  if (node.inputs[place] or "") ~= "" then
    local input = self:static(node.inputs[place])
    Draft.need(input.dtype:find("int"))
    return common.values(input, name)
  end
  return node.attributes[name] and Draft.attribute(node, name, {})
end

---Lowers a node's operator on other operands than its own.
---@param node SourceNode
---@param operands table<integer, View>
---@return View[]
function Draft:evaluate(node, operands)
  local operator = assert(registry.find(node))
  local call = registry.bind(operator, node, operands)
  return list.map({ operator.lower(self.builder, call, table.unpack(operands, 1, #node.inputs)) }, function(x)
    return self.builder:map(x)
  end)
end

---@param wanted string
---@return string a name that no tensor of the model has
function Draft:new_name(wanted)
  while self.walk.names[wanted] do
    wanted = wanted .. "_"
  end
  self.walk.names[wanted] = true
  return wanted
end

---Puts a stand-in beside a node, with outputs of its own.
---@param node SourceNode
---@param changes table<string, any>
---@return string[] outputs
function Draft:add(node, changes)
  local twin = stand_ins.new(node, changes)
  twin.is_spare = true
  twin.outputs = list.map(node.outputs, function(name)
    return name ~= "" and self:new_name(name .. "_full") or ""
  end)
  Lowering.node(self.walk, twin, self.scope)
  self.added[node] = list.join(self.added[node] or {}, { twin })
  return twin.outputs
end

---Puts a stand-in in a node's place.
---@param node SourceNode
---@param changes table<string, any>
function Draft:replace(node, changes)
  local stand_in = stand_ins.new(node, changes)
  Lowering.node(self.walk, stand_in, self.scope)
  self.replaced[node] = { stand_in }
end

return Draft
