-- Checks that every tensor of a source graph has one definition, and puts producers before consumers.

local errors = require("base.errors")
local list = require("base.list")
local source_graph = require("ir.source")
local wording = require("base.wording")

local order = {}

---@class Read
---@field tensor string
---@field reader SourceNode? the innermost node that reads it; none for a graph's output

---@param definition SourceNode|string
---@return string
local function describe(definition)
  return type(definition) == "string" and definition or "node " .. errors.quote(definition.name)
end

---@param graph SourceGraph
---@return table<string, SourceNode|string> definitions by tensor: its producer, or what else it is
local function find_definitions(graph)
  local definitions = {}
  local function define(tensor, definition)
    if definitions[tensor] then
      local twice = "the tensor %s is defined twice, by %s and by %s; give one of them another name"
      errors.input(twice, errors.quote(tensor), describe(definitions[tensor]), describe(definition))
    end
    definitions[tensor] = tensor ~= "" and definition or nil
  end
  for tensor in pairs(graph.constants) do
    define(tensor, "an initializer")
  end
  for _, input in ipairs(graph.inputs) do
    define(input.name, "an input")
  end
  for _, node in ipairs(graph.nodes) do
    for _, output in ipairs(node.outputs) do
      define(output, node)
    end
  end
  return definitions
end

---@param path SourceNode[] each reads from the next, and the last from `start`
---@param start SourceNode
local function refuse_cycle(path, start)
  local names = list.names(list.slice(path, list.index_of(path, start)))
  if start.line then
    local written = 'line %d: the graph has a cycle through the nodes %s; correct their "inputs"'
    errors.input(written, start.line, wording.names(names))
  end
  errors.input("the graph has a cycle through the nodes %s; use a Loop for feedback", wording.names(names))
end

---A depth-first walk that leaves sorted nodes as they are. Its stack is a table, since chains are long.
---@param nodes SourceNode[]
---@param reads table<SourceNode, Read[]>
---@param definitions table<string, SourceNode|string>
---@return SourceNode[]
local function producers_first(nodes, reads, definitions)
  local sorted, is_placed, reads_seen = {}, {}, {}
  for _, root in ipairs(nodes) do
    local path = is_placed[root] and {} or { root }
    while #path > 0 do
      local node = path[#path]
      reads_seen[node] = (reads_seen[node] or 0) + 1
      local read = reads[node][reads_seen[node]]
      local producer = read and definitions[read.tensor]
      if not read then
        is_placed[node] = true
        sorted[#sorted + 1] = table.remove(path)
      elseif type(producer) == "table" and not is_placed[producer] then
        if reads_seen[producer] then
          refuse_cycle(path, producer)
        end
        path[#path + 1] = producer
      end
    end
  end
  return sorted
end

---@param graph SourceGraph
---@param reads table<SourceNode, Read[]> takes what each node reads, itself or in its subgraphs
---@return Read[] captured what the graph reads and does not define
local function sort_graph(graph, reads)
  local definitions, captured, is_captured = find_definitions(graph), {}, {}
  local function note(read)
    if not definitions[read.tensor] and not is_captured[read.tensor] then
      captured[#captured + 1], is_captured[read.tensor] = read, true
    end
    return read
  end
  for _, node in ipairs(graph.nodes) do
    local own = {}
    for _, input in ipairs(node.inputs) do
      own[#own + 1] = input ~= "" and note({ tensor = input, reader = node }) or nil
    end
    for _, subgraph in ipairs(source_graph.subgraphs(node)) do
      for _, read in ipairs(sort_graph(subgraph, reads)) do
        own[#own + 1] = note({ tensor = read.tensor, reader = read.reader or node })
      end
    end
    reads[node] = own
  end
  for _, output in ipairs(graph.outputs) do
    note({ tensor = output.name })
  end
  graph.nodes = producers_first(graph.nodes, reads, definitions)
  return captured
end

---Sorts a model's main graph, and its subgraphs, in place.
---@param graph SourceGraph
---@return table<SourceNode, Read[]> reads what each node reads, itself or in its subgraphs
function order.sort(graph)
  local reads = {}
  local undefined = sort_graph(graph, reads)[1]
  if undefined then
    errors.input(
      "%s the tensor %s, which nothing defines; export the model again",
      undefined.reader and describe(undefined.reader) .. " reads" or "the model's outputs include",
      errors.quote(undefined.tensor)
    )
  end
  return reads
end

return order
