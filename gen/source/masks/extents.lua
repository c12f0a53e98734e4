-- Follows the arithmetic that exporters do on the shape of x[mask]. Such a shape is a constant in which a
-- token stands for the run-time extent, so the operators that only move its entries can be folded as ever.
local Draft = require("source.masks.draft")
local common = require("ops.common")
local counts = require("source.masks.counts")
local list = require("base.list")
local registry = require("ops.registry")
local selected = require("source.masks.selected")
local selections = require("source.masks.selections")

local need = Draft.need

local extents = {}

---@class TokenShape
---@field view View
---@field absorbed SourceNode[]

---The entries of an operand that gives a shape, tokens included.
---@param draft MaskDraft
---@param name string?
---@return integer[]
function extents.values(draft, name)
  local given = draft.extents[name] and draft.extents[name].view or draft:static(name)
  need(given.dtype == "int64")
  return draft.extents[name] and common.values(given, "shape") or counts.values(draft, need(name))
end

---@param draft MaskDraft
---@param node SourceNode
---@param result View
local function record(draft, node, result)
  local values = common.values(result, "shape")
  local has_token = list.find(values, function(extent)
    return selections.of_token(draft, extent)
  end)
  if has_token then
    local absorbed = list.join(selected.behind(draft, node), { node })
    draft.extents[node.outputs[1]], draft.removable[node] = { view = result, absorbed = absorbed }, "int64"
  else
    draft:refine(node, {
      inputs = {},
      recipe = function(b)
        return b:constant(result.dtype, result.shape, values)
      end,
    })
  end
end

---@param draft MaskDraft
---@param node SourceNode a Shape of a selected tensor
function extents.start(draft, node)
  local b, value = draft.builder, draft.selected[node.inputs[1]]
  local shape = list.with(value.shape, value.axis, value.selection.token)
  local rank = #shape
  -- The operator itself tells which axes its attributes ask for.
  local axes = draft:evaluate(node, { b:fill("bool", list.range(1, rank), 0) })[1]
  record(draft, node, b:constant("int64", axes.shape, list.pick(shape, common.values(axes, "shape"))))
end

---@param draft MaskDraft
---@param node SourceNode
---@param place integer of an input that holds a token
---@return boolean whether the result is right whatever the token stands for
local function is_indifferent(draft, node, place)
  if node.op == "Equal" then
    -- Before an Expand, PyTorch looks for -1 in the shape.
    return not list.find(extents.values(draft, node.inputs[3 - place]), function(extent)
      return extent >= 0
    end)
  end
  local passed = registry.of(node).passes_sizes or {}
  return passed == true or list.index_of(passed, place) ~= nil
end

---@param draft MaskDraft
---@param node SourceNode that reads a shape with a token
function extents.follow(draft, node)
  local operands = {}
  for place, name in ipairs(node.inputs) do
    local shape = draft.extents[name]
    need(not shape or is_indifferent(draft, node, place))
    operands[place] = shape and shape.view or name ~= "" and draft:static(name) or nil
  end
  local result = draft:evaluate(node, operands)[1]
  need(result.dtype == "int64" or node.op == "Equal")
  record(draft, node, result)
end

return extents
