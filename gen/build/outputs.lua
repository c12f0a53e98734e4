-- Makes a build's files in a temporary folder: the weights, the C, the binary and the report.

local binding = require("emit.binding")
local c_file = require("emit.c_file")
local disk = require("base.disk")
local errors = require("base.errors")
local header = require("emit.header")
local host = require("host")
local layout = require("emit.layout")
local log = require("base.log")
local manifest = require("emit.manifest")
local public_words = require("options.public_words")
local report = require("emit.report")
local runtime = require("build.runtime")
local toolchain = require("build.toolchain")
local weights = require("emit.weights")

local outputs = {}

local BINDING = "runtime/binding.c"

---@param temp TempFolder
---@param program Program
---@param name string
---@return string sha256 of the weights, wherever they go
local function write_weights(temp, program, name)
  if program.weights.mode == "incbin" then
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
  toolchain.format(temp, { BINDING })
  return listing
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
  local compile_command = toolchain.compile_command(settings, program.weights.cflags, temp.paths)
  if not settings.no_compile then
    log.step(settings, "compiling")
    local warnings = toolchain.compile(temp, compile_command, name)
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
    compile_command = public_words.command(compile_command),
  })
  temp:write(layout.REPORT, report.render(program, result, listing))
  result.files[layout.REPORT] = temp:sha256(layout.REPORT)
  return result
end

return outputs
