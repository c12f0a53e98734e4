-- Enhanced precision: in a precision mode, a fused group of narrow nodes leaves out the roundings between
-- them, unless all its computing nodes are on the blacklist. A group grows node by node, so while it is
-- wholly on the list its enhanced form is kept beside it.
local E = require("ir.expr")
local blacklist = require("source.precision.blacklist")
local dtypes = require("ir.dtypes")
local graph = require("ir.graph")
local list = require("base.list")
local registry = require("ops.registry")

---A tensor that the sources of a group read before it is rounded.
---@alias Skip { link: Tensor, readers: SourceNode[] }

---@class Enhancement
---@field keepers table<Tensor, SourceNode[]> for a tensor whose rounding may go, the readers that need it
---@field asks table<SourceNode, boolean> it computes, and is not on the blacklist
---@field sums_range table<SourceNode, any> it rounds what it reads and writes, since bounds decide its nodes
---@field makers table<Tensor, SourceNode> of those tensors
---@field skipped table<SourceNode, table<SourceNode, any>> for a node, those that read its result unrounded
---@field private unrounded table<Node, Node> the form that a node takes if its group becomes enhanced
---@field private skips table<Node, Skip[]> the roundings that such a form leaves out
local Enhancement = {}
Enhancement.__index = Enhancement

local RULE = { name = "enhance_precision", exact = false }
Enhancement.RULE = RULE.name

---@param dtype string of one of the model's values, which may be no tensor
---@return boolean
local function is_float(dtype)
  return dtypes[dtype] ~= nil and dtypes[dtype].kind == "float"
end

---@param dtype string
---@return boolean
local function is_narrow(dtype)
  return is_float(dtype) and dtypes[dtype].compute ~= dtype
end

---@param plan NodePlan
---@return boolean whether its types are the user's own words
local function is_fixed(plan)
  return plan.is_pinned or registry.of(plan.facts.node).class == "cast"
end

---Whether a node reads an input in a type and gives its float results in the same.
---@param plan NodePlan
---@param place integer
---@param dtype string
---@return boolean
local function stays_in(plan, place, dtype)
  for index, value in pairs(plan.facts.outputs) do
    local stored = plan.outputs[index] or value.dtype
    if stored ~= dtype and is_float(stored) then
      return false
    end
  end
  return not is_fixed(plan) and (plan.inputs[place] or plan.facts.inputs[place].dtype) == dtype
end

---@param entry Entry
---@param survey FusionSurvey
---@return table<ValueFacts, string> the narrow type of each value that no Cast, rule or conversion has met
local function free_values(entry, survey)
  local free = {}
  for _, source in ipairs(entry.source_nodes) do
    local plan = entry.plans[source]
    for index, value in pairs(plan.facts.outputs) do
      local dtype = plan.outputs[index] or value.dtype
      local is_free = survey.is_lowered[source] and not is_fixed(plan)
        or free[plan.facts.inputs[1]] == dtype and stays_in(plan, 1, dtype)
      free[value] = is_free and is_narrow(dtype) and dtype or nil
    end
  end
  return free
end

---Whether a node only gives a tensor of another source, or an input, another type.
---@param node Node
---@param uses Uses
---@return boolean
local function converts_input(node, uses)
  local read = graph.copied(node)
  if not read or read.dtype == node.output.dtype then
    return false
  end
  local writer = uses.writers[read.tensor] and uses.writers[read.tensor].count == 1
  return not (writer and next(uses.writers[read.tensor].nodes).sources[1] == node.sources[1])
end

---@param writer Node
---@param free table<ValueFacts, string>
---@param sums_range table<SourceNode, any>
---@param entry Entry
---@param survey FusionSurvey
---@return SourceNode[]? in no order; nil if every reader needs the rounding
local function find_keepers(writer, free, sums_range, entry, survey)
  local written, keepers, any_is_free = writer.output.tensor, {}, false
  local readers = survey.uses.readers[written]
  for reader in pairs(readers and readers.nodes or {}) do
    for _, source in ipairs(reader.sources) do
      local plan, is_free = entry.plans[source], nil
      if sums_range[source] or sums_range[writer.sources[1]] then
        return nil
      end
      for place, value in pairs(plan.facts.inputs) do
        if survey.makers[value] == writer.sources[1] then
          is_free = is_free ~= false and free[value] == written.dtype and stays_in(plan, place, written.dtype)
        end
      end
      keepers[#keepers + 1], any_is_free = not is_free and source or nil, any_is_free or is_free or false
    end
  end
  return any_is_free and keepers or nil
end

---@param entry Entry
---@param survey FusionSurvey
---@return Enhancement
function Enhancement.new(entry, survey)
  local self =
    setmetatable({ keepers = {}, asks = {}, sums_range = {}, makers = {}, skipped = {} }, Enhancement)
  self.unrounded, self.skips = setmetatable({}, { __mode = "k" }), setmetatable({}, { __mode = "k" })
  -- Without a mode, every narrow type is the model's own or a rule's, and the graph says where it rounds.
  local is_off = entry.settings.precision.mode == "original"
    or entry.settings.exact
    or entry.is_traced
    or not entry.fusion.fuses
  -- The knob `halves` decides which nodes share a group, and must not decide their bits.
  local splits_weights = list.find(list.pick(entry.plans, entry.source_nodes), function(plan)
    return plan.halves and plan.halves.weights == 2
  end)
  if is_off or splits_weights then
    return self
  end
  entry.rules[RULE.name] = RULE
  local is_listed, free = blacklist.test(entry.settings.fusion.always_round), free_values(entry, survey)
  for _, node in ipairs(list.filter(survey.nodes, graph.has_ranged_terms)) do
    list.merge(self.sums_range, list.inverse(node.sources))
  end
  for _, node in ipairs(survey.nodes) do
    local moves = node.kind == "map" and node.expr.view
    for _, source in ipairs(moves and {} or node.sources) do
      local facts = assert(entry.plans[source].facts)
      local as_written = list.changed(facts, { node = source }) -- a slow-path rule may have replaced it
      self.asks[source] = not (
        self.sums_range[source]
        or registry.of(source).class == "cast"
        or is_listed(as_written, survey.labels[facts])
      )
    end
    local written = node.output.tensor
    local is_single = #node.sources == 1 and written.role == "temporary" and node.output:covers_tensor()
    if is_single and is_narrow(written.dtype) and not converts_input(node, survey.uses) then
      self.keepers[written], self.makers[written] =
        find_keepers(node, free, self.sums_range, entry, survey), node.sources[1]
    end
  end
  return self
end

---@param nodes Node[] a group
---@return boolean
function Enhancement:applies_to(nodes)
  return list.find(graph.provenance(nodes), function(source)
    return self.asks[source]
  end) ~= nil
end

---@param link Tensor
---@param consumer Node
---@return boolean whether an enhanced consumer may have the values before they are rounded
function Enhancement:may_skip(link, consumer)
  local keepers = self.keepers[link]
  return keepers ~= nil and #consumer.sources > 0 and not list.common(keepers, consumer.sources)[1]
end

---Notes a rounding that the program leaves out for good.
---@param skip Skip
function Enhancement:record(skip)
  local maker = self.makers[skip.link]
  self.skipped[maker] = list.merge(self.skipped[maker] or {}, list.inverse(skip.readers))
end

---@param node Node from `join` or `form_of`, which has become part of the graph
function Enhancement:settle(node)
  for _, skip in ipairs(self.skips[node] or {}) do
    self:record(skip)
  end
end

---@param node Node
---@param change fun(node: Node): Node?
---@return Node? the changed node, whose enhanced form has changed alike
function Enhancement:follow(node, change)
  local result, form = change(node), self.unrounded[node]
  local changed_form = result and form and change(form)
  if result and changed_form then
    self.unrounded[result], self.skips[changed_form] = changed_form, self.skips[form]
  end
  return result
end

---The rounding of a store, for a value that is not stored after all.
---@param value Expr
---@param dtype string
---@return Expr
function Enhancement:rounded(value, dtype)
  -- E.cast trusts a narrow operand, and Relu of one, to be rounded already; this one may yet be widened.
  local may_widen = is_narrow(dtype)
    and value.op ~= "narrow"
    and list.find(E.views(value), function(source)
      return self.keepers[source.tensor]
    end)
  if not may_widen then
    return E.cast(value, dtype)
  end
  return E.replace(E.cast(E.result("float32"), dtype), E.result("float32"), value)
end

---@private
---@param rounded Node
---@param unrounded Node
---@return Node the second, with the rule's name if it computes something else
function Enhancement:labelled(rounded, unrounded)
  local differs = graph.stored_value(rounded) ~= graph.stored_value(unrounded)
    or rounded.epilogue and rounded.expr ~= unrounded.expr
  local rules = list.join(rounded.rules or {}, { differs and Enhancement.RULE or nil })
  local result = list.changed(unrounded, { rules = rules, sources = rounded.sources })
  self.skips[result] = self.skips[unrounded]
  return result
end

---@param node Node
---@return Node? its form in a group that is enhanced, if that differs
function Enhancement:form_of(node)
  return self.unrounded[node] and self:labelled(node, self.unrounded[node])
end

---@alias Rounding fun(value: Expr, dtype: string): Expr

---@type Rounding
local function unchanged(value)
  return value
end

---Joins two nodes, with the roundings that their group should have.
---@param producer Node
---@param consumer Node
---@param merge fun(producer: Node, consumer: Node, round: Rounding): Node?
---@return Node?
function Enhancement:join(producer, consumer, merge)
  local function round(value, dtype)
    return self:rounded(value, dtype)
  end
  local rounded, skips = merge(producer, consumer, round), self:may_skip(producer.output.tensor, consumer)
  local first, second = self.unrounded[producer] or producer, self.unrounded[consumer] or consumer
  local differs = rounded and (skips or first ~= producer or second ~= consumer)
  local unrounded = differs and merge(first, second, skips and unchanged or round)
  if not (rounded and unrounded) then
    return rounded
  end
  local skip = skips and { link = producer.output.tensor, readers = consumer.sources } or nil
  self.skips[unrounded] = list.unique(list.join(self.skips[first] or {}, self.skips[second] or {}, { skip }))
  if self:applies_to({ producer, consumer }) then
    return self:labelled(rounded, unrounded)
  end
  self.unrounded[rounded] = unrounded
  return rounded
end

return Enhancement
