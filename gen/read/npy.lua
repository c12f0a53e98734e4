-- Reads and writes NumPy's .npy files.

local dtypes = require("ir.dtypes")
local errors = require("base.errors")
local evaluator = require("evaluator")
local host = require("host")
local list = require("base.list")
local tensors = require("read.onnx.tensors")

local npy = {}

local MAGIC = "\x93NUMPY"
local LONGEST_HEADER = 1 << 16

---@return any never
local function refuse_header()
  return errors.input("the file is not a whole .npy file; write it with numpy.save")
end

---@param head string the file's start
---@return string header a Python dictionary, with single quotes
---@return integer data_offset
local function find_header(head)
  if head:find("^PK\3\4") then
    errors.input("the file is a zip archive (.npz or torch.save); save each array with numpy.save")
  elseif head:find("^\x80[\2-\5]") then
    errors.input("the file is a Python pickle; save the array with numpy.save")
  end
  local layout = head:byte(#MAGIC + 1) == 1 and "<c6BBs2" or "<c6BBs4"
  local is_whole, magic, major, minor, header, data_position = pcall(string.unpack, layout, head)
  if not is_whole or magic ~= MAGIC then
    refuse_header()
  elseif major < 1 or major > 3 or minor ~= 0 then
    errors.input("the .npy version is not 1.0, 2.0 or 3.0; save the array again with numpy.save")
  end
  return header:gsub('"', "'"), data_position - 1
end

---@param data Buffer
---@param width integer bytes in an element
---@return Buffer
local function with_bytes_reversed(data, width)
  local result = host.buffer(data:size())
  local to = { buffer = result, strides = { width, 1 }, offset = 0 }
  local from = { buffer = data, strides = { width, -1 }, offset = width - 1 }
  evaluator.copy({ data:size() // width, width }, to, from, "uint8")
  return result
end

---@param tensor SourceTensor whose first axis is the innermost
---@return Buffer
local function in_row_major_order(tensor)
  local shape, result = tensor.shape, host.buffer(tensor.data:size())
  local to = { buffer = result, strides = {}, offset = 0 }
  local from = { buffer = tensor.data, strides = {}, offset = 0 }
  for axis = 1, #shape do
    to.strides[axis], from.strides[axis] = list.product(shape, axis + 1), list.product(shape, 1, axis - 1)
  end
  evaluator.copy(shape, to, from, tensor.dtype)
  return result
end

---@param contents Buffer
---@return SourceTensor
function npy.read(contents)
  local header, data_offset = find_header(contents:bytes(0, math.min(contents:size(), LONGEST_HEADER)))
  local byte_order, code = header:match("'descr'%s*:%s*'([<>|=]?)(%w+)'")
  local is_fortran = header:find("'fortran_order'%s*:%s*True")
  local sizes = header:match("'shape'%s*:%s*%(([%dL,%s]*)%)") -- L marks Python 2's long integers
  if not (sizes and (is_fortran or header:find("'fortran_order'%s*:%s*False"))) then
    refuse_header()
  end
  local shape = {}
  for digits in sizes:gmatch("%d+") do
    shape[#shape + 1] = math.tointeger(tonumber(digits)) or refuse_header()
  end
  local dtype = dtypes.find("npy", code)
    or errors.input("its elements are not real numbers or booleans; convert them with astype")
  local tensor = tensors.from_bytes(dtype.name, shape, contents:slice(data_offset))
  if byte_order == ">" and tensor.data:size() > 0 then
    tensor.data = with_bytes_reversed(tensor.data, dtypes[tensor.dtype].bytes)
  end
  if is_fortran and tensor.data:size() > 0 then
    tensor.data = in_row_major_order(tensor)
  end
  return tensor
end

---@param tensor SourceTensor
---@return string header what precedes its data in a file
function npy.header(tensor)
  local code = dtypes[tensor.dtype].npy
  local sizes = table.concat(tensor.shape, ", ") .. (#tensor.shape == 1 and "," or "")
  local text = ("{'descr': '<%s', 'fortran_order': False, 'shape': (%s), }\n"):format(assert(code), sizes)
  return string.pack("<c6BBs2", MAGIC, 1, 0, text)
end

return npy
