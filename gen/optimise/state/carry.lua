-- Takes the pairs of --state out of the entry's inputs and outputs. They live in the workspace instead, and
-- so do their sizes.
local S = require("ir.size")
local errors = require("base.errors")
local list = require("base.list")
local states = require("read.states")

---@param to Size[] the input's shape
---@param from Size[] the output's
---@return string? cause
---@return string? remedy
local function misfit(to, from)
  if #to ~= #from then
    return "their shapes differ", "pair others"
  end
  for axis, size in ipairs(to) do
    if not S.is_symbolic(size) and S.is_symbolic(from[axis]) then
      return "the output's shape depends on the data or on a range",
        "give the input's axis a range, or pad the output"
    elseif not S.is_symbolic(size) and size ~= from[axis] then
      return "their shapes differ", "pair others, or give an axis that grows a range"
    elseif S.is_symbolic(size) and (S.atom(size) or {}).op ~= "symbol" then
      return "an axis of the input is a formula", "give that dimension a range of its own"
    end
  end
end

---@param input Port?
---@param output Port?
---@param number integer
---@return State
local function new_state(input, output, number)
  local port = assert(input or output)
  local state =
    { input = input, output = output, port = port, number = number, room = S.bounds(port.view.shape) }
  if not output and misfit(port.view.shape, port.view.shape) then
    errors.input("--state: an axis of input %q is a formula; give it a range of its own", port.name)
  end
  if not (input and output) then
    return state
  end
  local from, to = output.view, input.view
  local cause, remedy = misfit(to.shape, from.shape)
  if from.dtype ~= to.dtype then
    cause, remedy = "their types differ", "pair others, or give both one type"
  end
  if cause then
    errors.input(
      "--state: output %q, %s %s, cannot become input %q, %s %s, because %s; %s",
      output.name,
      from.dtype,
      from.shape,
      input.name,
      to.dtype,
      to.shape,
      cause,
      remedy
    )
  end
  state.room = list.map(to.shape, function(size, axis)
    return math.max(S.high(size), S.high(from.shape[axis]))
  end)
  return state
end

---@param entry Entry takes a check, where the data decides whether two states agree on a length
---@return Length[]
local function lengths_of(entry)
  local lengths, first_state = {}, {}
  local given = list.inverse(list.flat_map(entry.inputs, function(port)
    return port.view.shape
  end))
  for _, state in ipairs(entry.states) do
    for axis, size in ipairs(state.input and state.input.view.shape or {}) do
      local symbol, after = S.atom(size), (state.output or state.input).view.shape[axis]
      local known = symbol and list.find_by(lengths, "symbol", symbol)
      local agree = not known or S.equal(known.next, after)
      if symbol and not known then
        table.insert(
          lengths,
          { symbol = symbol, next = after, is_given = after == size and given[size] ~= nil }
        )
        first_state[symbol] = state
      elseif type(agree) == "table" and S.has_extent({ agree }) then
        table.insert(entry.nodes, { kind = "check", sources = {}, holds = agree, status = "SHAPE_MISMATCH" })
      elseif agree ~= true then
        errors.input(
          "--state: inputs %q and %q share the dimension %q, which one makes %s and the other %s; "
            .. "give each a range of its own with --input_shape",
          first_state[symbol].input.name,
          state.input.name,
          assert(symbol).name,
          assert(known).next,
          after
        )
      end
    end
  end
  return list.sorted(lengths, function(length)
    return length.is_given and 2 or length.next == S.of(length.symbol) and 1 or 0
  end)
end

---@param entry Entry
return function(entry)
  local inputs, outputs = states.carried(entry.inputs), states.carried(entry.outputs)
  entry.states = list.map(list.sorted_keys(list.changed(inputs, outputs)), function(number)
    return new_state(inputs[number], outputs[number], number)
  end)
  entry.inputs, entry.outputs = states.visible(entry.inputs), states.visible(entry.outputs)
  entry.lengths = lengths_of(entry)
end
