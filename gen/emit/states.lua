-- What the C says of the states: their lengths, and the tables that templates/unit/lengths.c.in follows.
local S = require("ir.size")
local c = require("kernels.text.c")
local dtypes = require("ir.dtypes")
local list = require("base.list")
local symbols = require("emit.symbols")

local states = {}

---@param state State
---@return integer of one copy, at its bounds
function states.bytes(state)
  return list.product(state.room) * dtypes[state.input.view.dtype].bytes
end

---@param state State
---@param lengths LengthParameter[]
---@return string the initialisers of its IngotAxis array
local function axes_of(state, lengths)
  local axes = list.map(state.input.view.shape, function(size, axis)
    local length = S.is_symbolic(size) and list.find_by(lengths, "symbol", S.atom(size))
    if not length then
      return ("{NULL, %d, %d, INGOT_FIXED, 0}"):format(size, size)
    end
    local name = c.string(length.symbol.name --[[@as string]])
    return ("{%s, %d, %d, INGOT_GIVEN, %d}"):format(name, S.low(size), state.room[axis], length.index)
  end)
  return table.concat(axes, ", ")
end

---@param program Program
---@return { axes: string[], rows: string[] }? nil unless a state has a length
function states.tables(program)
  local lengths, all_axes = symbols.of(program).lengths, {}
  if not lengths[1] then
    return nil
  end
  local rows = list.map(program.module.states, function(state)
    local axes, dtype = axes_of(state, lengths), state.input.view.dtype
    all_axes = list.unique(list.join(all_axes, { axes ~= "" and axes or nil }))
    local array = axes ~= "" and "state_axes_" .. list.index_of(all_axes, axes) - 1 or "NULL"
    local name, bytes = c.string(state.input.name), states.bytes(state)
    return table.concat({ name, c.string(dtype), dtypes[dtype].bytes, bytes, #state.room, array }, ", ")
  end)
  return { axes = all_axes, rows = rows }
end

return states
