-- The hash by which a user's file names the graph that it is for. It must stay the same in later releases.
local host = require("host")
local list = require("base.list")
local registry = require("ops.registry")

local SHORT_HASH = 16

---@type table<SourceTensor, string>
local hashes = setmetatable({}, { __mode = "k" })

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

---int64 holds shapes and axes, so its values always count.
---@param constant SourceTensor
---@param with_weights boolean?
---@return string
local function describe_constant(constant, with_weights)
  local values = (with_weights or constant.dtype == "int64") and constant.data
  hashes[constant] = values and (hashes[constant] or short_hash(values)) or nil
  return joined({ constant.dtype, table.concat(constant.shape, ","), hashes[constant] or "" })
end

local hash_graph

---@param attribute SourceAttribute
---@param with_weights boolean?
---@return string
local function describe_attribute(attribute, with_weights)
  if attribute.type == "tensor" then
    return describe_constant(attribute.value, with_weights)
  elseif attribute.type == "graph" then
    return hash_graph(attribute.value, with_weights)
  elseif attribute.type == "other" then
    return ""
  end
  local values = type(attribute.value) == "table" and attribute.value or { attribute.value }
  return joined(list.map(values, function(value)
    return math.type(value) == "float" and string.pack("<f", value) or tostring(value)
  end))
end

---@param node SourceNode
---@param with_weights boolean?
---@return string
local function describe_node(node, with_weights)
  -- The nodes around an image network count by their names alone, since their attributes are not the user's.
  local is_internal = node.domain == registry.INTERNAL
  local words = { is_internal and "" or node.domain, node.op, joined(node.inputs), joined(node.outputs) }
  for _, name in ipairs(is_internal and {} or list.sorted_keys(node.attributes)) do
    list.extend(words, { name, describe_attribute(node.attributes[name], with_weights) })
  end
  return joined(words)
end

---Leaves out the nodes' order and names, which the importer may choose.
---@param source SourceGraph
---@param with_weights boolean? or else they count by their shape alone, so that retraining changes nothing
---@return string
function hash_graph(source, with_weights)
  local lines = list.map(source.nodes, function(node)
    return describe_node(node, with_weights)
  end)
  for name, constant in pairs(source.constants) do
    lines[#lines + 1] = joined({ "constant", name, describe_constant(constant, with_weights) })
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

return hash_graph
