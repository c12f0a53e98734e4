-- The per-node rules of --node_dtypes and --keep_dtype: which one a node gets, and what it sets.
local errors = require("base.errors")
local list = require("base.list")
local names = require("source.precision.names")
local operators = require("source.precision.operators")
local roles = require("source.precision.roles")
local wording = require("base.wording")

local rules = {}

---The rules of one file.
---@class RuleBook
---@field by_name table<string, NodeRule>
---@field by_kind table<string, NodeRule>
---@field in_order NodeRule[] without those that repeat another
---@field matched table<NodeRule, true>
---@field folded table<NodeRule, string[]> the constant nodes that each one met
---@field has_surplus table<NodeRule, true>
---@field allows_int8 boolean? for float tensors, as far as source/precision/int8/ does
local RuleBook = {}
RuleBook.__index = RuleBook

local NOUNS = { inputs = "input", outputs = "output" }
local SIDES = { "inputs", "outputs" }

---@param a NodeRule
---@param b NodeRule
---@return boolean
local function say_the_same(a, b)
  return list.equal(a.inputs or {}, b.inputs or {}) and list.equal(a.outputs or {}, b.outputs or {})
end

---@param lines NodeRule[]
---@param allows_int8 boolean?
---@return RuleBook
function rules.new(lines, allows_int8)
  local book = { by_name = {}, by_kind = {}, in_order = {}, matched = {}, folded = {}, has_surplus = {} }
  book.allows_int8 = allows_int8
  for _, rule in ipairs(lines) do
    local index = rule.is_type and book.by_kind or book.by_name
    local key = rule.is_type and (names.kind(rule.text) or rule.text:lower()) or rule.text
    local first = index[key]
    if not first then
      index[key], book.in_order[#book.in_order + 1] = rule, rule
    elseif first.text == rule.text or not say_the_same(first, rule) then
      -- Files for Ascend rightly repeat a rule under two spellings, as BatchMatMul and BatchMatMulV2.
      errors.warning(
        "%s: %q already has a rule (%s), and the first one wins; remove one of them",
        rule.place,
        rule.text,
        first.place
      )
    end
  end
  return setmetatable(book, RuleBook)
end

---@param subject { facts: NodeFacts, kinds: string[], role: { is_folded: boolean? } }
---@return NodeRule? rule for its name, or else for the narrowest of its kinds; none for a constant node
function RuleBook:rule_for(subject)
  local name, found = subject.facts.node.name, {}
  for _, kind in ipairs(subject.kinds) do
    found[#found + 1] = self.by_kind[kind]
  end
  found[#found + 1] = self.by_name[name]
  for _, rule in ipairs(found) do
    self.matched[rule] = true
  end
  local rule = found[#found]
  if rule and subject.role.is_folded then
    list.append_at(self.folded, rule, name)
    return nil
  end
  return rule
end

---@param typed TypedGraph
---@return table<SourceNode, NodeRule> the nodes whose first input or output --node_dtypes makes a float
function rules.asking_for_floats(typed)
  local book, asked = rules.new(typed.settings.precision.node_dtypes), {}
  for _, facts in ipairs(book.in_order[1] and typed.facts or {}) do
    local rule = book:rule_for({ facts = facts, kinds = names.kinds_of(facts), role = {} })
    local asks = rule and (roles.is_float((rule.inputs or {})[1]) or roles.is_float((rule.outputs or {})[1]))
    asked[facts.node] = asks and rule or nil
  end
  return asked
end

---A rule for LayerNorm or Gelu speaks of the whole pattern. The tensors inside it take the input's type.
---@param rule NodeRule
---@param subject PlanSubject
---@return { inputs: table<integer, string|false>?, outputs: table<integer, string|false>? }
local function slots_in_pattern(rule, subject)
  local pattern, facts, given = assert(subject.pattern), subject.facts, rule.inputs or {}
  local inputs = list.repeated(false, #facts.node.inputs) --[[@as (string|false)[] ]]
  for _, place in ipairs(subject.role.inputs) do
    local value = facts.inputs[place]
    inputs[place] = not value.is_constant and given[1]
      or value == pattern.operands[2] and given[2]
      or value == pattern.operands[3] and given[3]
      or false
  end
  local is_last = facts.outputs[1] == pattern.result
  return { inputs = inputs, outputs = { (is_last and (rule.outputs or {}) or given)[1] } }
end

---@param subject PlanSubject
---@param field "inputs"|"outputs"
---@param place integer
---@param tier OperatorForm[]
---@return string[] the float types that the tensor can have in that tier
local function floats_in_tier(subject, field, place, tier)
  return list.filter(roles.FLOATS, function(dtype)
    if place > 1 or subject.role[field][1] ~= 1 then
      return true
    end
    return operators.has_form(tier, field == "inputs" and dtype or nil, field == "outputs" and dtype or nil)
  end)
end

---@param subject PlanSubject
---@param plan NodePlan
---@param field "inputs"|"outputs"
---@param place integer
---@return string[]
local function usable_types(subject, plan, field, place)
  local role, own = subject.role, subject.facts[field][place].dtype
  local is_coordinates = field == "inputs" and place == role.coordinates and roles.is_float(own)
  if not is_coordinates and not list.index_of(role[field], place) then
    return list.unique({ own, plan[field][place] })
  end
  return floats_in_tier(subject, field, place, list.join(subject.abilities.vector, subject.abilities.scalar))
end

---@param rule NodeRule
---@param subject PlanSubject
---@param plan NodePlan
---@param field "inputs"|"outputs"
---@param place integer
---@param dtype string
local function check_usable(rule, subject, plan, field, place, dtype)
  local node, usable = subject.facts.node, usable_types(subject, plan, field, place)
  if not list.index_of(usable, dtype) then
    local needs_ranges = dtype == "int8" and usable[2] and operators.allows_int8(subject.abilities)
    errors.input(
      "%s: %s of node %q (%s) cannot be %s; it can take %s; write one of those or leave the slot empty%s",
      rule.place,
      NOUNS[field] .. " " .. place - 1,
      node.name,
      node.op,
      dtype,
      usable[1] and table.concat(usable, ", ") or ("no float type (%s)"):format(subject.abilities.place),
      (rule.is_type and ", or give this node a rule of its own" or "")
        .. (needs_ranges and "; int8 needs --calibration" or "")
    )
  end
end

---@param rule NodeRule
---@param subject PlanSubject
---@param tensor string
function RuleBook:report_surplus(rule, subject, tensor)
  if not self.has_surplus[rule] then
    self.has_surplus[rule] = true
    local name = subject.facts.node.name
    errors.warning("%s: node %q has no %s, so surplus types are ignored there", rule.place, name, tensor)
  end
end

---Writes a rule's types over those that the node would have had.
---@param rule NodeRule
---@param subject PlanSubject
---@param plan NodePlan
function RuleBook:apply(rule, subject, plan)
  local pattern = subject.pattern
  local is_for_pattern = pattern and rule.is_type and names.kind(rule.text) == pattern.kind
  local slots = is_for_pattern and slots_in_pattern(rule, subject) or rule
  plan.ruled = { place = rule.place, inputs = {}, outputs = {} }
  for _, side in ipairs(SIDES) do
    for place, dtype in ipairs(slots[side] or {}) do
      if dtype and not subject.facts[side][place] then
        self:report_surplus(rule, subject, NOUNS[side] .. " " .. place - 1)
      elseif dtype then
        local is_float = roles.is_float(subject.facts[side][place].dtype)
        if
          not (dtype == "int8" and is_float and self.allows_int8 and operators.allows_int8(subject.abilities))
        then
          check_usable(rule, subject, plan, side, place, dtype)
        end
        plan[side][place], plan.ruled[side][place] =
          roles.is_float(dtype) and dtype or nil, is_float and dtype or nil
      end
    end
  end
end

---@param rule NodeRule
---@param subject PlanSubject
---@param plan NodePlan with the rule's types
---@return string? why they need the scalar tier
function rules.scalar_reason(rule, subject, plan)
  local abilities, reason = subject.abilities, nil
  for _, side in ipairs(SIDES) do
    if subject.role[side][1] == 1 then
      local dtype = plan[side][1] or subject.facts[side][1].dtype
      if not list.index_of(floats_in_tier(subject, side, 1, abilities.vector), dtype) then
        check_usable(rule, subject, plan, side, 1, dtype)
        reason = reason or ("no vector form for %s (%s), so the scalar tier"):format(dtype, abilities.place)
      end
    end
  end
  return reason
end

---Call it once every node has been through `rule_for`.
---@param nodes NodeFacts[]
function RuleBook:report_idle_rules(nodes)
  local node_names = self.in_order[1] and list.names(list.field(nodes, "node"))
  for _, rule in ipairs(self.in_order) do
    if self.folded[rule] then
      errors.warning(
        "%s: the rule has no effect on %s: a node of constants is folded in the model's types, and its "
          .. "consumers choose the type of the result; give them the rule",
        rule.place,
        wording.names(self.folded[rule])
      )
    elseif rule.is_type and not self.matched[rule] then
      names.report_unmatched(rule)
    elseif not self.matched[rule] then
      local hint = names.kind(rule.text) and (" (for the operator, write OpType::%s)"):format(rule.text)
        or wording.suggestion(rule.text, node_names)
      errors.warning("%s: no node is named %q, so the rule has no effect%s", rule.place, rule.text, hint)
    end
  end
end

return rules
