-- Applies the settings that concern a model's inputs: their shapes, and which of them are frozen.

local S = require("ir.size")
local dtypes = require("ir.dtypes")
local errors = require("base.errors")
local gears = require("read.gears")
local host = require("host")
local list = require("base.list")
local paths = require("base.paths")
local shapes = require("read.shapes")
local states = require("read.states")
local tensor_files = require("read.tensor_files")
local tensors = require("read.onnx.tensors")
local totals = require("read.totals")
local values = require("read.onnx.values")
local wording = require("base.wording")

local inputs = {}

---@class FrozenInput
---@field input SourceValue
---@field file string
---@field sha256 string
---@field tensor SourceTensor? a .bin file has to wait for the input's shape

---@param flag string
---@param name string
---@param declared SourceValue[]
---@return SourceValue
local function find_input(flag, name, declared)
  return list.named(declared, name)
    or list.named(declared, wording.unspelled(name))
    or errors.within(flag, values.refuse_unknown, "input", name, declared)
end

---@param input SourceValue
---@param file string
---@return string
local function frozen_place(input, file)
  return ("--const_input %s=%s"):format(errors.plain(input.name), errors.plain(file))
end

---@param input SourceValue
---@param file string
---@param fixer ShapeFixer
---@return FrozenInput
local function read_frozen(input, file, fixer)
  if not dtypes[input.dtype] then
    errors.input("the input is of type %s, which ingot lacks; export the model without it", input.dtype)
  elseif not tensor_files.EXTENSIONS[paths.extension(file)] then
    errors.input("the file's name must end in .npy, .pb or .bin, which tells its format")
  end
  local tensor = paths.extension(file) ~= "bin" and tensor_files.read(file, input, true) or nil
  if tensor and tensor.dtype ~= input.dtype then
    errors.input("the file holds %s, but the input is %s; convert it", tensor.dtype, input.dtype)
  elseif tensor then
    fixer:assign(input, tensor.shape)
  end
  return { input = input, file = file, sha256 = host.sha256(paths.map_input(file)), tensor = tensor }
end

---@param declared SourceValue[] changed in place
---@param entries {name: string, shape: (GivenSize|Size)[]}[] of --input_shape, without any -1
---@param settings Settings
---@return ShapeFixer
local function assign_shapes(declared, entries, settings)
  local fixer = shapes.fixer(declared, settings.dim)
  for _, entry in ipairs(entries) do
    local input = find_input("--input_shape", entry.name, declared)
    errors.within("--input_shape of " .. errors.quote(entry.name), fixer.assign, fixer, input, entry.shape)
  end
  return fixer
end

---@param graph SourceGraph changed in place
---@param declared SourceValue[] its inputs before --cut_at dropped any
---@param defaulted SourceValue[] the inputs that have an initializer, which --const_input may replace
---@param settings Settings
---@return string[] problems the inputs whose shapes stay open
---@return {input: string, file: string, sha256: string}[] frozen_files
function inputs.apply(graph, declared, defaulted, settings)
  local entries, gear_sizes = gears.with_symbols(settings)
  local flexible = list.filter(declared, function(input)
    return not values.is_fixed(input)
  end)
  local state_pairs = states.pairs(graph, settings.state)
  local all_totals, grows = totals.of(graph, state_pairs), totals.growing(graph, state_pairs)
  local fixer = assign_shapes(declared, entries, settings)
  fixer:follow_totals(all_totals, declared)

  local is_used, to_fix = {}, {}
  for _, input in ipairs(graph.inputs) do
    if not input.dtype then
      errors.input("input %s has no element type; export the model again", errors.quote(input.name))
    end
    is_used[input] = true
    to_fix[#to_fix + 1] = values.is_tensor(input) and input or nil
  end
  local all_frozen, frozen_files = {}, {}
  for i, entry in ipairs(settings.const_input) do
    local input = find_input("--const_input", entry.name, list.join(declared, defaulted))
    if not is_used[input] and not graph.constants[input.name] then
      errors.input("--const_input: --cut_at leaves the input %s unused; drop it", errors.quote(input.name))
    end
    local frozen = errors.within(frozen_place(input, entry.file), read_frozen, input, entry.file, fixer)
    all_frozen[i] = frozen
    frozen_files[i] = { input = input.name, file = paths.base_name(entry.file), sha256 = frozen.sha256 }
    to_fix[#to_fix + 1] = not is_used[input] and input or nil
  end

  local problems, sizing = fixer:finish(to_fix)
  graph.sizing, sizing.flexible = sizing, list.names(flexible)
  sizing.totals, sizing.grows = all_totals, grows
  for _, frozen in ipairs(all_frozen) do
    local input, file = frozen.input, frozen.file
    if values.is_fixed(input) and not S.are_fixed(input.shape) then
      local varying =
        "%s: a constant has one shape, but the input's is %s; give that shape with --input_shape"
      errors.input(varying, frozen_place(input, file), wording.shape(input.shape))
    elseif values.is_fixed(input) then
      graph.inputs = list.without(graph.inputs, { input })
      graph.constants[input.name] = frozen.tensor
        or errors.within(frozen_place(input, file), tensor_files.read, file, input)
    end
  end
  if settings.gears then
    gears.specialise(graph, settings.gears, gear_sizes)
  end
  for _, input in ipairs(list.filter(to_fix, values.is_fixed)) do
    local bounds = S.bounds(input.shape --[[@as Size[] ]])
    local remedy = bounds ~= input.shape and "end its ranges at the largest sizes that you need" or nil
    errors.within("input " .. errors.quote(input.name), tensors.checked_bytes, input.dtype, bounds, remedy)
  end
  return problems, frozen_files
end

return inputs
