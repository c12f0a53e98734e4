-- The precision pass: it gives each node of the typed graph its plan, and each port its type.
local dtypes = require("ir.dtypes")
local edges = require("source.precision.edges")
local errors = require("base.errors")
local halves = require("source.precision.halves")
local list = require("base.list")
local plan_as_written = require("source.precision.as_written")
local plan_weight_type = require("source.precision.weight_type")
local quantised_groups = require("source.precision.quantised_groups")
local registry = require("ops.registry")
local source_graph = require("ir.source")

---Gives a node that runs in integers the type of its levels, and says why another does not.
---@param typed TypedGraph
---@param plans table<SourceNode, NodePlan> whose entries for the user's nodes it changes
local function name_integers(typed, plans)
  for _, facts in ipairs(typed.facts) do
    local user = source_graph.user_of(facts.node)
    local multiplied = facts.inputs[registry.of(facts.node).sums_levels]
    local dtype = facts.node.level_type or multiplied and multiplied.dtype
    local why = (typed.float_groups or {})[user]
    local step = plans[user].step
    if dtype then
      plans[user].dtype = step and "int8" or dtype
    elseif why and not (step and not step.is_int8) then
      plans[user].dtype, plans[user].float_reason = step and "float32" or plans[user].dtype, why
    end
  end
end

---Gives the elementwise nodes of a file's quantised groups the type of the levels that they store.
---@param typed TypedGraph
---@param plans table<SourceNode, NodePlan> as above
local function name_elementwise(typed, plans)
  local members, stored = quantised_groups(typed.facts), {}
  local is_output = list.inverse(list.names(typed.source.outputs))
  local function name(user, dtype)
    if plans[user].dtype == "float32" and not plans[user].is_pinned then
      plans[user].dtype = dtype
    end
  end
  for _, facts in ipairs(list.reversed(typed.facts)) do
    local node, result = facts.node, facts.outputs[1]
    if result and (node.op == "QuantizeLinear" or node.op == "Rescale") then
      stored[facts] = dtypes[result.dtype].kind ~= "float" and result.dtype or nil
      for _, user in ipairs(stored[facts] and node.absorbed or {}) do
        if registry.of(user).is_elementwise then
          name(user, result.dtype)
        end
      end
    elseif result and members[facts] and registry.of(node).is_elementwise and not is_output[result.name] then
      local are_levels = result.consumers[1]
        and list.all(result.consumers, function(reader)
          return stored[reader]
        end)
      if are_levels then
        stored[facts] = stored[result.consumers[1]]
        name(source_graph.user_of(node), stored[facts])
      end
    end
  end
end

---A stand-in that int8 has brought keeps those types of its node's plan that are for the same tensors.
---@param typed TypedGraph
---@return table<SourceNode, NodePlan> plans
---@return SourceNode[] users
local function handed_on(typed)
  local int8 = assert(typed.int8)
  local plans = list.changed(int8.plans, {})
  for _, facts in ipairs(typed.facts) do
    local node, user = facts.node, source_graph.user_of(facts.node)
    local own = int8.plans[user]
    plans[node] = plans[node]
      or {
        dtype = own.dtype,
        reason = own.reason,
        facts = facts,
        inputs = node.op == user.op and not node.level_type and own.inputs or {},
        outputs = list.equal(node.outputs, user.outputs) and own.outputs or {},
      }
  end
  return plans, int8.users
end

---In a model that is stored in a narrow float, what arises within a fused node could else overflow.
---@param typed TypedGraph
---@param plans table<SourceNode, NodePlan> as above
local function keep_unrounded(typed, plans)
  for _, facts in ipairs(typed.facts) do
    local value, reader = facts.node.reads_unrounded and facts.inputs[1], plans[facts.node]
    local writer = value and value.producer and plans[value.producer.node]
    if value and writer and not (writer.is_pinned or reader.is_pinned) and dtypes[value.dtype].bytes == 2 then
      writer.outputs[value.place], reader.inputs[1] = "float32", "float32"
      reader.outputs[1] = reader.outputs[1] or facts.outputs[1].dtype
    end
  end
end

---@param node_plan NodePlan
---@return ValueFacts[] the tensors that it reads or stores in another type than the model's
local function retyped(node_plan)
  local values = {}
  for _, side in ipairs({ "inputs", "outputs" }) do
    for place, dtype in pairs(node_plan[side]) do
      local value = node_plan.facts[side][place]
      values[#values + 1] = value and value.dtype ~= dtype and value or nil
    end
  end
  return values
end

---@param facts NodeFacts
---@return boolean
local function has_floats(facts)
  for _, side in ipairs({ "inputs", "outputs" }) do
    for _, value in pairs(facts[side]) do
      local dtype = value and dtypes[value.dtype] -- none for a sequence, which may hold floats
      if value and (not dtype or dtype.kind == "float") then
        return true
      end
    end
  end
  return false
end

---@param typed TypedGraph
---@return TypedGraph
return function(typed)
  local entry, precision = assert(typed.entry), typed.settings.precision
  local planned = list.changed(typed, {
    input_types = edges.input_types(entry.inputs, precision),
    output_types = edges.output_types(typed.written, entry.outputs, precision),
    folds = {},
  })
  planned.plans, planned.users = (typed.int8 and handed_on or plan_as_written)(typed)
  keep_unrounded(typed, planned.plans)
  name_integers(typed, planned.plans)
  if typed.float_groups and not typed.int8 then
    name_elementwise(typed, planned.plans)
  end
  halves.plan(typed.facts, planned.plans, typed.settings)
  plan_weight_type(typed, planned.plans)
  local is_changed = (next(planned.input_types) or next(planned.output_types)) ~= nil
  for _, facts in ipairs(typed.facts) do
    local node_plan = planned.plans[facts.node]
    local values = retyped(node_plan)
    is_changed = is_changed or #values > 0 or (node_plan.scalar_reason or node_plan.weight_type) ~= nil
    planned.folds[facts.node] = not list.find_by(values, "is_constant", true) and typed.folds[facts.node]
      or nil
  end
  if precision.mode ~= "original" and not (typed.int8 or list.find(typed.facts, has_floats)) then
    errors.warning("--precision changes nothing here, because the model has no floats")
  end
  planned.entry = not is_changed and entry or nil
  return planned
end
