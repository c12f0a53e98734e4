-- The precision pass: it gives each node of the typed graph its plan, and each port its type.
local edges = require("source.precision.edges")
local halves = require("source.precision.halves")
local list = require("base.list")
local plan = require("source.precision.plan")
local registry = require("ops.registry")
local source_graph = require("ir.source")
local stand_ins = require("source.rewriting.stand_ins")

---Enough facts for the plan to list a node that is gone, and to find the rules that name it.
---@param node SourceNode
---@param dtype string
---@return NodeFacts
local function facts_of_removed(node, dtype)
  local function value(name)
    return { name = name, dtype = dtype, shape = {}, is_constant = false, consumers = {} }
  end
  return { node = node, inputs = list.map(node.inputs, value), outputs = list.map(node.outputs, value) }
end

---@param facts NodeFacts
---@param plans table<SourceNode, NodePlan>
---@return NodePlan
local function carrier_plan(facts, plans)
  local value = facts.inputs[1]
  local stored = value.producer and plans[value.producer.node].outputs[value.place]
  local dtype = stored or value.dtype
  return { dtype = dtype, reason = "", inputs = { stored }, outputs = { stored }, facts = facts }
end

---Gives a node that runs in integers the type of its levels, and says why another does not.
---@param typed TypedGraph
---@param plans table<SourceNode, NodePlan> whose entries for the user's nodes it changes
local function name_integers(typed, plans)
  for _, facts in ipairs(typed.facts) do
    local user = source_graph.user_of(facts.node)
    local multiplied = facts.inputs[registry.of(facts.node).sums_levels]
    local dtype = facts.node.level_type or multiplied and multiplied.dtype
    local why = (typed.float_groups or {})[user]
    if dtype then
      plans[user].dtype = dtype
    elseif why then
      plans[user].float_reason = why
    end
  end
end

---Plans each stand-in as the node of the user's that it stands for.
---@param typed TypedGraph
---@return table<SourceNode, NodePlan> plans of the stand-ins and of the user's nodes
---@return SourceNode[] users
local function plan_as_written(typed)
  local subjects, nodes, subject_of, users = {}, {}, {}, {}
  local function enter(facts, user)
    subjects[#subjects + 1], users[#users + 1], subject_of[user] = facts, user, facts.node
  end
  for index, facts in ipairs(typed.facts) do
    local node, user = facts.node, source_graph.user_of(facts.node)
    nodes[index] = node
    if node.is_carrier then
      facts.outputs[1].producer, facts.outputs[1].place = facts.inputs[1].producer, facts.inputs[1].place
    else
      facts.node = stand_ins.is_recipe(node) and list.changed(node, { op = user.op, domain = user.domain })
        or node
      enter(facts, user)
    end
  end
  local gone = list.filter(source_graph.flatten(typed.written.nodes), function(node)
    return typed.removed[node] and not subject_of[node]
  end)
  for _, node in ipairs(gone) do
    enter(facts_of_removed(node, typed.removed[node]), node)
  end
  local plans = plan.make(subjects, typed.settings.precision)
  for _, node in ipairs(gone) do
    plans[node].reason = "removed by a rewrite"
  end
  for index, facts in ipairs(typed.facts) do
    plans[nodes[index]] = plans[facts.node] or carrier_plan(facts, plans)
    facts.node = nodes[index]
  end
  for _, user in ipairs(users) do
    plans[user] = plans[subject_of[user]]
  end
  name_integers(typed, plans)
  return plans, typed.source == typed.written and users or source_graph.in_model_order(users)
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

---@param typed TypedGraph
---@return TypedGraph
return function(typed)
  local entry, precision = assert(typed.entry), typed.settings.precision
  local planned = list.changed(typed, {
    input_types = edges.input_types(entry.inputs, precision),
    output_types = edges.output_types(typed.written, entry.outputs, precision),
    folds = {},
  })
  planned.plans, planned.users = plan_as_written(typed)
  halves.plan(typed.facts, planned.plans, typed.settings)
  local is_changed = (next(planned.input_types) or next(planned.output_types)) ~= nil
  for _, facts in ipairs(typed.facts) do
    local node_plan = planned.plans[facts.node]
    local values = retyped(node_plan)
    is_changed = is_changed or #values > 0 or node_plan.scalar_reason ~= nil
    planned.folds[facts.node] = not list.find_by(values, "is_constant", true) and typed.folds[facts.node]
      or nil
  end
  planned.entry = not is_changed and entry or nil
  return planned
end
