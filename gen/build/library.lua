-- The shared library of --shared: its own source, and the commands that make it beside the binary.

local c = require("kernels.text.c")
local disk = require("base.disk")
local faces = require("emit.faces")
local interface = require("emit.interface")
local list = require("base.list")
local statuses = require("emit.statuses")
local systems = require("build.systems")
local template = require("kernels.text.template")
local toolchain = require("build.toolchain")

local library = {}

library.SOURCE = "runtime/library.c"

---@param name string of a model
---@return string[] words that only a library's commands have
function library.own_words(name)
  return { "-c", "-shared", name .. ".o" }
end

---@param program Program
---@return string
local function render(program)
  return template.expand("unit/library.c", {
    c = c,
    name = program.settings.name,
    faces = list.map(faces.of(program), function(face)
      return { stem = faces.stem(face), gear_count = #face.module.entries }
    end),
    statuses = list.join(statuses.of(program, interface.of(program)), statuses.misfits(program)),
  })
end

---Writes its source and its list of exports.
---@param temp TempFolder which has the formatted header
---@param program Program
function library.write(temp, program)
  local name, exports = program.settings.name, systems.of(program.settings).exports
  temp:write(library.SOURCE, render(program))
  if exports then
    local declarations = assert(disk.text(("%s/%s.h"):format(temp.folder, name)))
    local lines = {}
    for symbol, bracket in declarations:gmatch(("\n%%l[%%w_ ]*[ *\n]+(%s_[%%w_]+)([([])"):format(name)) do
      lines[#lines + 1] = exports.each:format(symbol, bracket == "[" and exports.data or "")
    end
    temp:write(exports.file:format(name), exports.form:format(table.concat(lines)))
  end
end

---@param settings Settings
---@return string
function library.file(settings)
  return systems.of(settings).library:format(settings.name)
end

---NAME.c takes nearly all of the time, so it is compiled once, for the binary and the library.
---@param program Program
---@param outputs string[] the build's files, relative
---@return table<string, string[]> commands by their fields in the manifest
function library.commands(program, outputs)
  local settings, system = program.settings, systems.of(program.settings)
  local source, object = settings.name .. ".c", settings.name .. ".o"
  local function command(product, ...)
    local flags = list.join({ "-std=c11", "-O2", "-fPIC" }, systems.flags(program), settings.cflags)
    return list.join(settings.cc, flags, { "-o", product }, ...)
  end
  local binary = toolchain.compile_command(program, list.without(outputs, { library.SOURCE }))
  binary[list.index_of(binary, source)] = object
  return {
    object_command = command(object, { "-c", source }, system.sections),
    compile_command = binary,
    library_command = command(
      library.file(settings),
      { "-shared", object, library.SOURCE },
      system.libraries,
      systems.linking(settings),
      systems.sharing(system, settings.name)
    ),
  }
end

return library
