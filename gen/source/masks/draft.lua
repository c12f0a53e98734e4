-- The draft of the rules for indices and masks, which also knows the tensors that depend on a selection.
local Draft = require("source.rewriting.draft")
local S = require("ir.size")
local common = require("ops.common")
local knowledge = require("ir.builder.knowledge")
local list = require("base.list")
local registry = require("ops.registry")
local rules = require("source.masks.rules")

---@class MaskDraft: Draft
---@field makers table<Tensor, Maker> in all the model's graphs
---@field selections MaskSelection[]
---@field cores table<string, View[]> those of the selections, by signature
---@field selected table<string, Selected> by tensor
---@field shapes table<string, TokenShape> by tensor
---@field counts table<string, { absorbed: SourceNode[] }> by tensor, the static ones that were read as shapes
local MaskDraft = setmetatable({}, Draft)
MaskDraft.__index = MaskDraft

---@param draft Draft which becomes one
---@param makers table<Tensor, Maker>
function MaskDraft.extend(draft, makers)
  local own = setmetatable(draft, MaskDraft) --[[@as MaskDraft]]
  own.makers, own.selections, own.cores, own.selected, own.shapes = makers, {}, {}, {}, {}
  own.counts = {}
end

---An input that depends on a selection may have failed to lower, but its type is known.
---@param name string
---@return { dtype: string }?
function MaskDraft:typed(name)
  local chosen, shape = self.selected[name], self.shapes[name]
  return self.scope[chosen and chosen.full or name] or chosen and chosen.samples or shape and shape.view
end

---@param rule string
---@param is_exact boolean? as for rules.is_on
---@return boolean
function MaskDraft:is_on(rule, is_exact)
  return rules.is_on(self.settings, rule, is_exact)
end

---Needs a tensor without extents. Each lowering has its own symbols for those, so no recipe may keep one.
---@param name string?
---@return View
function MaskDraft:static(name)
  local value = self:view(name)
  Draft.need(not (self.selected[name] or self.shapes[name] or S.has_extent(value.shape)))
  return value
end

---@param x View
---@return Size[]? its elements, if they are a few integers that do not depend on the data
function MaskDraft.sizes_in(x)
  local is_known = not common.is_float(x) and (x:is_constant() or knowledge.follows_sizes(x))
  local values = is_known and knowledge.formulas(x)
  return values and not S.has_extent(values) and values or nil
end

---A list that older opsets give as an attribute and newer ones as a constant input.
---@param node SourceNode
---@param name string
---@param place integer
---@return integer[]?
function MaskDraft:list(node, name, place)
  if (node.inputs[place] or "") ~= "" then
    return common.values(self:static(node.inputs[place]), name)
  end
  return node.attributes[name] and node.attributes[name].value
end

---Lowers a node's operator on other operands than its own.
---@param node SourceNode
---@param operands table<integer, View>
---@return View[]
function MaskDraft:evaluate(node, operands)
  local operator = registry.of(node)
  local call = registry.bind(operator, node, operands)
  return list.map({ operator.lower(self.builder, call, table.unpack(operands, 1, #node.inputs)) }, function(x)
    return self.builder:map(x)
  end)
end

return MaskDraft
