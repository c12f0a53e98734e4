-- Compiles a program that only ingot will run: nobody reads its C, so that is neither formatted nor hashed.
local binding = require("emit.binding")
local c_file = require("emit.c_file")
local header = require("emit.header")
local host = require("host")
local list = require("base.list")
local runtime = require("build.runtime")
local toolchain = require("build.toolchain")
local weights = require("emit.weights")

local throwaway = {}

---@param temp TempFolder which gets the binary, under the model's name
---@param planned Program
---@param main RuntimeMain
---@return Program program as it was compiled
function throwaway.compile(temp, planned, main)
  local program = list.changed(planned, { weights = list.changed(planned.weights, { mode = "incbin" }) })
  local name = program.settings.name
  local provenance = { model_sha256 = "", source_sha256 = "", weights_sha256 = "", version = host.version }
  runtime.write(temp, main)
  temp:write("runtime/binding.c", binding.render(program, provenance))
  temp:write(name .. ".weights", weights.chunks(program))
  temp:write(name .. ".h", header.render(program))
  local listing = c_file.draft(program, provenance)
  temp:write(name .. ".c", listing:finish(listing:drafts()))
  toolchain.compile(temp, toolchain.compile_command(program, temp.paths))
  os.remove(("%s/%s.weights"):format(temp.folder, name))
  return program
end

return throwaway
