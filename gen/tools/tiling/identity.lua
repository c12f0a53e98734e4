-- What a tiling file is made for. Users keep these files, so each text here follows from what the user gave,
-- and must stay the same in later releases.
local S = require("ir.size")
local errors = require("base.errors")
local gears = require("read.gears")
local host = require("host")
local list = require("base.list")
local registry = require("ops.registry")
local spellings = require("options.spellings")
local typed = require("read.shapes").typed

local identity = {}

---@alias Identity {target: string, graph: string, shapes: string, precision: string}

identity.KEYS = { "target", "graph", "shapes", "precision" }

local SHORT_HASH = 16

---@param text string|Buffer
---@return string
local function short_hash(text)
  return host.sha256(text):sub(1, SHORT_HASH)
end

---@param words string[]
---@return string text that no other list gives
local function joined(words)
  return table.concat(list.map(words, function(word)
    return #word .. ":" .. word
  end))
end

---Weights count by their shape alone, so that retraining keeps a file valid. int64 holds shapes and axes.
---@param constant SourceTensor
---@return string
local function describe_constant(constant)
  local values = constant.dtype == "int64" and constant.data and short_hash(constant.data) or ""
  return joined({ constant.dtype, table.concat(constant.shape, ","), values })
end

local hash_graph

---@param attribute SourceAttribute
---@return string
local function describe_attribute(attribute)
  if attribute.type == "tensor" then
    return describe_constant(attribute.value)
  elseif attribute.type == "graph" then
    return hash_graph(attribute.value)
  elseif attribute.type == "other" then
    return ""
  end
  local values = type(attribute.value) == "table" and attribute.value or { attribute.value }
  return joined(list.map(values, function(value)
    return math.type(value) == "float" and string.pack("<f", value) or tostring(value)
  end))
end

---@param node SourceNode
---@return string
local function describe_node(node)
  -- The nodes around an image network count by their names alone, since their attributes are not the user's.
  local is_internal = node.domain == registry.INTERNAL
  local words = { is_internal and "" or node.domain, node.op, joined(node.inputs), joined(node.outputs) }
  for _, name in ipairs(is_internal and {} or list.sorted_keys(node.attributes)) do
    list.extend(words, { name, describe_attribute(node.attributes[name]) })
  end
  return joined(words)
end

---Leaves out the nodes' order and names, which the importer may choose.
---@param source SourceGraph
---@return string
function hash_graph(source)
  local lines = list.map(source.nodes, describe_node)
  for name, constant in pairs(source.constants) do
    lines[#lines + 1] = joined({ "constant", name, describe_constant(constant) })
  end
  for _, input in ipairs(source.inputs) do
    lines[#lines + 1] = joined({ "input", input.name, input.dtype or "" })
  end
  for _, output in ipairs(source.outputs) do
    lines[#lines + 1] = joined({ "output", output.name })
  end
  table.sort(lines)
  return short_hash(joined(lines))
end

---@param source SourceGraph
---@return string in the form of --input_shape, for each gear
local function describe_shapes(source)
  local texts = list.map(gears.of(source), function(gear)
    local shapes = list.map(gears.graph(source, gear).inputs, function(input)
      return input.name
        .. ":"
        .. table.concat(input.row_stride and S.bounds(input.shape) or list.map(input.shape, typed), ",")
    end)
    return table.concat(shapes, ";")
  end)
  return table.concat(texts, " | ")
end

---@param settings Settings
---@return string
local function describe_precision(settings)
  local precision, spelled = settings.precision, settings.request.schema.spellings
  local words, files = {}, precision.files
  for _, name in ipairs(list.sorted_keys(files)) do
    words[#words + 1] = name .. "=" .. files[name].sha256:sub(1, SHORT_HASH)
  end
  for _, name in ipairs(precision.float16_inputs) do
    words[#words + 1] = spelled.float16_inputs.key .. "=" .. name
  end
  for _, output in ipairs(precision.output_types) do
    local place = output.node and ("%s:%s:"):format(output.node, output.index) or ""
    words[#words + 1] = "output_type=" .. place .. output.dtype
  end
  table.sort(words)
  local mode = spellings.released(spelled.precision.declaration, precision.mode)
  return table.concat(list.join({ mode }, words), " ")
end

---@param source SourceGraph as it was imported, before any rewrite
---@param settings Settings
---@return Identity
function identity.of(source, settings)
  return {
    target = settings.target,
    graph = hash_graph(source),
    shapes = errors.valid_utf8(describe_shapes(source)),
    precision = errors.valid_utf8(describe_precision(settings)),
  }
end

return identity
