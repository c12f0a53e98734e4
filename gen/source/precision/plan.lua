-- The precision plan: the types in which each source node reads and stores its float tensors, and why.
local errors = require("base.errors")
local globs = require("base.globs")
local ladders = require("source.precision.ladders")
local list = require("base.list")
local lists = require("source.precision.lists")
local names = require("source.precision.names")
local operators = require("source.precision.operators")
local patterns = require("source.precision.patterns")
local quantised_groups = require("source.precision.quantised_groups")
local registry = require("ops.registry")
local roles = require("source.precision.roles")
local rules = require("source.precision.rules")

local plan = {}

---A node with all that is known of it before its types are chosen.
---@class PlanSubject
---@field facts NodeFacts
---@field role NodeRole
---@field pattern PatternLabel?
---@field kinds string[]
---@field abilities OperatorAbilities

---@class PrecisionPlanner
---@field mode string
---@field float16_inputs table<string, any> as a set
---@field customized RuleBook
---@field kept RuleBook
---@field kept_groups { name: string, globs: string[] }[]
---@field in_groups table<NodeFacts, any> as a set
---@field plans table<SourceNode, NodePlan>
local Planner = {}
Planner.__index = Planner

---The reason of a node that no setting concerns.
plan.UNCHANGED = "as in the model"

---@param value ValueFacts
---@return string
function Planner:stored_type(value)
  -- The producer of a value that a loop carries may come later, and the loop keeps the model's type.
  local produced = value.producer and self.plans[value.producer.node]
  if produced then
    return produced.outputs[value.place] or value.dtype
  end
  return value.is_graph_input and self.float16_inputs[value.name] and "float16" or value.dtype
end

---@param choice LadderChoice
---@param subject PlanSubject
---@return LadderRung[]
local function ladder_of(choice, subject)
  return choice[subject.role.own] or choice.any
end

---@param subject PlanSubject
---@param white LadderChoice
---@return LadderRung[]
---@return string reason
function Planner:gray_ladder(subject, white)
  local facts = subject.facts
  local followed = facts.inputs[list.find(subject.role.inputs, function(place)
    return not facts.inputs[place].is_constant
  end)]
  if followed then
    local dtype = self:stored_type(followed)
    local leader = followed.producer and errors.quote(followed.producer.node.name)
      or "input " .. errors.quote(followed.name)
    return dtype == followed.dtype and ladders.KEEP or ladders.TOWARDS[dtype], "follows " .. leader
  elseif facts.node.op == "Gather" then
    return ladder_of(white, subject), "an embedding"
  end
  return ladders.KEEP, "nothing to follow"
end

---@param subject PlanSubject
---@return LadderRung[]
---@return string reason
function Planner:mode_ladder(subject)
  local mode, abilities = ladders.MODES[self.mode], subject.abilities
  local listed = ("%s: %s-list (%s)"):format(self.mode, abilities.list, abilities.list_place)
  if mode.white and abilities.list == "gray" then
    local ladder, why = self:gray_ladder(subject, mode.white)
    return ladder, listed .. ", " .. why
  elseif mode.white then
    return ladder_of(abilities.list == "white" and mode.white or mode.all, subject), listed
  elseif mode.cube and abilities.is_cube then
    return ladder_of(mode.cube, subject), self.mode .. ": cube operator"
  elseif mode.black_vector and abilities.list == "black" then
    return ladder_of(mode.black_vector, subject), listed
  end
  return ladder_of(mode.all, subject), self.mode .. (mode.cube and ": vector operator" or "")
end

---@param subject PlanSubject
---@return NodePlan
function Planner:exempt_plan(subject)
  local first, inputs = subject.facts.inputs[1], {}
  if subject.role.reads_as_stored and roles.is_float(first.dtype) then
    inputs[1] = self:stored_type(first)
  end
  local reason = self.mode == "original" and plan.UNCHANGED or self.mode .. ": " .. subject.role.exemption
  return { dtype = "", reason = reason, inputs = inputs, outputs = {} }
end

---@param subject PlanSubject
---@param kept string? why the node keeps its types
---@param is_customized boolean a rule may yet give it types that the ladder lacks
---@return NodePlan
function Planner:ladder_plan(subject, kept, is_customized)
  local ladder, reason = ladders.KEEP, kept
  if not reason then
    ladder, reason = self:mode_ladder(subject)
  end
  local rung, fallback = ladders.climb(subject, ladder)
  if not rung and not is_customized then
    ladders.refuse(subject, ladder, reason)
  end
  rung = rung or {}
  local inputs, outputs = {}, {}
  for _, place in ipairs(subject.role.inputs) do
    inputs[place] = rung.input
  end
  for _, place in ipairs(subject.role.outputs) do
    outputs[place] = rung.output
  end
  return {
    dtype = "",
    reason = fallback and reason .. "; " .. fallback or reason == "original" and plan.UNCHANGED or reason,
    inputs = inputs,
    outputs = outputs,
    scalar_reason = rung.is_scalar and fallback or nil,
  }
end

---Gives the node its result's type, and says so where it reads another.
---@param subject PlanSubject
---@param chosen NodePlan
local function set_dtype(subject, chosen)
  local facts, first = subject.facts, subject.role.inputs[1]
  local place = list.find(list.range(1, #facts.node.outputs), function(index)
    return facts.outputs[index]
  end)
  chosen.dtype = chosen.outputs[place] or (facts.outputs[place] or facts.inputs[1] or {}).dtype or "float32"
  local read = first and (chosen.inputs[first] or facts.inputs[first].dtype)
  if read and read ~= chosen.dtype and chosen.reason ~= plan.UNCHANGED then
    chosen.reason = chosen.reason .. "; reads " .. read
  end
end

---@param subject PlanSubject
---@return NodePlan
function Planner:node_plan(subject)
  local rule, kept = self.customized:rule_for(subject), self.kept:rule_for(subject)
  local group = list.find(self.kept_groups, function(each)
    return globs.any_matches(each.globs, { subject.facts.node.name })
  end)
  local why_kept = kept and ("keep_dtype (%s)"):format(kept.place)
    or group and ("keep_groups (%s)"):format(group.name)
    or self.in_groups[subject.facts] and self.mode .. ": part of a quantised group"
  local chosen = subject.role.exemption and self:exempt_plan(subject)
    or self:ladder_plan(subject, why_kept, rule ~= nil)
  if rule then
    self.customized:apply(rule, subject, chosen)
    chosen.scalar_reason = rules.scalar_reason(rule, subject, chosen)
    chosen.reason = table.concat({ ("node_dtypes (%s)"):format(rule.place), chosen.scalar_reason }, "; ")
  end
  chosen.is_pinned, chosen.facts = (rule or kept) and true, subject.facts
  chosen.abilities = subject.abilities
  chosen.is_kept = why_kept and true
  set_dtype(subject, chosen)
  return chosen
end

---@param nodes NodeFacts[]
---@param precision PrecisionSettings
---@return PlanSubject[]
local function subjects_of(nodes, precision)
  local names_operators = precision.list_edits[1]
    or precision.operator_dtypes[1]
    or precision.node_dtypes[1]
    or precision.kept[1]
  local labels = names_operators and patterns.label(nodes, patterns.NAMED) or {}
  local kinds, present = {}, {}
  for index, facts in ipairs(nodes) do
    kinds[index] = names.kinds_of(facts, labels[facts])
    list.merge(present, list.inverse(kinds[index]))
  end
  local operator_table = operators.new(precision.operator_dtypes, present)
  return list.map(nodes, function(facts, index)
    return {
      facts = facts,
      role = roles.of(facts),
      pattern = labels[facts],
      kinds = kinds[index],
      abilities = operator_table:abilities(registry.of(facts.node), kinds[index]),
    }
  end)
end

---@param nodes NodeFacts[] producers before consumers
---@param precision PrecisionSettings
---@return table<SourceNode, NodePlan>
function plan.make(nodes, precision)
  local mixlist = lists.new(precision.list_edits)
  local planner = setmetatable({
    mode = precision.mode,
    float16_inputs = list.inverse(precision.float16_inputs),
    customized = rules.new(precision.node_dtypes, precision.calibration ~= nil),
    kept = rules.new(precision.kept),
    kept_groups = precision.kept_groups,
    in_groups = precision.mode == "original" and {} or quantised_groups(nodes),
    plans = {},
  }, Planner)
  for _, subject in ipairs(subjects_of(nodes, precision)) do
    mixlist:apply(subject)
    planner.plans[subject.facts.node] = planner:node_plan(subject)
  end
  mixlist:report_idle_edits()
  planner.customized:report_idle_rules(nodes)
  planner.kept:report_idle_rules(nodes)
  return planner.plans
end

return plan
