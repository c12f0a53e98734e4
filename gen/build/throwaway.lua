-- Compiles a program that only ingot will run: nobody reads its C, so that is neither formatted nor hashed.
local binding = require("emit.binding")
local c_file = require("emit.c_file")
local graph = require("ir.graph")
local header = require("emit.header")
local host = require("host")
local list = require("base.list")
local toolchain = require("build.toolchain")
local weights = require("emit.weights")

local throwaway = {}

---@param stage Stage which gets the binary, under the model's name
---@param planned Program
---@param left_out string[] sources that are not to be compiled
---@return Program program as it was compiled
function throwaway.compile(stage, planned, left_out)
  local program = graph.changed(planned, { weights = graph.changed(planned.weights, { mode = "incbin" }) })
  local name = program.settings.name
  local provenance = { model_sha256 = "", source_sha256 = "", weights_sha256 = "", version = host.version }
  stage:write_runtime()
  stage:write("runtime/binding.c", binding.render(program, provenance))
  stage:write(name .. ".weights", weights.chunks(program))
  stage:write(name .. ".h", header.render(program))
  local listing = c_file.draft(program, provenance)
  stage:write(name .. ".c", listing:finish(listing:drafts()))
  local sources = list.without(stage.paths, left_out)
  toolchain.compile(stage, toolchain.compile_command(program.settings, program.weights.cflags, sources), name)
  os.remove(("%s/%s.weights"):format(stage.folder, name))
  return program
end

return throwaway
