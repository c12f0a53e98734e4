-- External data: weights in files beside the model, mapped instead of copied.

local diagnose = require("read.onnx.diagnose")
local errors = require("base.errors")
local files = require("host.files")
local host = require("host")
local list = require("base.list")
local paths = require("base.paths")

local external = {}

---@class ExternalData
---@field private model_path string
---@field private locations string[] in the order of first use
---@field private contents table<string, Buffer> by location
local ExternalData = {}
ExternalData.__index = ExternalData

---@param model_path string
---@return ExternalData
function external.beside(model_path)
  return setmetatable({ model_path = model_path, locations = {}, contents = {} }, ExternalData)
end

---@param real_path string of a data file
---@param model_path string
---@return boolean
local function belongs_to_model(real_path, model_path)
  local folder = assert(files.real_path(paths.parent(model_path))):gsub("/?$", "/", 1)
  if real_path:sub(1, #folder) == folder then
    return true
  end
  -- In a Hugging Face cache, the model and its data are both links into one folder of blobs.
  local store = paths.parent(assert(files.real_path(model_path)))
  return paths.base_name(store) == "blobs" and paths.parent(real_path) == store
end

---@param location string
---@param model_path string
---@return Buffer
local function map(location, model_path)
  local outside = "it lies outside the model's folder, where ingot does not read; keep it beside the model"
  if not paths.stays_inside(location) then
    errors.input(outside)
  end
  local path = paths.parent(model_path) .. "/" .. location
  local real_path, reason = files.real_path(path)
  if not real_path then
    return errors.input("it is missing (%s); put it in the model's folder under that name", reason)
  elseif not belongs_to_model(real_path, model_path) then
    errors.input("through a symbolic link, %s", outside)
  end
  local contents = paths.map_input(real_path)
  paths.mapped_inputs[path] = true -- a link may later lead to another file
  if diagnose.head(contents):find(diagnose.LFS_POINTER) then
    errors.input("it is a Git LFS pointer; fetch the real file with `git lfs pull`")
  end
  return contents
end

---@param fields table<string, string>
---@param key string
---@return integer?
local function byte_count(fields, key)
  local text = fields[key]
  return text
    and (
      text:find("^%d+$") and math.tointeger(tonumber(text))
      or errors.input("the %s %s is not a number of bytes; export the model again", key, errors.quote(text))
    )
end

---@param entries {key: string?, value: string?}[] a tensor's description of where its data is
---@param bytes integer what the tensor's shape and type need
---@return Buffer
function ExternalData:read(entries, bytes)
  local fields = {}
  for _, entry in ipairs(entries) do
    fields[entry.key or ""] = entry.value
  end
  local location = fields.location or errors.input("its external data names no file; export the model again")
  return errors.within("external data file " .. errors.quote(location), function()
    if not self.contents[location] then
      self.contents[location] = map(location, self.model_path)
      table.insert(self.locations, location)
    end
    local contents = self.contents[location]
    local offset, length = byte_count(fields, "offset") or 0, byte_count(fields, "length") or bytes
    if length ~= bytes then
      local mismatch = "the length is %d bytes, but shape and type need %d; export the model again"
      errors.input(mismatch, length, bytes)
    elseif offset > contents:size() - bytes then
      errors.input(
        "it is truncated: it has %d bytes, and the tensor needs %d from offset %d; download or copy it again",
        contents:size(),
        bytes,
        offset
      )
    end
    return contents:slice(offset, bytes)
  end)
end

---@return {file: string, sha256: string}[]
function ExternalData:hashes()
  return list.map(self.locations, function(location)
    return { file = location, sha256 = host.sha256(self.contents[location]) }
  end)
end

return external
