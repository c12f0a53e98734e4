-- Turns a TFLite model's subgraphs into a source graph. WHILE and IF become ONNX's Loop and If.
local Variables = require("read.tflite.variables")
local errors = require("base.errors")
local limits = require("base.limits")
local list = require("base.list")
local names = require("read.names")
local nodes = require("read.tflite.nodes")
local operators = require("ops.tflite.operators")
local registry = require("ops.registry")
local rewrite_row_updates = require("read.tflite.row_updates")
local schema = require("read.tflite.schema")
local tensors = require("read.tflite.tensors")

---@class TfliteReader
---@field kinds { op: string, domain: string }[]
---@field buffers FlatTable[]
---@field subgraphs FlatTable[]
---@field tensor_names NamePool
---@field node_names NamePool
---@field variables Variables
---@field depth integer of the subgraph at hand
---@field count integer of the nodes so far
local Reader = {}
Reader.__index = Reader

local CALL_ONCE = operators.parse_options("103 first:int")
local IF = operators.parse_options("92 then_branch:int else_branch:int")
local WHILE = operators.parse_options("93 condition:int body:int")

---@return SourceGraph
local function empty_graph()
  return { nodes = {}, inputs = {}, outputs = {}, constants = {} }
end

---Takes a node with the arguments of `Variables:add`.
---@alias NodeTaker fun(variables: Variables, node: SourceNode, stored: FlatTable, ...: table)

---Adds a subgraph's nodes and constants to a graph.
---@param number integer
---@param graph SourceGraph
---@param arguments string[]? the tensors that stand for its inputs; by default those are added to the graph's
---@param take NodeTaker? by default a node is added as it is
---@return SourceValue[] outputs
function Reader:inline(number, graph, arguments, take)
  local slots, stored = schema.subgraph, tensors.numbered(self.subgraphs, number, "subgraph")
  if self.depth > limits.nesting then
    errors.input("its subgraphs nest deeper than the limit of %d", limits.nesting)
  end
  local all = tensors.read(stored, self.buffers, self.tensor_names)
  local function ports(slot)
    return list.map(stored:numbers(slot, "i4"), function(index)
      return tensors.numbered(all, index, "tensor")
    end)
  end
  local inputs = ports(slots.inputs)
  if arguments and #arguments ~= #inputs then
    errors.input("subgraph %d takes %d inputs, not %d; convert the model again", number, #inputs, #arguments)
  end
  local declare = self.depth == 0 and tensors.model_port or tensors.declaration
  for place, input in ipairs(inputs) do
    input.name, input.data = arguments and arguments[place] or input.name, nil
    graph.inputs[#graph.inputs + 1] = not arguments and declare(input) or nil
    graph.keeps_shapes = graph.keeps_shapes and not list.index_of(input.open_shape, -1) or nil
  end
  for _, tensor in ipairs(all) do
    if tensor.is_variable and not take then
      errors.input(
        "the variable %q is inside a loop or a branch; convert the model without that",
        tensor.name
      )
    elseif tensor.data and not tensor.is_variable then
      graph.constants[tensor.name] = tensors.constant(tensor)
    end
  end
  self.depth = self.depth + 1
  for _, operator in ipairs(stored:tables(slots.operators, "operator")) do
    local node, operands, results = nodes.read(operator, self.kinds, all, self.node_names)
    for _, result in ipairs(results) do
      graph.constants[result and result.is_empty and result.name or ""] = nil
    end
    errors.within("node " .. errors.quote(node.name), function()
      if nodes.builtin(node) == "CALL_ONCE" and take == Variables.add then
        self:inline(nodes.options(operator, CALL_ONCE).first, empty_graph(), {}, Variables.initialise)
        return
      end
      self:control(node, operator, graph)
      if take then
        take(self.variables, node, operator, operands, results)
      else
        table.insert(graph.nodes, node)
      end
    end)
  end
  self.depth = self.depth - 1
  return list.map(ports(slots.outputs), declare)
end

---@param number integer of the subgraph
---@param graph SourceGraph
---@param arguments string[]
---@return SourceValue
function Reader:condition(number, graph, arguments)
  return self:inline(number, graph, arguments)[1]
    or errors.input("its condition has no result; convert the model again")
end

---@param node SourceNode a WHILE, changed in place
---@param options table<string, integer>
---@param graph SourceGraph around it
function Reader:loop(node, options, graph)
  local body = list.changed(empty_graph(), { keeps_shapes = true })
  for place, dtype in ipairs({ "int64", "bool" }) do
    local name = self.tensor_names:invent({ node.name .. (place == 1 and "_turn" or "_goes_on") })
    body.inputs[place] = { name = name, dtype = dtype, shape = {} }
  end
  local first = self:condition(options.condition, graph, node.inputs)
  local carried = self:inline(options.body, body)
  body.outputs = list.join({ self:condition(options.condition, body, list.names(carried)) }, carried)
  rewrite_row_updates(body)
  node.op, node.inputs = "Loop", list.join({ "", first.name }, node.inputs)
  node.attributes.body = { type = "graph", value = body }
end

---@param node SourceNode an IF, changed in place
---@param options table<string, integer>
function Reader:branch(node, options, _)
  for _, name in ipairs({ "then_branch", "else_branch" }) do
    local branch = empty_graph()
    branch.outputs = self:inline(options[name], branch, list.slice(node.inputs, 2))
    node.attributes[name] = { type = "graph", value = branch }
  end
  node.op, node.inputs = "If", { node.inputs[1] }
end

---Counts a node, and reads the subgraphs of a loop or a branch.
---@param node SourceNode
---@param stored FlatTable
---@param graph SourceGraph
function Reader:control(node, stored, graph)
  local op = nodes.builtin(node)
  self.count = self.count + 1
  if self.count > limits.nodes then
    errors.input("the model is above the limit of %d nodes", limits.nodes)
  elseif op == "WHILE" or op == "IF" then
    node.domain, node.opset = "", registry.onnx.newest_opset
    local read = op == "WHILE" and self.loop or self.branch
    read(self, node, nodes.options(stored, op == "WHILE" and WHILE or IF), graph)
  end
end

---@param model FlatTable
---@return SourceGraph
---@return StatePair[]
return function(model)
  local graph, tensor_names, node_names = empty_graph(), names.pool(), names.pool()
  local reader = setmetatable({
    kinds = list.map(model:tables(schema.model.codes, "operator code"), nodes.kind),
    buffers = model:tables(schema.model.buffers, "buffer"),
    subgraphs = model:tables(schema.model.subgraphs, "subgraph"),
    tensor_names = tensor_names,
    node_names = node_names,
    variables = Variables.new(graph, tensor_names, node_names),
    depth = 0,
    count = 0,
  }, Reader)
  graph.outputs = reader:inline(0, graph, nil, Variables.add)
  return graph, reader.variables:finish()
end
