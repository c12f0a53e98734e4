-- Enhanced precision: in a precision mode, a fused group of narrow nodes leaves out the roundings between
-- them, unless all its computing nodes are on the blacklist. A group grows node by node, so while it is
-- wholly on the list it carries its enhanced form along, in `unrounded`.
local E = require("ir.expr")
local blacklist = require("source.precision.blacklist")
local dtypes = require("ir.dtypes")
local graph = require("ir.graph")
local list = require("base.list")
local registry = require("ops.registry")
local terms = require("source.precision.terms")

---A tensor that the sources of a group read before it is rounded.
---@alias Skip { link: Tensor, readers: SourceNode[] }

---@class Enhancement
---@field keepers table<Tensor, SourceNode[]> for a tensor whose rounding may go, the readers that need it
---@field asks table<SourceNode, boolean> it computes, and is not on the blacklist
---@field makers table<Tensor, SourceNode> of those tensors
---@field skipped table<SourceNode, table<SourceNode, true>> for a node, those that read its result unrounded
local Enhancement = {}
Enhancement.__index = Enhancement

local RULE = { name = "enhance_precision", exact = false }
Enhancement.RULE = RULE.name

---@param dtype string
---@return boolean
local function is_narrow(dtype)
  return dtypes[dtype].compute ~= dtype and dtypes[dtype].kind == "float"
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
    if stored ~= dtype and dtypes[stored].kind == "float" then
      return false
    end
  end
  return not is_fixed(plan) and (plan.inputs[place] or plan.facts.inputs[place].dtype) == dtype
end

---@param program Program
---@param survey FusionSurvey
---@return table<ValueFacts, string> the narrow type of each value that no Cast, rule or conversion has met
local function free_values(program, survey)
  local free = {}
  for _, source in ipairs(program.source_nodes) do
    local plan = program.plans[source]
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
  local read = node.kind == "map" and node.expr.op == "load" and node.expr.view
  if not read or read.dtype == node.output.dtype then
    return false
  end
  local writer = uses.writers[read.tensor] and uses.writers[read.tensor].count == 1
  return not (writer and next(uses.writers[read.tensor].nodes).sources[1] == node.sources[1])
end

---@param writer Node
---@param free table<ValueFacts, string>
---@param program Program
---@param survey FusionSurvey
---@return SourceNode[]? in no order; nil if every reader needs the rounding
local function find_keepers(writer, free, program, survey)
  local written, keepers, any_is_free = writer.output.tensor, {}, false
  local readers = survey.uses.readers[written]
  for reader in pairs(readers and readers.nodes or {}) do
    for _, source in ipairs(reader.sources) do
      local plan, is_free = program.plans[source], nil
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

---@param program Program
---@param survey FusionSurvey
---@return Enhancement
function Enhancement.new(program, survey)
  local self = setmetatable({ keepers = {}, asks = {}, makers = {}, skipped = {} }, Enhancement)
  -- Without a mode, every narrow type is the model's own or a rule's, and the graph says where it rounds.
  local is_off = program.settings.precision.mode == "original"
    or program.settings.exact
    or program.is_traced
    or not program.fusion.fuses
  -- halves decides which nodes share a group, and must not decide their bits.
  if is_off or terms.splits_weights(program) then
    return self
  end
  program.rules[RULE.name] = RULE --[[@as Rule]]
  local is_listed, free = blacklist.test(program.settings.fusion.always_round), free_values(program, survey)
  for _, node in ipairs(survey.nodes) do
    local moves = node.kind == "map" and node.expr.view
    for _, source in ipairs(moves and {} or node.sources) do
      local facts = assert(program.plans[source].facts)
      local as_written = graph.changed(facts, { node = source }) -- a slow-path rule may have replaced it
      self.asks[source] = not (
        registry.of(source).class == "cast" or is_listed(as_written, survey.labels[facts])
      )
    end
    local written = node.output.tensor
    local is_single = #node.sources == 1 and written.role == "temporary" and node.output:covers_tensor()
    if is_single and is_narrow(written.dtype) and not converts_input(node, survey.uses) then
      self.keepers[written], self.makers[written] = find_keepers(node, free, program, survey), node.sources[1]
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
  return keepers ~= nil
    and #consumer.sources > 0
    and not list.find(keepers, function(keeper)
      return list.index_of(consumer.sources, keeper)
    end)
end

---Notes roundings that the program now leaves out for good.
---@param skips Skip[]?
function Enhancement:record(skips)
  for _, skip in ipairs(skips or {}) do
    local maker = self.makers[skip.link]
    self.skipped[maker] = self.skipped[maker] or {}
    for _, reader in ipairs(skip.readers) do
      self.skipped[maker][reader] = true
    end
  end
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
  return E.substitute(E.cast(E.result("float32"), dtype), function(expr)
    return expr.op == "result" and value or nil
  end)
end

---@param node Node
---@return Expr the value that it stores, without a rounding that the store repeats
local function stored_value(node)
  local value = node.epilogue or node.expr
  while value.op == "narrow" and value.to == node.output.dtype do
    value = value.args[1]
  end
  return value
end

---@param rounded Node
---@param unrounded Node
---@return Node the second, with the rule's name if it computes something else
local function labelled(rounded, unrounded)
  local differs = stored_value(rounded) ~= stored_value(unrounded)
    or rounded.epilogue and rounded.expr ~= unrounded.expr
  return graph.changed(
    unrounded,
    { rules = list.join(rounded.rules or {}, { differs and Enhancement.RULE or nil }) }
  )
end

---@param node Node
---@return Node its form in a group that is enhanced
function Enhancement.form_of(node)
  return node.unrounded and graph.changed(labelled(node, node.unrounded), { sources = node.sources }) or node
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
  if not (rounded and (skips or producer.unrounded or consumer.unrounded)) then
    return rounded
  end
  local first, second = producer.unrounded or producer, consumer.unrounded or consumer
  local unrounded = merge(first, second, skips and unchanged or round)
  if unrounded then
    local skip = skips and { link = producer.output.tensor, readers = consumer.sources } or nil
    unrounded.skips = list.unique(list.join(first.skips or {}, second.skips or {}, { skip }))
  end
  if unrounded and self:applies_to({ producer, consumer }) then
    return labelled(rounded, unrounded)
  end
  rounded.unrounded = unrounded
  return rounded
end

return Enhancement
