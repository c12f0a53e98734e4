-- Stand-in weights that depend only on the graph. Each layer is scaled by an estimate of its input's mean
-- square, so that activations neither overflow nor vanish in a deep network.

local dtypes = require("ir.dtypes")
local errors = require("base.errors")
local evaluator = require("evaluator")
local host = require("host")
local limits = require("base.limits")
local list = require("base.list")
local noise = require("host.noise")
local registry = require("ops.registry")
local wording = require("base.wording")

local seeded = {}

local BIAS_DEVIATION, SCALE_DEVIATION = 0.1, 0.1
local GATE_SQUARE = 0.3
local LEAST_SQUARE, MOST_SQUARE = 1e-4, 1e4

---@param node SourceNode
---@param index integer of the weight among its inputs
---@param shape integer[]
---@param squares table<string, number>
---@return number mean
---@return number deviation
local function distribution(node, index, shape, squares)
  local operator = registry.of(node)
  local function attribute(name, default)
    return node.attributes[name] and node.attributes[name].value or default
  end
  local fan_in = operator.fan_in and operator.fan_in(shape, index, attribute)
  local is_scale = operator.class == "normalisation" and (index == 2 or index == 5)
  if fan_in then
    return 0, 1 / math.sqrt(math.max(fan_in, 1) * (squares[node.inputs[3 - index]] or 1))
  elseif is_scale or operator.arithmetic and operator.arithmetic ~= "sum" then
    return 1, SCALE_DEVIATION
  elseif #shape > 1 and operator.class == "recurrent" then
    return 0, 1 / math.sqrt(math.max(shape[#shape], 1))
  end
  return 0, node.op == "Gather" and 1 or BIAS_DEVIATION
end

---@param node SourceNode
---@param squares table<string, number>
---@param producers table<string, SourceNode>
---@return number square of its result
local function estimate(node, squares, producers)
  local first, second = squares[node.inputs[1]] or 1, squares[node.inputs[2]] or 1
  local operator = registry.of(node)
  if operator.fan_in or operator.class == "normalisation" and not operator.is_affine then
    return 1
  elseif operator.curve == "rectifier" then
    -- It keeps at most half. The most is assumed, so that an error cannot grow with depth.
    return first / 2
  elseif operator.curve == "gate" then
    return GATE_SQUARE
  elseif operator.arithmetic == "sum" then
    return first + second
  elseif operator.arithmetic == "product" then
    for i = 1, 2 do -- x * sigmoid(x) is a rectifier
      local gate = producers[node.inputs[i]]
      if gate and registry.of(gate).curve == "gate" and gate.inputs[1] == node.inputs[3 - i] then
        return (squares[gate.inputs[1]] or 1) / 2
      end
    end
    return first * second
  end
  return first
end

---@param name string
---@param tensor SourceTensor
---@param mean number
---@param deviation number
local function fill(name, tensor, mean, deviation)
  if dtypes[tensor.dtype].kind ~= "float" then
    local cannot = "--seeded_weights makes only floats, and the weight %s is %s; use --weights_file"
    errors.input(cannot, errors.quote(name), tensor.dtype)
  end
  local seed = tonumber(host.sha256(name):sub(1, 15), 16)
  local data = noise.uniform(seed, list.product(tensor.shape), mean, deviation * math.sqrt(3))
  tensor.data = tensor.dtype == "float32" and data or evaluator.convert(data, "float32", tensor.dtype)
end

---@param graph SourceGraph sorted; its constants without data get some
---@param wanted WantedWeight[] those constants
function seeded.fill(graph, wanted)
  local elements = 0
  for _, weight in ipairs(wanted) do
    elements = elements + list.product(weight.tensor.shape)
  end
  if elements > limits.fold_elements then
    local large = "--seeded_weights: %s are over the limit of %d; use --weights_file"
    errors.input(large, wording.count(elements, "weight"), limits.fold_elements)
  end
  local squares, producers = {}, {}
  for _, node in ipairs(graph.nodes) do
    for index, name in ipairs(node.inputs) do
      local tensor = graph.constants[name]
      if tensor and not tensor.data then
        local mean, deviation = distribution(node, index, tensor.shape, squares)
        fill(name, tensor, mean, deviation)
        squares[name] = mean * mean + deviation * deviation
      end
    end
    local square = math.min(math.max(estimate(node, squares, producers), LEAST_SQUARE), MOST_SQUARE)
    for _, output in ipairs(node.outputs) do
      squares[output], producers[output] = square, node
    end
  end
  for _, weight in ipairs(wanted) do
    if not weight.tensor.data then -- no node reads it
      fill(weight.name, weight.tensor, 0, 1)
    end
  end
end

return seeded
