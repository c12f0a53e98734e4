-- Writes out a graph's blocks and repetitions as a source graph, whose weights have no data yet.

local Scope = require("read.description.scope")
local errors = require("base.errors")
local expression = require("read.description.expression")
local limits = require("base.limits")
local list = require("base.list")
local literals = require("read.description.literals")
local tensors = require("read.onnx.tensors")
local wires = require("read.description.wires")
local wording = require("base.wording")

---@class WantedWeight
---@field name string
---@field tensor SourceTensor
---@field line integer? in a description

---@class Expander
---@field graph SourceGraph with wires in place of its nodes' tensor names, until the end
---@field opset integer
---@field weights WantedWeight[]
---@field calls table<string, Wire[]> the outputs of each use of a block
---@field lines table<string, integer> of the nodes, by name
---@field active string[] the blocks that are being written out
---@field exposed {label: string, wire: Wire}[] the "outputs" of the graph's own nodes
---@field turns integer
---@field turns_inside table<table|false, number> the fewest of each block
local Expander = {}
Expander.__index = Expander

---@param scope BlockScope
---@param line integer
---@param members table<string, JsonValue>
---@return Wire
function Expander:weight(scope, line, members)
  local written = scope:text(members.weight)
  local name = written:match("^/(.*)") or scope:qualify(written)
  local tensor =
    { dtype = literals.dtype(scope, members.dtype), shape = scope:read(members.shape, literals.shape) }
  scope:at(line, tensors.checked_bytes, tensor.dtype, tensor.shape)
  local earlier = self.graph.constants[name]
  if name == "" then
    scope:fail(line, "the weight's name is empty; give the one that it has in the file")
  elseif not earlier then
    self.graph.constants[name] = tensor
    table.insert(self.weights, { name = name, tensor = tensor, line = line })
  elseif earlier.data or earlier.dtype ~= tensor.dtype or not list.equal(earlier.shape, tensor.shape) then
    local differs = "the weight %s is %s %s elsewhere; give it one type and shape, or another name"
    scope:fail(line, differs, errors.quote(name), earlier.dtype, wording.shape(earlier.shape))
  end
  return { name = name, is_settled = true }
end

---@param node WrittenNode
---@param scope BlockScope
---@param name string the node's whole name
---@param previous Wire?
---@return Wire[]
function Expander:inputs(node, scope, name, previous)
  if not node.inputs then
    return { previous }
  end
  return list.map(node.inputs, function(input, index)
    if input.label then
      return wires.mention(scope, input.label, previous)
    elseif input.members.weight then
      return self:weight(scope, input.line, input.members)
    end
    local constant = ("%s:input%d"):format(name, index - 1)
    while self.graph.constants[constant] do -- a block and its node may share a name
      constant = constant .. "_"
    end
    self.graph.constants[constant] = literals.constant(scope, input.members)
    return { name = constant, is_settled = true }
  end)
end

---@param node WrittenNode
---@param scope BlockScope
---@param name string
---@param inputs Wire[]
---@param labels string[] of its outputs
---@return Wire[] outputs
function Expander:operator(node, scope, name, inputs, labels)
  if name == "" then
    scope:fail(node.line, "only a node inside a named block can take its block's name; give it a name")
  elseif self.lines[name] then
    local twice = 'the node on line %d is called %s too; give one another "name"'
    scope:fail(node.line, twice, self.lines[name], errors.quote(name))
  end
  local attributes = {}
  for _, attribute in ipairs(node.attributes) do
    attributes[attribute.value.key] = {
      type = attribute.type,
      value = attribute.members and literals.constant(scope, attribute.members)
        or scope:read(attribute.value, literals.attributes[attribute.type]),
    }
  end
  local outputs = list.map(labels, function(label)
    return { name = label == "" and node.members.outputs and "" or scope:qualify(label) }
  end)
  self.lines[name] = node.line
  table.insert(self.graph.nodes, {
    name = name,
    op = node.kind,
    domain = "",
    opset = self.opset,
    inputs = inputs,
    outputs = outputs,
    attributes = attributes,
    line = node.line,
  })
  return outputs
end

---@param node WrittenNode
---@param caller BlockScope
---@param name string
---@return BlockScope
local function enter(node, caller, name)
  local scope = caller:enter(name, {})
  for _, argument in ipairs(node.members.with or {}) do
    scope.parameters[argument.key] = caller:read(argument)
  end
  for _, parameter in ipairs(node.block.parameters) do
    if scope.parameters[parameter.key] == nil then
      scope.parameters[parameter.key] = scope:read(parameter)
    end
  end
  return scope
end

---@param node WrittenNode
---@param caller BlockScope
---@param name string
---@param inputs Wire[]
---@return Wire[] outputs
function Expander:call(node, caller, name, inputs)
  local block = assert(node.block)
  if list.index_of(self.active, block.name) then
    local chain = wording.names(list.slice(self.active, list.index_of(self.active, block.name)))
    caller:fail(node.line, 'the block %q uses itself, through %s; use "repeat" instead', block.name, chain)
  elseif #self.active >= limits.nesting then
    caller:fail(node.line, "blocks are nested deeper than the limit of %d; flatten some", limits.nesting)
  elseif #inputs ~= #block.inputs and (node.inputs or #block.inputs > 0) then
    local wrong = 'the block %s takes the inputs %s, but gets %d; correct "inputs"'
    caller:fail(node.line, wrong, errors.quote(block.name), wording.names(block.inputs), #inputs)
  end
  local scope = enter(node, caller, name)
  for i, label in ipairs(block.inputs) do
    wires.bind(scope, node.line, label, inputs[i])
  end
  table.insert(self.active, block.name)
  local last = self:nodes(block.nodes, scope, block.inputs[1] and inputs[1])
  table.remove(self.active)
  self.calls[name] = block.outputs
      and list.map(block.outputs, function(output)
        return wires.mention(scope, output, last)
      end)
    or { last }
  return self.calls[name]
end

---@param node WrittenNode
---@param scope BlockScope
---@param previous Wire?
---@return Wire? first of its outputs
function Expander:node(node, scope, previous)
  local members = node.members
  local own_name = members.name and scope:text(members.name) or node.kind
  local name = scope:qualify(own_name)
  local labels = list.map(members.outputs or {}, function(output)
    return scope:text(output)
  end)
  labels = members.outputs and labels or { own_name }
  local inputs = self:inputs(node, scope, name, previous)
  local outputs = node.block and self:call(node, scope, name, inputs)
    or self:operator(node, scope, name, inputs, labels)
  if #labels > #outputs then
    local few = 'the block %s has %s; correct "outputs"'
    scope:fail(node.line, few, errors.quote(node.kind), wording.count(#outputs, "output"))
  end
  for i, label in ipairs(labels) do
    wires.bind(scope, node.line, label, outputs[i])
    if members.outputs and #self.active == 0 and label ~= "" then
      table.insert(self.exposed, { label = label, wire = outputs[i] })
    end
  end
  return outputs[1]
end

---@param value BlockValue
---@return boolean
local function truth(value)
  return expression.expect(value, "boolean")
end

---Blocks that use each other can make a small file into a graph of any size. This sees most of that coming.
---@param node WrittenNode
---@param depth integer
---@return number turns the fewest that one turn of the node takes, with those inside its block
function Expander:least_turns(node, depth)
  local block = not node.members["if"] and node.block
  if block and not self.turns_inside[block] and depth < limits.nesting then
    self.turns_inside[block] = 0 -- if it uses itself, `call` says so
    local total = 0.0
    for _, inner in ipairs(block.nodes) do
      local count = inner.members["repeat"] or { kind = "number", value = 1 }
      if count.kind == "number" and count.value >= 1 then
        total = total + count.value * self:least_turns(inner, depth + 1)
      end
    end
    self.turns_inside[block] = total
  end
  return 1.0 + (self.turns_inside[block] or 0)
end

---@param nodes WrittenNode[]
---@param scope BlockScope
---@param previous Wire?
---@return Wire? last
function Expander:nodes(nodes, scope, previous)
  for _, node in ipairs(nodes) do
    local members = node.members
    local count = members["repeat"] and scope:read(members["repeat"], literals.size) or 1
    if count * self:least_turns(node, #self.active) > limits.written_nodes - self.turns then
      local large = "written out, the graph is over the limit of %d nodes and blocks; repeat less"
      scope:fail(node.line, large, limits.written_nodes)
    end
    self.turns = self.turns + count
    for turn = 0, count - 1 do
      local own = members["repeat"] and scope:with(members.index and members.index.value or "i", turn + 0.0)
        or scope
      own:at(node.line, own.spend, own, 1)
      if not members["if"] or own:read(members["if"], truth) then
        previous = self:node(node, own, previous)
      end
    end
  end
  return previous
end

---Gives a tensor the name that the graph itself has for it, in place of its path through blocks.
---@param wire Wire
---@param label string
---@return Wire tensor
local function expose(wire, label)
  local tensor = wires.follow(wire)
  if not tensor.is_settled then
    tensor.name, tensor.is_settled = label, true
  end
  return tensor
end

---@param file UserFile
---@param written WrittenGraph
---@return SourceGraph graph with its nodes in the file's order
---@return WantedWeight[] weights
---@return table<string, string[]> calls the outputs of each use of a block
return function(file, written)
  local graph, scope = { nodes = {}, inputs = {}, outputs = {}, constants = {} }, Scope.of_graph(file)
  local expander = setmetatable({
    graph = graph,
    opset = written.opset,
    weights = {},
    calls = {},
    lines = {},
    active = {},
    exposed = {},
    turns = 0,
    turns_inside = {},
  }, Expander)
  for i, input in ipairs(written.inputs) do
    local name, declared = input.name.value, scope:read(input.shape, literals.open_shape)
    graph.inputs[i] = list.merge(declared, { name = name, dtype = literals.dtype(scope, input.dtype) })
    wires.bind(scope, input.name.line, name, { name = name, is_settled = true })
  end
  local last = expander:nodes(written.nodes, scope, graph.inputs[1] and scope.labels[graph.inputs[1].name])
  for i, output in ipairs(written.outputs) do
    local wire = wires.mention(scope, output, last)
    graph.outputs[i] = { name = (wire.label and expose(wire, wire.label) or wires.follow(wire)).name }
    if graph.outputs[i].name == "" then
      scope:fail(output.line, "this output is no tensor; name a node")
    end
  end
  for _, exposed in ipairs(expander.exposed) do
    expose(exposed.wire, exposed.label)
  end
  for _, node in ipairs(graph.nodes) do
    node.inputs, node.outputs = wires.names(node.inputs), wires.names(node.outputs)
  end
  local calls = {}
  for _, name in ipairs(list.sorted_keys(expander.calls)) do
    calls[name] = wires.names(expander.calls[name])
  end
  return graph, expander.weights, calls
end
