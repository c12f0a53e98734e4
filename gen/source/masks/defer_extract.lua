-- defer_extract: work on each element or row of x[mask] is done on all of x. Where no other rule takes the
-- result from there, it is extracted afterwards.
local Draft = require("source.masks.draft")
local list = require("base.list")
local registry = require("ops.registry")
local selected = require("source.masks.selected")
local selections = require("source.masks.selections")
local stand_ins = require("source.rewriting.stand_ins")

local need = Draft.need

local defer_extract = {}

local FIRST_BROADCASTING_OPSET = 7

---@param node SourceNode
---@return boolean
function defer_extract.is_elementwise(node)
  return registry.of(node).is_elementwise == true and node.opset >= FIRST_BROADCASTING_OPSET
end

---Takes the selected slots from a result's full form, with the coordinates that the model finds anyway.
---@param draft MaskDraft
---@param node SourceNode
---@param result Selected
---@return SourceNode[]
local function extraction(draft, node, result)
  local grid, axis, name = result.selection.grid, result.axis, node.outputs[1]
  -- The kernels are those of the gather that was put off.
  local user = result.gather or node
  local nodes = {}
  local function add(output, changes)
    changes.outputs, changes.attributes, changes.is_carrier = { output }, changes.attributes or {}, true
    changes.rule, changes.is_spare = "defer_extract", true
    nodes[#nodes + 1] = stand_ins.new(user, changes)
    return output
  end
  local places = add(draft:new_name(name .. "_places"), {
    inputs = { result.full },
    recipe = function(_, full)
      return full:move_axis(axis, 1):split_axis(1, grid)
    end,
  })
  local coordinates, rows = result.selection.node.outputs[1], axis > 1 and draft:new_name(name .. "_rows")
  local tuples = add(draft:new_name(name .. "_indices"), { op = "Transpose", inputs = { coordinates } })
  add(rows or name, { op = "GatherND", inputs = { places, tuples } })
  if rows then
    local order = list.join(list.range(1, axis - 1), { 0 }, list.range(axis, #result.shape - 1))
    local perm = { type = "ints", value = order }
    add(name, { op = "Transpose", inputs = { rows }, attributes = { perm = perm } })
  end
  return nodes
end

---@param draft MaskDraft
---@param node SourceNode that keeps the slots apart
---@param step SlotStep
function defer_extract.follow(draft, node, step)
  step.computes = true
  selected.follow(draft, node, step)
  local result = draft.selected[node.outputs[1]]
  if result and result.full and result.selection.node and #node.outputs == 1 then
    draft.replaced[node] = extraction(draft, node, result)
  end
end

---@param draft MaskDraft
---@param node SourceNode an elementwise one, with a selected input
function defer_extract.elementwise(draft, node)
  local given = list.without(node.inputs, { "" })
  local slotted = list.filter(given, function(name)
    return draft.selected[name]
  end)
  local first = draft.selected[slotted[1]]
  -- Broadcasting lines axes up from the last.
  local after, rank = #first.shape - first.axis, 0
  for _, name in ipairs(given) do
    local value = draft.selected[name]
    local shape = (value or draft:static(name)).shape
    if value then
      need(#shape - value.axis == after and selections.are_equal(value.selection, first.selection))
    else
      need((shape[#shape - after] or 1) == 1)
    end
    rank = math.max(rank, #shape)
  end
  local op, arithmetic = node.op, registry.of(node).arithmetic
  defer_extract.follow(draft, node, {
    selection = first.selection,
    axis = rank - after,
    is_affine = arithmetic == "sum"
      or op == "Cast"
      or arithmetic == "product" and #slotted == 1
      or op == "Max" and #list.unique(given) == 1,
  })
end

return defer_extract
