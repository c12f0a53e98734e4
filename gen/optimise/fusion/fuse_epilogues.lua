-- Moves a map into the store of the product, convolution, window or reduction that feeds it. This runs before
-- maps are joined, so that a bias stays with its own convolution, and again after, for the maps that
-- those have become. Only a reduction's epilogue is a matter for the fusion settings.
local E = require("ir.expr")
local graph = require("ir.graph")
local inline = require("optimise.fusion.inline")
local list = require("base.list")
local rewrite = require("optimise.rewrite")
local tier = require("ir.expr.tier")

-- These bound a kernel's operands, and the search for the branches of a fork.
local MOST_SOURCES, MOST_BRANCH_NODES = 64, 16

---@param producer Node
---@param map Node
---@param round Rounding
---@return Node?
local function with_epilogue(producer, map, round)
  local load = inline.only_load(map, producer.output.tensor)
  if not (load and load.view:covers_tensor()) then
    return nil
  end
  -- The load and the producer's output walk one tensor, so memory order lines up their elements.
  local written, read_order, fits = producer.output, load.view:memory_order(), true
  local write_order = written:memory_order()
  local function over_producer(source)
    local reshaped = source:permute(read_order):try_reshape(list.pick(written.shape, write_order))
    fits = fits and reshaped ~= nil
    return reshaped and reshaped:permute(list.inverse(write_order)) or source
  end
  local moved = graph.map_views(map, over_producer)
  if not fits then
    return nil
  end
  local value = round(producer.epilogue, written.dtype)
  local epilogue = E.substitute(moved.expr, function(expr)
    return expr.view and expr.view.tensor == written.tensor and value or nil
  end)
  local axis = producer.kind == "reduce" and written:innermost_axis() or #written.shape
  local must_be_vector = producer.kind ~= "reduce" or not tier.reduction_obstacle(producer)
  if must_be_vector and tier.obstacle(epilogue, axis) then
    return nil
  end
  return graph.changed(producer, { epilogue = epilogue, output = moved.output })
end

---@param node Node
---@return boolean whether it takes an epilogue whatever the fusion settings are
local function is_heavy(node)
  return node.epilogue ~= nil and node.kind ~= "reduce"
end

---@param program Program
---@param producer Node
---@param map Node
---@return Node?
local function joined(program, producer, map)
  local limits, size = program.fusion, #E.walk(producer.epilogue) + #E.walk(map.expr)
  if size > limits.most_operations then
    return nil
  elseif not is_heavy(producer) then
    return limits:allows(producer, map) and program.enhancement:join(producer, map, with_epilogue) or nil
  end
  local is_allowed = #producer.sources + #map.sources <= MOST_SOURCES and limits:allows_destination(map)
  return is_allowed and with_epilogue(producer, map, E.cast) or nil
end

---@param program Program
---@param map Node
---@param uses Uses
---@return Node? replacement
---@return Node? absorbed
local function fuse(program, map, uses)
  local producers = {}
  for _, read in ipairs(E.views(map.expr)) do
    local producer = uses:private_producer(read.tensor, map)
    producers[#producers + 1] = producer and producer.epilogue and producer or nil
  end
  -- The latest producer has to move the least far.
  table.sort(producers, function(a, b)
    return uses.position[a] > uses.position[b]
  end)
  for _, producer in ipairs(producers) do
    local fused = joined(program, producer, map)
    if fused then
      program.enhancement:record(fused.skips)
      return fused, producer
    end
  end
  return nil
end

---The maps through which a heavy node's result forks and meets again in `last`, as in x * sigmoid(x).
---@param last Node
---@param fork Tensor
---@param forks table<Tensor, Tensor> for the result of a map, the heavy node's result that it comes from
---@param uses Uses
---@return Node[]? nodes the latest first, ending with the heavy one; nil if others need their results
local function branches(last, fork, forks, uses)
  local nodes, is_member = { last }, { [last] = true }
  for _, node in ipairs(nodes) do
    for _, read in ipairs(is_heavy(node) and {} or E.views(node.expr)) do
      if read.tensor == fork or forks[read.tensor] == fork then
        local producer = uses:producer(read.tensor, last)
        if
          not producer
          or #nodes > MOST_BRANCH_NODES
          or (producer.kind == "map") == (read.tensor == fork)
        then
          return nil
        elseif not is_member[producer] then
          nodes[#nodes + 1], is_member[producer] = producer, true
        end
      end
    end
  end
  table.remove(nodes, 1)
  for _, node in ipairs(nodes) do
    for reader in pairs(uses.readers[node.output.tensor].nodes) do
      if not is_member[reader] then
        return nil
      end
    end
  end
  table.sort(nodes, function(a, b)
    return uses.position[a] > uses.position[b]
  end)
  return nodes
end

---@param program Program
---@param map Node
---@param forks table<Tensor, Tensor> as above, to which this adds the map's result
---@param uses Uses
---@return Node? replacement
---@return Node? ... absorbed
local function fuse_fork(program, map, forks, uses)
  local fork, position = nil, 0
  for _, read in ipairs(E.views(map.expr)) do
    local candidate = forks[read.tensor] or read.tensor
    local producer = uses:reader_count(candidate) > 1 and uses:producer(candidate, map)
    if producer and is_heavy(producer) and uses.position[producer] > position then
      fork, position = candidate, uses.position[producer]
    end
  end
  forks[map.output.tensor] = fork
  local nodes = fork and branches(map, fork, forks, uses)
  if not nodes then
    return nil
  end
  local maps, whole = list.slice(nodes, 1, #nodes - 1), map
  for _, branch in ipairs(maps) do
    local load = inline.only_load(whole, branch.output.tensor)
    local merged = load and load.view:covers_tensor() and inline.merged(branch, whole, E.cast)
    if not merged then
      return nil
    end
    whole = merged
  end
  local sources = graph.provenance(list.join(maps, { map }))
  local fused = joined(program, nodes[#nodes], graph.changed(whole, { sources = sources }))
  if not fused then
    return nil
  end
  forks[map.output.tensor] = nil
  return fused, table.unpack(nodes)
end

---@param program Program
return function(program)
  local forks = {}
  rewrite.apply(program, {
    name = "fuse_epilogue",
    exact = true,
    kinds = { "map" },
    forwards = true,
    rewrite = function(map, uses)
      local fused, producer = fuse(program, map, uses)
      if fused then
        return fused, producer
      end
      return fuse_fork(program, map, forks, uses)
    end,
  })
end
