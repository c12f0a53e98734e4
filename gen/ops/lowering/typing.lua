-- The types that nodes are lowered in: the model's own, or a precision plan's, with each rounding explicit.
local E = require("ir.expr")
local Multiplier = require("ops.lowering.multiplier")
local coding = require("ir.builder.coding")
local constants = require("ir.constants")
local containers = require("ops.containers")
local dtypes = require("ir.dtypes")
local errors = require("base.errors")
local list = require("base.list")
local registry = require("ops.registry")
local short_activations = require("ops.lowering.short_activations")
local view = require("ir.view")

---A tensor of the source graph, in one lowering.
---@class Known
---@field name string
---@field view View
---@field dtype string in the model
---@field maker SourceNode?
---@field follows_sizes boolean? it would be a constant if every size were fixed
---@field casts table<string, View> the other types that it has been read in
---@field scope table where those casts may be used again

---@class Typing
---@field builder Builder
---@field plans table<SourceNode, NodePlan> a node without one keeps the model's types
---@field private rounded table<Tensor, table<string, { tensor: Tensor, overflows: integer }>>
---@field split_weights table<string, { parts: View[], stacked: View? }>
local Typing = {}
Typing.__index = Typing

---@param builder Builder
---@param plans table<SourceNode, NodePlan>?
---@return Typing
function Typing.new(builder, plans)
  return setmetatable({ builder = builder, plans = plans or {}, rounded = {}, split_weights = {} }, Typing)
end

---@param name string
---@param value View
---@param scope table
---@param dtype string? in the model, if that is not the view's
---@return Known
function Typing.known(name, value, scope, dtype)
  return { name = name, view = value, dtype = dtype or value.dtype, casts = {}, scope = scope }
end

---Rounds the whole tensor once, however many nodes read it and through whichever views.
---@param known Known a constant
---@param dtype string
---@return View
---@return integer overflows how many of the tensor's values are too large for the type
function Typing:rounded_constant(known, dtype)
  local source, clips = known.view, self.builder.settings.precision.clips_weights
  local forms = self.rounded[source.tensor] or {}
  self.rounded[source.tensor] = forms
  if not forms[dtype] then
    local rounded, overflows = constants.rounded(source.tensor, dtype, clips)
    forms[dtype] = { tensor = rounded, overflows = overflows }
    if overflows == 0 and source.tensor.dequantised then
      local whole = assert(source.tensor.dequantised.whole)
      coding.copied(whole:over(rounded), whole)
    elseif overflows > 0 then
      errors.warning(
        "constant %q has %s too large for %s, which %s",
        known.name,
        overflows == 1 and "a value" or overflows .. " values",
        dtype,
        clips and ("is clipped to %g; keep its node wide to avoid that"):format(dtypes[dtype].highest)
          or "gives infinity, as --clip_weights=0 asks"
      )
    end
  end
  return source:over(forms[dtype].tensor), forms[dtype].overflows
end

---@param weights View a constant that a lowering has made or rearranged
---@param dtype string
---@return View
function Typing:rounded_weights(weights, dtype)
  return self:read(Typing.known(weights.tensor.name, weights, {}), dtype, {})
end

---What follows from sizes, such as a causal mask, is clipped like the constant that fixed sizes make of it.
---@param known Known
---@param dtype string
---@return View ready to be rounded to that type
function Typing:clipped(known, dtype)
  local x, highest = known.view, dtypes[dtype].highest
  local is_narrowed = known.follows_sizes and dtypes[dtype].compute ~= dtype
  return is_narrowed
      and self.builder.settings.precision.clips_weights
      and not coding.stays_within(self.builder, x, highest)
      and self.builder:map(E.where(E.eq(E.abs(x), math.huge), x, E.clamp(x, -highest, highest)))
    or x
end

---@param known Known
---@param dtype string
---@param scope table
---@return View
function Typing:read(known, dtype, scope)
  if known.view.dtype == dtype or containers.of(known.view) then
    return known.view
  elseif known.view.tensor.role == "constant" and dtypes[dtype].kind == "float" then
    return (self:rounded_constant(known, dtype))
  end
  -- A cast that a branch or a loop makes may never run, so only the tensor's own graph keeps one.
  local nodes = self.builder.nodes
  local count = #nodes
  local cast = known.casts[dtype] or self.builder:cast(self:clipped(known, dtype), dtype)
  if #nodes > count then
    nodes[#nodes].purpose = "cast"
  end
  known.casts[dtype] = scope == known.scope and cast or known.casts[dtype]
  return cast
end

---@param plan NodePlan
---@param own string an input's type in the model
---@param read string the type that it is read in
---@return boolean whether a result that shares its type in the model is stored in another
local function stores_otherwise(plan, own, read)
  for place, result in pairs(plan.facts.outputs) do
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
  local plan, inputs, is_first = self.plans[node], {}, true
  local halves, operator = plan and plan.halves, registry.of(node)
  for index = 1, #node.inputs do
    -- Weights that become two halves reach the multiplier whole.
    local known, is_whole = given[index], halves and halves.weights == 2 and halves.weights_place == index
    local input = known
      and self:read(known, plan and not is_whole and plan.inputs[index] or known.dtype, scope)
    if plan and input and not containers.of(input) and dtypes[input.dtype].kind == "float" then
      local is_weight = input:is_constant() and operator.weights_first
      local types_results = is_first and not is_weight or list.index_of(operator.also_typed_by or {}, index)
      if types_results and stores_otherwise(plan, known.dtype, input.dtype) then
        input = self.builder:cast(input, dtypes[input.dtype].compute)
      end
      is_first = false
    end
    inputs[index] = input
  end
  self.builder.multiplier = Multiplier.new(self, halves)
  self.builder.weight_type = plan and plan.weight_type
  local reason = plan and plan.scalar_reason
  self.builder.obstacle = reason
    and { reason = reason, advice = "allow the operator another type in --operator_dtypes" }
  return inputs
end

---The type that a node's float32 results go back to: arithmetic on narrow floats is done in float32.
---@param node SourceNode
---@param inputs View[] with gaps
---@return string
local function float_result_type(node, inputs)
  for index = 1, #node.inputs do
    local dtype = inputs[index] and dtypes[inputs[index].dtype]
    if dtype and dtype.kind == "float" then
      return dtype.compute == "float32" and dtype.name or "float32"
    end
  end
  return "float32"
end

---@param node SourceNode
---@param index integer of an output
---@return string? its type in the model, if the node has a plan
function Typing:model_type(node, index)
  local dtype = self.plans[node] and self.plans[node].facts.outputs[index].dtype
  -- An optional that is empty in a loop's first turn may be a tensor in the next.
  return not containers.KINDS[dtype] and dtype or nil
end

---@param node SourceNode
---@param inputs View[] with gaps
---@param index integer
---@param result Operand
---@return View
function Typing:output(node, inputs, index, result)
  result = short_activations.result(self.builder, node, result)
  local is_view, dtype = getmetatable(result) == view.class, nil
  if self.plans[node] then
    dtype = self.plans[node].outputs[index] or self:model_type(node, index)
  elseif result.dtype == "float32" and not registry.of(node).sets_types then
    dtype = float_result_type(node, inputs)
  end
  local stored = is_view and result --[[@as View]]
    or self.builder:map(dtype and E.cast(result, dtype) or result)
  return self.builder:cast(stored, dtype or stored.dtype)
end

return Typing
