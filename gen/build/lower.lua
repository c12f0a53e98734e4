-- Lowers the source graph to the core, which also gives every shape and folds every constant. It goes on
-- after a problem, so that the user hears of all of them at once. The precision plan needs those shapes, and
-- a plan that changes any type takes a second lowering. Indices and masks are rewritten before either.
local Builder = require("ir.builder")
local Multiplier = require("ops.lowering.multiplier")
local Typing = require("ops.lowering.typing")
local accounts = require("source.masks.accounts")
local edges = require("source.precision.edges")
local exact_sums = require("source.exact_sums")
local graph = require("ir.graph")
local list = require("base.list")
local lower_once = require("ops.lowering.model")
local mask_zero = require("source.masks.mask_zero")
local plan = require("source.precision.plan")
local rewrite = require("source.masks.rewrite")
local rules = require("source.masks.rules")
local short_activations = require("ops.lowering.short_activations")
local terms = require("source.precision.terms")

---@param facts NodeFacts
---@param node_plan NodePlan
---@return boolean
local function changes(facts, node_plan)
  for _, side in ipairs({ "inputs", "outputs" }) do
    for index, dtype in pairs(node_plan[side]) do
      if facts[side][index] and facts[side][index].dtype ~= dtype then
        return true
      end
    end
  end
  return node_plan.scalar_reason ~= nil
end

---@param surveyed NodeFacts[]
---@param rewritten Rewritten?
---@param precision PrecisionSettings
---@return table<SourceNode, NodePlan>
---@return SourceNode[] the user's nodes
local function plan_precision(surveyed, rewritten, precision)
  if rewritten then
    return accounts.plan(surveyed, rewritten, precision)
  end
  return plan.make(surveyed, precision), list.map(surveyed, function(facts)
    return facts.node
  end)
end

---@param program Program
---@param surveyed NodeFacts[]
---@param rewritten Rewritten?
local function finish_slow_paths(program, surveyed, rewritten)
  for _, rule in ipairs(rules.all) do
    program.rules[rule.name] = graph.changed(rule, {}) --[[@as Rule]]
  end
  if rewritten then
    accounts.attribute(program, surveyed, rewritten)
  end
  if rules.is_on(program.settings, "mask_zero") then
    mask_zero.apply(program.nodes)
  end
end

---@param source SourceGraph
---@param settings Settings
---@param tracer (Tracer|Switches)? does the second lowering
---@return Program program without what later passes add
---@return Finding[] problems
return function(source, settings, tracer)
  exact_sums.mark_by_readers(source)
  local rewritten = rewrite(source, settings)
  local lowered = rewritten and rewritten.source or source
  local survey, precision = Typing.new(Builder.new(settings)), settings.precision
  local program, problems, refusals = lower_once(lowered, survey, {}, {})
  list.extend(problems, refusals)
  if #problems > 0 then
    return program, problems
  end
  local input_types = edges.input_types(program.inputs, precision)
  local output_types = edges.output_types(source, program.outputs, precision)
  local plans, source_nodes = plan_precision(survey.facts, rewritten, precision)
  terms.plan(survey.facts, plans, settings)
  local is_changed = list.find(survey.facts, function(facts)
    return changes(facts, plans[facts.node])
  end)
  local typing = Typing.new(Builder.new(settings), plans, survey, precision.clips_weights)
  if tracer then
    program, problems = tracer:lower(lowered, typing, input_types, output_types)
  elseif is_changed or next(input_types) or next(output_types) then
    program, problems = lower_once(lowered, typing, input_types, output_types)
  end
  program.settings, program.plans, program.source_nodes = settings, plans, source_nodes
  for _, rule in ipairs(list.join(Multiplier.RULES, { short_activations.RULE })) do
    program.rules[rule.name] = rule
  end
  finish_slow_paths(program, survey.facts, rewritten)
  return program, problems
end
