-- What the knobs of halves make of a finished precision plan. It comes last, so that the nodes after a
-- group with two halves are bfloat16 just as they would be without it.
local knobs = require("options.knobs")
local list = require("base.list")
local registry = require("ops.registry")

local halves = {}

---How a bfloat16 layer splits its operands.
---@class HalvesPlan
---@field weights 1|2
---@field activations 1|2
---@field stack "separate"|"stacked"|"merged"
---@field weights_place integer among the node's inputs

local NARROW, WIDE = "bfloat16", "float32"
local BIAS_PLACE = 3

---@param facts NodeFacts
---@param plan NodePlan
---@return integer? the place of its weights, if it is a float32 layer that the plan has made bfloat16
local function weights_place(facts, plan)
  local places = registry.of(facts.node).weights
  local is_narrowed = places
    and plan.inputs[1] == NARROW
    and plan.inputs[2] == NARROW
    and facts.inputs[1].dtype == WIDE
  return list.find(is_narrowed and places or {}, function(place)
    return facts.inputs[place].is_constant
  end)
end

---@param facts NodeFacts
---@return boolean
local function is_depthwise(facts)
  return facts.node.op == "Conv" and facts.inputs[2].shape[2] == 1 and facts.inputs[1].shape[2] ~= 1
end

---@param value ValueFacts
---@param plans table<SourceNode, NodePlan>
---@return string
local function stored_type(value, plans)
  local produced = value.producer and plans[value.producer.node]
  return produced and produced.outputs[value.place] or value.dtype
end

---Gives tensors that the plan narrowed their float32 back.
---@param facts NodeFacts
---@param plan NodePlan
---@param sides ("inputs"|"outputs")[]
---@return boolean whether there were any
local function widen(facts, plan, sides)
  local any = false
  for _, side in ipairs(sides) do
    for place, value in pairs(facts[side]) do
      if plan[side][place] == NARROW and value.dtype == WIDE then
        plan[side][place], any = WIDE, true
      end
    end
  end
  if plan.dtype == NARROW and plan.outputs[1] == WIDE then
    plan.planned_dtype, plan.dtype = NARROW, WIDE
  end
  return any
end

---@param plan NodePlan
---@param remark string
local function explain(plan, remark)
  plan.reason = plan.reason .. "; " .. remark
end

---@param facts NodeFacts
---@param place integer of the weights
---@param plans table<SourceNode, NodePlan>
---@param values KnobValues
local function plan_layer(facts, place, plans, values)
  local plan, activations = plans[facts.node], 1
  if values.activation_halves == 2 and values.depthwise_kernel and is_depthwise(facts) then
    widen(facts, plan, { "inputs", "outputs" })
    return explain(plan, "activation_halves=2 and depthwise_kernel: float32, without halves")
  end
  if values.weight_halves == 2 then
    explain(plan, "weight_halves=2: weights as two bfloat16 halves")
  end
  if values.activation_halves == 2 then
    widen(facts, plan, { "outputs" })
    if stored_type(facts.inputs[3 - place], plans) == NARROW then
      explain(plan, "activation_halves=2: its input is bfloat16 already")
    else
      plan.inputs[3 - place], activations = WIDE, 2
      explain(plan, "activation_halves=2: input as two bfloat16 halves")
    end
  end
  if plan.inputs[BIAS_PLACE] == NARROW then
    plan.inputs[BIAS_PLACE] = WIDE
    explain(plan, "float32 bias")
  end
  if values.weight_halves == 2 or activations == 2 then
    plan.halves = {
      weights = values.weight_halves,
      activations = activations,
      stack = values.halves,
      weights_place = place,
    }
  end
end

---@param nodes NodeFacts[] producers before consumers
---@param plans table<SourceNode, NodePlan> which this changes
---@param settings Settings
function halves.plan(nodes, plans, settings)
  local function values_of(facts)
    return knobs.of(settings, facts.node)
  end
  local is_in_play = list.find(nodes, function(facts)
    local values = weights_place(facts, plans[facts.node]) and values_of(facts)
    return values and (values.weight_halves == 2 or values.activation_halves == 2)
  end)
  for _, facts in ipairs(is_in_play and nodes or {}) do
    local operator, plan = registry.of(facts.node), plans[facts.node]
    local place = weights_place(facts, plan)
    local converts = operator.class == "cast" and operator.reads_as_stored
    if place then
      plan_layer(facts, place, plans, values_of(facts))
    elseif converts and plan.inputs[1] == NARROW and not plan.is_pinned then
      plan.inputs[1] = stored_type(facts.inputs[1], plans)
    elseif not operator.has_products and values_of(facts).activation_halves == 2 then
      if widen(facts, plan, { "inputs", "outputs" }) then
        explain(plan, "activation_halves=2: stays float32")
      end
    end
  end
end

return halves
