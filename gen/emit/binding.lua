-- runtime/binding.c: describes the model to the runtime, which is the same for every model.
local c = require("kernels.text.c")
local interface = require("emit.interface")
local list = require("base.list")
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
    name = program.settings.name,
    program = program,
    api = interface.of(program),
    label = symbols.label,
    largest = list.index_of(program.module.entries, program.module.main) - 1,
    first_kernels = list.field(list.pick(program.schedule.sequences, program.module.entries), "first_call"),
    bytes = tensor.bytes,
    features = program.schedule.target.features(program.settings.fma),
    hashes = hashes,
    palette = palette,
    narrow_floats = narrow_floats.render(program.module),
  })
end

return binding
