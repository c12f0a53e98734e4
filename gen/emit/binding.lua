-- runtime/binding.c: describes the model to the runtime, which is the same for every model.
local c = require("kernels.text.c")
local dtypes = require("ir.dtypes")
local narrow_floats = require("emit.narrow_floats")
local palette = require("emit.palette")
local symbols = require("emit.symbols")
local template = require("kernels.text.template")
local tensor = require("ir.tensor")

local binding = {}

---@param program Program
---@param hashes { source_sha256: string, weights_sha256: string }
---@return string
function binding.render(program, hashes)
  return template.expand("unit/binding.c", {
    c = c,
    dtypes = dtypes,
    name = program.settings.name,
    program = program,
    symbols = symbols.of(program),
    label = symbols.label,
    gears = program.module.entries,
    main_gear = program.module.main,
    suffix = symbols.suffix,
    bytes = tensor.bytes,
    features = program.schedule.target.features(program.settings.fma),
    hashes = hashes,
    palette = palette,
    narrow_floats = narrow_floats.render(program.module),
  })
end

return binding
