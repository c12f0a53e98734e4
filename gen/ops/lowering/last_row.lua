-- --last_row: cuts an output to its last position. optimise/last_rows.lua then spares the work on the rest.
local S = require("ir.size")
local errors = require("base.errors")
local list = require("base.list")

---A batch is no candidate if a state has it too, or if it comes first and there is another.
---@param output SourceValue
---@param shape Size[]
---@param inputs SourceValue[]
---@return integer?
local function find_axis(output, shape, inputs)
  local of_states = list.inverse(list.flat_map(inputs, function(input)
    return list.filter(input.state and input.shape or {}, S.is_symbolic)
  end))
  local axes = list.filter(list.range(1, #shape), function(axis)
    return not of_states[shape[axis]]
      and (S.is_symbolic(shape[axis]) or type((output.shape or {})[axis]) == "string")
  end)
  local varying = list.filter(axes, function(axis)
    return S.is_symbolic(shape[axis])
  end)
  -- Gears and single sizes leave only the model's name for the axis.
  axes = varying[1] and (varying[1] > 1 or varying[2] or not axes[2]) and varying or axes
  return axes[1] == 1 and axes[2] or axes[1]
end

---@param b Builder
---@param output SourceValue
---@param whole View
---@param inputs SourceValue[]
---@return View with one position
---@return Size how many there were
return function(b, output, whole, inputs)
  local axis = math.tointeger(output.last_row) or find_axis(output, whole.shape, inputs)
  if not axis then
    errors.input(
      "--last_row: its shape, %s, has no run-time axis; name one, as in %q",
      whole.shape,
      output.name .. ":1"
    )
  elseif axis > #whole.shape then
    errors.input("--last_row: its shape, %s, has no axis %d; they count from 0", whole.shape, axis - 1)
  end
  local length = whole.shape[axis]
  local has_rows = S.less(0, length)
  if not has_rows then
    errors.input("--last_row: its shape, %s, has no rows; leave it out", whole.shape)
  elseif has_rows ~= true then
    b:require(has_rows, nil, "an output of --last_row has no rows")
  end
  return whole:slice(assert(axis), length - 1, 1), length
end
