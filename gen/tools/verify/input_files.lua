-- Writes a sample's tensors as the files that a model's binary takes.

local evaluator = require("evaluator")
local files = require("host.files")
local list = require("base.list")
local temp_folder = require("build.temp_folder")
local tensor_files = require("read.tensor_files")

local input_files = {}

---@param input SampleInput
---@param dtype string
---@param path string
---@return string path that one, or an image's own
function input_files.write(input, dtype, path)
  if input.file then
    return (assert(files.real_path(input.file))) -- a trial runs in another folder
  end
  local data = input.dtype == dtype and input.data or evaluator.convert(input.data, input.dtype, dtype)
  temp_folder.check_written(
    "a tensor",
    tensor_files.write(path, { dtype = dtype, shape = input.shape, data = data })
  )
  return path
end

---@param sample Sample
---@param ports PortSummary[] the binary's inputs
---@param folder string
---@return string[] arguments
function input_files.arguments(sample, ports, folder)
  local arguments = {}
  for index, input in ipairs(sample.inputs) do
    local path = input_files.write(input, ports[index].dtype, ("%s/input_%d.npy"):format(folder, index - 1))
    list.extend(arguments, { "-i", ports[index].name .. "=" .. path })
  end
  return arguments
end

return input_files
