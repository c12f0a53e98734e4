-- Which nodes the fusion settings let share a loop. They speak of the model's nodes, and do not reach
-- inside a unit: one operator, or the nodes of one recognised pattern.
local S = require("ir.size")
local graph = require("ir.graph")
local list = require("base.list")
local registry = require("ops.registry")
local tier = require("ir.expr.tier")

---@alias FusionUnit SourceNode|PatternLabel

---@class FusionLimits
---@field settings FusionSettings
---@field fuses boolean whether any two units may be joined
---@field most_operations integer in one expression
---@field unit_of table<SourceNode, FusionUnit>
---@field reduces table<FusionUnit, true>
---@field edges table<Tensor, integer> the consuming edges; 0 for a tensor inside a unit
---@field is_recomputed table<Tensor, boolean>
---@field is_chunked table<Tensor, boolean> a long sum reads it in two parts, which count as one reader
---@field is_dequantised table<Tensor, boolean> its readers compute it from the levels, however many they are
---@field is_concat_result table<Tensor, true>
---@field repeated_cost table<Node, integer> of the work on small operands that a map repeats along broadcasts
local FusionLimits = {}
FusionLimits.__index = FusionLimits

-- These bound a kernel's compile time, and the time to fuse it, which grows with the square of its size.
local USUAL_OPERATIONS, OPERATIONS_PER_NODE, MOST_OPERATIONS = 512, 8, 2048

---@param unit SourceNode|PatternLabel
---@return boolean whether a matrix product may lie on either side of its rows
local function attends(unit)
  return (unit.op or unit.kind) == "Softmax" or registry.of(unit --[[@as SourceNode]]).class == "attention"
end

---@param source SourceNode
---@return boolean
function FusionLimits.is_concat(source)
  return source.op == "Concat"
end

---@param node Node
---@param uses Uses
---@return boolean whether its tensor is filled once, unlike a variable that some lowering needs
local function is_final(node, uses)
  local root, count = node.output:root(), 0 ---@type Tensor, Size
  for writer in pairs(uses.writers[root].nodes) do
    if writer.kind ~= "map" or uses.block[writer] ~= uses.block[node] then
      return false
    end
    count = count + writer.output:count()
  end
  return S.never_exceeds(count, root.size)
end

---@param subject Tensor
---@param uses Uses
---@return boolean whether only the whole chunks and the rest of one sum along a ranged axis read it
local function is_chunked(subject, uses)
  if uses:reader_count(subject) ~= 2 then
    return false
  end
  local first = assert(next(uses.readers[subject].nodes))
  local second = assert(next(uses.readers[subject].nodes, first))
  local are_alike = first.kind == "reduce" and second.kind == "reduce" and first.origin == second.origin
  return are_alike and graph.has_ranged_terms(first) ~= graph.has_ranged_terms(second)
end

---@param node Node with an origin
---@param plan NodePlan of that origin
---@return boolean whether it only turns levels into floats, which are cheaper to make again than to store
local function dequantises(node, plan)
  local value = node.kind == "map" and node.expr.op == "mul" and node.expr.args[1]
  value = value and value.op == "sub" and value.args[1] or value
  local levels = value and value.op == "cast" and value.args[1].view
  local is_quantised = plan.step ~= nil or registry.of(node.origin).class == "quantisation"
  return levels and tier.is_short_integer(levels.dtype) and is_quantised or false
end

---@param source SourceNode
---@param entry Entry
---@param survey FusionSurvey
---@return table<SourceNode, integer> how many of its inputs come from each node
local function slots_of(source, entry, survey)
  if not survey.slots[source] then
    local slots = {}
    for _, value in pairs(entry.plans[source].facts.inputs) do
      local maker = survey.makers[value]
      if maker then
        slots[maker] = (slots[maker] or 0) + 1
      end
    end
    survey.slots[source] = slots
  end
  return survey.slots[source]
end

---@param writer Node
---@param entry Entry
---@param survey FusionSurvey
---@return integer
function FusionLimits:count_edges(writer, entry, survey)
  local readers, maker = survey.uses.readers[writer.output.tensor], assert(writer.origin)
  local edges, seen, leaves_unit = 0, {}, false
  for reader in pairs(readers and readers.nodes or {}) do
    local source = reader.origin
    -- A copy to one of the graph's outputs has no source.
    local unit = self.unit_of[source] or reader
    if not seen[unit] then
      local slots = source and unit == source and slots_of(source, entry, survey)[maker] or 0
      -- Two outputs of one node are two tensors, with an edge each.
      edges, seen[unit] = edges + (slots > 1 and #maker.outputs == 1 and slots or 1), true
      leaves_unit = leaves_unit or unit ~= self.unit_of[maker]
    end
  end
  return leaves_unit and edges or 0
end

---@param entry Entry
---@param survey FusionSurvey
---@return FusionLimits
function FusionLimits.new(entry, survey)
  local settings = entry.settings.fusion
  local size = math.min(settings.max_fusion_size, MOST_OPERATIONS // OPERATIONS_PER_NODE)
  local self = setmetatable({
    settings = settings,
    fuses = settings.is_on and settings.max_fusion_size > 1 and settings.recomputation_threshold > 0,
    most_operations = math.max(USUAL_OPERATIONS, settings.is_on and size * OPERATIONS_PER_NODE or 0),
    unit_of = {},
    reduces = {},
    edges = {},
    is_recomputed = {},
    is_chunked = {},
    is_dequantised = {},
    is_concat_result = {},
    repeated_cost = setmetatable({}, { __mode = "k" }),
  }, FusionLimits)
  for _, source in ipairs(entry.source_nodes) do
    self.unit_of[source] = survey.labels[entry.plans[source].facts] or source
  end
  local is_judged = {}
  for _, node in ipairs(survey.nodes) do
    local written, source = node.output.tensor, node.origin
    if source and (node.kind == "reduce" or node.kind == "scan") then
      self.reduces[self.unit_of[source]] = true
    elseif source and self.is_concat(source) and node.kind == "map" and not is_judged[written] then
      is_judged[written], self.is_concat_result[written] = true, is_final(node, survey.uses) or nil
    end
    if source and not self.edges[written] then
      local edges = self:count_edges(node, entry, survey)
      self.edges[written], self.is_chunked[written] =
        edges, not written.base and is_chunked(written, survey.uses)
      -- One consumer that reads a tensor in several loops, as a softmax does, is no reason to repeat work.
      self.is_recomputed[written] = self.fuses
        and edges <= settings.recomputation_threshold
        and survey.uses:reader_count(written) <= edges
      if self.fuses and dequantises(node, entry.plans[source]) then
        self.edges[written], self.is_recomputed[written], self.is_dequantised[written] = 1, true, true
      end
    end
  end
  return self
end

---@param sources SourceNode[]
---@param unit FusionUnit?
---@return boolean
function FusionLimits:are_in(sources, unit)
  return list.all(sources, function(source)
    return self.unit_of[source] == unit
  end)
end

---@param subject Tensor
---@return boolean whether only the unit that writes it reads it
function FusionLimits:is_inner(subject)
  return self.edges[subject] == 0
end

---@param node Node
---@return boolean whether it may write into the result of a Concat, if it does
function FusionLimits:allows_destination(node)
  return self.fuses and self.settings.concat or not list.find(node.sources, self.is_concat)
end

---Whether the consumer may take over the work of a map or a reduction.
---@param producer Node
---@param consumer Node
---@return boolean
function FusionLimits:allows(producer, consumer)
  local sources, link = graph.provenance({ producer, consumer }), producer.output.tensor
  -- The steps of a slow-path rule all have the same several sources.
  local is_one_rule = self:is_inner(link) and #sources == math.min(#producer.sources, #consumer.sources)
  if #consumer.sources == 0 or is_one_rule or self:are_in(sources, self.unit_of[sources[1]]) then
    return true
  elseif not self.fuses or #sources > self.settings.max_fusion_size then
    return false
  end
  local reduces = list.find(sources, function(source)
    return self.reduces[self.unit_of[source]]
  end)
  return self:is_inner(link)
    or (self.edges[link] or 1) <= self.settings.recomputation_threshold
      and (self.settings.reduce or not reduces)
      and self:allows_destination(consumer)
end

---Whether a node may run band by band with a reduction.
---@param anchor Node the reduction
---@param members Node[] those that do so already
---@param node Node
---@return boolean
function FusionLimits:allows_band(anchor, members, node)
  local unit = self.unit_of[anchor.origin]
  if self:are_in(node.sources, unit) or node.kind == "matmul" and unit and attends(unit) then
    return true
  end
  return self.fuses
    and self.settings.reduce
    and self:allows_destination(node)
    and #graph.provenance(list.join(members, { node })) <= self.settings.max_fusion_size
end

return FusionLimits
