-- Checks the keys, operators and blocks of a written-out graph, also in the parts that go unused.

local list = require("base.list")
local registry = require("ops.registry")
local wording = require("base.wording")
require("ops.families")

local syntax = {}

---@class WrittenInput a tensor's name, a weight or a constant
---@field line integer
---@field label JsonValue?
---@field members table<string, JsonValue>?

---@class WrittenAttribute
---@field value JsonValue
---@field type string as in SourceAttribute
---@field members table<string, JsonValue>? of a tensor

---@class WrittenNode
---@field line integer
---@field members table<string, JsonValue>
---@field kind string the name of its operator or block
---@field block WrittenBlock?
---@field inputs WrittenInput[]?
---@field attributes WrittenAttribute[]

---@class WrittenBlock
---@field name string
---@field parameters JsonValue[] with null for one that has no default
---@field inputs string[]
---@field outputs JsonValue?
---@field nodes WrittenNode[]

---@class WrittenGraph
---@field opset integer
---@field inputs table<string, JsonValue>[]
---@field outputs JsonValue
---@field nodes WrittenNode[]

-- Of an attribute that its operator declares by a default alone.
local PLAIN_TYPES = { integer = "int", float = "float", text = "string" }

local SHARED_KEYS = { "name", "inputs", "outputs", "if", "repeat", "index" }
local NODE_KEYS = list.join({ "op", "attributes", "block", "with" }, SHARED_KEYS)
local OPERATOR_KEYS = list.join({ "op", "attributes" }, SHARED_KEYS)
local CALL_KEYS = list.join({ "block", "with" }, SHARED_KEYS)

---@param value JsonValue
---@return table<string, JsonValue>
local function read_constant(value)
  local members = value:members('{"value": [1, -1], "dtype": "int64"}', { "value", "dtype" })
  value:required(members.value, '"value": 0.5')
  return members
end

---@param value JsonValue
---@return WrittenInput
local function read_input(value)
  if value.kind == "string" then
    return { line = value.line, label = value }
  end
  local example = '"x", {"weight": "bias", "shape": [8]} or {"value": 0.5}'
  local members = value:members(example, { "weight", "shape", "value", "dtype" })
  if members.value then
    read_constant(value)
  else
    value:required(members.weight, '"weight": "conv.bias"')
    value:required(members.shape, '"shape": [8]')
  end
  return { line = value.line, members = members }
end

---@param value JsonValue
---@param things string
---@param known table<string, any>
---@return any
local function look_up(value, things, known)
  local name = value:text('"Relu"')
  if not known[name] then
    local names = list.sorted_keys(known)
    local remedy = things == "block" and "the graph has " .. wording.names(names)
      or (registry.onnx.refused[name] or {}).reason
      or "docs/operators.md lists them"
    local hint = wording.suggestion(name, names)
    value:fail("there is no %s %q%s; %s", things, name, hint, remedy)
  end
  return known[name]
end

---@param given JsonValue
---@param specs table<string, AttributeSpec|number|string>
---@return WrittenAttribute[]
local function read_attributes(given, specs)
  given:members('{"axis": 1}', list.sorted_keys(specs))
  return list.map(given, function(member)
    local spec = specs[member.key]
    local kind = type(spec) == "table" and spec.type or PLAIN_TYPES[math.type(spec) or "text"]
    if kind == "graph" then
      member:fail("a description cannot write out a subgraph; keep this model in an ONNX file")
    end
    return { value = member, type = kind, members = kind == "tensor" and read_constant(member) or nil }
  end)
end

---@param value JsonValue
---@param block WrittenBlock
---@param given JsonValue?
local function check_arguments(value, block, given)
  local names = list.field(block.parameters, "key")
  local arguments = given and given:members('{"width": 64}', names) or {}
  for _, parameter in ipairs(block.parameters) do
    if parameter.kind == "null" and not arguments[parameter.key] then
      value:fail('the block %q needs the parameter %q; give it under "with"', block.name, parameter.key)
    end
  end
end

---@param value JsonValue
---@param blocks table<string, WrittenBlock>
---@return WrittenNode
local function read_node(value, blocks)
  local members = value:members('{"op": "Relu"}', NODE_KEYS)
  local kind = members.block or value:required(members.op, '"op": "Relu", or a "block"')
  value:members("{}", members.block and CALL_KEYS or OPERATOR_KEYS)
  local node = { line = value.line, members = members, kind = kind.value, attributes = {} }
  if members.block then
    node.block = look_up(kind, "block", blocks)
    check_arguments(value, node.block, members.with)
  else
    local specs = look_up(kind, "operator", registry.onnx.operators).attributes or {}
    node.attributes = members.attributes and read_attributes(members.attributes, specs) or {}
  end
  if members.index then
    members.index:text('"i"')
    value:required(members["repeat"], '"repeat": 3')
  end
  if members.outputs then
    members.outputs:expect("list", '["y"]')
  end
  node.inputs = members.inputs and list.map(members.inputs:expect("list", '["x"]'), read_input)
  return node
end

---@param owner JsonValue
---@param nodes JsonValue?
---@param blocks table<string, WrittenBlock>
---@return WrittenNode[]
local function read_nodes(owner, nodes, blocks)
  nodes = owner:required(nodes, '"nodes": [{"op": "Relu"}]')
  return list.map(nodes:expect("list", '[{"op": "Relu"}]'), function(node)
    return read_node(node, blocks)
  end)
end

---@param section JsonValue?
---@return table<string, WrittenBlock>
local function read_blocks(section)
  local blocks, bodies = {}, {}
  if not section then
    return blocks
  end
  section:members('{"relu": {"nodes": [{"op": "Relu"}]}}')
  for _, value in ipairs(section) do
    local members = value:members('{"nodes": []}', { "parameters", "inputs", "outputs", "nodes" })
    if members.parameters then
      members.parameters:members('{"width": null, "stride": 1}')
    end
    bodies[value] = members.nodes
    blocks[value.key] = {
      name = value.key,
      parameters = members.parameters or {},
      inputs = members.inputs and members.inputs:expect("list", '["x"]'):texts('"x"') or { "x" },
      outputs = members.outputs and members.outputs:expect("list", '["y"]'),
    }
  end
  for _, value in ipairs(section) do -- only now, because a block may use a later one
    blocks[value.key].nodes = read_nodes(value, bodies[value], blocks)
  end
  return blocks
end

---@param value JsonValue
---@return WrittenGraph
function syntax.read(value)
  local members = value:members('"model.onnx"', { "opset", "inputs", "outputs", "blocks", "nodes" })
  local opset = value:required(members.opset, '"opset": 20'):expect("number", "20")
  local version = math.tointeger(opset.value)
  if not version or version < 1 or version > registry.onnx.newest_opset then
    opset:fail("%g is not an opset that ingot knows; use 1 to %d", opset.value, registry.onnx.newest_opset)
  end
  local example = '{"name": "x", "shape": [1, 8]}'
  local inputs = value:required(members.inputs, ('"inputs": [%s]'):format(example))
  local outputs = value:required(members.outputs, '"outputs": ["y"]')
  return {
    opset = version,
    inputs = list.map(inputs:expect("list", ("[%s]"):format(example)), function(input)
      local declared = input:members(example, { "name", "dtype", "shape" })
      input:required(declared.name, '"name": "x"'):text('"x"')
      input:required(declared.shape, '"shape": [1, 8]')
      return declared
    end),
    outputs = outputs:expect("list", '["y"]'),
    nodes = read_nodes(value, members.nodes, read_blocks(members.blocks)),
  }
end

return syntax
