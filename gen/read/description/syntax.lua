-- Checks the keys, operators and blocks of a written-out graph, also in the parts that go unused.

local errors = require("base.errors")
local fields = require("options.description.fields")
local json_file = require("base.text.json_file")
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

---@param file UserFile
---@param value JsonValue
---@return table<string, JsonValue>
local function read_constant(file, value)
  local members = fields.of(file, value, '{"value": [1, -1], "dtype": "int64"}', { "value", "dtype" })
  fields.required(file, value, members.value, '"value": 0.5')
  return members
end

---@param file UserFile
---@param value JsonValue
---@return WrittenInput
local function read_input(file, value)
  if value.kind == "string" then
    return { line = value.line, label = value }
  end
  local example = '"x", {"weight": "bias", "shape": [8]} or {"value": 0.5}'
  local members = fields.of(file, value, example, { "weight", "shape", "value", "dtype" })
  if members.value then
    read_constant(file, value)
  else
    fields.required(file, value, members.weight, '"weight": "conv.bias"')
    fields.required(file, value, members.shape, '"shape": [8]')
  end
  return { line = value.line, members = members }
end

---@param file UserFile
---@param value JsonValue
---@param things string
---@param known table<string, any>
---@return any
local function look_up(file, value, things, known)
  local name = fields.text(file, value, '"Relu"')
  if not known[name] then
    local names = list.sorted_keys(known)
    local remedy = things == "block" and "the graph has " .. wording.names(names)
      or (registry.onnx.refused[name] or {}).reason
      or "docs/operators.md lists them"
    local hint = wording.suggestion(name, names)
    file:fail(value.line, "there is no %s %s%s; %s", things, errors.quote(name), hint, remedy)
  end
  return known[name]
end

---@param file UserFile
---@param given JsonValue
---@param specs table<string, AttributeSpec|number|string>
---@return WrittenAttribute[]
local function read_attributes(file, given, specs)
  fields.of(file, given, '{"axis": 1}', list.sorted_keys(specs))
  return list.map(given, function(member)
    local spec = specs[member.key]
    local kind = type(spec) == "table" and spec.type or PLAIN_TYPES[math.type(spec) or "text"]
    if kind == "graph" then
      file:fail(member.line, "a description cannot write out a subgraph; keep this model in an ONNX file")
    end
    return { value = member, type = kind, members = kind == "tensor" and read_constant(file, member) or nil }
  end)
end

---@param file UserFile
---@param value JsonValue
---@param block WrittenBlock
---@param given JsonValue?
local function check_arguments(file, value, block, given)
  local names = list.map(block.parameters, function(parameter)
    return parameter.key
  end)
  local arguments = given and fields.of(file, given, '{"width": 64}', names) or {}
  for _, parameter in ipairs(block.parameters) do
    if parameter.kind == "null" and not arguments[parameter.key] then
      local missing = 'the block %s needs the parameter %s; give it under "with"'
      file:fail(value.line, missing, errors.quote(block.name), errors.quote(parameter.key))
    end
  end
end

---@param file UserFile
---@param value JsonValue
---@param blocks table<string, WrittenBlock>
---@return WrittenNode
local function read_node(file, value, blocks)
  local members = fields.of(file, value, '{"op": "Relu"}', NODE_KEYS)
  local kind = members.block or fields.required(file, value, members.op, '"op": "Relu", or a "block"')
  fields.of(file, value, "{}", members.block and CALL_KEYS or OPERATOR_KEYS)
  local node = { line = value.line, members = members, kind = kind.value, attributes = {} }
  if members.block then
    node.block = look_up(file, kind, "block", blocks)
    check_arguments(file, value, node.block, members.with)
  else
    local specs = look_up(file, kind, "operator", registry.onnx.operators).attributes or {}
    node.attributes = members.attributes and read_attributes(file, members.attributes, specs) or {}
  end
  if members.index then
    fields.text(file, members.index, '"i"')
    fields.required(file, value, members["repeat"], '"repeat": 3')
  end
  if members.outputs then
    json_file.expect(file, members.outputs, "list", '["y"]')
  end
  node.inputs = members.inputs
    and list.map(json_file.expect(file, members.inputs, "list", '["x"]'), function(input)
      return read_input(file, input)
    end)
  return node
end

---@param file UserFile
---@param owner JsonValue
---@param nodes JsonValue?
---@param blocks table<string, WrittenBlock>
---@return WrittenNode[]
local function read_nodes(file, owner, nodes, blocks)
  nodes = fields.required(file, owner, nodes, '"nodes": [{"op": "Relu"}]')
  return list.map(json_file.expect(file, nodes, "list", '[{"op": "Relu"}]'), function(node)
    return read_node(file, node, blocks)
  end)
end

---@param file UserFile
---@param section JsonValue?
---@return table<string, WrittenBlock>
local function read_blocks(file, section)
  local blocks, bodies = {}, {}
  if not section then
    return blocks
  end
  fields.of(file, section, '{"relu": {"nodes": [{"op": "Relu"}]}}')
  for _, value in ipairs(section) do
    local members = fields.of(file, value, '{"nodes": []}', { "parameters", "inputs", "outputs", "nodes" })
    if members.parameters then
      fields.of(file, members.parameters, '{"width": null, "stride": 1}')
    end
    bodies[value] = members.nodes
    blocks[value.key] = {
      name = value.key,
      parameters = members.parameters or {},
      inputs = members.inputs
          and fields.texts(file, json_file.expect(file, members.inputs, "list", '["x"]'), '"x"')
        or { "x" },
      outputs = members.outputs and json_file.expect(file, members.outputs, "list", '["y"]'),
    }
  end
  for _, value in ipairs(section) do -- only now, because a block may use a later one
    blocks[value.key].nodes = read_nodes(file, value, bodies[value], blocks)
  end
  return blocks
end

---@param file UserFile
---@param value JsonValue
---@return WrittenGraph
function syntax.read(file, value)
  local members = fields.of(file, value, '"model.onnx"', { "opset", "inputs", "outputs", "blocks", "nodes" })
  local opset =
    json_file.expect(file, fields.required(file, value, members.opset, '"opset": 20'), "number", "20")
  local version = math.tointeger(opset.value)
  if not version or version < 1 or version > registry.onnx.newest_opset then
    file:fail(
      opset.line,
      "%g is not an opset that ingot knows; use 1 to %d",
      opset.value,
      registry.onnx.newest_opset
    )
  end
  local example = '{"name": "x", "shape": [1, 8]}'
  local inputs = fields.required(file, value, members.inputs, ('"inputs": [%s]'):format(example))
  local outputs = fields.required(file, value, members.outputs, '"outputs": ["y"]')
  return {
    opset = version,
    inputs = list.map(json_file.expect(file, inputs, "list", ("[%s]"):format(example)), function(input)
      local declared = fields.of(file, input, example, { "name", "dtype", "shape" })
      fields.text(file, fields.required(file, input, declared.name, '"name": "x"'), '"x"')
      fields.required(file, input, declared.shape, '"shape": [1, 8]')
      return declared
    end),
    outputs = json_file.expect(file, outputs, "list", '["y"]'),
    nodes = read_nodes(file, value, members.nodes, read_blocks(file, members.blocks)),
  }
end

return syntax
