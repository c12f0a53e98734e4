-- What a NonZero selects, and whether two of them select the same. Exporters write a NonZero for each use of
-- a mask, and may compute the mask again, or expand it to the rows that it picks.
local E = require("ir.expr")
local S = require("ir.size")
local constants = require("ir.constants")
local host = require("host")
local list = require("base.list")
local source_graph = require("ir.source")

local selections = {}

---@class MaskSelection
---@field mask string the tensor, as bool
---@field grid Size[] the shape whose places it chooses among
---@field core View the mask without the last axes along which it repeats; shared by those that are equal
---@field repeats Size how many places of the grid there are for each element of the core
---@field token Symbolic stands for the number of selected places in a shape
---@field node SourceNode? its NonZero, unless it was regrouped

---How a tensor was computed.
---@class Maker
---@field node SourceNode
---@field inputs table<integer, View>
---@field place integer among the node's outputs
---@field result View
---@field signature string

-- How many nodes back two masks are compared.
local DEEPEST = 6
local MOST_SIGNED_ELEMENTS = 64

---@param mask View
---@return View
local function core_of(mask)
  while mask.strides[#mask.shape] == 0 do
    mask = mask:select(#mask.shape, 0)
  end
  return mask
end

---@param constant View
---@return string without the repeats that a run chooses
local function bytes_of(constant)
  return constants.compact(constant.is_symbolic and constant:unbroadcast() or constant).tensor.data:bytes()
end

---@param makers table<Tensor, Maker>
---@param a View?
---@param b View?
---@param depth integer
---@return boolean whether they are sure to hold the same values
local function is_same_value(makers, a, b, depth)
  if not (a and b) then
    return a == b
  elseif a.dtype ~= b.dtype or not list.equal(a.shape, b.shape) then
    return false
  elseif a:key() == b:key() then
    return true
  elseif a:is_constant() and b:is_constant() then
    return bytes_of(a) == bytes_of(b)
      and (not (a.is_symbolic or b.is_symbolic) or list.equal(a:unbroadcast().shape, b:unbroadcast().shape))
  end
  local left, right = makers[a.tensor], makers[b.tensor]
  return depth < DEEPEST
    and left ~= nil
    and right ~= nil
    and a.offset == b.offset
    and list.equal(a.strides, b.strides)
    and left.place == right.place
    and list.equal(left.result.strides, right.result.strides)
    and source_graph.is_same_operation(left.node, right.node)
    and list.all(left.node.inputs, function(_, place)
      return is_same_value(makers, left.inputs[place], right.inputs[place], depth + 1)
    end)
end

---Views with the same value have the same signature, so that a mask need not be compared with all the others.
---@param makers table<Tensor, Maker>
---@param value View?
---@return string
local function signature(makers, value)
  if not value or value:is_constant() then
    local is_small = value and value.tensor.data and S.high(value:count()) <= MOST_SIGNED_ELEMENTS
    return is_small and bytes_of(assert(value)) or ""
  end
  return makers[value.tensor] and makers[value.tensor].signature .. value.offset or value:key()
end

---@param draft MaskDraft
---@param node SourceNode that has its results
function selections.note_makers(draft, node)
  local makers, inputs, is_read, signed = draft.makers, {}, {}, nil
  for place, name in ipairs(node.inputs) do
    if name ~= "" then
      inputs[place] = draft.scope[name].view
      is_read[inputs[place].tensor] = true
    end
  end
  for place, name in ipairs(node.outputs) do
    local result = name ~= "" and draft.scope[name].view
    if result and not (is_read[result.tensor] or makers[result.tensor]) then
      signed = signed
        or host.sha256(node.op .. table.concat(list.map(node.inputs, function(_, input)
          return signature(makers, inputs[input])
        end)))
      makers[result.tensor] =
        { node = node, inputs = inputs, place = place, result = result, signature = signed }
    end
  end
end

---@param draft MaskDraft
---@param mask View
---@return View the core of an earlier selection with the same mask, or else a new one
function selections.core(draft, mask)
  local core, makers = core_of(mask), draft.makers
  return list.find(draft.cores[signature(makers, core)] or {}, function(other)
    return is_same_value(makers, other, core, 0)
  end) or core
end

---@param draft MaskDraft
---@param selection table without its repeats and its token
---@return MaskSelection
local function register(draft, selection)
  selection.repeats = list.product(selection.grid) // selection.core:count()
  selection.token = S.symbol("selected", 0, S.high(list.product(selection.grid)))
  table.insert(draft.selections, selection)
  return selection
end

---@param draft MaskDraft
---@param node SourceNode a NonZero
---@param mask View its input
---@return MaskSelection
function selections.new(draft, node, mask)
  local as_bool = draft:add(node, {
    recipe = function(b, x)
      return b:map(E.cast(x, "bool"))
    end,
  }, "_full")
  local core = selections.core(draft, mask)
  local key = signature(draft.makers, core)
  draft.cores[key] = list.unique(list.join(draft.cores[key] or {}, { core }))
  return register(draft, { mask = as_bool[1], grid = mask.shape, core = core, node = node })
end

---The selection that is left when the selected rows are cut into more or fewer pieces.
---@param draft MaskDraft
---@param selection MaskSelection
---@param repeats Size
---@return MaskSelection
function selections.regrouped(draft, selection, repeats)
  if repeats == selection.repeats then
    return selection
  end
  local core = selection.core
  return register(draft, { mask = selection.mask, grid = list.join(core.shape, { repeats }), core = core })
end

---@param draft MaskDraft
---@param mask View not empty
---@return MaskSelection? its places, if an earlier NonZero has the same core
function selections.of_mask(draft, mask)
  local core = selections.core(draft, mask)
  local found = list.find(draft.selections, function(selection)
    return selection.core == core
  end)
  return found and selections.regrouped(draft, found, mask:count() // core:count())
end

---@param draft MaskDraft
---@param size Size an entry of a shape
---@return MaskSelection? the one whose token it is
function selections.of_token(draft, size)
  return list.find_by(draft.selections, "token", size)
end

---@param a MaskSelection
---@param b MaskSelection
---@return boolean
function selections.are_equal(a, b)
  return a.core == b.core and a.repeats == b.repeats
end

---@param selection MaskSelection
---@param mask View of the tensor `selection.mask`
---@param axis integer where the grid's axes are to start
---@param rank integer
---@return View ready to broadcast
function selections.aligned(selection, mask, axis, rank)
  while #mask.shape > #selection.core.shape do
    mask = mask:select(#mask.shape, 0)
  end
  return mask:align(1, #selection.grid):broadcast(selection.grid):align(axis, rank)
end

return selections
