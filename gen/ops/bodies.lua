-- What If, Loop and Scan share: checking a subgraph, trying to lower it, and carrying values through turns.
local common = require("ops.common")
local errors = require("base.errors")
local list = require("base.list")

local bodies = {}

---@param x View
---@return string
function bodies.describe(x)
  return x.dtype .. " " .. list.show(x.shape)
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
    if variable and not (variable.dtype == value.dtype and list.equal(variable.shape, value.shape)) then
      local before, after = bodies.describe(variable), bodies.describe(value)
      local changes = "carried value %d is %s before a turn and %s after it; give it one type and one shape"
      errors.input(changes, index - 1, before, after)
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
    return (original[output] or output) == body.inputs[inputs_before + index].name and value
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
