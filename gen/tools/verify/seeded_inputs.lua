-- Random inputs that are the same on every machine, and that are valid where they are indices.

local S = require("ir.size")
local dtypes = require("ir.dtypes")
local evaluator = require("evaluator")
local list = require("base.list")
local noise = require("host.noise")
local registry = require("ops.registry")
local states = require("read.states")

local FRAME_HEIGHT, FRAME_WIDTH = 480, 640

---@param node SourceNode whose second input is an index
---@param graph SourceGraph
---@return integer size that an index must stay below; 1 where only lowering would tell
local function indexed_size(node, graph)
  local indexed = graph.constants[node.inputs[1]] or list.named(graph.inputs, node.inputs[1])
  if not indexed or not registry.of(node).attributes.axis then
    return 1
  end
  local axis = node.attributes.axis and node.attributes.axis.value or 0
  return math.max(indexed.shape[axis < 0 and #indexed.shape + axis + 1 or axis + 1] or 1, 1)
end

---@param input SourceValue of integers
---@param graph SourceGraph
---@return integer bound above its values
local function bound_of(input, graph)
  local dtype, is_copy, bound = dtypes[input.dtype], { [input.name] = true }, nil
  for _, node in ipairs(graph.nodes) do
    local operator = registry.of(node)
    if operator.keeps_indices and is_copy[node.inputs[1]] and node.outputs[1] then
      is_copy[node.outputs[1]] = true
    elseif (operator.class == "gather" or operator.class == "scatter") and is_copy[node.inputs[2]] then
      bound = math.min(bound or math.maxinteger, indexed_size(node, graph))
    end
  end
  if not bound then -- bytes are pixels or quantised values, and wider integers mostly masks
    return dtype.bytes == 1 and dtype.kind ~= "bool" and 256 or 2
  end
  return dtype.bytes < 8 and math.min(bound, dtype.highest + 1) or bound --[[@as integer]]
end

---@param graph SourceGraph with the shapes of one run
---@param seed integer
---@return SourceTensor[]
return function(graph, seed)
  return list.map(states.visible(graph.inputs), function(input, index)
    local shape = input.shape --[[@as integer[] ]]
    local dtype = dtypes[input.dtype]
    if input.row_stride then
      shape = { math.min(S.high(shape[1]), FRAME_HEIGHT), math.min(S.high(shape[2]), FRAME_WIDTH), 3 }
    end
    local own_seed, count = seed * #graph.inputs + index, list.product(shape)
    local data = dtype.kind == "float"
        and evaluator.convert(noise.uniform(own_seed, count, 0, 1), "float32", dtype.name)
      or noise.integers(own_seed, count, dtype.bytes, bound_of(input, graph))
    return { dtype = dtype.name, shape = shape, data = data }
  end)
end
