-- The sizes of one run, which are its gear and a value for each range, and how a sample's files tell them.

local S = require("ir.size")
local dtypes = require("ir.dtypes")
local errors = require("base.errors")
local gears = require("read.gears")
local list = require("base.list")
local paths = require("base.paths")
local states = require("read.states")
local tensor_files = require("read.tensor_files")
local wording = require("base.wording")

local sizes = {}

---@class RunSizes
---@field gear integer 1 without gears
---@field values table<Atom, integer>

---@alias SizedFile {path: string, input: SourceValue, shape: integer[], is_raw: boolean}

---@param graph SourceGraph
---@return Atom[] those with a range, which a frame's sides are not
function sizes.symbols(graph)
  return S.symbols(list.flat_map(graph.inputs, function(input)
    return input.row_stride and {} or input.shape --[[@as Size[] ]]
  end))
end

---@param graph SourceGraph
---@param chosen RunSizes
---@return SourceGraph whose inputs have the run's shapes
function sizes.graph(graph, chosen)
  return gears.graph(graph, gears.of(graph)[chosen.gear], chosen.values)
end

---@param graph SourceGraph
---@param chosen RunSizes
---@return string as --at takes it; empty without ranges
function sizes.label(graph, chosen)
  local words = list.map(sizes.symbols(graph), function(symbol)
    return wording.spelled(symbol.name, ",") .. "=" .. chosen.values[symbol]
  end)
  return table.concat(words, ",")
end

---@param input SourceValue
---@param settings Settings
---@return string the type in which the binary takes it
function sizes.raw_dtype(input, settings)
  return list.index_of(settings.precision.float16_inputs, input.name) and "float16" or assert(input.dtype)
end

---@param path string
---@param input SourceValue
---@param settings Settings
---@return SizedFile whose shape, if it is raw, is its count of elements
local function open(path, input, settings)
  local is_raw = paths.extension(path) == "bin"
  local shape = is_raw and { paths.map_input(path):size() // dtypes[sizes.raw_dtype(input, settings)].bytes }
    or tensor_files.read(path).shape
  return { path = path, input = input, shape = shape, is_raw = is_raw }
end

---@param file SizedFile
---@param gear SourceGear
---@return Size[] what the file's shape must be
local function wanted_of(file, gear)
  local shape = gear.shapes[file.input.name] or file.input.shape --[[@as Size[] ]]
  return file.is_raw and { list.product(shape) } or shape
end

---@param name string the sample's
---@param files SizedFile[]
---@param all SourceGear[]
---@return integer
local function find_gear(name, files, all)
  local fitting = list.filter(all, function(gear)
    return list.all(files, function(file)
      return list.equal(
        file.shape,
        list.map(wanted_of(file, gear), function(size, axis)
          return S.is_symbolic(size) and file.shape[axis] or size
        end)
      )
    end)
  end)
  if fitting[2] then
    local unclear = "%s: the sample suits both the sizes %s and %s; save it as .npy, which has a shape"
    errors.input(unclear, errors.plain(name), fitting[1].label, fitting[2].label)
  end
  return list.index_of(all, fitting[1])
    or errors.input(
      "%s: the sample has %s, but the build takes only the sizes %s; pad it to one of those",
      errors.plain(name),
      table.concat(list.map(list.field(files, "shape"), wording.shape), " "),
      table.concat(list.field(all, "label"), "; ")
    )
end

---Takes a value from each axis that is a multiple of one symbol, unless an earlier one has told it.
---@param file SizedFile
---@param wanted Size[]
---@param values table<Atom, integer>
local function learn(file, wanted, values)
  for axis, size in ipairs(#wanted == #file.shape and wanted or {}) do
    local rest = file.is_raw and S.substitute(size, values) or size
    local symbol = S.symbols({ rest })[1]
    local unit = symbol and not values[symbol] and S.quotient(rest, S.of(symbol))
    if unit == 1 or file.is_raw and type(unit) == "number" then
      values[symbol] = file.shape[axis] // unit
      if values[symbol] < symbol.low or values[symbol] > symbol.high then
        local outside =
          "%s: the file makes %q %d, but its range is %d..%d; widen that, or leave the sample out"
        errors.input(outside, errors.plain(file.path), symbol.name, values[symbol], symbol.low, symbol.high)
      end
    end
  end
end

---Whether the files suit the result in every axis is for their reader to check.
---@param found SampleFiles
---@param graph SourceGraph
---@param settings Settings
---@return RunSizes without the values that no file tells
function sizes.of_files(found, graph, settings)
  local files, symbols = {}, sizes.symbols(graph)
  local inputs = list.join(states.visible(graph.inputs), found.state and states.carried(graph.inputs) or {})
  local all_paths = list.join(found.inputs, found.state or {})
  for place, input in ipairs((graph.gears or symbols[1]) and inputs or {}) do
    local path = all_paths[place]
    files[#files + 1] = not input.row_stride and errors.in_file(path, open, path, input, settings) or nil
  end
  local chosen = { gear = graph.gears and find_gear(found.name, files, graph.gears) or 1, values = {} }
  for round = 0, #symbols do -- each size may let a raw file tell another
    for _, file in ipairs(list.filter_by(files, "is_raw", round > 0)) do
      learn(file, wanted_of(file, gears.of(graph)[chosen.gear]), chosen.values)
    end
  end
  return chosen
end

return sizes
