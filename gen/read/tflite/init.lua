-- The TFLite importer's steps, from a file to a source graph.
local errors = require("base.errors")
local external = require("read.onnx.external")
local files = require("host.files")
local flatbuffer = require("read.tflite.flatbuffer")
local host = require("host")
local paths = require("base.paths")
local read_graph = require("read.tflite.graph")
local schema = require("read.tflite.schema")

local tflite = {}

---@param bytes Buffer?
---@return boolean
local function has_identifier(bytes)
  return bytes ~= nil and bytes:size() >= 8 and bytes:bytes(4, 4) == schema.IDENTIFIER
end

---@param path string
---@return boolean whether its name or its first bytes say that it is TFLite
function tflite.is_its_file(path)
  local is_file = (files.status(path) or {}).kind == "file"
  return is_file and (path:lower():find("%.tflite$") ~= nil or has_identifier((files.map(path))))
end

---@param bytes Buffer
---@return FlatTable
local function checked_model(bytes)
  if not has_identifier(bytes) then
    local cause = bytes:size() < 8 and "the file is truncated" or "this is no TFLite file"
    errors.input("%s: it lacks the mark %s; copy or convert it again", cause, schema.IDENTIFIER)
  end
  local model = flatbuffer.root(bytes, "the model")
  local version = model:number(schema.model.version, "I4")
  if version ~= schema.VERSION then
    errors.input(
      "the file has version %d of TFLite's format, not %d; convert it again",
      version,
      schema.VERSION
    )
  end
  for _, metadata in ipairs(model:tables(schema.model.metadata, "metadata")) do
    if metadata:text(schema.metadata.name) == "COMPRESSION_METADATA" then
      errors.input("its weights are compressed; give the file from before the compression")
    end
  end
  return model
end

---The caller puts the file's name in front of an error.
---@param path string
---@return ReadGraph
function tflite.read(path)
  local bytes, reason = files.map(path)
  bytes = bytes or errors.input("cannot read it: %s", reason)
  local graph, states = read_graph(checked_model(bytes))
  return {
    path = path,
    graph = graph,
    states = states,
    defaulted = {},
    calls = {},
    file = { file = paths.base_name(path), sha256 = host.sha256(bytes) },
    external = external.beside(path),
  }
end

return tflite
