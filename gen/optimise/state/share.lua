-- Makes named entries agree on their states: on each one's room, on its lengths, and on how it is stored.
local S = require("ir.size")
local appending = require("optimise.state.append")
local dtypes = require("ir.dtypes")
local errors = require("base.errors")
local list = require("base.list")

local share = {}

---@alias StateUse { entry: Entry, state: State }

---@param entries Entry[]
---@return StateUse[][] for each state, its readers first
local function uses_of(entries)
  local found = {}
  for _, side in ipairs({ "input", "output" }) do
    for _, entry in ipairs(entries) do
      for _, state in ipairs(entry.states) do
        if state[side] == state.port then
          list.append_at(found, state.number, { entry = entry, state = state })
        end
      end
    end
  end
  return list.pick(found, list.sorted_keys(found))
end

---@param first StateUse
---@param other StateUse
---@param remedy string
local function refuse(first, other, remedy)
  local function text(use)
    local port, side = use.state.port, use.state.input and "input" or "output"
    local view = port.view
    return errors.format("%s %q of entry %s, %s %s", side, port.name, use.entry.face, view.dtype, view.shape)
  end
  errors.input("--state: %s, and %s, are one state; %s", text(first), text(other), remedy)
end

---@param first StateUse a reader
---@param other StateUse
local function check_shape(first, other)
  local shape, own = first.state.port.view.shape, other.state.port.view.shape
  local fits = #shape == #own
  for axis, size in ipairs(fits and shape or {}) do
    local is_alike = S.low(size) == S.low(own[axis]) and S.high(size) == S.high(own[axis])
    fits = fits and (is_alike or S.is_symbolic(size) and not other.state.input)
  end
  if not fits then
    refuse(first, other, "give their dimensions the same sizes or ranges")
  end
end

---A length is named after the first state and axis that have it. Readers decide which axes share one.
---@param entries Entry[]
---@return table<string, string> the length of each such axis
local function name_lengths(entries)
  local name_of = {}
  local widest_first = list.sorted(entries, function(entry)
    return -#list.filter(entry.states, function(state)
      return state.input ~= nil
    end)
  end)
  for _, entry in ipairs(widest_first) do
    for _, length in ipairs(entry.lengths) do
      local axes = list.flat_map(entry.states, function(state)
        local shape = state.input and state.input.view.shape or {}
        return list.collect(list.range(1, #shape), function(axis)
          return S.atom(shape[axis]) == length.symbol and state.number .. " " .. axis or nil
        end)
      end)
      local known = list.unique(list.collect(axes, function(axis)
        return name_of[axis]
      end))
      local name = known[1] or axes[1]
      if known[2] or list.named(entry.lengths, name) then
        local unlike =
          "--state: entry %s ties other axes to the dimension %q than another entry does; name them alike"
        errors.input(unlike, entry.face, length.symbol.name)
      end
      length.name = name
      for _, axis in ipairs(axes) do
        name_of[axis] = name
      end
    end
  end
  return name_of
end

---An entry that writes a state whole gives it its lengths.
---@param entry Entry
---@param name_of table<string, string>
local function add_written_lengths(entry, name_of)
  local given = list.inverse(list.flat_map(entry.inputs, function(port)
    return port.view.shape
  end))
  for _, state in ipairs(entry.states) do
    for axis, size in ipairs(state.output and state.output.view.shape or {}) do
      local name = name_of[state.number .. " " .. axis]
      local length = name and list.named(entry.lengths, name)
      if name and not length then
        table.insert(entry.lengths, { name = name, next = size, follows_input = given[size] ~= nil })
      elseif length and not state.input and length.next ~= size then
        local unlike = "--state: entry %s gives output %q the size %s, but another state of that length %s; "
          .. "make them equal"
        errors.input(unlike, entry.face, state.output.name, size, length.next)
      end
    end
  end
end

---A length may change only with all the states that have it. Otherwise a stream keeps it, as a batch.
---@param entry Entry
---@param name_of table<string, string>
---@param all StateUse[][]
local function check_changes(entry, name_of, all)
  for _, uses in ipairs(all) do
    local number, port = uses[1].state.number, uses[1].state.port
    for axis, size in ipairs(port.view.shape) do
      local length = list.named(entry.lengths, name_of[number .. " " .. axis] or "")
      local is_written = (list.find_by(entry.states, "number", number) or {}).output
      local is_kept = length and length.symbol and length.next == S.of(length.symbol)
      if length and not (is_written or is_kept) then
        local symbol = S.atom(length.next)
        local is_callers = not length.symbol and length.follows_input and symbol and symbol.op == "symbol"
        if not is_callers then
          local partial = "--state: entry %s changes the dimension %q, but does not write %q, "
            .. "which has it too; give that input a range of its own with --input_shape"
          errors.input(partial, entry.face, assert(S.atom(size)).name, port.name)
        end
        length.symbol, length.is_given = assert(symbol), true
      end
    end
  end
end

---@param entries Entry[] whose states are carried
function share.sizes(entries)
  local all = uses_of(entries)
  for _, uses in ipairs(all) do
    local is_written = list.find(uses, function(use)
      return use.state.output
    end)
    if not (uses[1].state.input and is_written) then
      local lone =
        "--state: %q of entry %s has lost its partner to --cut_at or --const_input; drop one of the two"
      errors.input(lone, uses[1].state.port.name, uses[1].entry.face)
    end
    local room = list.slice(uses[1].state.room)
    for _, use in ipairs(uses) do
      check_shape(uses[1], use)
      for axis, size in ipairs(use.state.room) do
        room[axis] = math.max(room[axis], size)
      end
      use.state.room = room
    end
  end
  local name_of = name_lengths(entries)
  for _, entry in ipairs(entries) do
    add_written_lengths(entry, name_of)
    check_changes(entry, name_of, all)
  end
end

---@param entries Entry[] that have appended in place what they can
function share.storage(entries)
  local has_floats = false
  for _, uses in ipairs(uses_of(entries)) do
    local leader = list.find(uses, function(use)
      return use.state.input ~= nil and use.state.output ~= nil
    end)
    for _, use in ipairs(uses) do
      local state = use.state
      if use.state.port.view.dtype ~= uses[1].state.port.view.dtype then
        refuse(uses[1], use, "give both one type")
      elseif leader and state.input and state.output and state.is_in_place ~= leader.state.is_in_place then
        refuse(leader, use, "only one of them appends to it, so give each a state of its own")
      elseif leader and leader.state.is_in_place and not state.is_in_place then
        appending.follow(use.entry, state)
      end
    end
    has_floats = has_floats or dtypes[uses[1].state.port.view.dtype].compute == "float32"
  end
  if entries[1].settings.state_type and not has_floats then
    errors.input("--state_type: no state is of float32 or a narrower float; leave it out")
  end
end

return share
