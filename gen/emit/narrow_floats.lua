-- The part of the binding that tells the runtime of the types that C lacks.
local dtypes = require("ir.dtypes")
local list = require("base.list")
local prelude = require("emit.prelude")
local template = require("kernels.text.template")

local narrow_floats = {}

---All those that a file can hold are named, for messages. Only those of the ports bring their conversion.
---@param module Module
---@return string
function narrow_floats.render(module)
  local is_used, rows, calls = {}, {}, {}
  for _, port in ipairs(list.join(module.inputs, module.outputs)) do
    is_used[port.view.dtype] = true
  end
  for _, state in ipairs(module.states) do
    is_used[state.input.view.dtype] = true
  end
  for _, dtype in ipairs(dtypes.narrow_floats) do
    calls[#calls + 1] = is_used[dtype.name] and dtype.name .. "_widen" or nil
    rows[#rows + 1] = dtype.npy
      and {
        name = dtype.name,
        c = dtype.c,
        letter = dtype.npy:sub(1, 1),
        bytes = dtype.bytes,
        fraction_bits = dtype.fraction_bits,
        python = dtype.ml_dtypes and "ml_dtypes." .. dtype.ml_dtypes or "numpy." .. dtype.name,
        is_used = is_used[dtype.name] or false,
        widen = is_used[dtype.name] and "widen_" .. dtype.name or "NULL",
      }
  end
  return template.expand("unit/narrow_floats.c", { rows = rows, conversions = prelude.portable(calls) })
end

return narrow_floats
