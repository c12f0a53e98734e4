-- NAME.h: the C API.
local Kernel = require("kernels.kernel")
local S = require("ir.size")
local c = require("kernels.text.c")
local dtypes = require("ir.dtypes")
local faces = require("emit.faces")
local host = require("host")
local interface = require("emit.interface")
local list = require("base.list")
local statuses = require("emit.statuses")
local symbols = require("emit.symbols")
local template = require("kernels.text.template")
local weights = require("emit.weights")

local header = {}

---@param program Program
---@return string
function header.render(program)
  return template.expand("unit/model.h", {
    c = c,
    name = program.settings.name,
    program = program,
    file = weights.file(program),
    alignment = Kernel.ALIGNMENT,
    S = S,
    dtypes = dtypes,
    descriptors = host.embedded("runtime/descriptors.h"),
    interface = interface,
    api = interface.of(program),
    statuses = statuses,
    symbols = symbols.of(program),
    faces = list.map(faces.of(program), function(face)
      return { program = face, stem = faces.stem(face), api = interface.of(face), symbols = symbols.of(face) }
    end),
  })
end

return header
