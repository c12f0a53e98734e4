-- `ingot build`: from a model to a folder with its C, its binary and its manifest.

local build_all = require("cli.build_all")
local errors = require("base.errors")
local fingerprint = require("build.fingerprint")
local folder = require("build.folder")
local layout = require("emit.layout")
local list = require("base.list")
local log = require("base.log")
local outputs = require("build.outputs")
local source = require("build.source")
local temp_folder = require("build.temp_folder")
local tiling = require("tools.tiling")
local toolchain = require("build.toolchain")
local wording = require("base.wording")

---@param settings Settings
---@param record SettingsRecord
---@return table result the manifest, and the folder under `folder`
local function run(settings, record)
  if (settings.data or settings.at[1]) and not settings.measure_tilings then
    local idle =
      "%s chooses what --measure_tilings times; add that flag, or check a build with `ingot verify`"
    errors.input(idle, settings.data and "--data" or "--at")
  end
  folder.check(settings.folder)
  local model = source.read(settings)
  source.refuse_problems(model, settings)
  if settings.fingerprint then
    return { fingerprint = fingerprint(model, settings, record, tiling.inputs(model.graph, settings)) }
  end
  log.step(settings, "optimising")
  local tile = tiling.plan(model.graph, settings)
  local temp <close> = temp_folder.open()
  local result = outputs.write(temp, model, settings, record, tile)
  local file = folder.publish(temp, result, settings)
  result.folder, result.manifest = settings.folder, file ~= layout.MANIFEST and file or nil
  return result
end

---@param result table
---@return string
local function describe(result)
  if result.fingerprint then
    return result.fingerprint .. "\n"
  end
  local name, scalar_count = result.settings.name.value, #list.filter_by(result.kernels, "tier", "scalar")
  local library = result.files[result.library] and result.library
  local binary = toolchain.product_of(result.compile_command)
  local compiled = result.files[binary] and binary or library
  return ("%s %s/%s for %s: %s%s, %s, weights %s, workspace %s\n%s%s"):format(
    compiled and "Built" or "Wrote",
    result.folder:gsub("/+$", ""),
    compiled or name .. ".c",
    result.settings.target.value,
    wording.count(#result.kernels, "kernel"),
    scalar_count > 0 and (" (%d scalar, see `ingot inspect`)"):format(scalar_count) or "",
    ((result.ranges or result.entries) and "at most " or "") .. wording.macs(result.macs),
    wording.bytes(result.memory.weight_bytes),
    wording.bytes(result.memory.workspace_bytes),
    library and library ~= compiled and ("Its library is %s.\n"):format(library) or "",
    result.manifest and ("It shares the folder, so its manifest is %s.\n"):format(result.manifest) or ""
  )
end

---@type Command
return {
  name = "build",
  summary = "Generate a model's C and compile it.",
  examples = {
    "ingot build resnet18.onnx -o out && out/resnet18 -i image.npy",
    'ingot build detector.onnx --input_shape "images:1,3,640,640" --target avx2',
    "ingot build model.json --all -j 2 --weights_file checkpoint.safetensors",
    "ingot build encoder.onnx --dim sequence=128 --no_compile",
    "ingot build encoder.onnx --dim sequence=1..512",
    'ingot build encoder.onnx --input_shape "tokens:1,-1" --dynamic_dims "32;64;128"',
    "ingot build vad.onnx --state new_state:state -o out && out/vad --stream < frames.bin > out.bin",
    "ingot build resnet50.onnx --precision mixed_float16 --precision_lists lists.json",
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
