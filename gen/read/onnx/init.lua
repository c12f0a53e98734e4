-- The ONNX importer's steps, from a file to a source graph.

local external = require("read.onnx.external")
local graph = require("read.onnx.graph")
local paths = require("base.paths")
local protobuf = require("read.onnx.protobuf")
local tensors = require("read.onnx.tensors")

local onnx = {}

---The caller puts the file's name in front of an error.
---@param path string
---@return ReadGraph
function onnx.read(path)
  local message, sha256 = protobuf.read_model(path)
  local external_data = external.beside(path)
  local source, defaulted, calls, is_optimised = graph.read(message, tensors.reader(external_data))
  return {
    path = path,
    graph = source,
    defaulted = defaulted,
    calls = calls,
    is_optimised = is_optimised,
    file = { file = paths.base_name(path), sha256 = sha256 },
    external = external_data,
  }
end

return onnx
