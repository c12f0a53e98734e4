-- What the operator names in users' files mean. Every ONNX or Ascend IR spelling stands for one kind of node,
-- and a node is of several kinds: a Gemm is a MatMul, a MatMulV2 and a Gemm.
local errors = require("base.errors")
local list = require("base.list")
local operator_names = require("options.aliases.operator_names")
local registry = require("ops.registry")
local wording = require("base.wording")
require("ops.families")

local names = {}

local kind_of_ascend_name = list.merge({}, operator_names.kinds)
for operator, spelling in pairs(operator_names.usual) do
  kind_of_ascend_name[spelling] = operator
end

local spellings = list.join(list.sorted_keys(registry.onnx.operators), list.sorted_keys(kind_of_ascend_name))

---@type table<string, string> by the spelling in lower case
local kind_of = {}
for _, spelling in ipairs(spellings) do
  kind_of[spelling:lower()] = kind_of_ascend_name[spelling] or spelling
end

---@param text string
---@return string? kind nil if no operator has that name
function names.kind(text)
  local whole = text:lower()
  local without_d = whole:gsub("d$", "")
  return kind_of[whole] or kind_of[without_d] or kind_of[without_d:gsub("v[23]$", "")]
end

---@param facts NodeFacts
---@return boolean
local function has_constant_operand(facts)
  return facts.inputs[1].is_constant or facts.inputs[2].is_constant
end

---@type table<string, fun(facts: NodeFacts): string[]> for the operators whose nodes are of several kinds
local kinds_by_operator = {
  Add = function(facts)
    return { "Add", has_constant_operand(facts) and "Adds" or nil }
  end,
  Conv = function(facts)
    local shape, group = facts.inputs[1].shape, facts.node.attributes.group
    if #shape ~= 4 then
      return { "Conv", #shape == 5 and "Conv3D" or nil }
    end
    local is_depthwise = group and group.value > 1 and group.value == shape[2]
    return { "Conv", "Conv2D", is_depthwise and "DepthwiseConv2D" or nil }
  end,
  Gemm = function()
    return { "MatMul", "MatMulV2", "Gemm" }
  end,
  MatMul = function(facts)
    local rank = math.max(#facts.inputs[1].shape, #facts.inputs[2].shape)
    return { "MatMul", rank > 2 and "BatchMatMul" or "MatMulV2" }
  end,
  Mul = function(facts)
    return { "Mul", has_constant_operand(facts) and "Muls" or nil }
  end,
  Pow = function(facts)
    return { "Pow", facts.inputs[2].value == 2 and "Square" or nil }
  end,
}

---@param facts NodeFacts
---@param pattern PatternLabel? that the node is part of
---@return string[] kinds the broadest first; where two disagree, the later one decides
function names.kinds_of(facts, pattern)
  local op = (facts.node.level_type and facts.node.user or facts.node).op
  local kinds = kinds_by_operator[op] and kinds_by_operator[op](facts) or { op }
  kinds[#kinds + 1] = pattern and pattern.kind
  return kinds
end

---@param text string
---@return string question as from wording.suggestion; nothing for a name that is spelt well
function names.suggestion(text)
  if names.kind(text) then
    return ""
  end
  local question = wording.suggestion(text, spellings)
  return question ~= "" and question or wording.suggestion((text:gsub("[Vv][23][Dd]?$", "")), spellings)
end

---@param name OperatorName
function names.report_unmatched(name)
  errors.warning(
    "%s: operator %q matches no node of the model, so it has no effect%s",
    name.place,
    name.text,
    names.suggestion(name.text)
  )
end

return names
