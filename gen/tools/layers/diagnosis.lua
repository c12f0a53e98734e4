-- Which node is to blame.
local dtypes = require("ir.dtypes")
local list = require("base.list")
local rows = require("tools.layers.rows")

local diagnosis = {}

---@alias FaultKind
---| "reference_nan"
---| "overflow"
---| "hidden_overflow"
---| "not_finite"
---| "error"
---| "magnifies"
---| "largest_error"

---@class Fault
---@field layer TracedLayer
---@field kind FaultKind
---@field is_absorbed boolean? an overflow that does no harm

local FLOAT32_ROUNDOFF = 2 ^ -20 -- with room for the order of sums
local BYTE_ROUNDOFF = 2 ^ -7 -- of a typical value, which lies well within its range
local ROUNDINGS_ALLOWED = 8
-- A fault has faded once the accumulated error is this much smaller.
local FADING = 100
-- Sound layers seldom do more than double an error.
local MAGNIFYING = 8

---@param name string? of a type
---@return number the most that one rounding to a narrow float changes a value, relative to it; else 0
local function roundoff_of(name)
  local dtype = dtypes[name]
  return dtype and dtype.compute ~= name and 0.5 ^ (dtype.fraction_bits + 1) or 0
end

---@param layer TracedLayer
---@return number of the coarsest type that it reads or stores
function diagnosis.roundoff(layer)
  local step = layer.plan.step
  local is_bytes = step and (step.is_int8 or step.layer or next(step.reads))
  local roundoff = is_bytes and BYTE_ROUNDOFF or roundoff_of(layer.row.dtype)
  for _, side in ipairs({ layer.plan.inputs, layer.plan.outputs }) do
    for _, dtype in pairs(side) do
      roundoff = math.max(roundoff, roundoff_of(dtype))
    end
  end
  return roundoff
end

---The rel_l2 above which a node fails. Only the gates that ignore scale mean anything inside the graph.
---@param gates Gate[]
---@param layers TracedLayer[]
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
    roundoff =
      math.max(roundoff, layer.plan.step and diagnosis.roundoff(layer) or roundoff_of(layer.row.dtype))
  end
  return implied < math.huge and implied or ROUNDINGS_ALLOWED * roundoff
end

---@param layer TracedLayer
---@param of string?
---@param hidden boolean?
---@return Overflow?
function diagnosis.overflow_of(layer, of, hidden)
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
---@param layer TracedLayer
---@return boolean
local function has_sound_operands(layer)
  return not list.find(layer.operands, function(operand)
    return diagnosis.overflow_of(operand, "result", false)
  end)
end

---@param layer TracedLayer
---@return number how many times its error is that of its worst operand; 1 if that is unknown
function diagnosis.gain(layer)
  local inherited = 0
  for _, operand in ipairs(layer.operands) do
    inherited = math.max(inherited, rows.severity(operand.row.error or operand.row.own_error))
  end
  return inherited > 0 and inherited < math.huge and rows.severity(layer.row.error) / inherited or 1
end

---@param layer TracedLayer
---@param tolerance number
---@return FaultKind?
local function fault_kind(layer, tolerance)
  local row = layer.row
  if diagnosis.overflow_of(layer, nil, false) then
    return "overflow"
  elseif not has_sound_operands(layer) then
    return nil
  end
  local inherits = list.find(layer.operands, function(operand)
    return is_not_finite(operand.row.error)
  end)
  if is_not_finite(row.own_error) or is_not_finite(row.error) and not inherits then
    return "not_finite"
  elseif rows.severity(row.own_error) > tolerance then
    return "error"
  end
  return rows.severity(row.error) > tolerance and diagnosis.gain(layer) >= MAGNIFYING and "magnifies" or nil
end

---@param start TracedLayer
---@param passes_on fun(layer: TracedLayer): any
---@return TracedLayer[] itself and the consumers of each of these that passes something on
local function downstream(start, passes_on)
  local queue, is_queued = { start }, {}
  for _, layer in ipairs(queue) do
    for _, consumer in ipairs(passes_on(layer) and layer.consumers or {}) do
      queue[#queue + 1], is_queued[consumer] = not is_queued[consumer] and consumer or nil, true
    end
  end
  return queue
end

---Whether every node that gets values which overflowed here makes a sound result of them, as a softmax does
---of a mask. Own errors tell, so it does not matter what else has gone wrong by then.
---@param start TracedLayer
---@param tolerance number
---@return boolean
local function is_absorbed(start, tolerance)
  local function overflows(layer)
    return diagnosis.overflow_of(layer, "result")
  end
  return list.all(downstream(start, overflows), function(layer)
    if overflows(layer) then
      return not layer.is_output
    end
    return rows.severity((layer.parent or layer).row.own_error) <= tolerance
  end)
end

---Whether a node's error lasts as far as an output.
---@param start TracedLayer
---@return boolean
local function reaches_output(start)
  start = start.parent or start
  local least = math.min(rows.severity(start.row.error or start.row.own_error), 1) / FADING
  local function has_it(layer)
    return not layer.row.error or rows.severity(layer.row.error) > least
  end
  return list.find_by(list.filter(downstream(start, has_it), has_it), "is_output", true) ~= nil
end

---Under a tight gate or in HiFloat8 any node may fail so, and must not hide a real fault after it.
---@param fault Fault
---@return boolean
local function is_mere_rounding(fault)
  local roundoff = diagnosis.roundoff(fault.layer)
  for _, operand in ipairs(fault.layer.operands) do
    roundoff = math.max(roundoff, diagnosis.roundoff(operand))
  end
  return fault.kind == "error" and rows.severity(fault.layer.row.own_error) <= ROUNDINGS_ALLOWED * roundoff
end

---@param layers TracedLayer[]
---@param tolerance number
---@param passed boolean the gates hold, so that only overflows are worth a word
---@return Fault[] the culprit first, and then the others that a fix should mend
function diagnosis.faults(layers, tolerance, passed)
  local found, hidden, absorbed = {}, {}, {}
  for _, layer in ipairs(layers) do
    local kind = fault_kind(layer, tolerance)
    if not passed and (layer.row.reference_nans or 0) > 0 and reaches_output(layer) then
      return { { layer = layer, kind = "reference_nan" } }
    elseif kind == "overflow" or kind and not passed then
      absorbed[layer] = kind == "overflow" and is_absorbed(layer, tolerance)
      found[#found + 1] = { layer = layer, kind = kind, is_absorbed = absorbed[layer] }
    end
    hidden[#hidden + 1] = diagnosis.overflow_of(layer, nil, true)
        and { layer = layer, kind = "hidden_overflow" }
      or nil
  end
  local function does_harm(fault)
    return not fault.is_absorbed and (passed or reaches_output(fault.layer))
  end
  local culprit = list.find(found, function(fault)
    return not is_mere_rounding(fault) and does_harm(fault)
  end) or list.find(found, does_harm)
  if passed or culprit then
    return list.unique(list.join({ culprit or hidden[1] }, found, hidden))
  end
  -- What is left are small errors that add up.
  local largest
  for _, layer in ipairs(layers) do
    local is_larger = rows.severity(layer.row.own_error) > rows.severity(largest and largest.row.own_error)
    largest = is_larger and not absorbed[layer] and reaches_output(layer) and layer or largest
  end
  return list.join({ largest and { layer = largest, kind = "largest_error" } }, found, hidden)
end

return diagnosis
