-- Random inputs that are the same on every machine, and that are valid where they are indices.

local S = require("ir.size")
local dtypes = require("ir.dtypes")
local evaluator = require("evaluator")
local host = require("host")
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

---@param input SourceValue of integers or of a storage type
---@param graph SourceGraph
---@return integer bound above its values
local function bound_of(input, graph)
  local dtype, is_copy, bound = dtypes[input.dtype], { [input.name] = true }, nil
  local encoding = dtype.encoding
  if encoding then -- a small float's codes up to that of 1
    return encoding.bias and (encoding.bias << encoding.fraction_bits) + 1 or 1 << dtype.bits
  end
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

---A short row of a mask would often keep nothing, which no real one does.
---@param data Buffer of zeros and ones
---@param bytes integer of an element
---@param length integer of a row
---@return Buffer whose rows start with 1
local function with_first_kept(data, bytes, length)
  local text, rows = data:bytes(), {}
  for start = 1, #text, bytes * length do
    rows[#rows + 1] = "\1" .. text:sub(start + 1, start + bytes * length - 1)
  end
  return host.buffer(table.concat(rows))
end

---@param graph SourceGraph with the shapes of one run
---@param declared SourceValue[] its visible inputs, with their ranges
---@param seed integer
---@param of_states Atom[]
---@return SourceTensor[]
return function(graph, declared, seed, of_states)
  return list.map(states.visible(graph.inputs), function(input, index)
    local shape = input.shape --[[@as integer[] ]]
    local dtype = dtypes[input.dtype]
    if input.row_stride then
      shape = { math.min(S.high(shape[1]), FRAME_HEIGHT), math.min(S.high(shape[2]), FRAME_WIDTH), 3 }
    end
    local own_seed, count = seed * #graph.inputs + index, list.product(shape)
    local bound = dtype.kind ~= "float" and bound_of(input, graph)
    local data = bound and noise.integers(own_seed, count, dtype.bytes, bound)
      or evaluator.convert(noise.uniform(own_seed, count, 0, 1), "float32", dtype.name)
    local last_axis = declared[index].shape[#shape] --[[@as Size]]
    if bound == 2 and list.common(S.symbols({ last_axis }), of_states)[1] then
      -- A mask over the state's rows must agree with the frames before it.
      data = host.buffer(("\1" .. ("\0"):rep(dtype.bytes - 1)):rep(count))
    elseif bound == 2 and count > 0 and S.is_symbolic(last_axis) then
      data = with_first_kept(data, dtype.bytes, shape[#shape])
    end
    return { dtype = dtype.name, shape = shape, data = data }
  end)
end
