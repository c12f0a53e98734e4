-- Turns an ONNX model's graph into a source graph, with unique node names and its functions inlined and its
-- fused nodes taken apart. The nodes are still in the file's order.

local errors = require("base.errors")
local fused = require("ops.fused")
local growth = require("read.onnx.growth")
local list = require("base.list")
local names = require("read.names")
local scopes = require("read.onnx.scopes")
local values = require("read.onnx.values")
require("ops.families")

local graph = {}

local NONE = {}

---@class GraphReader
---@field tensors TensorReader
---@field functions table<string, table> Functions of onnx.proto, by `function_key`
---@field node_names NamePool
---@field tensor_names NamePool
---@field converted table<table, SourceAttribute|SourceTensor> by message, so that calls share weights
---@field calls table<string, string[]> the outputs of each inlined call or fused node
---@field is_optimised boolean? it has met a fused node
---@field nodes integer so far
---@field connections integer so far
local GraphReader = {}
GraphReader.__index = GraphReader

---@param domain string?
---@param name string?
---@param overload string?
---@return string
local function function_key(domain, name, overload)
  return string.pack("s4s4s4", scopes.domain(domain), name or "", overload or "")
end

---Calls `visit` with every tensor name that a graph or a function's body defines.
---@param body table
---@param visit fun(name: string)
local function each_definition(body, visit)
  for _, declared in ipairs({ body.inputs or NONE, body.initializers or NONE }) do
    for _, value in ipairs(declared) do
      visit(type(value) == "string" and value or value.name or "")
    end
  end
  for _, sparse in ipairs(body.sparse_initializers or NONE) do
    visit((sparse.values or NONE).name or "")
  end
  for _, node in ipairs(body.nodes or NONE) do
    for _, output in ipairs(node.outputs or NONE) do
      visit(output)
    end
  end
end

---@param message table a Graph of onnx.proto
function GraphReader:reserve_names(message)
  each_definition(message, function(name)
    self.tensor_names:reserve(name)
  end)
  for _, node in ipairs(message.nodes or NONE) do
    self.node_names:reserve(node.name)
    for _, attribute in ipairs(node.attributes or NONE) do
      if attribute.graph then
        self:reserve_names(attribute.graph)
      end
    end
  end
end

---Gives the tensors that a function's body defines, and that have no name outside it, new names.
---@param body table
---@param scope Scope
function GraphReader:name_locals(body, scope)
  each_definition(body, function(name)
    if name ~= "" and not scope.tensors[name] then
      scope.tensors[name] = self.tensor_names:invent({ scope.place .. name })
    end
  end)
end

---@param message table a Node of onnx.proto
---@return table? definition the Function that it calls
function GraphReader:callee(message)
  return self.functions[function_key(message.domain, message.op, message.overload)]
end

---@param message table a Node of onnx.proto
---@param scope Scope
---@return string
function GraphReader:name_node(message, scope)
  local own = message.name or ""
  if not scope.call and self.node_names:claim(own) then
    return own
  end
  local op, output = message.op or "", ""
  for _, name in ipairs(message.outputs or NONE) do
    output = output == "" and name or output
  end
  local prefix = scope.call and scope.call .. "/" or ""
  local plain = own ~= "" and own or output ~= "" and output or op
  local qualified = (own ~= "" and own or op) .. "_" .. output
  return self.node_names:invent({ prefix .. plain, prefix .. qualified, scope.place .. qualified })
end

---@param tensor_names string[]?
---@param scope Scope
---@return string[]
local function resolve_all(tensor_names, scope)
  local resolved = {}
  for i, name in ipairs(tensor_names or NONE) do
    resolved[i] = scopes.resolve(scope, name)
  end
  return resolved
end

---@param bound BoundAttribute
---@param name string
---@param node SourceNode
---@param scope Scope the node's
---@return SourceAttribute
function GraphReader:read_attribute(bound, name, node, scope)
  local message = bound.message
  if message.graph then
    local inner = scopes.of_subgraph(bound.scope, scope, node.name, name)
    return { type = "graph", value = (self:read_graph(message.graph, inner)) }
  end
  if not self.converted[message] then
    local place = ("node %s: attribute %s"):format(errors.quote(node.name), errors.quote(name))
    self.converted[message] = errors.within(place, values.attribute, message, self.tensors)
  end
  return self.converted[message] --[[@as SourceAttribute]]
end

---@param call SourceNode
---@param attributes table[] the call's, as Attributes of onnx.proto
---@param definition table a Function of onnx.proto
---@param caller Scope
---@param nodes SourceNode[] takes the function's body
function GraphReader:inline(call, attributes, definition, caller, nodes)
  local inputs, outputs = definition.inputs or NONE, definition.outputs or NONE
  growth.count(self, 0, inputs, outputs, definition.defaults)
  if #call.inputs > #inputs or #call.outputs > #outputs then
    local mismatch = "node %s has more inputs or outputs than its function %s; export the model again"
    errors.input(mismatch, errors.quote(call.name), errors.quote(call.op))
  end
  local scope = scopes.of_call(caller, call.name, definition)
  for _, default in ipairs(definition.defaults or NONE) do
    scope.arguments[default.name or ""] = { message = default, scope = scope }
  end
  for _, attribute in ipairs(attributes) do
    local name = attribute.name or ""
    scope.arguments[name] = scopes.bind(caller, attribute) or scope.arguments[name]
  end
  for i, formal in ipairs(inputs) do
    scope.tensors[formal] = call.inputs[i] or ""
  end
  for i, actual in ipairs(call.outputs) do
    local formal = outputs[i]
    if actual ~= "" and scope.tensors[formal] then
      -- The function returns one of its inputs, or one tensor twice.
      nodes[#nodes + 1] = {
        name = self.node_names:invent({ scope.place .. actual }),
        op = "Identity",
        domain = "",
        opset = scope.opsets[""] or 1,
        inputs = { scope.tensors[formal] },
        outputs = { actual },
        attributes = {},
      }
    elseif actual ~= "" then
      scope.tensors[formal] = actual
    end
  end
  self:name_locals(definition, scope)
  self.calls[call.name] = call.outputs
  for _, message in ipairs(definition.nodes or NONE) do
    self:read_node(message, scope, nodes)
  end
end

---@param message table a Node of onnx.proto
---@param scope Scope
---@param nodes SourceNode[] takes the node, or the nodes of the function that it calls
function GraphReader:read_node(message, scope, nodes)
  growth.count(self, 1, message.inputs, message.outputs, message.attributes)
  local domain = scopes.domain(message.domain)
  ---@type SourceNode
  local node = {
    name = self:name_node(message, scope),
    op = message.op or "",
    domain = domain,
    -- An operator of a domain that the model forgot to import is listed later, with all unsupported ones.
    opset = scope.opsets[domain] or 1,
    inputs = resolve_all(message.inputs, scope),
    outputs = resolve_all(message.outputs, scope),
    attributes = {},
  }
  local definition = self:callee(message)
  if definition then
    return self:inline(node, message.attributes or NONE, definition, scope, nodes)
  elseif node.op == "" then
    errors.input("node %s names no operator; export the model again", errors.quote(node.name))
  elseif domain == "" and not scope.opsets[""] then
    errors.input("the file is truncated or damaged: it has no version of ONNX's operators; export it again")
  end
  for _, attribute in ipairs(message.attributes or NONE) do
    local name, bound = attribute.name or "", scopes.bind(scope, attribute)
    if node.attributes[name] then
      local twice = "node %s has the attribute %s twice; export the model again"
      errors.input(twice, errors.quote(node.name), errors.quote(name))
    end
    node.attributes[name] = bound and self:read_attribute(bound, name, node, scope)
  end
  local parts = fused.split(node, self.tensor_names, self.node_names)
  if parts then
    growth.count(self, #parts - 1)
    self.calls[node.name], self.is_optimised = node.outputs, true
  end
  list.extend(nodes, parts or { node })
end

---@param message table a Graph of onnx.proto
---@param scope Scope
---@return table<string, SourceTensor>
function GraphReader:read_constants(message, scope)
  local constants = {}
  local function add(own_name, read, tensor)
    local name = scopes.resolve(scope, own_name or "")
    if constants[name] then
      errors.input("the tensor %q is defined twice, by two initializers; export the model again", name)
    end
    self.converted[tensor] = self.converted[tensor]
      or errors.within("initializer " .. errors.quote(name), read, self.tensors, tensor)
    constants[name] = self.converted[tensor]
  end
  for _, tensor in ipairs(message.initializers or NONE) do
    add(tensor.name, self.tensors.dense, tensor)
  end
  for _, tensor in ipairs(message.sparse_initializers or NONE) do
    add((tensor.values or NONE).name, self.tensors.sparse, tensor)
  end
  return constants
end

---@param message table a Graph of onnx.proto
---@param scope Scope
---@return SourceGraph
---@return SourceValue[] defaulted the inputs that an initializer makes constant
function GraphReader:read_graph(message, scope)
  growth.count(self, 0, message.inputs, message.outputs, message.initializers, message.sparse_initializers)
  if scope.call then
    self:name_locals(message, scope)
  end
  local result = { nodes = {}, inputs = {}, outputs = {}, constants = self:read_constants(message, scope) }
  local defaulted = {}
  for _, input in ipairs(message.inputs or NONE) do
    local name = scopes.resolve(scope, input.name or "")
    table.insert(result.constants[name] and defaulted or result.inputs, values.declaration(name, input.type))
  end
  for i, output in ipairs(message.outputs or NONE) do
    result.outputs[i] = values.declaration(scopes.resolve(scope, output.name or ""), output.type)
  end
  for _, node in ipairs(message.nodes or NONE) do
    self:read_node(node, scope, result.nodes)
  end
  return result, defaulted
end

---@param model table a Model of onnx.proto
---@param tensors TensorReader
---@return SourceGraph
---@return SourceValue[] defaulted the inputs that an initializer makes constant
---@return table<string, string[]> calls the outputs of each function call, which is a node no longer
---@return boolean? is_optimised
function graph.read(model, tensors)
  local reader = setmetatable({
    tensors = tensors,
    functions = {},
    node_names = names.pool(),
    tensor_names = names.pool(),
    converted = {},
    calls = {},
    nodes = 0,
    connections = 0,
  }, GraphReader)
  for _, definition in ipairs(model.functions or NONE) do
    local key = function_key(definition.domain, definition.name, definition.overload)
    if reader.functions[key] then
      errors.input("the function %q is defined twice; export the model again", definition.name or "")
    end
    reader.functions[key] = definition
  end
  if model.functions then
    growth.foresee(model.graph, function(message)
      return reader:callee(message)
    end)
  end
  reader:reserve_names(model.graph)
  local source, defaulted = reader:read_graph(model.graph, scopes.of_model(model))
  return source, defaulted, reader.calls, reader.is_optimised
end

return graph
