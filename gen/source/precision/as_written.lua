-- Plans a graph's precision, with each stand-in taken as the node of the user's that it stands for.
local list = require("base.list")
local plan = require("source.precision.plan")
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

---@param typed TypedGraph
---@return table<SourceNode, NodePlan> plans of the stand-ins and of the user's nodes
---@return SourceNode[] users
return function(typed)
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
  return plans, typed.source == typed.written and users or source_graph.in_model_order(users)
end
