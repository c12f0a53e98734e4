-- Tensors in files, of which a command may read any number without holding on to them.

local errors = require("base.errors")
local external = require("read.onnx.external")
local npy = require("read.npy")
local paths = require("base.paths")
local protobuf = require("read.onnx.protobuf")
local staging = require("build.staging")
local tensors = require("read.onnx.tensors")

local tensor_files = {}

---@param path string
---@return string extension in lower case
function tensor_files.extension(path)
  return (path:match("%.(%w+)$") or ""):lower()
end

---@param path string
---@return Buffer
local function map(path)
  local contents = paths.map_input(path)
  collectgarbage("step", contents:size() // 1024 + 1) -- the collector cannot see the size of a mapping
  return contents
end

---The caller puts the file's name in front of an error.
---@param path string a .npy, .pb or .bin file
---@param raw {dtype: string, shape: integer[]}? what a .bin file holds
---@return SourceTensor
function tensor_files.read(path, raw)
  local extension = tensor_files.extension(path)
  if extension == "pb" then
    return tensors.reader(external.beside(path)):dense((protobuf.read_tensor(path)))
  elseif extension ~= "bin" then
    return npy.read(map(path))
  end
  raw = raw or errors.input("a .bin file does not tell its type and shape; save the array with numpy.save")
  return tensors.from_bytes(raw.dtype, raw.shape, map(path))
end

---@param path string in a stage
---@param tensor SourceTensor
function tensor_files.write(path, tensor)
  local chunks = { tensor.data, npy.header(tensor) }
  local reason = staging.write_file(path, function()
    return table.remove(chunks)
  end)
  staging.check_written("a tensor", reason)
end

return tensor_files
