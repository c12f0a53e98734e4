-- Tells logits from scores that a network has already made into probabilities.
local Builder = require("ir.builder")
local common = require("ops.common")
local constants = require("ir.constants")
local list = require("base.list")
local registry = require("ops.registry")
local source_graph = require("ir.source")

local ending = {}

---False stands for logits. "scaled" is probabilities with a constant factor or offset: an ensemble's mean and
---percentages, but perhaps bounded logits.
---@alias ScoreKind "constant"|"probabilities"|"scaled"

---@param kinds (ScoreKind|false)[]
---@return ScoreKind|false kind of such tensors together
local function mixture(kinds)
  for _, kind in ipairs({ false, "scaled", "probabilities" }) do
    if list.index_of(kinds, kind) then
      return kind
    end
  end
  return "constant"
end

---@param stored SourceTensor?
---@return boolean whether it is a constant without a negative element, such as a matrix that merges classes
local function holds_shares(stored)
  local values = stored and stored.data and common.constant("shares", stored)
  return values
      and constants.values(Builder.new():reduce("min", values, list.range(1, #values.shape)))[1] >= 0
    or false
end

---@param node SourceNode without subgraphs
---@param graph SourceGraph
---@param kinds table<string, ScoreKind|false>
---@param summed table<string, string> what each ReduceSum's output is the sum of
---@return ScoreKind|false
local function kind_of(node, graph, kinds, summed)
  local op, first, second = node.op, node.inputs[1], node.inputs[2]
  local operator = registry.of(node)
  local kind = mixture(list.map(list.slice(node.inputs, op == "Where" and 2 or 1), function(input)
    return input == "" and "constant" or kinds[input] or false
  end))
  if operator.class == "measure" or kind == "constant" and op ~= "Where" then
    return "constant"
  elseif operator.scores == "made" or op == "Div" and first and summed[second] == first then
    return "probabilities"
  elseif op == "Reciprocal" or op == "Div" and kinds[second] ~= "constant" then
    return kind and "probabilities"
  elseif operator.has_products then
    local is_signed = not kind
      or list.find(node.inputs, function(input)
        return kinds[input] == "constant" and not holds_shares(graph.constants[input])
      end)
    return not is_signed and "scaled"
  elseif operator.scores == "kept" then
    return kinds[first] ~= "constant" and kinds[first] or false
  elseif operator.scores == "mixed" then
    return kind and (kinds[second] == "constant" or op ~= "Sub" and kinds[first] == "constant") and "scaled"
      or kind
  end
  return operator.scores == "chosen" and kind ~= "constant" and kind
end

---@param graph SourceGraph
---@param outer table<string, ScoreKind|false>?
---@return table<string, ScoreKind|false> kinds by tensor
function ending.kinds(graph, outer)
  local kinds, summed = setmetatable({}, { __index = outer }), {}
  for name in pairs(graph.constants) do
    kinds[name] = "constant"
  end
  for _, node in ipairs(graph.nodes) do
    local branches = node.op == "If" and source_graph.subgraphs(node) or {}
    local inner = list.map(branches, function(branch)
      return ending.kinds(branch, kinds)
    end)
    for index, output in ipairs(node.outputs) do
      if #branches > 0 then
        kinds[output] = mixture(list.map(branches, function(branch, i)
          return branch.outputs[index] and inner[i][branch.outputs[index].name] or false
        end))
      else
        kinds[output] = not node.attributes.body and kind_of(node, graph, kinds, summed)
      end
      summed[output] = node.op == "ReduceSum" and node.inputs[1] or nil
    end
  end
  return kinds
end

return ending
