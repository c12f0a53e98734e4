-- The steps of a build, from an imported model to the files in a staging folder.

local binding = require("emit.binding")
local c_file = require("emit.c_file")
local compile = require("build.compile")
local errors = require("base.errors")
local header = require("emit.header")
local host = require("host")
local layout = require("emit.layout")
local log = require("base.log")
local manifest = require("emit.manifest")
local public_words = require("options.public_words")
local report = require("emit.report")
local source = require("build.source")
local staging = require("build.staging")
local tiling = require("tools.tiling")
local toolchain = require("build.toolchain")
local weights = require("emit.weights")

local stages = {}

local BINDING = "runtime/binding.c"

---@param stage Stage
---@param program Program
---@param name string
---@return string sha256 of the weights, wherever they go
local function stage_weights(stage, program, name)
  if program.weights.mode == "incbin" then
    stage:write(name .. ".weights", weights.chunks(program))
    collectgarbage() -- or a packed tensor of gigabytes stays, and lets as much other garbage pile up
    return stage:sha256(name .. ".weights")
  end
  return staging.hash_chunks(weights.chunks(program))
end

---@param stage Stage
---@param program Program
---@param name string
---@param provenance {model_sha256: string, weights_sha256: string, version: string}
---@return Listing
local function stage_sources(stage, program, name, provenance)
  local listing = c_file.draft(program, provenance)
  stage:write(name .. ".c", listing:drafts())
  stage:write(name .. ".h", header.render(program))
  toolchain.format(stage, { name .. ".c", name .. ".h" })
  stage:edit(name .. ".c", function(formatted)
    return listing:finish(formatted)
  end)
  local hashes = { source_sha256 = stage:sha256(name .. ".c"), weights_sha256 = provenance.weights_sha256 }
  stage:write(BINDING, binding.render(program, hashes))
  toolchain.format(stage, { BINDING })
  return listing
end

---@param model ImportedModel
---@param settings Settings
---@return Program
---@return TilingRequest?
function stages.plan(model, settings)
  source.refuse_problems(model, settings)
  local tiling_request = tiling.request(model.graph, settings)
  log.step(settings, "optimising")
  return errors.within(errors.plain(settings.model), compile.run, model.graph, settings), tiling_request
end

---@param stage Stage
---@param model ImportedModel
---@param record SettingsRecord
---@param program Program
---@param tiling_request TilingRequest?
---@return table manifest which is not yet a file
function stages.fill(stage, model, record, program, tiling_request)
  local settings = program.settings
  local place, name = errors.plain(settings.model), settings.name
  stage:write_runtime()
  local tools = toolchain.versions(stage, settings)
  local setting_files = {}
  for key, file in pairs(settings.precision.files) do
    setting_files[key] = { file = file.file, sha256 = file.sha256 }
  end
  if tiling_request then
    program = tiling.fulfil(tiling_request, program, stage)
    if record.tiling and tiling_request.stored then -- a rebuild reads what the first build measured
      setting_files.tiling = tiling_request.stored.source
    end
  end
  log.step(settings, "packing the weights")
  local weights_sha256 = errors.within(place, stage_weights, stage, program, name)
  log.step(settings, "writing the C")
  local provenance = {
    model_sha256 = model.file.sha256,
    weights_sha256 = weights_sha256,
    version = host.version,
  }
  local listing = errors.within(place, stage_sources, stage, program, name, provenance)
  local compile_command = toolchain.compile_command(settings, program.weights.cflags, stage.paths)
  if not settings.no_compile then
    log.step(settings, "compiling")
    local warnings = toolchain.compile(stage, compile_command, name)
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
    stage = stage,
    weights_sha256 = weights_sha256,
    tools = tools,
    compile_command = public_words.command(compile_command),
  })
  stage:write(layout.REPORT, report.render(program, result, listing))
  result.files[layout.REPORT] = stage:sha256(layout.REPORT)
  return result
end

return stages
