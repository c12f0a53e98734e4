-- The shared library of --shared: its own source, and the commands that make it beside the binary.

local c = require("kernels.text.c")
local interface = require("emit.interface")
local list = require("base.list")
local statuses = require("emit.statuses")
local template = require("kernels.text.template")
local toolchain = require("build.toolchain")

local library = {}

library.SOURCE = "runtime/library.c"

---@param name string of a model
---@return string[] words that only a library's commands have
function library.own_words(name)
  return { "-c", "-shared", name .. ".o", "-Wl,-Bsymbolic", ("-Wl,-soname,lib%s.so"):format(name) }
end

---@param program Program
---@return string
function library.render(program)
  return template.expand("unit/library.c", {
    c = c,
    name = program.settings.name,
    gear_count = #program.module.entries,
    statuses = list.join(statuses.of(program, interface.of(program)), statuses.misfits(program)),
  })
end

---@param settings Settings
---@return string
function library.file(settings)
  return ("lib%s.so"):format(settings.name)
end

---NAME.c takes nearly all of the time, so it is compiled once, for the binary and the library.
---@param settings Settings
---@param program_flags string[] what the generated code needs
---@param outputs string[] the build's files, relative
---@return table<string, string[]> commands by their fields in the manifest
function library.commands(settings, program_flags, outputs)
  local source, object = settings.name .. ".c", settings.name .. ".o"
  local function command(product, words)
    local flags = list.join({ "-std=c11", "-O2", "-fPIC" }, program_flags, settings.cflags)
    return list.join(settings.cc, flags, { "-o", product }, words)
  end
  local binary = toolchain.compile_command(settings, program_flags, list.without(outputs, { library.SOURCE }))
  binary[list.index_of(binary, source)] = object
  return {
    object_command = command(object, { "-c", source, "-ffunction-sections", "-fdata-sections" }),
    compile_command = binary,
    library_command = command(library.file(settings), {
      "-shared",
      object,
      library.SOURCE,
      "-lm",
      "-pthread",
      "-Wl,-Bsymbolic",
      "-Wl,-soname," .. library.file(settings),
    }),
  }
end

return library
