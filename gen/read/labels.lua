-- Turns the text in a classical model into places in one table of labels, so that only numbers are lowered.

local constants = require("ir.constants")
local errors = require("base.errors")
local list = require("base.list")
local registry = require("ops.registry")
require("ops.families")

local labels = {}

local DOMAIN, ONNX_STRING = "ai.onnx.ml", 8

local MOVES = { rearrangement = true, movement = true, gather = true }

---@class LabelTable
---@field texts string[]
---@field places table<string, integer> from 0
local LabelTable = {}
LabelTable.__index = LabelTable

---@param texts (string|integer)[]
---@return SourceAttribute their places
function LabelTable:add(texts)
  local places = list.map(texts, function(label)
    local text = tostring(label)
    if not self.places[text] then
      self.places[text], self.texts[#self.texts + 1] = #self.texts, text
    end
    return self.places[text]
  end)
  return { type = "ints", value = places }
end

---@param node SourceNode
---@param name string
---@param type string
---@return any value of an attribute, which the node loses; nil for an empty list
local function take(node, name, type)
  local given = node.attributes[name]
  if given and (given.type == type or given.type == "tensor" and given.value.texts) then
    node.attributes[name] = nil
    local value = given.type == "tensor" and given.value.texts or given.value
    return (type ~= "strings" or value[1]) and value or nil
  end
end

---@param node SourceNode a LabelEncoder or a CategoryMapper
---@param reads_text boolean
---@return boolean whether it gives text
function LabelTable:encode(node, reads_text)
  local attributes = node.attributes
  local texts = take(node, "classes_strings", "strings") or take(node, "cats_strings", "strings")
  if texts then -- it maps both ways
    local numbers = { type = "ints", value = take(node, "cats_int64s", "ints") or list.range(0, #texts - 1) }
    attributes[reads_text and "keys_strings" or "values_strings"] = { type = "strings", value = texts }
    attributes[reads_text and "values_int64s" or "keys_int64s"], node.op = numbers, "LabelEncoder"
  end
  local keys = reads_text and (take(node, "keys_strings", "strings") or take(node, "keys_tensor", "strings"))
  local values = take(node, "values_strings", "strings") or take(node, "values_tensor", "strings")
  if reads_text and not keys then
    errors.input("node %q takes text, but its keys are numbers; correct the model", node.name)
  end
  attributes.keys_int64s = keys and self:add(keys) or attributes.keys_int64s
  if values then
    local default = take(node, "default_tensor", "strings")
      or { take(node, "default_string", "string") or "_Unused" }
    attributes.values_int64s = self:add(values)
    attributes.default_int64 = { type = "int", value = self:add(default).value[1] }
  end
  return values ~= nil
end

---@param node SourceNode
---@param reads_text boolean
---@return boolean whether its results are text; of a classifier, only the first
function LabelTable:convert(node, reads_text)
  local operator, is_classical = registry.of(node), node.domain == DOMAIN
  local classes = is_classical and take(node, "classlabels_strings", "strings")
  if is_classical and (node.op == "LabelEncoder" or node.op == "CategoryMapper") then
    return self:encode(node, reads_text)
  elseif classes and not reads_text then
    local name = (operator.attributes or {}).classlabels_ints and "classlabels_ints" or "classlabels_int64s"
    node.attributes[name] = self:add(classes)
    return node.op ~= "ZipMap"
  elseif not reads_text or operator.class == "measure" or not registry.find(node) then
    return false
  elseif is_classical and node.op == "OneHotEncoder" then
    node.attributes.cats_int64s = self:add(take(node, "cats_strings", "strings") or {})
    return false
  elseif node.op == "Cast" and (node.attributes.to or {}).value == ONNX_STRING then
    node.op, node.attributes = "Identity", {}
  elseif not MOVES[operator.class] then
    local format = "node %q (%s) computes with text, which ingot only passes on as labels; "
      .. "train the model on classes that are numbers, or end it earlier with --cut_at"
    errors.input(format, node.name, errors.plain(node.op))
  end
  return true
end

---@param graph SourceGraph sorted; changed in place
---@param reads table<SourceNode, Read[]>
function labels.apply(graph, reads)
  if not list.find_by(graph.nodes, "domain", DOMAIN) then
    return
  end
  local known, is_text, columns = setmetatable({ texts = {}, places = {} }, LabelTable), {}, {}
  -- These come first, so that a column's number is its label's.
  for _, node in ipairs(graph.nodes) do
    local given = node.op == "ZipMap"
      and node.outputs[1]
      and list.find({ "strings", "int64s" }, function(kind)
        local attribute = node.attributes["classlabels_" .. kind]
        return attribute and (attribute.type == "strings" or attribute.type == "ints") and attribute.value[1]
      end)
    if given then
      columns[node.outputs[1]] = node.attributes["classlabels_" .. given].value
      known:add(columns[node.outputs[1]])
    end
  end
  for _, name in ipairs(list.sorted_keys(graph.constants)) do
    local texts, shape = graph.constants[name].texts, graph.constants[name].shape
    if texts then
      local data = constants.from_values(name, "int64", shape, known:add(texts).value).tensor.data
      graph.constants[name], is_text[name] = { dtype = "int64", shape = shape, data = data }, true
    end
  end
  for _, node in ipairs(graph.nodes) do
    local reads_text = list.find(reads[node], function(read)
      return is_text[read.tensor]
    end) ~= nil
    local gives_text = known:convert(node, reads_text)
    for place, name in ipairs(node.outputs) do
      is_text[name] = gives_text and name ~= "" and (reads_text or place == 1)
      columns[name] = columns[name] or node.op == "Identity" and columns[node.inputs[1]] or nil
    end
  end
  for _, output in ipairs(graph.outputs) do
    if is_text[output.name] or columns[output.name] then
      output.labels = { texts = known.texts, columns = columns[output.name] }
      output.dtype = is_text[output.name] and "int64" or "float32"
    end
  end
end

return labels
