-- The samples to run a model on. Each is read when it is asked for, so that any number of them fit in memory.

local disk = require("base.disk")
local dtypes = require("ir.dtypes")
local errors = require("base.errors")
local frame_folder = require("tools.verify.frame_folder")
local gears = require("read.gears")
local host = require("host")
local list = require("base.list")
local paths = require("base.paths")
local seeded_inputs = require("tools.verify.seeded_inputs")
local states = require("read.states")
local tensor_files = require("read.tensor_files")
local wording = require("base.wording")

local samples = {}

---An image deployment's binary decodes its frame itself, so that input is only a file.
---@class SampleInput: SourceTensor
---@field file string?

---@class Sample
---@field name string
---@field inputs SampleInput[] in the graph's order
---@field state SampleInput[]? to start from, in place of what the sample before it left
---@field position integer from 1
---@field gear integer?
---@field expected SourceTensor[]?
---@field expected_files string[]?

---@class Samples
---@field count integer
---@field has_expected boolean
---@field is_seeded boolean
---@field are_frames boolean each goes on from the state of the one before, so they must run in order
---@field origin string for people
---@field private graph SourceGraph
---@field private settings Settings
---@field private found (SampleFiles|{name: string, seed: integer, gear: integer?})[]
local Samples = {}
Samples.__index = Samples

---@param path string
---@param input SourceValue
---@param settings Settings
---@return SampleInput
local function read_input(path, input, settings)
  if settings.image and not input.state then
    paths.map_input(path)
    return { file = path, dtype = "uint8", shape = {} }
  end
  local shape = input.shape --[[@as integer[] ]]
  local is_narrowed = list.index_of(settings.precision.float16_inputs, input.name)
  local raw_dtype = is_narrowed and "float16" or assert(input.dtype)
  local tensor = tensor_files.read(path, { name = input.name, dtype = raw_dtype, shape = shape })
  local mismatch = ("the file holds %s %s, but input %s is %s %s"):format(
    tensor.dtype,
    wording.shape(tensor.shape),
    errors.quote(input.name),
    input.dtype,
    wording.shape(shape)
  )
  if tensor.dtype ~= input.dtype and not (is_narrowed and tensor.dtype == "float16") then
    errors.input("%s; convert it with astype", mismatch)
  elseif not list.equal(tensor.shape, shape) then
    local is_rearranged = list.product(tensor.shape) == list.product(shape)
    errors.input(
      "%s; %s",
      mismatch,
      is_rearranged and "reshape or transpose it" or "give each sample that shape"
    )
  end
  return tensor --[[@as SampleInput]]
end

---@param path string
---@return SourceTensor
local function read_expected(path)
  local tensor = tensor_files.read(path)
  return dtypes[tensor.dtype] and tensor
    or errors.input("ingot has no type %s; convert the file", tensor.dtype)
end

---@param path string
---@param input SourceValue
---@param settings Settings
---@return integer[] shape of a .bin file, only its count of elements
local function shape_in(path, input, settings)
  if paths.extension(path) ~= "bin" then
    return tensor_files.read(path).shape
  end
  local dtype = list.index_of(settings.precision.float16_inputs, input.name) and "float16" or input.dtype
  return { paths.map_input(path):size() // dtypes[dtype].bytes }
end

---@param found SampleFiles
---@param graph SourceGraph with gears
---@param settings Settings
---@return integer
local function find_gear(found, graph, settings)
  local inputs = states.visible(graph.inputs)
  local shapes = list.map(found.inputs, function(path, place)
    return errors.in_file(path, shape_in, path, inputs[place], settings)
  end)
  local fitting = list.filter(graph.gears, function(gear)
    return not list.find(inputs, function(input, place)
      local wanted, is_raw = gear.shapes[input.name], paths.extension(found.inputs[place]) == "bin"
      return not list.equal(shapes[place], is_raw and { list.product(wanted) } or wanted)
    end)
  end)
  if fitting[2] then
    local unclear = "%s: the sample suits both the sizes %s and %s; save it as .npy, which has a shape"
    errors.input(unclear, errors.plain(found.name), fitting[1].label, fitting[2].label)
  end
  return list.index_of(graph.gears, fitting[1])
    or errors.input(
      "%s: the sample has %s, but the build takes only the sizes %s; pad it to one of those",
      errors.plain(found.name),
      table.concat(list.map(shapes, wording.shape), " "),
      table.concat(
        list.map(graph.gears, function(gear)
          return gear.label
        end),
        "; "
      )
    )
end

---@param index integer
---@return string
function Samples:name(index)
  return self.found[index].name
end

---@param index integer
---@return Sample
function Samples:get(index)
  local found, settings = self.found[index], self.settings
  local sample = { name = found.name, position = index, gear = found.gear, expected_files = found.expected }
  local graph = found.gear and gears.graph(self.graph, self.graph.gears[found.gear]) or self.graph
  local function read(files, inputs)
    return list.map(files, function(path, place)
      return errors.in_file(path, read_input, path, inputs[place], settings)
    end)
  end
  sample.inputs = found.seed and seeded_inputs(graph, settings, found.seed)
    or read(found.inputs, states.visible(graph.inputs))
  sample.state = found.state and read(found.state, states.carried(graph.inputs))
  sample.expected = found.expected
    and list.map(found.expected, function(path)
      return errors.in_file(path, read_expected, path)
    end)
  return sample
end

---@param gear integer
---@return Samples
function Samples:of_gear(gear)
  local found = list.filter(self.found, function(each)
    return each.gear == gear
  end)
  return setmetatable({ found = found, count = #found }, { __index = self })
end

---@param index integer
---@return string sha256 of the inputs' elements, whatever their files' names and formats
function Samples:hash(index)
  local hasher = host.hasher()
  local sample = self:get(index)
  for _, input in ipairs(list.join(sample.inputs, sample.state or {})) do
    hasher:update(assert(input.file and disk.hash(input.file) or input.data))
  end
  return hasher:hex()
end

---@param found table[] at least one
---@param graph SourceGraph
---@param settings Settings
---@param origin string
---@return Samples
local function new(found, graph, settings, origin)
  return setmetatable({
    count = #found,
    has_expected = found[1].expected ~= nil,
    is_seeded = found[1].seed ~= nil,
    are_frames = states.carried(graph.inputs)[1] ~= nil and not found[1].state,
    origin = origin,
    graph = graph,
    settings = settings,
    found = found,
  }, Samples)
end

---Reads every sample once, so that a bad file stops a command before its long work.
---@param path string
---@param graph SourceGraph with fixed inputs
---@param settings Settings
---@return Samples
function samples.read(path, graph, settings)
  local found = frame_folder.find(path, graph, settings)
  for _, each in ipairs(graph.gears and found or {}) do
    each.gear = find_gear(each, graph, settings)
  end
  if found[1].state then
    errors.notice("the samples have files for the state, so each starts from its own")
  end
  local read = new(found, graph, settings, errors.plain(path))
  for index = 1, read.count do
    read:get(index)
  end
  return read
end

---@param graph SourceGraph with fixed inputs
---@param settings Settings
---@param seed integer each gives other samples
---@return Samples
function samples.seeded(graph, settings, seed)
  local found, gear_count = {}, graph.gears and #graph.gears or 1
  local count = settings.samples * gear_count
  for index = 1, count do
    local own, gear = seed * count + index, graph.gears and (index - 1) % gear_count + 1
    found[index] = { name = "seed " .. own, seed = own, gear = gear }
  end
  return new(found, graph, settings, "seeded random inputs")
end

return samples
