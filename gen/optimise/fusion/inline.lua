-- Fusion by inlining: a map's expression moves into the node that reads its result, as a prologue, or into
-- the store of the node that feeds it, as an epilogue. Either way the tensor between them is never stored.
local E = require("ir.expr")
local FusionLimits = require("optimise.fusion.limits")
local S = require("ir.size")
local compose = require("optimise.fusion.compose")
local constants = require("ir.constants")
local contraction = require("ir.contraction")
local dtypes = require("ir.dtypes")
local graph = require("ir.graph")
local knobs = require("options.knobs")
local list = require("base.list")
local quantised = require("ir.expr.quantised")
local rewrite = require("optimise.rewrite")

local inline = {}

-- A loop that waits for memory has this many instructions to spare.
local MOST_REPEATED_COST = 6
-- These bound a kernel's operands, and the search for the branches of a fork.
local MOST_SOURCES, MOST_BRANCH_NODES = 64, 16
-- Each piece gets a copy of a map's code, or a register in the map kernel.
local MOST_PIECES, MOST_PIECE_OPERATIONS = 8, 128

---@param node Node
---@return boolean whether it takes an epilogue whatever the fusion settings are
local function is_layer(node)
  return node.epilogue ~= nil and node.kind ~= "reduce"
end

-- Prologues

---@param producer Node
---@param consumer Node
---@param limits FusionLimits
---@return integer? the cost of the work that the consumer would newly repeat along a broadcast; nil if it
---must not take the producer
local function repeated_cost(producer, consumer, limits)
  local subject = producer.output.tensor
  local loads = compose.loads(consumer, subject)
  local is_plain = #loads == #graph.reads_of(consumer, subject)
    and (#loads == 1 or limits.is_recomputed[subject] and #loads <= limits.edges[subject])
  if not is_plain or #loads * #E.walk(producer.expr) + #E.walk(consumer.expr) > limits.most_operations then
    return nil
  end
  local repeats = list.find(loads, function(load)
    local is_part = limits.is_chunked[subject] or S.never_exceeds(load.view:count(), producer.output:count())
    return not is_part or load.view:is_broadcast()
  end)
  if not repeats or graph.copied(producer) then
    return 0
  end
  local cost = math.max(E.cost(producer.expr) - 1, 1)
  local is_cheap = cost + (limits.repeated_cost[consumer] or 0) <= MOST_REPEATED_COST
  local is_apart = limits:is_inner(subject) or limits.is_dequantised[subject]
  return is_cheap and consumer.kind == "map" and not is_apart and cost or nil
end

---@param is_wanted (fun(limits: FusionLimits, subject: Tensor): boolean)? unless every tensor is
---@return Rewrite that takes in one map
local function prologue(is_wanted)
  return function(consumer, uses, entry)
    local limits, producers = entry.fusion, {}
    for _, read in ipairs(E.views(consumer.expr)) do
      local subject = read.tensor
      local producer = (not is_wanted or is_wanted(limits, subject))
        and (uses:reader_count(subject) == 1 or limits.is_recomputed[subject] or limits.is_chunked[subject])
        and uses:producer(subject, consumer)
      -- A copy of bytes that others need too is read faster than it is repeated.
      local stays = producer
        and graph.copied(producer)
        and quantised.is_byte(read.dtype)
        and uses:reader_count(subject) > 1
      producers[#producers + 1] = producer and producer.kind == "map" and not stays and producer or nil
    end
    -- With the latest first, branches are taken before their fork, which is then taken only once.
    for _, producer in ipairs(uses:latest_first(producers)) do
      local cost = limits:allows(producer, consumer) and repeated_cost(producer, consumer, limits)
      local result = cost and entry.enhancement:join(producer, consumer, compose.as_prologue)
      -- A scalar result must drag no arithmetic out of the vector tier.
      local is_scalar_anyway = cost == 0
        and not compose.is_vector(consumer)
        and (graph.copied(producer) or not compose.is_vector(producer))
      if result and (is_scalar_anyway or compose.is_vector(result)) then
        local costs = limits.repeated_cost
        costs[result] = cost + (costs[consumer] or 0) + (costs[producer] or 0)
        entry.enhancement:settle(result)
        return result, producer
      end
    end
    return nil
  end
end

local MAPS = { name = "fuse_elementwise", exact = true, kinds = { "map" }, shares = true }
local REDUCTIONS =
  { name = "fuse_reduction", exact = true, kinds = { "reduce", "scan", "scatter" }, shares = true }

-- Maps are joined first inside each operator and pattern, so that no limit cuts one.
inline.maps_within_operators = rewrite.pass(MAPS, prologue(FusionLimits.is_inner))
inline.maps = rewrite.pass(MAPS, prologue())
inline.reductions = rewrite.pass(REDUCTIONS, prologue())

---Before any epilogue could take it, a dequantisation moves into its readers, so that the levels are stored.
---@param entry Entry
function inline.dequantisations(entry)
  for _, rule in ipairs(next(entry.fusion.is_dequantised) and { MAPS, REDUCTIONS } or {}) do
    rewrite.pass(
      rule,
      prologue(function(limits, subject)
        return limits.is_dequantised[subject]
      end)
    )(entry)
  end
end

---@param node Node
---@return View? what it reads, if it only copies floats or bytes
local function copied_values(node)
  local read = not node.obstacle and graph.copied(node)
  local has_lanes = read and (node.expr.dtype == "float32" or quantised.is_byte(read.dtype))
  return read and has_lanes and read.dtype == node.output.dtype and read or nil
end

---@param piece Node a copy
---@param part View
---@return View? what the piece reads, in the shape of `part`, if it writes just those elements
local function source_of(piece, part)
  if piece.output:count() ~= part:count() then
    return nil
  end
  local order = part:memory_order()
  local function as_part(source)
    local reshaped = source:permute(piece.output:memory_order()):try_reshape(list.pick(part.shape, order))
    return reshaped and reshaped:permute(list.inverse(order))
  end
  local written = as_part(piece.output)
  return written and written:key() == part:key() and as_part(piece.expr.view) or nil
end

---A Concat and a copy that takes its pieces in turn, as a channel shuffle does, become one map that chooses
---among the pieces. Otherwise each piece's writer would store its elements one by one.
---@param copy Node
---@param uses Uses
---@param entry Entry
---@return Node? replacement
---@return Node? ... absorbed
local function interleaved(copy, uses, entry)
  local shape, axis = copy.output.shape, copy.output:innermost_axis()
  local read, limits = next(entry.fusion.is_concat_result) and copied_values(copy), entry.fusion
  local pieces = read and uses:pieces(read, copy, MOST_PIECES, copied_values)
  if not (axis and pieces and #pieces == shape[axis]) then
    return nil
  end
  table.sort(pieces, function(a, b)
    return S.high(a.output.offset) < S.high(b.output.offset)
  end)
  local turn, expr = E.cast(E.load(E.coordinate(shape, axis).view:broadcast(shape)), "int32"), nil
  for index, piece in ipairs(pieces) do
    local source = source_of(piece, copy.expr.view:select(axis, index - 1))
    if not (source and limits:allows_destination(piece) and limits:allows(piece, copy)) then
      return nil
    end
    local value = E.load(source:insert_axis(axis, #pieces))
    value = value.dtype == "float32" and value or E.cast(value, "int32")
    expr = expr and E.where(E.eq(turn, index - 1), value, expr) or value
  end
  return list.changed(copy, { expr = E.cast(expr, copy.expr.dtype) }), table.unpack(pieces)
end

inline.interleavings = rewrite.pass({ name = "fuse_concat", exact = true, kinds = { "map" } }, interleaved)

---@type View?
local one

---@return View the gate of an input that is only split into halves
local function open_gate()
  one = one or constants.from_values("open gate", "float32", {}, { 1 })
  return one
end

---@param map Node
---@return View[]? factors one or two, whose product the map rounds
---@return boolean is_low whether it stores the product's low half
local function factors_of(map)
  local value, dtype = graph.stored_value(map), map.output.dtype
  local is_low = value.op == "sub" and dtype ~= "float32" and value.args[2] == E.cast(value.args[1], dtype)
  value = is_low and value.args[1] or value
  local factors = value.op == "mul" and value.args or { value }
  return #list.filter_by(factors, "op", "load") == #factors and list.field(factors, "view") or nil, is_low
end

---@param source View [N, spatial..., G, C]
---@return boolean
local function is_same_for_every_pixel(source)
  return source:permute(list.range(2, #source.shape - 2)):unbroadcast():count() == 1
end

---@param conv Node without a gate, or with the open one
---@param map Node which writes its input
---@return Node?
local function with_gate(conv, map)
  map = graph.in_memory_order(map)
  local dtype, factors, is_low = map.output.dtype, factors_of(map)
  local follow = dtypes[dtype].compute == "float32" and compose.through(conv.input, map.output)
  if not (factors and follow) or conv.gate and dtype ~= "float32" then
    return nil
  end
  ---@type View, View?
  local input, gate = follow(factors[1]), factors[2] and follow(factors[2])
  if not gate then
    -- Other copies are there for their layout, or halve what a layer reads.
    local is_half = dtype ~= "float32" and list.index_of(conv.rules or {}, "act_terms")
    gate = is_half and input.strides[#input.shape] == 1 and open_gate():broadcast(input.shape) or nil
  elseif not is_same_for_every_pixel(gate) then
    input, gate = gate, input
  end
  if not (gate and is_same_for_every_pixel(gate)) or input:is_broadcast() then
    return nil
  end
  local result = list.changed(conv, {
    input = input,
    gate = gate,
    gated_dtype = conv.gated_dtype or dtype,
    reads_low_half = conv.reads_low_half or is_low,
  })
  return not contraction.of(result).too_wide_to_stage and result or nil
end

---A convolution does the work of the map that writes its input while it stages that input: it multiplies by
---a gate for each channel, and takes the high or the low half. Values are rounded as the stores would be.
---@param conv Node
---@param uses Uses
---@param entry Entry
---@return Node? replacement
---@return Node? absorbed
local function gated(conv, uses, entry)
  local subject, is_free = conv.input.tensor, not conv.gate or conv.gate.tensor == open_gate().tensor
  local map = is_free and knobs.of(entry.settings, conv.origin).long_epilogue and uses:producer(subject, conv)
  local is_only_input = map
    and map.kind == "map"
    and #graph.reads_of(conv, subject) == 1
    and uses:all_readers(subject, function(reader)
      return reader.origin == conv.origin and not reader.winograd
    end)
  return map and is_only_input and with_gate(conv, map) or nil, map or nil
end

inline.gates = rewrite.pass({ name = "fuse_gate", exact = true, kinds = { "conv" }, shares = true }, gated)

-- Epilogues

local EPILOGUE = { name = "fuse_epilogue", exact = true, kinds = { "map" }, forwards = true }

---@param writer Node
---@param map Node
---@param entry Entry
---@return Node?
local function joined(writer, map, entry)
  local limits = entry.fusion
  if #E.walk(writer.epilogue) + #E.walk(map.expr) > limits.most_operations then
    return nil
  elseif not is_layer(writer) then
    return limits:allows(writer, map) and entry.enhancement:join(writer, map, compose.as_epilogue) or nil
  end
  local is_allowed = #writer.sources + #map.sources <= MOST_SOURCES and limits:allows_destination(map)
  if is_allowed and entry.enhancement.sums_range[writer.origin] then -- as if a higher bound had cut it up
    return entry.enhancement:join(writer, map, compose.as_epilogue)
  end
  return is_allowed and compose.as_epilogue(writer, map, E.cast) or nil
end

---The maps through which a layer's result forks and meets again in `last`, as in x * sigmoid(x).
---@param last Node
---@param fork Tensor
---@param forks table<Tensor, Tensor> for the result of a map, the layer's result that it comes from
---@param uses Uses
---@return Node[]? nodes the latest first, ending with the layer; nil if others need their results
local function branches(last, fork, forks, uses)
  local nodes, is_member = { last }, { [last] = true }
  for _, node in ipairs(nodes) do
    for _, read in ipairs(is_layer(node) and {} or E.views(node.expr)) do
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
  local are_private = list.all(nodes, function(node)
    return uses:readers_among(node.output.tensor, list.join(nodes, { last }))
  end)
  return are_private and uses:latest_first(nodes) or nil
end

---@param map Node
---@param forks table<Tensor, Tensor> as above, to which this adds the map's result
---@param uses Uses
---@param entry Entry
---@return Node? replacement
---@return Node? ... absorbed
local function joined_fork(map, forks, uses, entry)
  local fork, position = nil, 0
  for _, read in ipairs(E.views(map.expr)) do
    local candidate = forks[read.tensor] or read.tensor
    local producer = uses:reader_count(candidate) > 1 and uses:producer(candidate, map)
    if producer and is_layer(producer) and uses.position[producer] > position then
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
    local load = compose.only_load(whole, branch.output.tensor)
    local merged = load and load.view:covers_tensor() and compose.as_prologue(branch, whole, E.cast)
    if not merged then
      return nil
    end
    whole = merged
  end
  local sources = graph.provenance(list.join(maps, { map }))
  local fused = joined(nodes[#nodes], list.changed(whole, { sources = sources }), entry)
  if not fused then
    return nil
  end
  forks[map.output.tensor] = nil
  return fused, table.unpack(nodes)
end

---This runs before maps are joined, so that a bias stays with its own layer, and again after, for the maps
---that those have become.
---@param entry Entry
function inline.epilogues(entry)
  local forks = {}
  local function epilogue(map, uses)
    local writers = {}
    for _, read in ipairs(E.views(map.expr)) do
      local writer = uses:private_producer(read.tensor, map)
      writers[#writers + 1] = writer and writer.epilogue and writer or nil
    end
    -- The latest has to move the least far.
    for _, writer in ipairs(uses:latest_first(writers)) do
      local fused = joined(writer, map, entry)
      if fused then
        entry.enhancement:settle(fused)
        return fused, writer
      end
    end
    return joined_fork(map, forks, uses, entry)
  end
  rewrite.pass(EPILOGUE, epilogue)(entry)
end

---Each of the layers that write a map's input piece by piece, as the phases of a transposed convolution do,
---takes the map as its epilogue.
---@param map Node
---@param uses Uses
---@return Edit?
local function shared_epilogue(map, uses)
  for _, read in ipairs(not map.obstacle and E.views(map.expr) or {}) do
    local pieces, edit = uses:pieces(read, map, MOST_PIECES, is_layer), { [map] = {} }
    for _, piece in ipairs(pieces or {}) do
      local fused = compose.as_epilogue(piece, map, E.cast)
      if fused and #E.walk(fused.epilogue) <= MOST_PIECE_OPERATIONS then
        table.insert(edit[map], rewrite.inherit(fused, { piece, map }, EPILOGUE.name))
      end
      edit[piece] = {}
    end
    if pieces and #edit[map] == #pieces then
      return edit
    end
  end
  return nil
end

inline.pieces = rewrite.pass(EPILOGUE, shared_epilogue)

return inline
