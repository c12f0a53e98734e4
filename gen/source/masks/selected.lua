-- Tensors with an axis that has a slot for each place that a mask selects, such as x[mask] and its indices.
-- Each is described without its run-time extent, in one or both of two ways. Data has a full form, with a
-- slot for every place of the mask. Indices are affine in the place, so they are known from samples: their
-- values at the origin, and one step from it along each axis of the mask.
local Draft = require("source.masks.draft")
local S = require("ir.size")
local list = require("base.list")
local selections = require("source.masks.selections")

local need = Draft.need

local selected = {}

---@class Selected
---@field selection MaskSelection
---@field axis integer
---@field shape Size[] of the full form
---@field full string? the tensor
---@field samples View? a constant, with the samples along the axis
---@field absorbed SourceNode[] the nodes behind it that no kernel accounts for yet
---@field gather SourceNode? the node that extracted its data

---What a node does to such tensors.
---@class SlotStep
---@field selection MaskSelection
---@field axis integer of its results
---@field is_affine boolean?
---@field computes boolean? it is work, which defer_extract then does on the full form
---@field gathers boolean? it is the extraction
---@field inputs string[]? those of the recipe
---@field recipe (fun(b: Builder, slots: Size, ...: View): View)? where its own operator will not do

---@param draft MaskDraft
---@param node SourceNode
---@return SourceNode[] what its inputs have absorbed
function selected.behind(draft, node)
  return list.unique(list.flat_map(node.inputs, function(name)
    return (draft.selected[name] or draft.shapes[name] or draft.counts[name] or {}).absorbed or {}
  end))
end

---Starts from a NonZero. One that is folded has no extent to get rid of.
---@param draft MaskDraft
---@param node SourceNode
function selected.start(draft, node)
  local mask, result = draft:static(node.inputs[1]), draft.scope[node.outputs[1]]
  local rank, values = #mask.shape, {}
  need(#node.inputs == 1 and not next(node.attributes) and rank > 0 and mask:count() ~= 0)
  need(not result or S.has_extent(result.view.shape))
  for axis = 1, rank do
    list.extend(values, list.with(list.repeated(0, rank + 1), axis + 1, 1))
  end
  draft.selected[node.outputs[1]] = {
    selection = selections.new(draft, node, mask),
    axis = 2,
    shape = { rank, mask:count() },
    samples = draft.builder:constant("int64", { rank, rank + 1 }, values),
    absorbed = { node },
  }
  draft.removable[node] = "int64"
end

---@param draft MaskDraft
---@param node SourceNode
---@param step SlotStep
---@return View[]?
local function sampled(draft, node, step)
  local operands, inputs, grid = {}, step.inputs or node.inputs, step.selection.grid
  for place, name in ipairs(inputs) do
    local value = draft.selected[name]
    if value and not (value.samples and list.equal(value.selection.grid, grid)) then
      return nil
    end
    operands[place] = value and value.samples or name ~= "" and draft:static(name) or nil
    if operands[place] and not (operands[place]:is_constant() and operands[place].dtype == "int64") then
      return nil
    end
  end
  local results = step.recipe and { step.recipe(draft.builder, #grid + 1, table.unpack(operands)) }
    or draft:evaluate(node, operands)
  return results[1].dtype == "int64" and results or nil
end

---@param draft MaskDraft
---@param node SourceNode
---@param step SlotStep
---@return string[]?
local function in_full(draft, node, step)
  if step.computes and not draft:is_on("defer_extract") then
    return nil
  end
  local inputs, slots, recipe = {}, list.product(step.selection.grid), step.recipe
  for place, name in ipairs(step.inputs or node.inputs) do
    local value = draft.selected[name]
    if value and not value.full then
      return nil
    end
    inputs[place] = value and value.full or (name == "" or draft:static(name)) and name
  end
  return draft:add(node, {
    inputs = inputs,
    recipe = recipe and function(b, ...)
      return recipe(b, slots, ...)
    end,
    rule = step.computes and "defer_extract" or nil,
    absorbed = selected.behind(draft, node),
  }, "_full")
end

---@param draft MaskDraft
---@param node SourceNode
---@param full string its result
---@return boolean false for a view of an input, as from a Cast to the same type
local function is_new_tensor(draft, node, full)
  return not list.find(node.inputs, function(name)
    local value = draft.selected[name]
    return value and draft:static(value.full).tensor == draft:static(full).tensor
  end)
end

---Describes a node's results.
---@param draft MaskDraft
---@param node SourceNode
---@param step SlotStep
function selected.follow(draft, node, step)
  local samples, full = step.is_affine and sampled(draft, node, step) or {}, in_full(draft, node, step) or {}
  need(samples[1] or full[1])
  -- The first kernel on the way accounts for the nodes so far.
  local has_kernel = step.computes and not samples[1] and is_new_tensor(draft, node, full[1])
  local absorbed = has_kernel and {} or list.join(selected.behind(draft, node), { node })
  local earlier = draft.selected[list.find(node.inputs, function(name)
    return draft.selected[name] and draft.selected[name].gather
  end)]
  for place, name in ipairs(node.outputs) do
    if name ~= "" then
      local result = full[place] and draft:static(full[place]) or need(samples[place])
      draft.selected[name] = {
        selection = step.selection,
        axis = step.axis,
        shape = list.with(result.shape, step.axis, list.product(step.selection.grid)),
        full = full[place],
        samples = samples[place],
        absorbed = absorbed,
        gather = earlier and earlier.gather or step.gathers and node or nil,
      }
      draft.removable[node] = result.dtype
    end
  end
end

return selected
