-- What the fusion passes share: computing a map inside its consumer, so that its result is never stored.
local E = require("ir.expr")
local compose = require("optimise.compose")
local graph = require("ir.graph")
local list = require("base.list")
local tensor = require("ir.tensor")
local tier = require("ir.expr.tier")

local inline = {}

---@class Node
---@field repeated_cost integer? of the work on small operands that a map repeats along their broadcasts

-- A loop that waits for memory has this many instructions to spare.
local MOST_REPEATED_COST = 6

---@param node Node
---@param subject Tensor
---@return View[]
local function reads_of(node, subject)
  return list.filter(graph.reads(node), function(source)
    return tensor.root(source.tensor) == subject
  end)
end

---@param node Node
---@param subject Tensor
---@return Expr[] the loads of the tensor in the node's main expression
local function loads_of(node, subject)
  return list.filter(E.walk(node.expr), function(expr)
    return expr.op == "load" and expr.view.tensor == subject
  end)
end

---The one view through which an expression reads a tensor.
---@param node Node
---@param subject Tensor
---@return Expr? nil if the node reads it in several ways, or by computed positions
function inline.only_load(node, subject)
  return #reads_of(node, subject) == 1 and loads_of(node, subject)[1] or nil
end

---@param node Node
---@return boolean
function inline.is_vector(node)
  local axis = node.shape and #node.shape or node.output:innermost_axis()
  return not tier.obstacle(node.expr, axis)
end

---@param node Node
---@param pieces integer[][]
---@return Node? with each axis split into its pieces
local function split_axes(node, pieces)
  local shape = list.join(table.unpack(pieces))
  if #shape == #pieces then
    return node
  elseif node.kind == "scan" then
    return nil
  end
  local kept = list.join(table.unpack(pieces, 1, #node.output.shape))
  local split = graph.map_views(node, function(source, field)
    return assert(source:try_reshape(field == "expr" and shape or kept))
  end)
  split.shape = node.shape and shape
  return split
end

---The consumer with the producer's expression in place of every load of its result.
---@param producer Node a map
---@param consumer Node
---@param round Rounding
---@return Node?
function inline.merged(producer, consumer, round)
  local subject = producer.output.tensor
  producer = graph.in_memory_order(producer)
  for _ = 1, #loads_of(consumer, subject) do
    local pieces = compose.pieces(loads_of(consumer, subject)[1].view, producer.output)
    local split = pieces and split_axes(consumer, pieces)
    local load = split and loads_of(split, subject)[1]
    local follow = load and compose.through(load.view, producer.output)
    if not (split and follow) then
      return nil
    end
    local value = round(E.map_views(producer.expr, follow), subject.dtype)
    consumer = graph.changed(split, {
      expr = E.substitute(split.expr, function(expr)
        return expr == load and value or nil
      end),
    })
  end
  return consumer
end

---@param producer Node
---@param consumer Node
---@param limits FusionLimits
---@return integer? the cost of the work that the consumer would newly repeat along a broadcast; nil if it
---must not take the producer
local function repeated_cost(producer, consumer, limits)
  local subject = producer.output.tensor
  local loads = loads_of(consumer, subject)
  local is_plain = #loads == #reads_of(consumer, subject)
    and (#loads == 1 or limits.is_recomputed[subject] and #loads <= limits.edges[subject])
  if not is_plain or #loads * #E.walk(producer.expr) + #E.walk(consumer.expr) > limits.most_operations then
    return nil
  end
  local repeats = list.find(loads, function(load)
    return load.view:count() > producer.output:count() or load.view:unbroadcast():count() < load.view:count()
  end)
  if not repeats or producer.expr.op == "load" then
    return 0
  end
  local cost = math.max(E.cost(producer.expr) - 1, 1)
  local is_cheap = cost + (consumer.repeated_cost or 0) <= MOST_REPEATED_COST
  return is_cheap and consumer.kind == "map" and not limits:is_inner(subject) and cost or nil
end

---Whether a scalar result would drag no arithmetic out of the vector tier.
---@param producer Node
---@param consumer Node
---@return boolean
local function is_scalar_anyway(producer, consumer)
  return not inline.is_vector(consumer) and (producer.expr.op == "load" or not inline.is_vector(producer))
end

---@param program Program
---@param only_inner boolean leave out what the fusion settings decide
---@return fun(consumer: Node, uses: Uses): Node?, Node? rewrite that takes one producer into the consumer
function inline.producers(program, only_inner)
  local limits = program.fusion
  return function(consumer, uses)
    local producers = {}
    for _, read in ipairs(E.views(consumer.expr)) do
      local subject = read.tensor
      local producer = (limits:is_inner(subject) or not only_inner)
        and (uses:reader_count(subject) == 1 or limits.is_recomputed[subject])
        and uses:producer(subject, consumer)
      producers[#producers + 1] = producer and producer.kind == "map" and producer or nil
    end
    -- With the latest first, branches are taken before their fork, which is then taken only once.
    table.sort(producers, function(a, b)
      return uses.position[a] > uses.position[b]
    end)
    for _, producer in ipairs(producers) do
      local cost = limits:allows(producer, consumer) and repeated_cost(producer, consumer, limits)
      local result = cost and program.enhancement:join(producer, consumer, inline.merged)
      if result and (inline.is_vector(result) or cost == 0 and is_scalar_anyway(producer, consumer)) then
        result.repeated_cost = cost + (consumer.repeated_cost or 0) + (producer.repeated_cost or 0)
        program.enhancement:record(result.skips)
        return result, producer
      end
    end
    return nil
  end
end

return inline
