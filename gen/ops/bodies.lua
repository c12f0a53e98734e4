-- What operators with subgraphs share: checking one, trying to lower it, and carrying values through turns.
local E = require("ir.expr")
local S = require("ir.size")
local common = require("ops.common")
local containers = require("ops.containers")
local errors = require("base.errors")
local list = require("base.list")

local bodies = {}

---@param x View
---@return string
function bodies.describe(x)
  local kind = containers.KINDS[x.dtype]
  return kind and kind .. (x.shape[1] and " of length " .. x.shape[1] or "")
    or x.dtype .. " " .. list.show(x.shape)
end

---@param x View?
---@param what string
---@return number? its only element, if that is known at build time
function bodies.known(x, what)
  return x and x:is_constant() and common.value(x, what) or nil
end

---@param source SourceGraph
---@param what string
---@param inputs integer
---@param outputs integer
function bodies.check_signature(source, what, inputs, outputs)
  local wrong = "its %s has %d %s but must have %d"
  common.demand(#source.inputs == inputs, wrong, what, #source.inputs, "inputs", inputs)
  common.demand(#source.outputs == outputs, wrong, what, #source.outputs, "outputs", outputs)
end

---@param ... View?
---@return View[]
function bodies.all_given(...)
  local values = table.pack(...)
  return list.map(list.range(1, values.n), function(index)
    common.demand(values[index], "one of the inputs for its body is missing")
    return values[index]
  end)
end

---@param values View[]
---@param what string each of them
---@return View[] values
function bodies.tensors(values, what)
  for _, value in ipairs(values) do
    containers.check_tensor(value, what)
  end
  return values
end

---@param b Builder outside the body
---@param x View that a turn gives
---@param what string
local function need_one_shape(b, x, what)
  for axis, size in ipairs(x.shape) do
    if not b:are_at_hand({ size }) then
      local changes = "axis %d of its %s has a size that depends on the data of each turn"
      errors.blocker("extent", nil, changes, axis - 1, what)
    end
  end
end

---@param place integer among the carried values
---@param before View
---@param after View which must have the same shape
---@param dtype string and this type
function bodies.check_carried(place, before, after, dtype)
  if not (after.dtype == dtype and list.equal(before.shape, after.shape)) then
    local changes = "carried value %d is %s before a turn and %s after it; give it one type and one shape"
    errors.input(changes, place - 1, bodies.describe(before), bodies.describe(after))
  end
end

---@param b Builder outside the body
---@param variables View[]
---@param values View[] for the next turn, then the rows of the scan outputs
function bodies.check_results(b, variables, values)
  for index, value in ipairs(values) do
    local variable = variables[index]
    need_one_shape(
      b,
      value,
      variable and "carried value " .. index - 1 or "scan output " .. index - #variables - 1
    )
    if variable then
      bodies.check_carried(index, variable, value, variable.dtype)
    end
  end
end

---Stores one turn's rows in new tensors that have a row for every turn.
---@param b Builder
---@param rows View[]
---@param count Size
---@param at fun(x: View, axis: integer): View
---@return View[]
function bodies.stack(b, rows, count, at)
  return list.map(rows, function(row)
    local stacked = b:allocate(row.dtype, list.join({ count }, row.shape))
    b:assign(at(stacked, 1), row)
    return stacked
  end)
end

---A variable for each carried value, except those that the body only hands on: they may stay constants.
---A sequence gets a mark in place of its elements, to which the body may append.
---@param b Builder
---@param body SourceGraph
---@param initial View[]
---@param inputs_before integer those of the body's that come before the carried values
---@param outputs_before integer
---@return View[]
function bodies.carriers(b, body, initial, inputs_before, outputs_before)
  local original = {}
  for _, node in ipairs(body.nodes) do
    if node.op == "Identity" and node.inputs[1] and node.outputs[1] then
      original[node.outputs[1]] = original[node.inputs[1]] or node.inputs[1]
    end
  end
  return list.map(initial, function(value, index)
    local output = body.outputs[outputs_before + index].name
    local container = containers.of(value)
    return (original[output] or output) == body.inputs[inputs_before + index].name and value
      or container and containers.new(container.dtype, {}, containers.new(container.dtype, {}))
      or b:variable(value)
  end)
end

---A precision mode may round what the body only hands on, but that has no variable to take the result.
---@param variables View[] from `carriers`
---@param initial View[]
---@param results View[] of a turn, starting with the carried values
---@return View[]
function bodies.next_values(variables, initial, results)
  return list.map(results, function(result, index)
    return variables[index] == initial[index] and initial[index] or result
  end)
end

---@param b Builder
---@param sequences View[] walked along their first axes
---@param variables View[]
---@param turn fun(inputs: View[], number: LoopTurn): View[] from the variables and the rows to their like
---@return View[] the variables, then the stacked rows
function bodies.walk(b, sequences, variables, turn)
  local count, stacks, results = sequences[1].shape[1], {}, {}
  for _, sequence in ipairs(sequences) do
    local length = sequence.shape[1]
    local agreed = S.agreed(count, length)
    common.check(agreed ~= nil, "its inputs have different lengths, %d and %d", count, length)
    count = assert(agreed)
  end
  local outer = b.nodes
  b:loop(count, function(at)
    local function number()
      local numbers
      list.extend(
        outer,
        b:block(function()
          numbers = b:map(E.coordinate({ count }, 1))
        end)
      )
      return at(numbers, 1)
    end
    local rows = list.map(sequences, function(sequence)
      return at(sequence:slice(1, 0, count), 1)
    end)
    local body = b:block(function()
      -- Unlike a Loop's, its states may not change their shapes, so a run can check that.
      results = list.map(turn(list.join(variables, rows), number), function(result, index)
        return variables[index] and b.fitted(result, variables[index].shape) or result
      end)
    end)
    bodies.check_results(b, variables, results)
    b:adopt(body)
    stacks = bodies.stack(b, list.slice(results, #variables + 1), count, at)
    b:update(variables, results)
  end)
  return list.join(variables, stacks)
end

---Lowers into a block of its own, and leaves nothing behind if that fails or gives no results.
---@param b Builder
---@param lower fun(): View[]?
---@return View[]? results
---@return Node[] nodes
---@return UserError? failure
function bodies.attempt(b, lower)
  local source, cut_count, turn_count, results = b.source, #b.cuts, #b.turns, nil
  local succeeded, outcome = xpcall(b.block, errors.trace, b, function()
    results = lower()
  end)
  b.source, b.cuts = source, results and b.cuts or list.slice(b.cuts, 1, cut_count)
  while not results and #b.turns > turn_count do
    table.remove(b.turns)
  end
  if not succeeded then
    b.obstacle, b.rule = nil, nil
    return nil, {}, errors.is(outcome) and outcome or error(outcome, 0)
  end
  return results, results and outcome or {}
end

---@param misfit UserError
---@return string its message without the remedy, since a model may well have such a subgraph on purpose
function bodies.reason(misfit)
  return (misfit.message:gsub("; correct the [%l ]+$", ""))
end

---Ends a run that would enter a subgraph which cannot run.
---@param b Builder
---@param enters View one bool
---@param what string the subgraph's attribute
---@param misfit UserError
function bodies.forbid(b, enters, what, misfit)
  local node = assert(b.source)
  local place = ("the %s of node %s (%s)"):format(what, errors.quote(node.name), errors.plain(node.op))
  b:forbid(enters, ("%s cannot run: %s"):format(place, bodies.reason(misfit)))
end

return bodies
