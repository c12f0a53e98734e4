-- Notes what the fusion settings allow, while the core nodes still tell the model's nodes apart.
local Enhancement = require("optimise.fusion.enhancement")
local FusionLimits = require("optimise.fusion.limits")
local Uses = require("optimise.uses")
local graph = require("ir.graph")
local list = require("base.list")
local patterns = require("source.precision.patterns")

---The source graph as the core sees it.
---@class FusionSurvey
---@field nodes Node[] those with an output, blocks included
---@field uses Uses
---@field labels table<NodeFacts, PatternLabel>
---@field is_lowered table<SourceNode, any> it has core nodes, which a Reshape or a Slice seldom has
---@field makers table<ValueFacts, SourceNode> the node that fills the tensor of which a value is a view
---@field slots table<SourceNode, table<SourceNode, integer>> filled as they are needed

---@param entry Entry
return function(entry)
  local facts_list = list.field(list.pick(entry.plans, entry.source_nodes), "facts")
  ---@type FusionSurvey
  local survey = {
    nodes = list.filter(graph.flatten(entry.nodes), function(node)
      return node.output
    end),
    uses = Uses.of(entry),
    labels = patterns.label(facts_list, patterns.ALL),
    is_lowered = {},
    makers = {},
    slots = {},
  }
  for _, node in ipairs(survey.nodes) do
    list.merge(survey.is_lowered, list.inverse(node.sources))
  end
  for index, source in ipairs(entry.source_nodes) do
    local facts = facts_list[index]
    for _, value in pairs(facts.outputs) do
      survey.makers[value] = survey.is_lowered[source] and source or survey.makers[facts.inputs[1]]
    end
  end
  entry.fusion = FusionLimits.new(entry, survey)
  entry.enhancement = Enhancement.new(entry, survey)
end
