-- The types that nodes are lowered in. A first lowering uses the model's own and takes notes for the
-- precision plan. If the plan changes anything, a second one turns it into explicit roundings.
local E = require("ir.expr")
local Multiplier = require("ops.lowering.multiplier")
local constants = require("ir.constants")
local dtypes = require("ir.dtypes")
local errors = require("base.errors")
local extents = require("ops.partitioning.extents")
local list = require("base.list")
local registry = require("ops.registry")
local short_activations = require("ops.lowering.short_activations")
local view = require("ir.view")

---A tensor of the source graph.
---@class Known
---@field view View
---@field facts ValueFacts in the model's own types
---@field casts table<string, View> the other types that it has been read in
---@field scope table where those casts may be used again

---@class ValueFacts
---@field dynamic table<integer, true>? the axes, from 1, whose size in `shape` is only a bound

---@class Typing
---@field builder Builder
---@field plans table<SourceNode, NodePlan>? absent in the first lowering
---@field clips_weights boolean
---@field facts NodeFacts[]
---@field facts_of table<SourceNode, NodeFacts>
---@field rounded table<Tensor, table<string, Tensor>>
---@field overflows table<Tensor, integer> for each of those, the values that were too large for it
---@field split_weights table<string, { parts: View[], stacked: View? }>
local Typing = {}
Typing.__index = Typing

---@param builder Builder
---@param plans table<SourceNode, NodePlan>?
---@param survey Typing? the first lowering's
---@param clips_weights boolean?
---@return Typing
function Typing.new(builder, plans, survey, clips_weights)
  return setmetatable({
    builder = builder,
    plans = plans,
    clips_weights = clips_weights or false,
    facts = survey and survey.facts or {},
    facts_of = survey and survey.facts_of or {},
    rounded = {},
    overflows = {},
    split_weights = {},
  }, Typing)
end

---@param name string
---@param value View
---@param scope table
---@return Known
function Typing.known(name, value, scope)
  local is_single = value.tensor.role == "constant" and value:count() == 1 and not value.extents
  local dynamic = value.extents and {}
  for _, axis in ipairs(extents.varying(value.extents or {})) do
    dynamic[axis] = true
  end
  local facts = {
    name = name,
    dtype = value.dtype,
    shape = value.shape,
    dynamic = dynamic,
    is_constant = value:is_constant() and not value.extents,
    value = is_single and constants.values(value)[1] or nil,
    consumers = {},
  }
  return { view = value, facts = facts, casts = {}, scope = scope }
end

---Rounds the whole tensor once, however many nodes read it and through whichever views.
---@param known Known
---@param dtype string
---@return View
function Typing:rounded_constant(known, dtype)
  local source = known.view
  local forms = self.rounded[source.tensor] or {}
  self.rounded[source.tensor] = forms
  if not forms[dtype] then
    local overflows
    forms[dtype], overflows = constants.rounded(source.tensor, dtype, self.clips_weights)
    self.overflows[forms[dtype]] = overflows
    if overflows > 0 then
      errors.warning(
        "constant %s has %s too large for %s, which %s",
        errors.quote(known.facts.name),
        overflows == 1 and "a value" or overflows .. " values",
        dtype,
        self.clips_weights
            and ("is clipped to %g; keep its node wide to avoid that"):format(dtypes[dtype].highest)
          or "gives infinity, as --clip_weights=0 asks"
      )
    end
  end
  return view.new(forms[dtype], source.shape, source.strides, source.offset)
end

---@param weights View a constant that a lowering has made or rearranged
---@param dtype string
---@return View
function Typing:rounded_weights(weights, dtype)
  return self:read(Typing.known(weights.tensor.name, weights, {}), dtype, {})
end

---@param known Known
---@param dtype string
---@param scope table
---@return View
function Typing:read(known, dtype, scope)
  if known.view.dtype == dtype then
    return known.view
  elseif known.view.tensor.role == "constant" and dtypes[dtype].kind == "float" then
    return (extents.like(self:rounded_constant(known, dtype), known.view))
  end
  -- A cast that a branch or a loop makes may never run, so only the tensor's own graph keeps one.
  local nodes = self.builder.nodes
  local count = #nodes
  local cast = known.casts[dtype] or extents.like(self.builder:cast(known.view, dtype), known.view)
  if #nodes > count then
    nodes[#nodes].purpose = "cast"
  end
  known.casts[dtype] = scope == known.scope and cast or known.casts[dtype]
  return cast
end

---@param facts NodeFacts
---@param plan NodePlan
---@param own string an input's type in the model
---@param read string the type that it is read in
---@return boolean whether a result that shares its type in the model is stored in another
local function stores_otherwise(facts, plan, own, read)
  for place, result in pairs(facts.outputs) do
    if result.dtype == own and (plan.outputs[place] or own) ~= read then
      return true
    end
  end
  return false
end

---Operators keep results in their first input's type, which would round a wider result too soon, so such an
---input is widened.
---@param node SourceNode
---@param given table<integer, Known>
---@param scope table
---@return View[] with gaps
function Typing:inputs(node, given, scope)
  local plan, inputs, is_first = self.plans and self.plans[node], {}, true
  local terms, operator = plan and plan.terms, registry.of(node)
  for index = 1, #node.inputs do
    -- Weights that become two terms reach the multiplier whole.
    local known, is_whole = given[index], terms and terms.weights == 2 and terms.weights_place == index
    local input = known
      and self:read(known, plan and not is_whole and plan.inputs[index] or known.facts.dtype, scope)
    if plan and input and dtypes[input.dtype].kind == "float" then
      local is_weight = input:is_constant() and operator.weights_first
      local types_results = is_first and not is_weight or list.index_of(operator.also_typed_by or {}, index)
      if types_results and stores_otherwise(self.facts_of[node], plan, known.facts.dtype, input.dtype) then
        input = extents.like(self.builder:cast(input, dtypes[input.dtype].compute), input)
      end
      is_first = false
    end
    inputs[index] = input
  end
  self.builder.multiplier = Multiplier.new(self, terms)
  local reason = plan and plan.scalar_reason
  self.builder.obstacle = reason
    and { reason = reason, advice = "allow the operator another type in --operator_dtypes" }
  return inputs
end

---The type that a node's float32 results go back to: arithmetic on narrow floats is done in float32.
---@param operator Operator
---@param count integer
---@param inputs View[] with gaps
---@return string
local function float_result_type(operator, count, inputs)
  for index = 1, operator.sets_types and 0 or count do
    local dtype = inputs[index] and dtypes[inputs[index].dtype]
    if dtype and dtype.kind == "float" then
      return dtype.compute == "float32" and dtype.name or "float32"
    end
  end
  return "float32"
end

---@param node SourceNode
---@param operator Operator
---@param inputs View[] with gaps
---@param index integer
---@param result Operand
---@return View
function Typing:output(node, operator, inputs, index, result)
  result = short_activations.result(self.builder, node, result)
  local is_view, dtype = getmetatable(result) == view.class, nil
  if self.plans then
    dtype = self.plans[node].outputs[index] or self.facts_of[node].outputs[index].dtype
  elseif result.dtype == "float32" then
    dtype = float_result_type(operator, #node.inputs, inputs)
    dtype = (dtype ~= "float32" or not operator.sets_types) and dtype or nil
  end
  local stored = is_view and result --[[@as View]]
    or self.builder:map(dtype and E.cast(result, dtype) or result)
  return self.builder:cast(stored, dtype or stored.dtype)
end

---Gives a node's results their facts. An unrolled loop lowers a node more than once, and the first time
---counts, except that a value is a constant only if it always is.
---@param node SourceNode
---@param given table<integer, Known>
---@param results View[] with gaps
---@param scope table
---@return table<integer, Known>
function Typing:note(node, given, results, scope)
  local facts, outputs = self.facts_of[node], {}
  if not facts then
    facts = { node = node, inputs = {}, outputs = {} }
    self.facts[#self.facts + 1], self.facts_of[node] = facts, facts
  end
  for index = 1, self.plans and 0 or #node.inputs do
    local input = given[index] and given[index].facts
    if input and (not facts.inputs[index] or facts.inputs[index].is_constant and not input.is_constant) then
      facts.inputs[index] = input
      table.insert(input.consumers, facts)
    end
  end
  for index, name in ipairs(node.outputs) do
    local known = results[index] and Typing.known(name, results[index], scope)
    if known then
      local noted = facts.outputs[index] or known.facts
      noted.producer, noted.place = facts, index
      noted.is_constant = noted.is_constant and known.facts.is_constant
      known.facts, facts.outputs[index], outputs[index] = noted, noted, known
    end
  end
  return outputs
end

return Typing
