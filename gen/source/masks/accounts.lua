-- Keeps a rewritten graph's precision plan and reports in terms of the user's nodes.
local graph = require("ir.graph")
local list = require("base.list")
local plan = require("source.precision.plan")

local accounts = {}

---@param nodes SourceNode[]
---@return SourceNode[] once each
local function in_model_order(nodes)
  local ordered = list.unique(nodes)
  table.sort(ordered, function(a, b)
    return a.position < b.position
  end)
  return ordered
end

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
  return { dtype = stored or value.dtype, reason = "", inputs = { stored }, outputs = { stored } }
end

---Plans each stand-in as the node of the user's that it stands for.
---@param surveyed NodeFacts[] of the rewritten graph
---@param rewritten Rewritten
---@param precision PrecisionSettings
---@return table<SourceNode, NodePlan> plans of the stand-ins and of the user's nodes
---@return SourceNode[] users in the model's order
function accounts.plan(surveyed, rewritten, precision)
  local subjects, lowered, subject_of, users = {}, {}, {}, {}
  local function enter(facts, user)
    subjects[#subjects + 1], users[#users + 1], subject_of[user] = facts, user, facts.node
  end
  for _, facts in ipairs(surveyed) do
    local node = facts.node --[[@as StandIn]]
    lowered[facts] = node
    if node.is_carrier then
      facts.outputs[1].producer, facts.outputs[1].place = facts.inputs[1].producer, facts.inputs[1].place
    else
      facts.node = node.recipe and graph.changed(node, { op = node.user.op }) or node
      enter(facts, node.user or node)
    end
  end
  local gone = list.filter(rewritten.removed, function(entry)
    return not subject_of[entry.node]
  end)
  for _, entry in ipairs(gone) do
    enter(facts_of_removed(entry.node, entry.dtype), entry.node)
  end
  local plans = plan.make(subjects, precision)
  for _, entry in ipairs(gone) do
    plans[entry.node].reason = "removed by a rewrite"
  end
  for _, facts in ipairs(surveyed) do
    plans[lowered[facts]] = plans[facts.node] or carrier_plan(facts, plans)
  end
  for _, facts in ipairs(surveyed) do
    facts.node = lowered[facts]
  end
  users = in_model_order(users)
  for _, user in ipairs(users) do
    plans[user] = plans[subject_of[user]]
  end
  return plans, users
end

---Gives the facts of stand-ins, and the core nodes that they made, to the user's nodes, and to the rules.
---@param program Program
---@param surveyed NodeFacts[]
---@param rewritten Rewritten
function accounts.attribute(program, surveyed, rewritten)
  for _, facts in ipairs(surveyed) do
    local node = facts.node --[[@as StandIn]]
    facts.node = node.user or node
  end
  local is_removed, rounds = {}, false
  for _, entry in ipairs(rewritten.removed) do
    is_removed[entry.node] = true
  end
  for _, node in ipairs(graph.flatten(program.nodes)) do
    local origin = node.origin --[[@as StandIn?]]
    if origin and origin.user then
      local absorbed = list.filter(origin.absorbed or {}, function(each)
        return is_removed[each]
      end)
      node.origin, node.sources = origin.user, in_model_order(list.join(absorbed, { origin.user }))
      node.rules = origin.rule and list.join({ origin.rule }, node.rules or {}) or node.rules
      rounds = rounds or origin.rounds == true
    end
  end
  program.rules.masked_reduce.exact = not rounds
end

return accounts
