-- Says what a file is when it is not a whole ONNX model.

local diagnose = {}

local EXPORT = "export the network to ONNX, for example with torch.onnx.export"
local CUT_SHORT = "download, copy or export it again"

diagnose.LFS_POINTER = "^version https://git%-lfs"

-- A pattern for a file's first bytes, then what the file is, then the remedy.
local SIGNATURES = {
  { "^$", "empty", CUT_SHORT },
  { diagnose.LFS_POINTER, "a Git LFS pointer", "fetch the real file with `git lfs pull`" },
  { "^PK\3\4", "a zip archive, such as a PyTorch .pt or .pth checkpoint", "unpack it, or " .. EXPORT },
  { "^\x80[\2-\5]", "a Python pickle, such as a PyTorch checkpoint", EXPORT },
  { "^\x1f\x8b", "compressed with gzip", "unpack it first" },
  { "^\x89HDF", "an HDF5 file, such as a Keras model", "convert it to ONNX, for example with tf2onnx" },
  { "^....ORTM", "in ONNX Runtime's own format", "use the .onnx file that it was made from" },
  { "^GGUF", "a GGUF file", EXPORT },
  { '^....\0\0\0\0{"', "a safetensors file, which holds only weights", EXPORT },
  { "^\x93NUMPY", "a NumPy array", "name the .onnx file" },
  { "^[%s\xef\xbb\xbf]*<[!?hH]", "a web page (HTML)", "download the raw file, not the page that shows it" },
  { "^[%s\xef\xbb\xbf]*{", "JSON text", "name the .onnx file, or end a description's name in .json" },
}

local HEAD_BYTES = 256
local VERSION_KEY = 8 -- field 1, a varint: how every exporter starts a model
local VARINT, LENGTH_DELIMITED = 0, 2
local MOST_FIELDS = 100000

---@param contents Buffer
---@return string head enough of the file to tell its kind
function diagnose.head(contents)
  return contents:bytes(0, math.min(contents:size(), HEAD_BYTES))
end

---@param path string of a file that is too large to map
---@return string head
function diagnose.head_of_file(path)
  local file <close> = io.open(path, "rb")
  return file and file:read(HEAD_BYTES) or ""
end

---@param head string
---@return string? message if the file is of some other known kind
function diagnose.other_format(head)
  for _, signature in ipairs(SIGNATURES) do
    if head:find(signature[1]) then
      return ("not an ONNX model: the file is %s; %s"):format(signature[2], signature[3])
    end
  end
end

---@param contents Buffer
---@param offset integer
---@return integer value
---@return integer offset after the varint; past the end if the file stops inside it
local function read_varint(contents, offset)
  local value = 0
  for shift = 0, 63, 7 do
    local byte = offset < contents:size() and contents:bytes(offset, 1):byte() or 0
    value, offset = value | (byte & 0x7f) << shift, offset + 1
    if byte < 0x80 then
      break
    end
  end
  return value, offset
end

---Walks the outermost fields of a model that the parser refused.
---@param contents Buffer
---@return integer? bytes the least that the file should have, if it stops inside a field
function diagnose.promised_size(contents)
  local offset = 0
  for _ = 1, MOST_FIELDS do
    if offset >= contents:size() then
      return offset > contents:size() and offset or nil
    end
    local key, value
    key, offset = read_varint(contents, offset)
    value, offset = read_varint(contents, offset)
    if key & 7 == LENGTH_DELIMITED and value >= 0 and value < 1 << 32 then
      offset = offset + value
    elseif key & 7 ~= VARINT then
      return nil
    end
  end
end

---@param head string
---@param flaw string what shows that the file is not a whole model
---@return string message
function diagnose.broken_model(head, flaw)
  local message = diagnose.other_format(head)
  if message then
    return message
  elseif head:byte() ~= VERSION_KEY then
    return "not an ONNX model: the file does not start like one; " .. EXPORT
  end
  return ("the file is truncated or damaged: %s; %s"):format(flaw, CUT_SHORT)
end

return diagnose
