-- Finds the layers whose sums must be computed as the model writes them. Winograd's algorithm, sub-pixel
-- blocks and folded scales are as accurate on learned weights, but lose exact zeros, signs and ties. Those
-- matter where the weights were made by hand, and where the next operator magnifies a last bit.
local Builder = require("ir.builder")
local S = require("ir.size")
local common = require("ops.common")
local constants = require("ir.constants")
local filters = require("host.filters")
local list = require("base.list")
local registry = require("ops.registry")
local source_graph = require("ir.source")

local WHOLE_NUMBER_BITS = 11
-- Training leaves some filters with one sign, but only ones that have all but died.
local LIVE_SHARE = 2 ^ -10
-- Within this range, neither transforming nor composing the weights can overflow or underflow.
local LARGEST_WEIGHT = 2 ^ 30

---@param node SourceNode
---@param stored table<string, SourceTensor>
---@return string[] the inputs whose last bits can decide its result
local function magnified_inputs(node, stored)
  local last_bits = registry.of(node).last_bits
  if type(last_bits) ~= "function" then
    return last_bits == "magnified" and node.inputs or {}
  end
  local place = last_bits(node, function(name)
    local constant = stored[name]
    local is_single = constant and constant.data and list.product(constant.shape) == 1
    return is_single and constants.values(common.constant(name, constant))[1] or nil
  end)
  return { node.inputs[place] }
end

---@param nodes SourceNode[]
---@return table<string, string[]> for each tensor, those whose last bits reach it in one step
local function feeders_of(nodes)
  local by_tensor = {}
  for _, node in ipairs(nodes) do
    local operator, fed = registry.of(node), list.slice(node.outputs)
    local feeders = operator.last_bits == "blurred" and {}
      or list.slice(node.inputs, 1, operator.class == "cast" and 1 or nil)
    for _, inner in ipairs(source_graph.subgraphs(node)) do
      list.extend(feeders, list.names(inner.outputs))
      list.extend(fed, list.names(inner.inputs))
    end
    for _, name in ipairs(fed) do
      by_tensor[name] = name ~= "" and list.join(by_tensor[name] or {}, feeders) or nil
    end
  end
  return by_tensor
end

---Marks each node whose result reaches an operator that magnifies it.
---@param source SourceGraph
local function mark_by_readers(source)
  local nodes, graphs = source_graph.flatten(source.nodes, {}, { source })
  local stored, feeders, pending, is_magnified = {}, feeders_of(nodes), {}, {}
  for _, each in ipairs(graphs) do
    list.merge(stored, each.constants)
  end
  for _, node in ipairs(nodes) do
    local value = node.op == "Constant" and node.attributes.value
    if value and value.type == "tensor" then
      stored[node.outputs[1] or ""] = value.value
    end
    list.extend(pending, magnified_inputs(node, stored))
  end
  while #pending > 0 do
    local name = table.remove(pending)
    list.extend(pending, not is_magnified[name] and feeders[name] or {})
    is_magnified[name] = true
  end
  for _, node in ipairs(nodes) do
    node.has_exact_sums = node.has_exact_sums or is_magnified[node.outputs[1]]
  end
end

---@param weights View [filters, channels, kernel...], a constant
---@return boolean
local function look_learned(weights)
  local data = constants.plain_floats(weights)
  local figures, has_idle_tap =
    filters.survey(data, S.high(weights.shape[1]), list.product(weights.shape, 3), WHOLE_NUMBER_BITS)
  local largest = 0
  for _, filter in ipairs(figures) do
    largest = filter.largest <= LARGEST_WEIGHT and math.max(largest, filter.largest) or math.huge
  end
  local is_made_by_hand = list.find(figures, function(filter)
    return filter.is_regular and filter.largest >= largest * LIVE_SHARE
  end)
  return not (has_idle_tap or is_made_by_hand) and largest <= LARGEST_WEIGHT and largest >= 1 / LARGEST_WEIGHT
end

---Marks each convolution whose weights do not look learned.
---@param turn GraphTurn
local function mark_by_weights(turn)
  for _, node in ipairs(turn.source.nodes) do
    local operator, scope = registry.of(node), turn.scope
    local given = operator.filters
      and not node.has_exact_sums
      and scope[node.outputs[1]]
      and scope[node.inputs[2]]
    if
      given
      and given.view.tensor.role == "constant"
      and not given.view.is_symbolic
      and given.view:count() > 0
    then
      local call = registry.bind(operator, node, { scope[node.inputs[1]], given })
      local weights = operator.filters(Builder.new(), call, given.view)
      local has_fast_form = weights.shape[2] > 1 and list.product(weights.shape, 3) > 1
      node.has_exact_sums = has_fast_form and not look_learned(weights) or nil
    end
  end
end

---@param typed TypedGraph
---@return TypedGraph the same one, with its marks
return function(typed)
  mark_by_readers(typed.written)
  for _, turn in ipairs(typed.turns) do
    mark_by_weights(turn)
  end
  return typed
end
