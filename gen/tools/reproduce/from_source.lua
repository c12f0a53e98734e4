-- Compiles a delivered folder's C again, and compares the binary.

local compiler = require("tools.reproduce.compiler")
local differences = require("tools.reproduce.differences")
local errors = require("base.errors")
local list = require("base.list")
local log = require("base.log")
local recorded = require("tools.reproduce.recorded")
local staging = require("build.staging")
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
    or staging.hash_file(binary)
    or errors.input(
      "--from_source: the build had --no_compile, so there is no binary %s to compare; drop the flag",
      errors.quote(binary)
    )
  local stage <close> = staging.open()
  for _, path in ipairs(list.without(list.sorted_keys(hashes), { build.name })) do
    stage:write(path, assert(staging.read_blocks(recorded.place(build, path))))
  end
  local version = toolchain.compiler_version(stage, chosen.cc)
  log.step(settings, "compiling")
  toolchain.compile(stage, command, build.name)
  return { differences.of("rebuilt file", build.name, expected, stage:sha256(build.name)) },
    differences.by_key("tool", { cc = build.manifest.tools.cc }, { cc = version })
end
