-- The TFLite importer's steps, from a file to a source graph.
local Variables = require("read.tflite.variables")
local errors = require("base.errors")
local external = require("read.onnx.external")
local files = require("host.files")
local flatbuffer = require("read.tflite.flatbuffer")
local host = require("host")
local limits = require("base.limits")
local list = require("base.list")
local names = require("read.names")
local nodes = require("read.tflite.nodes")
local paths = require("base.paths")
local schema = require("read.tflite.schema")
local tensors = require("read.tflite.tensors")

local tflite = {}

---@param bytes Buffer?
---@return boolean
local function has_identifier(bytes)
  return bytes ~= nil and bytes:size() >= 8 and bytes:bytes(4, 4) == schema.IDENTIFIER
end

---@param path string
---@return boolean whether its name or its first bytes say that it is TFLite
function tflite.is_its_file(path)
  local is_file = (files.status(path) or {}).kind == "file"
  return is_file and (path:lower():find("%.tflite$") ~= nil or has_identifier((files.map(path))))
end

---@param bytes Buffer
---@return FlatTable
local function checked_model(bytes)
  if not has_identifier(bytes) then
    local cause = bytes:size() < 8 and "the file is truncated" or "this is no TFLite file"
    errors.input("%s: it lacks the mark %s; copy or convert it again", cause, schema.IDENTIFIER)
  end
  local model = flatbuffer.root(bytes, "the model")
  local version = model:number(schema.model.version, "I4")
  if version ~= schema.VERSION then
    errors.input(
      "the file has version %d of TFLite's format, not %d; convert it again",
      version,
      schema.VERSION
    )
  end
  for _, metadata in ipairs(model:tables(schema.model.metadata, "metadata")) do
    if metadata:text(schema.metadata.name) == "COMPRESSION_METADATA" then
      errors.input("its weights are compressed; give the file from before the compression")
    end
  end
  return model
end

---@param model FlatTable
---@return SourceGraph
---@return StatePair[]
local function read_graph(model)
  local slots, tensor_names, node_names = schema.subgraph, names.pool(), names.pool()
  local kinds = list.map(model:tables(schema.model.codes, "operator code"), nodes.kind)
  local buffers, subgraphs = model:tables(schema.model.buffers, "buffer"), model:tables(schema.model.subgraphs, "subgraph")
  local graph = { nodes = {}, inputs = {}, outputs = {}, constants = {} }
  local variables = Variables.new(graph, tensor_names, node_names)
  local function read_operators(subgraph, all, is_main)
    for _, stored in ipairs(subgraph:tables(slots.operators, "operator")) do
      local node, inputs, outputs = nodes.read(stored, kinds, all, node_names)
      local first_run = is_main and Variables.initialiser(node, stored)
      if first_run then
        local other = tensors.numbered(subgraphs, first_run, "subgraph")
        read_operators(other, tensors.read(other, buffers, tensor_names))
      else
        local add = is_main and variables.add or variables.initialise
        errors.within("node " .. errors.quote(node.name), add, variables, node, stored, inputs, outputs)
      end
      if #graph.nodes > limits.nodes then
        errors.input("the model is above the limit of %d nodes", limits.nodes)
      end
    end
  end
  local main = tensors.numbered(subgraphs, 0, "subgraph")
  local all = tensors.read(main, buffers, tensor_names)
  local function declared(slot)
    return list.map(main:numbers(slot, "i4"), function(index)
      return tensors.declaration(tensors.numbered(all, index, "tensor"))
    end)
  end
  graph.inputs, graph.outputs = declared(slots.inputs), declared(slots.outputs)
  local is_input = list.inverse(list.names(graph.inputs))
  for _, tensor in ipairs(all) do
    if tensor.data and not (is_input[tensor.name] or tensor.is_variable) then
      graph.constants[tensor.name] = tensors.constant(tensor)
    end
  end
  read_operators(main, all, true)
  return graph, variables:finish()
end

---The caller puts the file's name in front of an error.
---@param path string
---@return ReadGraph
function tflite.read(path)
  local bytes, reason = files.map(path)
  bytes = bytes or errors.input("cannot read it: %s", reason)
  local graph, states = read_graph(checked_model(bytes))
  return {
    path = path,
    graph = graph,
    states = states,
    defaulted = {},
    calls = {},
    file = { file = paths.base_name(path), sha256 = host.sha256(bytes) },
    external = external.beside(path),
  }
end

return tflite
