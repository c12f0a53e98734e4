-- Reads a safetensors file: a JSON header, and then the tensors' bytes, which are mapped and not copied.

local diagnose = require("read.onnx.diagnose")
local dtypes = require("ir.dtypes")
local errors = require("base.errors")
local json = require("base.json")
local limits = require("base.limits")
local list = require("base.list")
local paths = require("base.paths")
local tensors = require("read.onnx.tensors")
local wording = require("base.wording")

local safetensors = {}

---@class Safetensors
---@field contents Buffer
---@field names string[] sorted
---@field ties table<string, any> the metadata, where save_model names the tensor that stands for a tied one
---@field private header table<string, any>
---@field private data Buffer
local Safetensors = {}
Safetensors.__index = Safetensors

local LENGTH_BYTES = 8
local DAMAGED = "download or write the file again"

---@param head string
local function refuse_other_format(head)
  if head:find(diagnose.LFS_POINTER) then
    errors.input("the file is a Git LFS pointer; fetch the real one with `git lfs pull`")
  elseif head:find("^PK\3\4") or head:find("^\x80[\2-\5]") then
    errors.input("the file looks like a PyTorch checkpoint; convert it with safetensors.torch.save_file")
  end
  errors.input("this is not a safetensors file; name one, or give an ONNX file with --graph")
end

---The caller puts the file's name in front of an error.
---@param path string
---@return Safetensors
function safetensors.open(path)
  local contents = paths.map_input(path)
  local head = diagnose.head(contents)
  if not head:find("^....\0\0\0\0{") then
    refuse_other_format(head)
  end
  local length = string.unpack("<i8", head)
  if length > contents:size() - LENGTH_BYTES then
    errors.input("the file ends inside its header; %s", DAMAGED)
  elseif length > limits.description_bytes then
    errors.input(
      "the header is over the limit of %s; split the file",
      wording.bytes(limits.description_bytes)
    )
  end
  local header = json.decode(contents:bytes(LENGTH_BYTES, length))
    or errors.input("the header is not JSON; %s", DAMAGED)
  local ties = type(header.__metadata__) == "table" and header.__metadata__ or {}
  header.__metadata__ = nil
  local data = contents:slice(LENGTH_BYTES + length)
  return setmetatable(
    { contents = contents, names = list.sorted_keys(header), ties = ties, header = header, data = data },
    Safetensors
  )
end

---@param value any
---@return integer[]
local function counts(value)
  local whole = {}
  for key, item in pairs(type(value) == "table" and value or { false }) do
    local count = math.type(key) and math.type(item) and item >= 0 and math.tointeger(item)
    whole[key] = count or errors.input("its entry in the header is malformed; %s", DAMAGED)
  end
  return whole
end

---@param entry table of the header
---@param data Buffer
---@return SourceTensor
local function read_tensor(entry, data)
  local shape, from, to = counts(entry.shape), table.unpack(counts(entry.data_offsets))
  local dtype = dtypes.find("safetensors", entry.dtype)
  if not dtype then
    local shown = type(entry.dtype) == "string" and errors.quote(entry.dtype) or "missing"
    return errors.input(
      "its type is %s; store it as one of %s",
      shown,
      table.concat(dtypes.codes("safetensors"), ", ")
    )
  elseif not (from and to) or from > to or to > data:size() then
    errors.input("its data lies outside the file, which may be truncated; %s", DAMAGED)
  end
  return tensors.from_bytes(assert(dtype).name, shape, data:slice(from, to - from))
end

---@param name string
---@return boolean
function Safetensors:has(name)
  return type(self.header[name]) == "table"
end

---@param name string that the file has
---@return boolean whether ingot has its type
function Safetensors:can_read(name)
  return dtypes.find("safetensors", self.header[name].dtype) ~= nil
end

---@param name string
---@return SourceTensor?
function Safetensors:tensor(name)
  local place = "tensor " .. errors.quote(name)
  return self:has(name) and errors.within(place, read_tensor, self.header[name], self.data) or nil
end

return safetensors
