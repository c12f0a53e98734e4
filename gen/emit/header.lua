-- NAME.h: the C API.
local c = require("kernels.text.c")
local symbols = require("emit.symbols")
local template = require("kernels.text.template")
local tensor = require("ir.tensor")

local header = {}

---@param program Program
---@return string
function header.render(program)
  local parameters = symbols.of(program).parameters
  return template.expand("unit/model.h", {
    c = c,
    name = program.settings.name,
    program = program,
    parameters = parameters,
    api = symbols.api(program),
    bytes = tensor.bytes,
    symbols = symbols.of(program),
    suffix = symbols.suffix,
  })
end

return header
