-- Reads files of ONNX messages into tables whose fields are named in gen/host/onnx.proto.

local diagnose = require("read.onnx.diagnose")
local errors = require("base.errors")
local host = require("host")
local limits = require("base.limits")
local onnx = require("host.onnx")
local paths = require("base.paths")

local protobuf = {}

local FIRST_IR_WITH_OPSETS = 3
local WORTH_COLLECTING = 1 << 24

---Takes the bytes out of their holder, so that they are freed before the tables are made: at no time
---are there more than two copies of the weights.
---@param kind "Model"|"Graph"|"Tensor"
---@param holder table
---@param key string
---@return table? message nil, and the holder keeps its bytes, if they are malformed
local function consume(kind, holder, key)
  local size = holder[key]:size()
  local ceiling = size * limits.parser_growth + limits.parser_extra_bytes
  local parsed, failure = onnx.parse(kind, holder[key], ceiling)
  if failure == "too large" then
    errors.input("the file has far more parts than any real model of its size; it is damaged or hostile")
  end
  if not parsed then
    return nil
  end
  holder[key] = nil
  if size > WORTH_COLLECTING then
    collectgarbage()
  end
  return onnx.take_table(parsed)
end

---Gives each attribute that holds a subgraph the field `graph`.
---@param nodes table[]?
---@param depth integer
local function decode_subgraphs(nodes, depth)
  if depth > limits.nesting then
    errors.input("subgraphs are nested deeper than the limit of %d; flatten the control flow", limits.nesting)
  end
  for _, node in ipairs(nodes or {}) do
    for _, attribute in ipairs(node.attributes or {}) do
      if attribute.graph_data then
        local damaged = "the subgraph %s is damaged; export the model again"
        attribute.graph = consume("Graph", attribute, "graph_data")
          or errors.input(damaged, errors.quote(attribute.name or ""))
        decode_subgraphs(attribute.graph.nodes, depth + 1)
      end
    end
  end
end

---@param path string
---@return {contents: Buffer, size: integer, head: string}
local function open(path)
  local contents = paths.map_input(path, function(size)
    if size > limits.file_bytes then
      local too_large =
        "the file is larger than the 2 GiB that ONNX allows; save the weights as external data"
      errors.input("%s", diagnose.other_format(diagnose.head_of_file(path)) or too_large)
    end
  end)
  return { contents = contents, size = contents:size(), head = diagnose.head(contents) }
end

---@param path string
---@return table model with a graph, and with its subgraphs decoded
---@return string sha256
function protobuf.read_model(path)
  local file = open(path)
  local sha256 = host.sha256(file.contents)
  local model = consume("Model", file, "contents")
  local flaw
  if not model then
    local promised = diagnose.promised_size(file.contents)
    flaw = promised and ("it has %d bytes of at least %d"):format(file.size, promised)
      or "its contents are not those of an ONNX model"
  elseif not model.graph then
    flaw = "it holds no graph"
  elseif not model.opsets and (model.ir_version or FIRST_IR_WITH_OPSETS) >= FIRST_IR_WITH_OPSETS then
    flaw = "the operator set versions that follow the graph are missing"
  end
  if flaw then
    errors.input("%s", diagnose.broken_model(file.head, flaw))
  end
  ---@cast model table
  model.opsets = model.opsets or { { version = 1 } }
  decode_subgraphs(model.graph.nodes, 0)
  for _, definition in ipairs(model.functions or {}) do
    decode_subgraphs({ { attributes = definition.defaults } }, 0)
    decode_subgraphs(definition.nodes, 0)
  end
  return model, sha256
end

---@param path string
---@return table tensor
function protobuf.read_tensor(path)
  local tensor = consume("Tensor", open(path), "contents")
  return tensor and tensor.element_type and tensor
    or errors.input("the file is not a whole ONNX tensor; write it again, or use a .npy file")
end

return protobuf
