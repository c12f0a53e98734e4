-- --cut_at: gives a graph other outputs, and drops what they do not need.

local errors = require("base.errors")
local list = require("base.list")
local wording = require("base.wording")

local cut = {}

---@param graph SourceGraph
---@return string[] names of the inputs and the nodes' outputs
local function tensor_names(graph)
  local names = list.names(graph.inputs)
  for _, node in ipairs(graph.nodes) do
    list.extend(names, node.outputs)
  end
  return list.without(names, { "" })
end

---@param graph SourceGraph
---@param calls table<string, string[]>
---@param wanted string[] each a tensor, or NODE:INDEX
---@return string[] tensors
local function find_tensors(graph, calls, wanted)
  local names = tensor_names(graph)
  local is_tensor, outputs_of = list.inverse(names), list.changed(calls, {})
  for _, node in ipairs(graph.nodes) do
    outputs_of[node.name] = calls[node.name] or node.outputs
  end
  local tensors = {}
  for i, typed in ipairs(wanted) do
    local name = is_tensor[wording.unspelled(typed)] and not is_tensor[typed] and wording.unspelled(typed)
      or typed
    local node, index = name:match("^(.*):(%d+)$")
    if is_tensor[name] or graph.constants[name] then -- first, because TensorFlow's tensors end in ":0"
      tensors[i] = name
    elseif outputs_of[node] then
      tensors[i] = outputs_of[node][tonumber(index) + 1]
      if not is_tensor[tensors[i]] then
        local missing = "--cut_at: node %s has no output %s in the main graph; its outputs, from 0, are %s"
        errors.input(missing, errors.quote(node), index, wording.names(outputs_of[node]))
      end
    elseif outputs_of[name] then
      errors.input("--cut_at: %s is a node; write %s", errors.quote(name), errors.quote(name .. ":0"))
    else
      local unknown = "--cut_at: the main graph has no tensor %s%s; name a tensor, or a node as NODE:0"
      errors.input(unknown, errors.quote(name), wording.suggestion(name, names))
    end
  end
  return tensors
end

---@param graph SourceGraph sorted
---@param reads table<SourceNode, Read[]>
local function drop_unused(graph, reads)
  local is_needed, is_live = list.inverse(list.names(graph.outputs)), {} ---@type table<string, any>, table
  for i = #graph.nodes, 1, -1 do
    local node = graph.nodes[i]
    for _, output in ipairs(node.outputs) do
      is_live[node] = is_live[node] or is_needed[output]
    end
    for _, read in ipairs(is_live[node] and reads[node] or {}) do
      is_needed[read.tensor] = true
    end
  end
  local nodes, dropped, inputs, constants = {}, {}, {}, {}
  for _, node in ipairs(graph.nodes) do
    table.insert(is_live[node] and nodes or dropped, node)
  end
  for _, input in ipairs(graph.inputs) do
    inputs[#inputs + 1] = is_needed[input.name] and input or nil
  end
  for name in pairs(is_needed) do
    constants[name] = graph.constants[name]
  end
  graph.nodes, graph.inputs, graph.constants, graph.dropped = nodes, inputs, constants, list.names(dropped)
end

---@param graph SourceGraph sorted; changed in place
---@param reads table<SourceNode, Read[]> from sorting it
---@param calls table<string, string[]> the outputs of each inlined function call or fused node
---@param wanted string[] each a tensor, or NODE:INDEX
function cut.at(graph, reads, calls, wanted)
  local outputs, is_output = {}, {}
  for i, tensor in ipairs(find_tensors(graph, calls, list.unique(wanted))) do
    if is_output[tensor] then
      errors.input("--cut_at names the tensor %s twice; name it once", errors.quote(tensor))
    end
    outputs[i], is_output[tensor] = list.named(graph.outputs, tensor) or { name = tensor }, true
  end
  graph.outputs = outputs
  drop_unused(graph, reads)
end

return cut
