-- Loop. It stays a loop if its shapes are the same at each turn. Otherwise it is unrolled, or has an extent.
local E = require("ir.expr")
local Rehearsal = require("ir.builder.rehearsal")
local S = require("ir.size")
local bodies = require("ops.bodies")
local common = require("ops.common")
local containers = require("ops.containers")
local cuts = require("ops.cuts")
local dtypes = require("ir.dtypes")
local errors = require("base.errors")
local knowledge = require("ir.builder.knowledge")
local limits = require("base.limits")
local list = require("base.list")
local registry = require("ops.registry")
local source_graph = require("ir.source")
local while_counter = require("ops.while_counter")

local define = registry.family("Control flow")

-- A longer trip count is treated as a run-time one, so that estimates of the work cannot overflow.
local MOST_COUNTED_TURNS = 1 << 24
-- Up to here, unrolling costs so little that it is preferred wherever it tells more at build time.
local FEW_TURNS = 128
-- An unrolling that gets this far asks its counters whether it will end in time.
local DOUBTFUL_TURNS = 16

---@class LoopCall
---@field node Call
---@field count View? the most turns, of rank 0
---@field limit Size? the same, if it follows from constants and sizes
---@field counter WhileCounter? which gives that limit in place of a trip count
---@field condition View? for the first turn, of rank 0; without it, the body's is ignored too
---@field first View that condition, or true
---@field initial View[]
---@field needs_room boolean? the length of its scan outputs depends on the data
---@field most_unrolled integer?
---@field prefers_unrolling boolean?

---A loop's body, lowered once for all turns.
---@class Turn
---@field rehearsal Rehearsal has its nodes
---@field iteration View
---@field going View whether there is another turn
---@field variables View[] for the carried tensors
---@field rows View[] what it appends to each sequence that grows, then those of the scan outputs
---@field grows table<integer, View> the first of those rows, by carried value
---@field never_stops boolean by its condition

---@param b Builder
---@param loop LoopCall
---@param iteration View
---@param carried View[]
---@return View condition for the next turn
---@return View[] carried
---@return View[] rows of the scan outputs
local function lower_turn(b, loop, iteration, carried)
  local body, yes = loop.node.body, b:fill("bool", {}, 1)
  -- Some exporters declare these two as vectors of one element.
  local counters = list.map({ iteration, yes }, function(value, index)
    return #(body.inputs[index].shape or {}) == 1 and value:insert_axis(1) or value
  end)
  local results = loop.node.subgraph(body, list.join(counters, carried), function()
    return iteration
  end)
  common.demand(results[1].dtype == "bool", "its body's condition is %s but must be bool", results[1].dtype)
  local condition = loop.condition and common.scalar(results[1], "body's condition") or yes
  return condition,
    list.slice(results, 2, #carried + 1),
    bodies.tensors(list.slice(results, #carried + 2), "a scan output")
end

---@param values View[] one for each carried value
---@param loop LoopCall
---@return View[] those for the tensors
local function of_tensors(values, loop)
  return list.filter(values, function(_, index)
    return not containers.of(loop.initial[index])
  end)
end

---With its range, x[i : i + 1] has one shape in every turn.
---@param b Builder
---@param counter WhileCounter?
---@param given View[]
---@return View[] the same, with the counter as a size
local function with_counter(b, counter, given)
  if not counter then
    return given
  end
  local variable = given[counter.place]
  local size = b:measure(b:copy(variable), counter.start, counter.stop - 1)
  return list.with(given, counter.place, b:from_sizes(variable.dtype, variable.shape, { size }))
end

---A sequence that the body only appends to is collected like a scan output.
---@param b Builder
---@param given View what a turn gets for a carried value
---@param result View what it gives
---@return View? the elements that it appends
local function appended(b, given, result)
  local before, after = containers.of(given), containers.of(result)
  if not before or before == after then
    return nil
  elseif not (after and after.earlier and after.earlier == before.earlier) then
    errors.input(
      "its body replaces %s that it carries, so it must be known to end within %d turns; "
        .. "give it a constant trip count",
      containers.KINDS[before.dtype],
      limits.unrolled_turns
    )
  end
  ---@cast after -?
  return after.runs[1] and containers.stacked(b, after) or nil
end

---@param b Builder
---@param loop LoopCall
---@param turn Turn
---@param finals View[] of its variables
---@param stacks View[] of its rows
---@return View[] the loop's outputs
local function outputs_of(b, loop, turn, finals, stacks)
  finals, stacks = list.slice(finals), list.slice(stacks)
  local carried = list.map(loop.initial, function(initial, index)
    local container, stack = containers.of(initial), turn.grows[index] and table.remove(stacks, 1)
    local shape = stack and list.join({ stack.shape[1] * stack.shape[2] }, list.slice(stack.shape, 3))
    return container and containers.extended(container, { shape and b:reshape(stack, shape) or nil })
      or table.remove(finals, 1)
  end)
  return list.join(carried, stacks)
end

---@param b Builder
---@param loop LoopCall
---@param watches_count boolean nothing else ends the loop at its trip count
---@return Turn
local function rolled_turn(b, loop, watches_count)
  ---@param condition View
  ---@param iteration Value
  local function goes_on(condition, iteration)
    return loop.count and watches_count and b:map(E.band(condition, E.lt(iteration, loop.count))) or condition
  end
  local starts = { b:fill("int64", {}, 0), goes_on(loop.first, 0) }
  local iteration, going = b:variable(starts[1]), b:variable(starts[2])
  local given, grows = bodies.carriers(b, loop.node.body, loop.initial, 2, 1), {}
  local variables, initial = of_tensors(given, loop), of_tensors(loop.initial, loop)
  local rehearsal = Rehearsal.new(b, list.join({ iteration, going }, variables), list.join(starts, initial))
  local condition, carried, rows
  rehearsal:record(function()
    condition, carried, rows = lower_turn(b, loop, iteration, with_counter(b, loop.counter, given))
    local added = {}
    for index, value in ipairs(given) do
      grows[index] = appended(b, value, carried[index])
      added[#added + 1] = grows[index]
    end
    rows = list.join(added, rows)
  end)
  local never_stops = bodies.known(condition, "condition") == 1
  carried = bodies.next_values(variables, initial, of_tensors(carried, loop))
  bodies.check_results(b, variables, list.join(carried, rows))
  rehearsal.updates = b:block(function()
    b:update(list.join(variables, { going }), list.join(carried, { goes_on(condition, iteration + 1) }))
    b:assign(iteration, iteration + 1)
  end)
  return {
    rehearsal = rehearsal,
    iteration = iteration,
    going = going,
    variables = variables,
    rows = rows,
    grows = grows,
    never_stops = never_stops,
  }
end

---Runs the loop's counters at build time.
---@param turn Turn
---@param count Size? the trip count
---@return Size? turns if those counters end the loop
---@return View[] finals the carried values after it, as constants where they are counters too
local function count_turns(turn, count)
  local rehearsal, most = turn.rehearsal, count and S.high(count) or MOST_COUNTED_TURNS
  local going = rehearsal:can_follow(turn.going) and turn.going or nil
  local counters = list.filter(going and turn.variables or {}, function(variable)
    return rehearsal:is_counter(variable)
  end)
  local after = (going or count and rehearsal.has_guessed)
      and rehearsal:run(most, going, list.join({ turn.iteration }, counters))
    or nil
  local has_ended = after and (count or going and common.value(after(going), "condition") == 0)
  if rehearsal.has_guessed and not has_ended then
    errors.input("its shapes are not the same at each turn")
  end
  if not after or not going or not has_ended then
    return nil, turn.variables
  end
  local finals = list.map(turn.variables, function(variable)
    return not S.is_symbolic(count) and list.index_of(counters, variable) and after(variable) or variable
  end)
  local turns = common.value(after(turn.iteration), "count") --[[@as integer]]
  return S.least(turns, count or turns), finals
end

---@param turn Turn
---@param finals View[]
---@return boolean whether unrolling would turn gathers into views, or results into constants
local function gains_by_unrolling(turn, finals)
  return turn.rehearsal.has_guessed
    or list.find(list.join(finals, turn.rows), function(result, index)
        return not (index <= #finals and result:is_constant()) and turn.rehearsal:is_free_of_data(result)
      end)
      ~= nil
end

---@param b Builder
---@param turn Turn
---@param count Size?
---@param is_counted boolean it runs exactly that often
---@return View[] stacks
local function repeat_turn(b, turn, count, is_counted)
  local stacks = {}
  b:loop(count, function(at)
    list.extend(b.nodes, turn.rehearsal.nodes)
    stacks = bodies.stack(b, turn.rows, count or 0, at)
    list.extend(b.nodes, turn.rehearsal.updates)
    return not is_counted and turn.going or nil
  end)
  return stacks
end

---@param b Builder
---@param loop LoopCall
---@return View[]? nil if it is better unrolled, or needs an extent
local function rolled(b, loop)
  local count = loop.limit and S.high(loop.limit) <= MOST_COUNTED_TURNS and S.most(loop.limit, 0) or nil
  count = bodies.known(loop.first, "condition") == 0 and 0 or count
  local turn = rolled_turn(b, loop, not count)
  common.demand(
    loop.count or count or not turn.never_stops,
    "it has no trip count and its condition stays true, so it never ends"
  )
  local fills_few = next(turn.grows) and type(count) == "number" and count <= FEW_TURNS
  local gains = turn.rehearsal.joins_each_turn or fills_few and gains_by_unrolling(turn, {})
  if gains and not loop.prefers_unrolling then
    loop.prefers_unrolling = true
    return nil
  end
  local is_counted = count == 0
    or count ~= nil and (loop.counter ~= nil or turn.never_stops and loop.first:is_constant())
  local finals = turn.variables
  if #turn.rows > 0 and not is_counted or turn.rehearsal.has_guessed then
    local turns
    turns, finals = count_turns(turn, count)
    local is_short = type(turns) == "number" and turns > 0 and turns <= FEW_TURNS
    if is_short and not loop.prefers_unrolling and gains_by_unrolling(turn, finals) then
      loop.prefers_unrolling = true
      return nil
    end
    count, is_counted = turns or count, is_counted or turns ~= nil
  end
  if #turn.rows > 0 and not is_counted then
    loop.needs_room = true
    return nil
  end
  count = turn.rows[1] and cuts.bounded(b, assert(count)) or count
  return outputs_of(b, loop, turn, finals, repeat_turn(b, turn, count, is_counted))
end

---@param b Builder
---@param loop LoopCall
---@return View[]? nil unless its scan outputs need an extent
local function with_extent(b, loop)
  if not loop.needs_room then
    return nil
  end
  local cut = cuts.new(b, loop.count and b:sizes_in(loop.count)[1])
  local turn = rolled_turn(b, loop, true)
  local stacks = repeat_turn(b, turn, cut.bound, false)
  b:check(b:map(E.bnot(turn.going)), "EXTENT_EXCEEDED")
  local turns = cuts.extent(b, cut, turn.iteration, 0)
  stacks = list.map(stacks, function(stacked)
    return stacked:slice(1, 0, turns)
  end)
  return outputs_of(b, loop, turn, turn.variables, stacks)
end

---@param body SourceGraph
---@param count integer of the carried values
---@return SourceGraph only what its condition needs in any turn. It hands on the other values as they are
local function steering_part(body, count)
  local origins, needed, pending = {}, {}, { body.outputs[1].name }
  for place = 1, count do
    origins[body.inputs[place + 2].name] = { body.outputs[place + 1].name }
  end
  for _, node in ipairs(body.nodes) do
    local inner, graphs = source_graph.flatten({ node })
    local reads = list.flat_map(inner, function(each)
      return each.inputs
    end)
    for _, graph in ipairs(graphs) do
      list.extend(reads, list.names(graph.outputs))
    end
    for _, name in ipairs(node.outputs) do
      origins[name] = reads
    end
  end
  while #pending > 0 do
    local name = table.remove(pending)
    list.extend(pending, name ~= "" and not needed[name] and origins[name] or {})
    needed[name] = name ~= ""
  end
  local carried = list.map(list.slice(body.inputs, 3), function(input, place)
    return needed[input.name] and body.outputs[place + 1] or input
  end)
  local nodes = list.filter(body.nodes, function(node)
    return list.find(node.outputs, function(name)
      return needed[name]
    end)
  end)
  return list.changed(body, { nodes = nodes, outputs = list.join({ body.outputs[1] }, carried) })
end

---@param b Builder
---@param loop LoopCall
---@return boolean whether its counters show that it has more than `most_unrolled` turns
local function outlasts_unrolling(b, loop)
  local node, goes_on =
    { body = steering_part(loop.node.body, #loop.initial), subgraph = loop.node.subgraph }, false
  bodies.attempt(b, function()
    local turn = rolled_turn(b, list.changed(loop, { node = node, counter = false }), true)
    local after = turn.rehearsal:run(loop.most_unrolled, turn.going, {})
    goes_on = after ~= nil and common.value(after(turn.going), "condition") ~= 0
    return nil
  end)
  return goes_on
end

---@param b Builder
---@param loop LoopCall
---@return View[]? nil unless it is known to end within `most_unrolled` turns
local function unrolled(b, loop)
  local count = not loop.count and math.huge or bodies.known(loop.count, "trip count")
  if not count or not loop.condition and count > loop.most_unrolled then
    return nil
  end
  local condition, carried, turns = loop.first, loop.initial, {}
  while #turns < count and bodies.known(condition, "condition") ~= 0 do
    local is_doubtful = #turns == DOUBTFUL_TURNS and count > loop.most_unrolled
    if
      not condition:is_constant()
      or #turns == loop.most_unrolled
      or is_doubtful and outlasts_unrolling(b, loop)
    then
      return nil
    end
    local rows
    condition, carried, rows = lower_turn(b, loop, b:fill("int64", {}, #turns), carried)
    for place, value in ipairs(loop.node.body.keeps_shapes and carried or {}) do
      bodies.check_carried(place, loop.initial[place], value, value.dtype)
    end
    turns[#turns + 1] = rows
    b.longest_unrolling = math.max(b.longest_unrolling or 0, #turns)
  end
  if #turns == 0 and loop.node.output_count > #carried then
    return nil
  end
  local stacks = list.map(turns[1] or {}, function(_, index)
    local pieces = list.map(turns, function(rows)
      return rows[index]:insert_axis(1)
    end)
    return b:concat(pieces, 1)
  end)
  return list.join(carried, stacks)
end

---@param b Builder
---@param loop LoopCall
---@return View[]?
local function rolled_after_all(b, loop)
  return loop.prefers_unrolling and rolled(b, loop) or nil
end

local FORMS = { rolled, unrolled, rolled_after_all, with_extent }

---@param b Builder
---@param loop LoopCall
---@param forms (fun(b: Builder, loop: LoopCall): View[]?)[]
---@return View[]? results of the first form that works
---@return UserError? failure
local function in_any_form(b, loop, forms)
  local failure
  for _, form in ipairs(forms) do
    local results, nodes, new_failure = bodies.attempt(b, function()
      return form(b, loop)
    end)
    if results then
      b:adopt(nodes)
      return results
    end
    failure = new_failure or failure
  end
  return nil, failure
end

---A loop whose first turn cannot run is sound as long as it has none.
---@param b Builder
---@param loop LoopCall
---@param misfit UserError
---@return View[]? nil if it always has a turn, or if nothing tells the type of a scan output
local function without_turns(b, loop, misfit)
  local enters = loop.count and b:map(E.band(loop.first, E.lt(0, loop.count))) or loop.first
  if bodies.known(enters, "condition") == 1 then
    return nil
  end
  local results = list.slice(loop.initial)
  for _, row in ipairs(list.slice(loop.node.body.outputs, #loop.initial + 2)) do
    if not rawget(dtypes, row.dtype or "") then
      return nil
    end
    local shape = list.map(row.shape or {}, function(size)
      return math.type(size) == "integer" and math.max(size --[[@as integer]], 0) or 0
    end)
    results[#results + 1] = b:fill(row.dtype, list.join({ 0 }, shape), 0)
  end
  bodies.forbid(b, enters, "body", misfit)
  return results
end

---A form without extents comes first, unless it unrolls many turns and the user has asked for extents.
---@param b Builder
---@param loop LoopCall
---@return View[]
local function in_best_form(b, loop)
  local forbids_cuts, wanted_cut = b.forbids_cuts, b.wanted_cut
  b.forbids_cuts, b.wanted_cut = true, false
  loop.most_unrolled = b.settings.prefers_extents and FEW_TURNS or limits.unrolled_turns
  local results, failure = in_any_form(b, loop, FORMS)
  b.forbids_cuts = forbids_cuts
  if not results and b.wanted_cut and not forbids_cuts then
    loop.most_unrolled = FEW_TURNS
    results, failure = in_any_form(b, loop, FORMS)
  end
  if not results and loop.most_unrolled < limits.unrolled_turns then
    loop.most_unrolled = limits.unrolled_turns
    results = in_any_form(b, loop, { unrolled })
  end
  b.wanted_cut = wanted_cut or b.wanted_cut
  return results or failure and failure.is_misfit and without_turns(b, loop, failure) or error(failure)
end

define("Loop", "control", {
  inputs = "ibv+",
  follows_counters = true,
  attributes = { body = registry.required("graph") },
  sets_types = true,
  note = (
    "Scan outputs have an extent, unless the number of turns follows from sizes and constants and is at "
    .. "most %d: a trip count, or a counter in the condition. "
    .. "A loop whose shapes change from turn to turn is unrolled, and must be known to end within %d turns. "
    .. "If the body does not fit its shapes but may have no turn, a run that enters it ends with an "
    .. "[error status](embedding.md)."
  ):format(MOST_COUNTED_TURNS, limits.unrolled_turns),
  lower = function(b, node, count, condition, ...)
    condition = condition and common.scalar(condition, "condition")
    count = count and b:cast(common.scalar(count, "trip count"), "int64")
    local limit = count
      and (count:is_constant() or knowledge.follows_sizes(count))
      and common.sizes(b, count, "trip count")[1]
    local loop = {
      node = node,
      count = count,
      limit = limit and cuts.is_derived(b, limit) and limit or nil,
      condition = condition,
      first = condition or b:fill("bool", {}, 1),
      initial = bodies.all_given(...),
    }
    local outputs = math.max(node.output_count, #loop.initial) + 1
    bodies.check_signature(node.body, "body", #loop.initial + 2, outputs)
    -- Unrolling is the only other way for a list that a `while` fills.
    if condition and not count and list.find(loop.initial, containers.of) then
      loop.counter = while_counter(b, node, condition, loop.initial)
      loop.limit = loop.counter and loop.counter.stop - loop.counter.start
    end
    return table.unpack(in_best_form(b, loop))
  end,
})
