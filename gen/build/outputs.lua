-- Makes a build's files in a temporary folder: the weights, the C, the binary and the report.

local binding = require("emit.binding")
local c_file = require("emit.c_file")
local disk = require("base.disk")
local errors = require("base.errors")
local header = require("emit.header")
local host = require("host")
local layout = require("emit.layout")
local library = require("build.library")
local list = require("base.list")
local log = require("base.log")
local manifest = require("emit.manifest")
local report = require("emit.report")
local runtime = require("build.runtime")
local systems = require("build.systems")
local toolchain = require("build.toolchain")
local weights = require("emit.weights")

local outputs = {}

local BINDING = "runtime/binding.c"

---@param temp TempFolder
---@param program Program
---@param name string
---@return string sha256 of the weights, wherever they go
local function write_weights(temp, program, name)
  if program.weights.mode ~= "inline" then
    temp:write(name .. ".weights", weights.chunks(program))
    collectgarbage() -- or a packed tensor of gigabytes stays, and lets as much other garbage pile up
    return temp:sha256(name .. ".weights")
  end
  return disk.hash_chunks(weights.chunks(program))
end

---@param temp TempFolder
---@param program Program
---@param name string
---@param provenance {model_sha256: string, weights_sha256: string, version: string}
---@return Listing
local function write_sources(temp, program, name, provenance)
  local listing = c_file.draft(program, provenance)
  temp:write(name .. ".c", listing:drafts())
  temp:write(name .. ".h", header.render(program))
  toolchain.format(temp, { name .. ".c", name .. ".h" })
  temp:edit(name .. ".c", function(formatted)
    return listing:finish(formatted)
  end)
  local hashes = { source_sha256 = temp:sha256(name .. ".c"), weights_sha256 = provenance.weights_sha256 }
  temp:write(BINDING, binding.render(program, hashes))
  if program.settings.shared then
    library.write(temp, program)
  end
  toolchain.format(temp, { BINDING, program.settings.shared and library.SOURCE or nil })
  return listing
end

---@param temp TempFolder which gains the binary, and any library
---@param commands table<string, string[]> by their fields in the manifest
---@param skips_binary boolean
---@return string warnings
function outputs.compile(temp, commands, skips_binary)
  local fields = list.without(layout.COMMANDS, { skips_binary and "compile_command" or nil })
  local warnings = list.collect(fields, function(field)
    local command = commands[field]
    local output = command and toolchain.compile(temp, command)
    return output ~= "" and output or nil
  end)
  if commands.object_command then
    temp.paths = list.without(temp.paths, { toolchain.product_of(commands.object_command) })
  end
  return table.concat(warnings, "\n")
end

---Gives the program its final tilings. It may measure them in that folder, and leave their file there.
---@alias Tiler fun(temp: TempFolder): Program, {file: string, sha256: string}?

---@param temp TempFolder
---@param model ImportedModel
---@param settings Settings
---@param record SettingsRecord
---@param tile Tiler
---@return table manifest which is not yet a file
function outputs.write(temp, model, settings, record, tile)
  local place, name = errors.plain(settings.model), settings.name
  runtime.write(temp, "main")
  local tools = toolchain.versions(temp, settings)
  local program, tiling_file = tile(temp)
  systems.check_size(program)
  -- A rebuild reads what the first build measured, which is no setting.
  local setting_files = { tiling = record.tiling and tiling_file }
  for key, file in pairs(settings.precision.files) do
    setting_files[key] = { file = file.file, sha256 = file.sha256 }
  end
  log.step(settings, "packing the weights")
  local weights_sha256 = errors.within(place, write_weights, temp, program, name)
  log.step(settings, "writing the C")
  local provenance = {
    model_sha256 = model.file.sha256,
    weights_sha256 = weights_sha256,
    version = host.version,
  }
  local listing = errors.within(place, write_sources, temp, program, name, provenance)
  local commands = settings.shared and library.commands(program, temp.paths)
    or { compile_command = toolchain.compile_command(program, temp.paths) }
  if not settings.no_compile then
    log.step(settings, "compiling")
    local warnings = outputs.compile(temp, commands, settings.no_binary)
    if warnings ~= "" then
      errors.notice("the C compiler says:\n%s", warnings)
    end
  end

  log.step(settings, "writing the output")
  local result = manifest.assemble({
    model = model,
    program = program,
    settings = record,
    setting_files = setting_files,
    temp = temp,
    weights_sha256 = weights_sha256,
    tools = tools,
    commands = commands,
    library = settings.shared and library.file(settings) or nil,
  })
  temp:write(layout.REPORT, report.render(program, result, listing))
  result.files[layout.REPORT] = temp:sha256(layout.REPORT)
  return result
end

return outputs
