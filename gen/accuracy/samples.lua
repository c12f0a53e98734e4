-- The samples to run a model on. Each is read when it is asked for, so that any number of them fit in memory.

local dtypes = require("ir.dtypes")
local errors = require("errors")
local host = require("host")
local list = require("ir.list")
local paths = require("paths")
local sample_folder = require("accuracy.sample_folder")
local seeded_inputs = require("accuracy.seeded_inputs")
local staging = require("emit.staging")
local tensor_files = require("accuracy.tensor_files")
local wording = require("wording")

local samples = {}

---An image deployment's binary decodes its frame itself, so that input is only a file.
---@class SampleInput: SourceTensor
---@field file string?

---@class Sample
---@field name string
---@field inputs SampleInput[] in the graph's order
---@field expected SourceTensor[]?
---@field expected_files string[]?

---@class Samples
---@field count integer
---@field has_expected boolean
---@field is_seeded boolean
---@field origin string for people
---@field private graph SourceGraph
---@field private settings Settings
---@field private found SampleFiles[]
---@field private first_seed integer
local Samples = {}
Samples.__index = Samples

---@param path string
---@param input SourceValue
---@param settings Settings
---@return SampleInput
local function read_input(path, input, settings)
  if settings.image then
    paths.map_input(path)
    return { file = path, dtype = "uint8", shape = {} }
  end
  local shape = input.shape --[[@as integer[] ]]
  local is_narrowed = list.index_of(settings.input_fp16_nodes, input.name)
  local raw_dtype = is_narrowed and "float16" or assert(input.dtype)
  local tensor = tensor_files.read(path, { dtype = raw_dtype, shape = shape })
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

---@param index integer
---@return string
function Samples:name(index)
  return self.is_seeded and "seed " .. self.first_seed + index or self.found[index].name
end

---@param index integer
---@return Sample
function Samples:get(index)
  local name = self:name(index)
  if self.is_seeded then
    return { name = name, inputs = seeded_inputs(self.graph, self.settings, self.first_seed + index) }
  end
  local found = self.found[index]
  return {
    name = name,
    inputs = list.map(found.inputs, function(path, place)
      return errors.within(errors.plain(path), read_input, path, self.graph.inputs[place], self.settings)
    end),
    expected = found.expected and list.map(found.expected, function(path)
      return errors.within(errors.plain(path), read_expected, path)
    end),
    expected_files = found.expected,
  }
end

---@param index integer
---@return string sha256 of the inputs' elements, whatever their files' names and formats
function Samples:hash(index)
  local hasher = host.hasher()
  for _, input in ipairs(self:get(index).inputs) do
    hasher:update(assert(input.file and staging.hash_file(input.file) or input.data))
  end
  return hasher:hex()
end

---Reads every sample once, so that a bad file stops a command before its long work.
---@param path string
---@param graph SourceGraph with fixed inputs
---@param settings Settings
---@return Samples
function samples.read(path, graph, settings)
  local found = sample_folder.find(path, graph, settings)
  local read = setmetatable({
    count = #found,
    has_expected = found[1].expected ~= nil,
    is_seeded = false,
    origin = errors.plain(path),
    graph = graph,
    settings = settings,
    found = found,
  }, Samples)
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
  return setmetatable({
    count = settings.samples,
    has_expected = false,
    is_seeded = true,
    origin = "seeded random inputs",
    graph = graph,
    settings = settings,
    first_seed = seed * settings.samples,
  }, Samples)
end

return samples
