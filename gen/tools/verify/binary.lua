-- A model's binary as the accuracy commands use it: built for the occasion or found, and run on samples.

local errors = require("base.errors")
local files = require("host.files")
local input_files = require("tools.verify.input_files")
local json = require("base.json")
local list = require("base.list")
local ports = require("tools.verify.ports")
local process = require("host.process")
local source = require("build.source")
local summary = require("emit.summary")
local tensor_files = require("read.tensor_files")
local systems = require("build.systems")
local throwaway = require("build.throwaway")
local tiling = require("tools.tiling")

local binary = {}

---@alias PortSummary {name: string, dtype: string, shape: integer[], dynamic_axes: integer[]?}

---@class Binary: BinaryPorts
---@field program Program? unless it was found
---@field package last_position integer? of the last sample that ran
---@field memory table<string, integer> as in the manifest
---@field path string
---@field package runner string[]
---@field package folder string its own, for the files of a run
local Binary = {}
Binary.__index = Binary

local REFUSED, LONGEST_OUTPUT = 2, 4096
local RUN_ELSEWHERE = 'for another machine\'s binary, name an emulator, as in --runner "qemu-aarch64"'

local folder_count = 0

---@param temp TempFolder
---@return TempFolder
local function new_place(temp)
  folder_count = folder_count + 1
  local place = temp:beside("binary-" .. folder_count)
  files.make_folder(place.folder)
  return place
end

---@param place TempFolder
---@param own_ports BinaryPorts
---@param memory table<string, integer>
---@param path string
---@param runner string[]?
---@return Binary
local function new(place, own_ports, memory, path, runner)
  local own = { memory = memory, path = path, runner = runner or {}, folder = place.folder }
  return setmetatable(list.merge(own, own_ports), Binary)
end

---@param temp TempFolder
---@param program Program
---@return Binary
function binary.of_program(temp, program)
  local place, settings = new_place(temp), program.settings
  errors.in_file(settings.model, throwaway.compile, place, program, "main")
  local path = place.folder .. "/" .. systems.of(settings).binary:format(settings.name)
  local built =
    new(place, ports.of(summary.interface(program)), summary.memory(program), path, settings.runner)
  built.program = program
  return built
end

---With the default tilings, so that any graph will do.
---@param temp TempFolder
---@param graph SourceGraph
---@param settings Settings
---@return Binary
function binary.build(temp, graph, settings)
  return binary.of_program(temp, source.compile(graph, settings))
end

---With the tilings that `ingot build` would give it.
---@param temp TempFolder
---@param graph SourceGraph the model's own
---@param settings Settings
---@return Binary
function binary.build_tiled(temp, graph, settings)
  return binary.of_program(temp, (tiling.plan(graph, settings)(new_place(temp))))
end

---@param temp TempFolder
---@param built BuiltFolder
---@param graph SourceGraph
---@param settings Settings
---@return Binary
function binary.found(temp, built, graph, settings)
  local own = built.entries and ports.of_entry(built, settings.entry, graph) or ports.of(built)
  return new(new_place(temp), own, built.memory, built.binary, settings.runner)
end

function Binary:remove()
  files.remove_tree(self.folder)
end

---@private
---@param arguments string[]
---@return boolean accepted false if the binary refuses its input
---@return string output
function Binary:call(arguments)
  local words = list.join(self.runner, { self.path }, self.arguments, arguments)
  local status, output = process.run(words, ".")
  errors.stop_if_interrupted()
  if not status and self.runner[1] then
    errors.system("--runner: cannot run %s (%s); install it, or name another", errors.quote(words[1]), output)
  elseif not status then
    errors.system("cannot run the model's binary (%s); %s", output, RUN_ELSEWHERE)
  end
  output = output:sub(1, LONGEST_OUTPUT):gsub("\n$", "")
  if status ~= 0 and status ~= REFUSED then
    local subject = self.runner[1] and "--runner " .. errors.quote(words[1]) or "the model's binary"
    errors.system("%s ended with status %d\n%s", subject, status, output)
  end
  return status == 0, output
end

---Each sample has a process of its own, so the state goes from one to the next in a file.
---@private
---@param sample Sample
---@param last_outputs string the folder
---@return string[] arguments
function Binary:write_state(sample, last_outputs)
  local arguments = {}
  for index, state in ipairs((sample.state or sample.position > 1) and self.states or {}) do
    local file = state.file
    if sample.state then
      input_files.write(sample.state[index], state.dtype, self.folder .. "/" .. file)
    else
      assert(self.last_position == sample.position - 1, "frames run in order")
      assert(os.rename(last_outputs .. "/" .. file, self.folder .. "/" .. file))
    end
    list.extend(arguments, { "-i", ("%s=%s/%s"):format(state.input, self.folder, file) })
  end
  self.last_position = sample.position
  return arguments
end

---@param sample Sample
---@return SourceTensor[]? outputs nil if the model refuses the values
---@return string? complaint
function Binary:try(sample)
  local folder = self.folder .. "/outputs.d"
  local inputs =
    list.join(input_files.arguments(sample, self.inputs, self.folder), self:write_state(sample, folder))
  files.remove_tree(folder) -- a runner that runs nothing must not leave the last sample's to be read
  local accepted, output = self:call(list.join(inputs, { "-o", folder }))
  if not accepted then
    return nil, output
  end
  return list.map(self.outputs, function(port)
    local path = folder .. "/" .. port.file
    if not files.status(path) then
      errors.system("the model's binary wrote no output; check that --runner runs it on this machine's files")
    end
    return tensor_files.read_values(path, port.dtype)
  end)
end

---@param sample Sample
---@return SourceTensor[] outputs
function Binary:run(sample)
  local outputs, complaint = self:try(sample)
  return outputs
    or errors.input("%s: the model refuses this sample\n%s", errors.plain(sample.name), complaint)
end

---@param seconds number
---@param threads integer?
---@param sample Sample
---@return {min_ms: number, median_ms: number, runs: number, threads: number}
function Binary:bench(seconds, threads, sample)
  local options = { "--bench=" .. seconds, threads and "--threads=" .. threads }
  local accepted, output =
    self:call(list.join(input_files.arguments(sample, self.inputs, self.folder), options))
  if not accepted then
    errors.input("%s", output)
  end
  return json.decode(output:match('{"min_ms"[^\n]*') or "")
    or errors.system("the binary gave no times\n%s", output)
end

return binary
