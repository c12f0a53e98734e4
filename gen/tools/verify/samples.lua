-- The samples to run a model on. Each is read when it is asked for, so that any number of them fit in memory.

local S = require("ir.size")
local disk = require("base.disk")
local dtypes = require("ir.dtypes")
local errors = require("base.errors")
local frame_folder = require("tools.verify.frame_folder")
local host = require("host")
local lengths = require("tools.verify.lengths")
local list = require("base.list")
local paths = require("base.paths")
local seeded_inputs = require("tools.verify.seeded_inputs")
local seeded_sizes = require("tools.verify.seeded_sizes")
local sizes = require("tools.verify.sizes")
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
---@field label string its sizes, if the model has ranges
---@field expected SourceTensor[]?
---@field expected_files string[]?

---@class FoundSample: SampleFiles
---@field sizes RunSizes
---@field label string
---@field seed integer? in place of files

---@class Samples
---@field count integer
---@field has_expected boolean
---@field is_seeded boolean
---@field are_frames boolean each goes on from the state of the one before, so they must run in order
---@field origin string for people
---@field private graph SourceGraph
---@field private settings Settings
---@field found FoundSample[]
local Samples = {}
Samples.__index = Samples

---@param path string
---@param input SourceValue with the shape that it has in this run
---@param declared Size[] the same, with its ranges
---@param settings Settings
---@return SampleInput
local function read_input(path, input, declared, settings)
  if input.row_stride then
    paths.map_input(path)
    return { file = path, dtype = "uint8", shape = {} }
  end
  local shape = input.shape --[[@as integer[] ]]
  local raw_dtype = sizes.raw_dtype(input, settings)
  if paths.extension(path) == "bin" and not S.are_fixed(shape) then
    errors.input("a .bin file does not tell the sizes of %s; save it as .npy", wording.shape(shape))
  end
  local tensor = tensor_files.read(path, { name = input.name, dtype = raw_dtype, shape = shape })
  local function refuse(remedy)
    local mismatch = "the file holds %s %s, but input %q is %s %s%s"
    errors.input(
      mismatch,
      tensor.dtype,
      wording.shape(tensor.shape),
      input.name,
      input.dtype,
      wording.shape(declared),
      remedy
    )
  end
  if tensor.dtype ~= input.dtype and tensor.dtype ~= raw_dtype then
    refuse("; convert it with astype")
  elseif not list.equal(tensor.shape, shape) then
    local own = S.are_fixed(shape)
      and not S.are_fixed(declared)
      and ", which this sample makes " .. wording.shape(shape)
    local is_rearranged = list.product(tensor.shape) == list.product(shape)
    refuse(
      (own or "")
        .. (
          is_rearranged and "; reshape or transpose it"
          or own and "; give it that shape"
          or "; give each sample that shape"
        )
    )
  end
  return tensor --[[@as SampleInput]]
end

---@param path string
---@param output SourceValue?
---@return SourceTensor
local function read_expected(path, output)
  local tensor = tensor_files.read_values(path, output and output.dtype)
  return dtypes[tensor.dtype] and tensor
    or errors.input("ingot has no type %s; convert the file", tensor.dtype)
end

---@param index integer
---@return Sample
function Samples:get(index)
  local found, settings = self.found[index], self.settings
  local sample = { name = found.name, position = index, label = found.label, expected_files = found.expected }
  local graph, ranged =
    sizes.graph(self.graph, found.sizes), sizes.graph(self.graph, { gear = found.sizes.gear, values = {} })
  local function read(files, side)
    local inputs, declared = side(graph.inputs), side(ranged.inputs)
    return list.map(files, function(path, place)
      return errors.in_file(path, read_input, path, inputs[place], declared[place].shape, settings)
    end)
  end
  sample.inputs = found.seed
      and seeded_inputs(graph, states.visible(ranged.inputs), found.seed, lengths.symbols(ranged))
    or read(found.inputs, states.visible)
  sample.state = found.state and read(found.state, states.carried)
  sample.expected = found.expected
    and list.map(found.expected, function(path, place)
      return errors.in_file(path, read_expected, path, states.visible(graph.outputs)[place])
    end)
  return sample
end

---@param gear integer
---@return Samples
function Samples:of_gear(gear)
  local found = list.filter(self.found, function(each)
    return each.sizes.gear == gear
  end)
  return setmetatable({ found = found, count = #found }, { __index = self })
end

---@param index integer
---@return string sha256 of the inputs' shapes and elements, whatever their files' names and formats
function Samples:hash(index)
  local hasher = host.hasher()
  local sample = self:get(index)
  for _, input in ipairs(list.join(sample.inputs, sample.state or {})) do
    hasher:update(wording.shape(input.shape))
    hasher:update(assert(input.file and disk.hash(input.file) or input.data))
  end
  return hasher:hex()
end

---@param found FoundSample[] at least one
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
---@param graph SourceGraph
---@param settings Settings
---@return Samples
function samples.read(path, graph, settings)
  ---@type FoundSample[]
  local found = list.map(frame_folder.find(path, graph, settings), function(each)
    return list.changed(each, { sizes = sizes.of_files(each, graph, settings) }) --[[@as FoundSample]]
  end)
  if found[1].state then
    errors.notice("the samples have files for the state, so each starts from its own")
  elseif lengths.symbols(graph)[1] then
    local module = lengths.reference_module(graph, settings)
    for index, each in ipairs(found) do
      local held = lengths.after(module, index > 1 and found[index - 1].sizes or nil)
        or errors.input("%s: the state is full before this frame; widen its range", errors.plain(each.name))
      list.merge(each.sizes.values, held)
    end
  end
  local read = new(found, graph, settings, errors.plain(path))
  for index, each in ipairs(found) do
    read:get(index)
    each.label = sizes.label(graph, each.sizes)
  end
  return read
end

---@param graph SourceGraph
---@param settings Settings
---@param seed integer each gives other samples
---@param shares number[]? of the ranges, one for each sample. By default seed 0 starts with both their ends.
---@return Samples
function samples.seeded(graph, settings, seed, shares)
  local count, listed = shares and #shares or settings.samples, shares or seed == 0 and { 1, 0 } or {}
  local chosen = seeded_sizes(graph, settings, count, function(turn, place)
    return listed[turn] or (seed * count + turn) * math.sqrt(place + 0.6) % 1 -- fills 0 to 1 evenly
  end)
  local found = list.map(chosen, function(own, index)
    local own_seed, label = seed * #chosen + index, sizes.label(graph, own)
    local name = "seed " .. own_seed .. (label ~= "" and " at " .. label or "")
    return { name = name, seed = own_seed, sizes = own, label = label }
  end)
  return new(found, graph, settings, "seeded random inputs")
end

return samples
