-- What --weight_type makes of a finished precision plan: which layers and tables have their weights
-- quantised, and why the others do not.
local S = require("ir.size")
local coding = require("ir.builder.coding")
local constants = require("ir.constants")
local dtypes = require("ir.dtypes")
local errors = require("base.errors")
local list = require("base.list")
local registry = require("ops.registry")

local UNCHANGED = require("source.precision.plan").UNCHANGED
local LARGEST_WEIGHT = 0x1p100
local ROTARY = "its rows only multiply activations, as a rotary table's do"

---@param facts NodeFacts
---@param operator Operator
---@return integer[] the places of its constant weights
local function weight_places(facts, operator)
  local is_table = operator == registry.onnx.operators.Gather
  local places = is_table and { 1 }
    or operator.class == "recurrent" and { 3, 2 }
    or operator.weights
    or operator.class == "product" and facts.node.domain == "" and list.range(1, #facts.node.inputs)
  local varies = list.find(list.range(1, #facts.node.inputs), function(place)
    return facts.inputs[place] and not facts.inputs[place].is_constant
  end)
  return list.filter(varies and places or {}, function(place)
    local value = facts.inputs[place]
    return value ~= nil and value.is_constant and dtypes[value.dtype].kind == "float" and #value.shape > 1
  end)
end

---@param node SourceNode
---@param operator Operator
---@param shape integer[] of its weights
---@param place integer
---@return string? why that is no shape for blocks
local function misfit(node, operator, shape, place)
  local function attribute(name, absent)
    return node.attributes[name] and node.attributes[name].value or absent
  end
  if operator.filters then
    -- A layer with so few channels reads an image, or each channel alone. Its few weights matter most.
    if math.min(shape[2], shape[1] // attribute("group", 1)) < coding.FEWEST_FILTERS then
      return ("it has under %d channels or filters in a group"):format(coding.FEWEST_FILTERS)
    end
  elseif operator.class == "gather" then
    local is_by_rows = #shape == 2 and attribute("axis", 0) % 2 == 0
    return not is_by_rows and "it does not take the rows of a matrix"
      or math.min(shape[1], shape[2]) < coding.BLOCK and "its table is small"
      or nil
  elseif not (operator.weights or operator.class == "recurrent") then
    return "its operator has no form for them"
  end
  local depth = operator.fan_in and operator.fan_in(shape, place, attribute) or shape[#shape]
  return depth < coding.BLOCK and "its sums are shorter than a block" or nil
end

---@param facts NodeFacts
---@return boolean? whether its result is elements of its first input
local function passes_on(facts)
  local class = registry.of(facts.node).class
  return class == "rearrangement" or class == "movement" or class == "cast"
end

---@param value ValueFacts
---@return boolean whether it is neither a constant nor the rows of a table
local function is_computed(value)
  while value.producer and passes_on(value.producer) do
    value = value.producer.inputs[1]
  end
  return not value.is_constant and not (value.producer and registry.of(value.producer.node).class == "gather")
end

---The sines and cosines of a rotary embedding are no weights, and rounding them turns every head wrongly.
---@param rows ValueFacts? of a table
---@return boolean whether they only multiply activations, element by element
local function are_factors(rows)
  local is_used = false
  local pending, seen = { rows }, {}
  for _, value in ipairs(pending) do
    for _, reader in ipairs(value.consumers) do
      local other = reader.inputs[reader.inputs[1] == value and 2 or 1]
      if passes_on(reader) then
        list.extend(
          pending,
          not seen[reader] and list.pick(reader.outputs, list.sorted_keys(reader.outputs)) or {}
        )
        seen[reader] = true
      elseif
        reader.node.op == "RotaryEmbedding" and reader.inputs[1] ~= value
        or reader.node.op == "Mul" and (other.shape[#other.shape] or 1) ~= 1 and is_computed(other)
      then
        is_used = true
      elseif registry.of(reader.node).class ~= "measure" then
        return false
      end
    end
  end
  return is_used
end

---@param plan NodePlan
---@return string? the setting that keeps its weights
local function exemption(plan)
  local abilities = plan.abilities or {}
  return plan.is_kept and "it is kept"
    or plan.is_pinned and "it has a rule"
    or abilities.list == "black" and ("it is on black-list (%s)"):format(abilities.list_place)
    or plan.halves and "they are split into halves"
    or plan.scalar_reason and "it is in the scalar tier"
    or nil
end

---@param weights View
---@return string? why they cannot be quantised
local function flaw(weights)
  if weights.tensor.dequantised then
    return "the file has quantised them"
  elseif weights.tensor.role ~= "constant" or not S.are_fixed(weights.shape) then
    return "a run computes them"
  elseif dtypes[weights.dtype].compute ~= "float32" then
    return "they are " .. weights.dtype
  end
  local floats = weights.dtype == "float32" and weights or constants.converted(weights, "float32")
  local _, largest = constants.magnitudes(floats)
  return largest > LARGEST_WEIGHT and "some are huge or not finite" or nil
end

---@param typed TypedGraph
---@param plans table<SourceNode, NodePlan>
---@return table<NodePlan, { places: integer[], why: string? }> over all the turns of each node
local function verdicts(typed, plans)
  local found = {}
  for _, turn in ipairs(typed.turns) do
    for _, node in ipairs(turn.source.nodes) do
      local plan, operator = plans[node], registry.of(node)
      local places = plan and weight_places(plan.facts, operator) or {}
      for _, place in ipairs(places) do
        local known = turn.scope[node.inputs[place]]
        found[plan] = found[plan] or { places = places, why = exemption(plan) }
        found[plan].why = found[plan].why
          or known and (flaw(known.view) or misfit(node, operator, known.view.shape, place))
          or operator.class == "gather" and are_factors(plan.facts.outputs[1]) and ROTARY
          or nil
      end
    end
  end
  return found
end

---@param typed TypedGraph
---@param plans table<SourceNode, NodePlan> to change
return function(typed, plans)
  local dtype, is_used = typed.settings.precision.weight_type, false
  for plan, verdict in pairs(dtype and verdicts(typed, plans) or {}) do
    local outcome = verdict.why and "weights left, as " .. verdict.why
      or ("%s weights in blocks of %d"):format(dtype, coding.BLOCK)
    plan.reason = (plan.reason == UNCHANGED and "" or plan.reason .. "; ") .. "weight_type: " .. outcome
    if not verdict.why then
      plan.weight_type, plan.is_pinned, is_used = dtype, true, true
      for _, place in ipairs(verdict.places) do
        plan.inputs[place] = nil
      end
    end
  end
  if dtype and not is_used then
    errors.warning("--weight_type changes nothing here; `ingot inspect` says why for each node with weights")
  end
end
