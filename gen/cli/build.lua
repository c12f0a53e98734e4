-- `ingot build`: from a model to a folder with its C, its binary and its manifest.

local binding = require("emit.binding")
local build_all = require("cli.build_all")
local c_file = require("emit.c_file")
local depfile = require("emit.depfile")
local errors = require("errors")
local folder = require("emit.folder")
local header = require("emit.header")
local host = require("host")
local json = require("json")
local log = require("cli.log")
local manifest = require("emit.manifest")
local pipeline = require("passes.pipeline")
local precision = require("config.precision")
local report = require("report")
local source = require("cli.source")
local staging = require("emit.staging")
local tiling = require("tiling")
local toolchain = require("emit.toolchain")
local weights = require("emit.weights")
local wording = require("wording")

local BINDING = "runtime/binding.c"

---@param stage Stage
---@param program Program
---@param name string
---@return string sha256 of the weights, wherever they go
local function stage_weights(stage, program, name)
  if program.weights_mode == "incbin" then
    stage:write(name .. ".weights", weights.chunks(program))
    return stage:sha256(name .. ".weights")
  end
  return staging.hash_chunks(weights.chunks(program))
end

---@param stage Stage
---@param program Program
---@param name string
---@param provenance {model_sha256: string, weights_sha256: string, version: string}
local function stage_sources(stage, program, name, provenance)
  stage:write(name .. ".c", c_file.render(program, provenance))
  stage:write(name .. ".h", header.render(program))
  toolchain.format(stage, { name .. ".c", name .. ".h" })
  stage:edit(name .. ".c", function(formatted)
    return c_file.with_arrays(program, formatted)
  end)
  local hashes = { source_sha256 = stage:sha256(name .. ".c"), weights_sha256 = provenance.weights_sha256 }
  stage:write(BINDING, binding.render(program, hashes))
  toolchain.format(stage, { BINDING })
end

---@param stage Stage
---@param program Program
---@param result table the manifest, which gains the report among its files
local function stage_report(stage, program, result)
  local c_text <close> = assert(io.open(("%s/%s.c"):format(stage.folder, program.settings.name), "rb"))
  stage:write(report.FILE, report.render(program, result, c_text:read("a")))
  result.files[report.FILE] = stage:sha256(report.FILE)
end

---@param model ImportedModel
---@param settings Settings
---@return Program
---@return TilingRequest?
local function plan(model, settings)
  source.refuse_problems(model, settings)
  local tiling_request = tiling.request(model.graph, settings)
  log.step(settings, "optimising")
  return errors.within(errors.plain(settings.model), pipeline.run, model.graph, settings), tiling_request
end

---@param stage Stage
---@param model ImportedModel
---@param record SettingsRecord
---@param program Program
---@param tiling_request TilingRequest?
---@return table manifest
local function stage_build(stage, model, record, program, tiling_request)
  local settings = program.settings
  local place, name = errors.plain(settings.model), settings.name
  stage:write_runtime()
  local tools = toolchain.versions(stage, settings)
  local setting_files = precision.files(settings)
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
  errors.within(place, stage_sources, stage, program, name, provenance)
  local compile_command = toolchain.compile_command(settings, program.cflags, stage.paths)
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
    compile_command = compile_command,
  })
  stage_report(stage, program, result)
  stage:write(manifest.FILE, json.encode(result))
  return result
end

---@param settings Settings
---@param record SettingsRecord
---@return table result the manifest, and the folder under `folder`
local function run(settings, record)
  folder.check(settings.folder)
  local model = source.read(settings)
  local program, tiling_request = plan(model, settings)
  local stage <close> = staging.open()
  local result = stage_build(stage, model, record, program, tiling_request)
  if settings.depfile then -- first, so that a new manifest never stands beside an old rule
    errors.within("--depfile", depfile.write, settings.depfile, settings.folder, manifest.FILE)
  end
  folder.publish(stage, settings.folder)
  result.folder = settings.folder
  return result
end

---@param result table
---@return string
local function describe(result)
  local name, scalar_count = result.settings.name.value, 0
  for _, kernel in ipairs(result.kernels) do
    scalar_count = scalar_count + (kernel.tier == "scalar" and 1 or 0)
  end
  return ("%s %s/%s for %s: %s%s, %s, weights %s, workspace %s\n"):format(
    result.files[name] and "Built" or "Wrote",
    result.folder:gsub("/+$", ""),
    result.files[name] and name or name .. ".c",
    result.settings.target.value,
    wording.count(#result.kernels, "kernel"),
    scalar_count > 0 and (" (%d scalar, see `ingot inspect`)"):format(scalar_count) or "",
    wording.macs(result.macs),
    wording.bytes(result.memory.weight_bytes),
    wording.bytes(result.memory.workspace_bytes)
  )
end

---@class BuildCommand: Command
local command = {
  name = "build",
  summary = "Generate a model's C and compile it.",
  examples = {
    "ingot build resnet18.onnx -o out && out/resnet18 -i image.npy",
    'ingot build detector.onnx --input_shape "images:1,3,640,640" --target avx2',
    "ingot build model.json --all -j 2 --weights_file checkpoint.safetensors",
    "ingot build encoder.onnx --dim sequence=128 --no_compile",
    'ingot build encoder.onnx --input_shape "tokens:1,-1" --dynamic_dims "32;64;128"',
    "ingot build vad.onnx --state new_state:state -o out && out/vad --stream < frames.bin",
    "ingot build resnet50.onnx --precision_mode_v2 mixed_float16 --modify_mixlist lists.json",
  },
  run = function(settings, record)
    return settings.all and build_all.run(settings) or run(settings, record)
  end,
  describe = function(result)
    return result.configurations and build_all.describe(result.configurations, describe) or describe(result)
  end,
  status = function(result)
    return build_all.status(result.configurations or {})
  end,
}

---Builds without publishing.
---@param stage Stage
---@param model ImportedModel
---@param settings Settings
---@param record SettingsRecord
---@return table manifest
function command.stage(stage, model, settings, record)
  return stage_build(stage, model, record, plan(model, settings))
end

return command
