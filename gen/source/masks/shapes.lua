-- Follows the arithmetic that exporters do on the shape of x[mask], with the selection's token as its extent.
local Draft = require("source.masks.draft")
local S = require("ir.size")
local common = require("ops.common")
local counts = require("source.masks.counts")
local list = require("base.list")
local registry = require("ops.registry")
local selected = require("source.masks.selected")
local selections = require("source.masks.selections")

local need = Draft.need

local shapes = {}

---@class TokenShape
---@field view View
---@field absorbed SourceNode[]

---@param draft MaskDraft
---@param sizes Size[]
---@return boolean
local function has_token(draft, sizes)
  return list.find(S.symbols(sizes), function(symbol)
    return selections.of_token(draft, S.of(symbol))
  end) ~= nil
end

---The entries of an operand that gives a shape. Each is a token, or is free of them.
---@param draft MaskDraft
---@param name string?
---@return Size[]
function shapes.values(draft, name)
  local given = draft.shapes[name] and draft.shapes[name].view or draft:static(name)
  need(given.dtype == "int64")
  local values = draft.shapes[name] and need(draft.sizes_in(given)) or counts.values(draft, need(name))
  for _, size in ipairs(values) do
    need(selections.of_token(draft, size) or not has_token(draft, { size }))
  end
  return values
end

---@param draft MaskDraft
---@param node SourceNode
---@param dtype string
---@param shape integer[]
---@param values Size[] of its result
local function record(draft, node, dtype, shape, values)
  local function recipe(b)
    return b:from_sizes(dtype, shape, values)
  end
  if has_token(draft, values) then
    local absorbed = list.join(selected.behind(draft, node), { node })
    draft.shapes[node.outputs[1]], draft.removable[node] =
      { view = recipe(draft.builder), absorbed = absorbed }, dtype
  else
    draft:refine(node, { inputs = {}, recipe = recipe })
  end
end

---@param draft MaskDraft
---@param node SourceNode a Shape of a selected tensor
function shapes.start(draft, node)
  local value = draft.selected[node.inputs[1]]
  local shape = list.with(value.shape, value.axis, value.selection.token)
  -- The operator itself tells which axes its attributes ask for.
  local axes = draft:evaluate(node, { draft.builder:fill("bool", list.range(1, #shape), 0) })[1]
  record(draft, node, "int64", axes.shape, list.pick(shape, common.values(axes, "shape")))
end

---@param draft MaskDraft
---@param node SourceNode that reads a shape with a token
function shapes.follow(draft, node)
  local operands = {}
  need(#node.outputs == 1 and registry.of(node).class ~= "control")
  for place, name in ipairs(node.inputs) do
    local shape = draft.shapes[name]
    operands[place] = shape and shape.view or name ~= "" and draft:static(name) or nil
    need(name == "" or draft.sizes_in(operands[place]))
  end
  local result = draft:evaluate(node, operands)[1]
  record(draft, node, result.dtype, result.shape, need(draft.sizes_in(result)))
end

return shapes
