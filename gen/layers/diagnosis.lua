-- Which node is to blame, and which nodes must be float32 to mend it.
local list = require("ir.list")
local rows = require("layers.rows")

local diagnosis = {}

---@alias FaultKind "reference_nan"|"overflow"|"hidden_overflow"|"not_finite"|"error"|"largest_error"

---@class Fault
---@field layer Layer
---@field kind FaultKind

-- The most that one rounding changes a value, relative to it.
local ROUNDOFF = { float16 = 2 ^ -11, bfloat16 = 2 ^ -8, hifloat8 = 2 ^ -4 }
local FLOAT32_ROUNDOFF = 2 ^ -20 -- with room for the order of sums
local ROUNDINGS_ALLOWED = 8
-- A fault has faded once the accumulated error is this much smaller.
local FADING = 100
-- One operand's rounding may take this share of the tolerance.
local OPERAND_SHARE = 1 / 4

---The rel_l2 above which a node fails. Only the gates that ignore scale mean anything inside the graph.
---@param gates Gate[]
---@param layers Layer[]
---@return number
function diagnosis.tolerance(gates, layers)
  local implied, roundoff = math.huge, FLOAT32_ROUNDOFF
  for _, gate in ipairs(gates) do
    if gate.metric == "rel_l2" then
      implied = math.min(implied, gate.bound)
    elseif gate.metric == "cosine" then
      implied = math.min(implied, math.sqrt(2 * math.max(1 - gate.bound, 0)))
    end
  end
  for _, layer in ipairs(layers) do
    roundoff = math.max(roundoff, ROUNDOFF[layer.row.dtype] or 0)
  end
  return implied < math.huge and implied or ROUNDINGS_ALLOWED * roundoff
end

---@param layer Layer
---@param of string?
---@param hidden boolean?
---@return Overflow?
local function overflow_of(layer, of, hidden)
  return list.find(layer.row.overflows, function(overflow)
    return (of or overflow.of) == overflow.of and (hidden == nil or overflow.hidden == hidden)
  end)
end

---@param figures LayerError?
---@return boolean
local function is_not_finite(figures)
  return figures ~= nil and figures.not_finite > 0
end

---Whether the values that it gets are whole, so that its errors are its own.
---@param layer Layer
---@return boolean
local function has_sound_operands(layer)
  return not list.find(layer.operands, function(operand)
    return overflow_of(operand, "result", false)
  end)
end

---@param layer Layer
---@param tolerance number
---@return FaultKind?
local function fault_kind(layer, tolerance)
  local row = layer.row
  if overflow_of(layer, nil, false) then
    return "overflow"
  elseif not has_sound_operands(layer) then
    return nil
  end
  local inherits = list.find(layer.operands, function(operand)
    return is_not_finite(operand.row.error)
  end)
  if is_not_finite(row.own_error) or is_not_finite(row.error) and not inherits then
    return "not_finite"
  end
  return rows.severity(row.own_error) > tolerance and "error" or nil
end

---Whether a node's error lasts as far as an output. That of a clipped mask ends at its softmax.
---@param start Layer
---@return boolean
local function reaches_output(start)
  start = start.parent or start
  local least = math.min(rows.severity(start.row.error or start.row.own_error), 1) / FADING
  local queue, is_queued = { start }, {}
  for _, layer in ipairs(queue) do
    if not layer.row.error or rows.severity(layer.row.error) > least then
      if layer.is_output then
        return true
      end
      for _, consumer in ipairs(layer.consumers) do
        queue[#queue + 1], is_queued[consumer] = not is_queued[consumer] and consumer or nil, true
      end
    end
  end
  return false
end

---@param layers Layer[]
---@param tolerance number
---@param passed boolean the gates hold, so that only overflows are worth a word
---@return Fault[] the culprit first, and then the others that a fix should mend
function diagnosis.faults(layers, tolerance, passed)
  local found, hidden = {}, {}
  for _, layer in ipairs(layers) do
    local kind = fault_kind(layer, tolerance)
    if not passed and (layer.row.reference_nans or 0) > 0 and reaches_output(layer) then
      return { { layer = layer, kind = "reference_nan" } }
    elseif kind == "overflow" or kind and not passed then
      found[#found + 1] = { layer = layer, kind = kind }
    end
    hidden[#hidden + 1] = overflow_of(layer, nil, true) and { layer = layer, kind = "hidden_overflow" } or nil
  end
  local lasting = not passed
    and list.find(found, function(fault)
      return reaches_output(fault.layer)
    end)
  if passed or lasting then
    return list.unique(list.join({ lasting or nil }, found, hidden))
  end
  -- What is left are small errors that add up, or that a later node magnifies.
  local largest
  for _, layer in ipairs(layers) do
    local is_larger = rows.severity(layer.row.own_error) > rows.severity(largest and largest.row.own_error)
    largest = is_larger and reaches_output(layer) and layer or largest
  end
  return list.join({ largest and { layer = largest, kind = "largest_error" } }, found, hidden)
end

---@param layer Layer
---@return number of the coarsest type that it reads or stores
local function roundoff_of(layer)
  local roundoff = ROUNDOFF[layer.row.dtype] or 0
  for _, side in ipairs({ layer.plan.inputs, layer.plan.outputs }) do
    for _, dtype in pairs(side) do
      roundoff = math.max(roundoff, ROUNDOFF[dtype] or 0)
    end
  end
  return roundoff
end

---A node that magnifies the rounding of its operands needs their makers wide, and theirs in turn for as long
---as the values are too large beside its result.
---@param failing Layer
---@param tolerance number
---@return Layer[]
local function with_operands(failing, tolerance)
  local chain = list.join({ failing }, failing.operands)
  local allowed, is_member = OPERAND_SHARE * tolerance * (failing.size or 0), list.inverse(chain)
  for _, layer in ipairs(chain) do
    for _, operand in ipairs(layer.operands) do
      local roundoff = math.max(roundoff_of(operand), roundoff_of(layer))
      if not is_member[operand] and (operand.size or 0) * roundoff > allowed then
        chain[#chain + 1], is_member[operand] = operand, #chain + 1
      end
    end
  end
  return chain
end

---@param layers Layer[]
---@param faults Fault[]
---@param tolerance number
---@return Layer[] in the model's order; none unless one of them is narrow
function diagnosis.to_widen(layers, faults, tolerance)
  local is_wanted = {}
  for _, fault in ipairs(faults) do
    local layer, wanted = fault.layer, {}
    if fault.kind == "overflow" or fault.kind == "hidden_overflow" then
      wanted = list.join({ layer }, overflow_of(layer, "result") and layer.consumers or {})
    elseif fault.kind ~= "reference_nan" then
      wanted =
        list.join(with_operands(layer, tolerance), fault.kind == "not_finite" and layer.consumers or {})
    end
    for _, each in ipairs(wanted) do
      is_wanted[each] = true
    end
  end
  return list.filter(layers, function(layer)
    return (is_wanted[layer] or is_wanted[layer.parent]) and roundoff_of(layer) > 0
  end)
end

return diagnosis
