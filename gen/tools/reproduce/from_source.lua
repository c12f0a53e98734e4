-- Compiles a delivered folder's C again, and compares the binary and any library.

local compiler = require("tools.reproduce.compiler")
local differences = require("tools.reproduce.differences")
local disk = require("base.disk")
local errors = require("base.errors")
local layout = require("emit.layout")
local list = require("base.list")
local log = require("base.log")
local outputs = require("build.outputs")
local recorded = require("tools.reproduce.recorded")
local temp_folder = require("build.temp_folder")
local toolchain = require("build.toolchain")

---After --no_compile, the user may have made the file with the manifest's command.
---@param build RecordedBuild
---@param product string
---@return string sha256
local function hash_of_users(build, product)
  local path = build.folder .. "/" .. product
  return disk.hash(path)
    or errors.input(
      "--from_source: the build had --no_compile, so there is no binary %s to compare; drop the flag",
      errors.quote(path)
    )
end

---@param build RecordedBuild
---@param settings Settings of `reproduce`
---@return Difference[] differences
---@return Difference[] tools that differ, which is no failure in itself
return function(build, settings)
  local chosen, hashes = compiler.choose(build, settings), build.manifest.files
  local commands, expected = {}, {}
  for _, field in ipairs(layout.COMMANDS) do
    commands[field] = build.manifest[field] and compiler.command(build, chosen, field)
  end
  local found = differences.of_delivery(build)
  if found[1] then
    return found, {}
  end
  local skips_binary = (build.manifest.settings.no_binary or {}).value == true
  for _, field in ipairs({ "compile_command", "library_command" }) do
    if commands[field] and not (skips_binary and field == "compile_command") then
      local product = toolchain.product_of(commands[field])
      expected[product] = hashes[product] or hash_of_users(build, product)
    end
  end
  local temp <close> = temp_folder.open()
  for _, path in ipairs(list.without(list.sorted_keys(hashes), list.sorted_keys(expected))) do
    temp:write(path, assert(disk.blocks(recorded.place(build, path))))
  end
  local version = toolchain.compiler_version(temp, chosen.cc)
  log.step(settings, "compiling")
  outputs.compile(temp, commands, skips_binary)
  local rebuilt = list.collect(list.sorted_keys(expected), function(product)
    return differences.of("rebuilt file", product, expected[product], temp:sha256(product))
  end)
  return rebuilt, differences.by_key("tool", { cc = build.manifest.tools.cc }, { cc = version })
end
