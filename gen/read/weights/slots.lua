-- Finds the places in an ONNX model that hold a tensor: initializers, Constant nodes, and the Identity nodes
-- that an exporter writes in place of an initializer that equals another.

local constants = require("ir.constants")
local list = require("base.list")
local registry = require("ops.registry")
local source_graph = require("ir.source")

local slots = {}

---@class Slot
---@field name string
---@field exported SourceTensor what the model holds
---@field put fun(tensor: SourceTensor)
---@field source Slot? that an Identity reads
---@field uses integer how many inputs of nodes read its values
---@field is_initializer boolean? of the main graph
---@field is_scale boolean? of a Resize
---@field is_output boolean? of its graph

---@param node SourceNode a Constant
---@return SourceTensor?
local function value_of(node)
  local name, attribute = next(node.attributes)
  if not attribute or next(node.attributes, name) then
    return nil -- lowering refuses it
  end
  local kind, plural = attribute.type:match("^(%a-)(s?)$")
  local dtype = ({ float = "float32", int = "int64" })[kind]
  if not dtype then
    return kind == "tensor" and attribute.value or nil
  end
  local values = plural == "s" and attribute.value or { attribute.value }
  local shape = { plural == "s" and #values or nil }
  return { dtype = dtype, shape = shape, data = constants.from_values("", dtype, shape, values).tensor.data }
end

---@param graph SourceGraph sorted
---@param outer table<string, Slot|false>?
---@param found Slot[]
local function collect(graph, outer, found)
  local visible = setmetatable({}, { __index = outer })
  local function add(slot)
    slot.uses = 0
    visible[slot.name] = slot.exported and slot.exported.data and slot or false
    found[#found + 1] = visible[slot.name] or nil
  end
  for _, input in ipairs(graph.inputs) do
    visible[input.name] = false
  end
  for _, name in ipairs(list.sorted_keys(graph.constants)) do
    local function put(tensor)
      graph.constants[name] = tensor
    end
    add({ name = name, exported = graph.constants[name], put = put, is_initializer = not outer })
  end
  for _, node in ipairs(graph.nodes) do
    local op, class = node.domain == "" and node.op, registry.of(node).class
    for index, input in ipairs(node.inputs) do
      local slot = class ~= "measure" and visible[input]
      if slot then
        slot.uses = slot.uses + 1
        slot.is_scale = slot.is_scale or index > 1 and class == "resizing"
      end
    end
    for _, subgraph in ipairs(source_graph.subgraphs(node)) do
      collect(subgraph, visible, found)
    end
    local function put(tensor)
      node.op, node.inputs, node.attributes = "Constant", {}, { value = { type = "tensor", value = tensor } }
    end
    local source = op == "Identity" and visible[node.inputs[1]] or nil
    for _, output in ipairs(list.without(node.outputs, { "" })) do
      local exported = source and source.exported or op == "Constant" and value_of(node)
      add({ name = output, exported = exported, put = put, source = source })
    end
  end
  for _, output in ipairs(graph.outputs) do
    if visible[output.name] then
      visible[output.name].is_output = true
    end
  end
end

---@param graph SourceGraph sorted
---@return Slot[] each after its source
function slots.of(graph)
  local found = {}
  collect(graph, nil, found)
  return found
end

return slots
