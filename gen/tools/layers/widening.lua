-- Which nodes must be float32 to mend the faults.
local diagnosis = require("tools.layers.diagnosis")
local list = require("base.list")
local registry = require("ops.registry")

local widening = {}

-- One operand's rounding may take this share of the tolerance.
local OPERAND_SHARE = 1 / 4

---@class Attempt
---@field mends_all boolean or else only the culprit, and the overflows that do harm
---@field reach number how many nodes back to look for the roundings that a node magnifies

---From the least change to the greatest.
---@type Attempt[]
widening.ATTEMPTS = {
  { mends_all = false, reach = 0 },
  { mends_all = true, reach = 0 },
  { mends_all = true, reach = 4 },
  { mends_all = true, reach = math.huge },
}

---A cancellation needs the makers of its operands wide, and theirs in turn for as long as the values are too
---large beside its result.
---@param failing TracedLayer
---@param tolerance number
---@return TracedLayer[]
local function with_large_operands(failing, tolerance)
  local chain = list.join({ failing }, failing.operands)
  -- A small product or quotient is no cancellation: it keeps its operands' relative errors.
  local arithmetic = registry.of(failing.plan.facts.node).arithmetic
  if arithmetic and arithmetic ~= "sum" then
    return chain
  end
  local allowed, is_member = OPERAND_SHARE * tolerance * (failing.size or 0), list.inverse(chain)
  for _, layer in ipairs(chain) do
    for _, operand in ipairs(layer.operands) do
      local roundoff = math.max(diagnosis.roundoff(operand), diagnosis.roundoff(layer))
      if not is_member[operand] and (operand.size or 0) * roundoff > allowed then
        chain[#chain + 1], is_member[operand] = operand, #chain + 1
      end
    end
  end
  return chain
end

---@param failing TracedLayer
---@param tolerance number
---@param reach number
---@return TracedLayer[] the earlier nodes whose rounding is too much, once it is magnified
local function magnified_by(failing, tolerance, reach)
  local queue, distances, gain = { failing }, { [failing] = 0 }, diagnosis.gain(failing)
  for _, layer in ipairs(queue) do
    for _, operand in ipairs(distances[layer] < reach and layer.operands or {}) do
      if not distances[operand] then
        queue[#queue + 1], distances[operand] = operand, distances[layer] + 1
      end
    end
  end
  return list.filter(queue, function(layer)
    return diagnosis.roundoff(layer) * gain > OPERAND_SHARE * tolerance
  end)
end

---@param fault Fault
---@param tolerance number
---@param reach number
---@return TracedLayer[]
local function wanted_by(fault, tolerance, reach)
  local layer, kind = fault.layer, fault.kind
  if kind == "reference_nan" then
    return {}
  elseif kind == "overflow" or kind == "hidden_overflow" then
    return list.join({ layer }, diagnosis.overflow_of(layer, "result") and layer.consumers or {})
  end
  return list.join(
    with_large_operands(layer, tolerance),
    kind == "largest_error" and {} or magnified_by(layer, tolerance, reach),
    kind == "not_finite" and layer.consumers or {}
  )
end

---@param layers TracedLayer[]
---@param faults Fault[]
---@param tolerance number
---@param attempt Attempt
---@return TracedLayer[] in the model's order, and only those with a narrow type
function widening.choose(layers, faults, tolerance, attempt)
  local is_wanted = {}
  for place, fault in ipairs(faults) do
    local is_overflow = fault.kind == "overflow" or fault.kind == "hidden_overflow"
    local is_mended = attempt.mends_all or place == 1 or is_overflow and not fault.is_absorbed
    for _, layer in ipairs(is_mended and wanted_by(fault, tolerance, attempt.reach) or {}) do
      is_wanted[layer] = true
    end
  end
  return list.filter(layers, function(layer)
    return (is_wanted[layer] or is_wanted[layer.parent]) and diagnosis.roundoff(layer) > 0
  end)
end

return widening
