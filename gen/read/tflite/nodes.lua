-- Turns a TFLite operator into a source node, whose attributes are its options and its tensors' quantisation.
local errors = require("base.errors")
local list = require("base.list")
local operators = require("ops.tflite.operators")
local read_flexbuffer = require("read.tflite.flexbuffer")
local registry = require("ops.registry")
local schema = require("read.tflite.schema")
local tensors = require("read.tflite.tensors")
require("ops.families")

local nodes = {}

---@param code FlatTable
---@return { op: string, domain: string }
function nodes.kind(code)
  local slots = schema.code
  local number = math.max(code:number(slots.short_number, "b"), code:number(slots.number, "i4"))
  local op = schema.operators[number + 1] or ("BUILTIN_" .. number)
  if op ~= "CUSTOM" then
    return { op = op, domain = registry.TFLITE }
  end
  local name = code:text(slots.custom_name)
  if operators.options[name] and operators.options[name].is_custom then
    return { op = name, domain = registry.TFLITE }
  end
  return { op = name, domain = name:find("^Flex") and "tflite.flex" or "tflite.custom" }
end

---@param node SourceNode
---@return string? its operator, if that is one of TFLite's own
function nodes.builtin(node)
  return node.domain == registry.TFLITE and node.op or nil
end

---@param stored FlatTable an operator
---@param options FileOptions
---@return table<string, any> their values
function nodes.options(stored, options)
  if options.is_custom then
    local given = read_flexbuffer(stored:text(schema.operator.custom_options))
    for _, field in ipairs(options.fields) do
      local value = given[field.name]
        or errors.input("it lacks the option %s; convert the model again", field.name)
      given[field.name] = (value + (1 << 31) & 0xffffffff) - (1 << 31)
    end
    return given
  end
  local is_given = stored:number(schema.operator.options_type, "B") == options.type
  local given, values = is_given and stored:table(schema.operator.options, "options"), {}
  for _, field in ipairs(options.fields) do
    if field.type == "ints" then
      values[field.name] = given and given:numbers(field.slot, field.format) or nil
    elseif field.type == "string" then
      values[field.name] = given and given:text(field.slot) or ""
    else
      values[field.name] = given and given:number(field.slot, field.format, field.default)
        or field.default
        or 0
    end
  end
  return values
end

---@param operands (FileTensor|false)[] the inputs, and then the first output
---@param attributes table<string, SourceAttribute> takes their quantisation
local function read_quantisation(operands, attributes)
  local scales, zeros, is_quantised = {}, {}, false
  for place, tensor in ipairs(operands) do
    scales[place], zeros[place] = tensor and tensor.scales[1] or 0.0, tensor and tensor.zero or 0
    is_quantised = is_quantised or scales[place] ~= 0
    -- A bias has the scales of its sums, whatever the file says.
    if tensor and #tensor.scales > 1 and tensor.dtype ~= "int32" and tensor.dtype ~= "int64" then
      if attributes.channel_scales then
        errors.input("more than one of its tensors has a scale for each channel; quantise only weights so")
      end
      attributes.channel_scales = { type = "floats", value = tensor.scales }
      attributes.channel_place = { type = "ints", value = { place, tensor.axis } }
    end
  end
  if is_quantised then
    attributes.scales, attributes.zeros =
      { type = "floats", value = scales }, { type = "ints", value = zeros }
  end
end

---@param stored FlatTable
---@param kinds { op: string, domain: string }[]
---@param all FileTensor[]
---@param names NamePool
---@return SourceNode
---@return (FileTensor|false)[] inputs
---@return (FileTensor|false)[] outputs
function nodes.read(stored, kinds, all, names)
  local slots = schema.operator
  local function listed(slot)
    return list.map(stored:numbers(slot, "i4"), function(index)
      return index ~= -1 and tensors.numbered(all, index, "tensor")
    end)
  end
  local function name_of(tensor)
    return tensor and tensor.name or ""
  end
  local kind = tensors.numbered(kinds, stored:number(slots.code, "I4"), "operator code")
  local inputs, outputs, attributes = listed(slots.inputs), listed(slots.outputs), {}
  local first = outputs[1]
  -- The converter joins the names of all that it has fused into a tensor.
  local name =
    names:invent({ first and first.name:match("^[^;]+") or kind.op, name_of(first) .. "_" .. kind.op })
  local options = kind.domain == registry.TFLITE and operators.options[kind.op]
  if options then
    local values = errors.within("node " .. errors.quote(name), nodes.options, stored, options)
    for _, field in ipairs(options.fields) do
      attributes[field.name] = values[field.name] and { type = field.type, value = values[field.name] }
    end
  end
  if options and first then
    attributes.type, attributes.shape =
      { type = "string", value = first.dtype }, { type = "ints", value = first.shape }
    local operands = list.join(inputs, { first })
    errors.within("node " .. errors.quote(name), read_quantisation, operands, attributes)
  end
  local node = { name = name, op = kind.op, domain = kind.domain, opset = 1, attributes = attributes }
  node.inputs, node.outputs = list.map(inputs, name_of), list.map(outputs, name_of)
  return node, inputs, outputs
end

return nodes
