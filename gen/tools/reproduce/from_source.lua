-- Compiles a delivered folder's C again, and compares the binary.

local compiler = require("tools.reproduce.compiler")
local differences = require("tools.reproduce.differences")
local disk = require("base.disk")
local errors = require("base.errors")
local list = require("base.list")
local log = require("base.log")
local recorded = require("tools.reproduce.recorded")
local temp_folder = require("build.temp_folder")
local toolchain = require("build.toolchain")

---@param build RecordedBuild
---@param settings Settings of `reproduce`
---@return Difference[] differences
---@return Difference[] tools that differ, which is no failure in itself
return function(build, settings)
  local chosen, hashes = compiler.choose(build, settings), build.manifest.files
  local command = compiler.command(build, chosen)
  local found = differences.of_delivery(build)
  if found[1] then
    return found, {}
  end
  -- After --no_compile, the user may have made the binary with the manifest's command.
  local binary = build.folder .. "/" .. build.name
  local expected = hashes[build.name]
    or disk.hash(binary)
    or errors.input(
      "--from_source: the build had --no_compile, so there is no binary %s to compare; drop the flag",
      errors.quote(binary)
    )
  local temp <close> = temp_folder.open()
  for _, path in ipairs(list.without(list.sorted_keys(hashes), { build.name })) do
    temp:write(path, assert(disk.blocks(recorded.place(build, path))))
  end
  local version = toolchain.compiler_version(temp, chosen.cc)
  log.step(settings, "compiling")
  toolchain.compile(temp, command, build.name)
  return { differences.of("rebuilt file", build.name, expected, temp:sha256(build.name)) },
    differences.by_key("tool", { cc = build.manifest.tools.cc }, { cc = version })
end
