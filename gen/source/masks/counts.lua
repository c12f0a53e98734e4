-- Recognises a shape that counts a mask's places itself, as ReduceSum(Cast(mask)), and not by its NonZero.
-- It is looked for only where a shape is wanted, so to other readers the sum stays a static tensor.
local Draft = require("source.masks.draft")
local list = require("base.list")
local selections = require("source.masks.selections")

local need = Draft.need

local counts = {}

---Steps back over a node of this graph, which goes if nothing else needs it.
---@param draft MaskDraft
---@param name string
---@param op string
---@param passed SourceNode[] to extend
---@return string[]? its inputs, if it has that operator
local function inputs_of(draft, name, op, passed)
  local node = rawget(draft.scope, name) and draft:made_by(name, op)
  passed[#passed + 1] = node or nil
  return node and node.inputs or nil
end

---@param draft MaskDraft
---@param name string of int64
---@param passed SourceNode[] to extend
---@return Size[]
local function entries(draft, name, passed)
  local given = draft:static(name)
  local known = draft.sizes_in(given)
  if known then
    return known
  end
  need(#given.shape <= 1)
  local parts = inputs_of(draft, name, "Concat", passed)
  if parts then
    return list.flat_map(parts, function(part)
      return entries(draft, part, passed)
    end)
  end
  local terms = need(inputs_of(draft, name, "ReduceSum", passed))[1]
  local flat = need(inputs_of(draft, terms, "Cast", passed))[1]
  local mask = draft:static((inputs_of(draft, flat, "Reshape", passed) or { flat })[1])
  -- Only a sum of all the places, each of them 0 or 1, is the count.
  need(given:count() == 1 and mask.dtype == "bool" and mask:count() ~= 0)
  return { need(selections.of_mask(draft, mask)).token }
end

---@param draft MaskDraft
---@param name string a shape of int64
---@return Size[] its entries, with a token for each count
function counts.values(draft, name)
  local passed = {}
  local values = entries(draft, name, passed)
  for _, node in ipairs(passed) do
    draft.removable[node] = draft:static(node.outputs[1]).dtype
  end
  draft.counts[name] = { absorbed = passed }
  return values
end

return counts
