-- The part of the binding that tells the runtime of the types that C lacks.
local codes = require("ir.expr.codes")
local dtypes = require("ir.dtypes")
local evaluator = require("evaluator")
local list = require("base.list")
local prelude = require("emit.prelude")
local template = require("kernels.text.template")

local narrow_floats = {}

---Each narrow float that a file can hold is named, for messages. Only the ports' types bring a conversion.
---@param module Module
---@return string
function narrow_floats.render(module)
  local is_used, rows, calls = {}, {}, {}
  for _, face in ipairs(module.faces or { module }) do
    for _, port in ipairs(list.join(face.inputs, face.outputs)) do
      is_used[port.view.dtype] = true
    end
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
  local storage_types = list.collect(dtypes.all, function(dtype)
    return dtype.encoding
        and is_used[dtype.name]
        and {
          name = dtype.name,
          python = "ml_dtypes." .. dtype.ml_dtypes,
          count = 1 << dtype.bits,
          values = evaluator.literals(assert(codes.values(dtype.name).tensor.data), "float32"),
        }
      or nil
  end)
  local fields = { rows = rows, storage_types = storage_types, conversions = prelude.portable(calls) }
  return template.expand("unit/narrow_floats.c", fields)
end

return narrow_floats
