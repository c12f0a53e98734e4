-- Tensors in .npy, .pb and .bin files, of which a command may read any number without holding on to them.

local Builder = require("ir.builder")
local constants = require("ir.constants")
local disk = require("base.disk")
local dtypes = require("ir.dtypes")
local errors = require("base.errors")
local evaluate = require("ir.builder.evaluate")
local external = require("read.onnx.external")
local npy = require("host.npy")
local paths = require("base.paths")
local protobuf = require("read.onnx.protobuf")
local tensors = require("read.onnx.tensors")

local tensor_files = {}

tensor_files.EXTENSIONS = { npy = true, pb = true, bin = true }

-- What ml_dtypes saves its types of one byte as, so the model must tell which one a file holds.
local UNTYPED = { V1 = true, f1 = true }

---@param path string
---@return Buffer
local function map(path)
  local contents = paths.map_input(path)
  collectgarbage("step", contents:size() // 1024 + 1) -- the collector cannot see the size of a mapping
  return contents
end

---@param file Buffer
---@param wanted Dtype?
---@return SourceTensor
local function read_npy(file, wanted)
  local shape, code, offset = npy.header(file)
  if not shape then
    return errors.input("%s", code or "the file is not a whole .npy file; write it with numpy.save")
  end
  local dtype = dtypes.find("npy", UNTYPED[code] and "u1" or code)
    or errors.input("its elements are not real numbers or booleans; convert them with astype")
  local tensor = tensors.from_bytes(dtype.name, shape, file:slice(offset))
  tensor.data = npy.in_order(file, tensor.data)
  if wanted and wanted.encoding and dtype.name == "uint8" then
    tensor.dtype = wanted.name
  elseif UNTYPED[code] then
    tensor.dtype = code --[[@as string]]
  end
  return tensor
end

---The caller puts the file's name in front of an error.
---@param path string
---@param raw SourceValue? what a .bin file holds, or a .npy file of a storage type
---@param is_whole boolean? whether a .pb file must hold its own data
---@return SourceTensor
function tensor_files.read(path, raw, is_whole)
  local extension = paths.extension(path)
  if extension == "pb" then
    local message = protobuf.read_tensor(path)
    if is_whole and message.external then
      errors.input("the tensor keeps its data in another file; save it whole, or as a .npy file")
    end
    return tensors.reader(external.beside(path)):dense(message)
  elseif extension ~= "bin" then
    return read_npy(map(path), raw and dtypes[raw.dtype])
  end
  raw = raw or errors.input("a .bin file does not tell its type and shape; save the array with numpy.save")
  return tensors.from_bytes(raw.dtype, raw.shape, map(path))
end

---Reads an output, for comparing it. The elements of a storage type become their values.
---@param path string
---@param dtype string? the output's
---@return SourceTensor
function tensor_files.read_values(path, dtype)
  local is_raw = paths.extension(path) == "bin"
  local tensor = tensor_files.read(path, not is_raw and { name = path, dtype = dtype } or nil)
  local encoding = (dtypes[tensor.dtype] or {}).encoding
  if not encoding then
    return tensor
  end
  local values = constants.new(path, encoding.kind == "float" and "float32" or "int8", tensor.shape)
  local stored = constants.new(path, tensor.dtype, tensor.shape, tensor.data)
  evaluate.node(Builder.assignment(values, stored))
  return { dtype = values.dtype, shape = tensor.shape, data = values.tensor.data }
end

---@param path string of a .npy file
---@param tensor SourceTensor
---@return string? reason for a failure
function tensor_files.write(path, tensor)
  local sizes = table.concat(tensor.shape, ", ") .. (#tensor.shape == 1 and "," or "")
  local text = ("{'descr': '<%s', 'fortran_order': False, 'shape': (%s), }\n"):format(
    assert(dtypes[tensor.dtype].npy),
    sizes
  )
  return disk.write(path, string.pack("<c6BBs2", "\x93NUMPY", 1, 0, text), tensor.data)
end

return tensor_files
