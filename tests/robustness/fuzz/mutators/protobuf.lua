-- Protocol Buffers as trees that can be edited, by the schema in gen/host/onnx.proto.

local wire = {}

---A message lists its entries, each with a field's number and a value, and has a `kind`.
local VARINT, FIXED64, BYTES, FIXED32 = 0, 1, 2, 5

---@type table<string, table<string|integer, {number: integer, type: string}>> fields by name and by number
local SCHEMA = {}
local SCHEMA_PATH = package.path:match(";(.*)%?") .. "../../../gen/host/onnx.proto"
for kind, body in assert(io.open(SCHEMA_PATH)):read("a"):gmatch("\nmessage (%w+) (%b{})") do
  SCHEMA[kind] = {}
  for type, name, number in body:gmatch("(%w+) ([%w_]+) = (%d+)") do
    local field = { number = tonumber(number), type = name == "graph_data" and "Graph" or type }
    SCHEMA[kind][name], SCHEMA[kind][field.number] = field, field
  end
end

local function read_varint(bytes, at)
  local value, shift = 0, 0
  repeat
    local byte = bytes:byte(at)
    value, shift, at = value | (byte & 127) << shift, shift + 7, at + 1
  until byte < 128
  return value, at
end

local function varint(value)
  return value >> 7 == 0 and string.char(value) or string.char(value & 127 | 128) .. varint(value >> 7)
end

local function decode(kind, bytes)
  local message, at = { kind = kind }, 1
  while at <= #bytes do
    local tag, value
    tag, at = read_varint(bytes, at)
    local field = SCHEMA[kind][tag >> 3]
    if tag & 7 == FIXED32 or tag & 7 == FIXED64 then
      value, at = string.unpack(tag & 7 == FIXED32 and "<f" or "<d", bytes, at)
    else
      value, at = read_varint(bytes, at)
    end
    if tag & 7 == BYTES then
      value, at = string.unpack("c" .. value, bytes, at)
      value = field and SCHEMA[field.type] and decode(field.type, value) or value
    end
    message[#message + 1] = field and { number = field.number, value = value } or nil
  end
  return message
end

---Drops the fields that ingot does not read.
---@return table? nil if the bytes are malformed
function wire.decode(kind, bytes)
  local is_whole, message = pcall(decode, kind, bytes)
  return is_whole and message or nil
end

function wire.encode(message)
  local parts = {}
  for index, entry in ipairs(message) do
    local value, tag = entry.value, entry.number << 3
    if math.type(value) == "integer" then
      parts[index] = varint(tag | VARINT) .. varint(value)
    elseif math.type(value) == "float" then
      parts[index] = varint(tag | FIXED32) .. string.pack("<f", value)
    else
      value = type(value) == "table" and wire.encode(value) or value
      parts[index] = varint(tag | BYTES) .. varint(#value) .. value
    end
  end
  return table.concat(parts)
end

local function type_in_lua(field)
  return SCHEMA[field.type] and "table"
    or field.type == "bytes" and "string"
    or field.type == "float" and "float"
    or "integer"
end

---@return any[] the values of a field, but for those of a wrong type
function wire.all(message, name)
  local field, values = SCHEMA[message.kind][name], {}
  for _, entry in ipairs(message) do
    if
      entry.number == field.number and (math.type(entry.value) or type(entry.value)) == type_in_lua(field)
    then
      values[#values + 1] = entry.value
    end
  end
  return values
end

function wire.add(message, name, value)
  message[#message + 1] = { number = SCHEMA[message.kind][name].number, value = value }
end

function wire.set(message, name, values)
  for index = #message, 1, -1 do
    if message[index].number == SCHEMA[message.kind][name].number then
      table.remove(message, index)
    end
  end
  for _, value in ipairs(values) do
    wire.add(message, name, value)
  end
  return message
end

---@param fields table<string, any[]>
function wire.new(kind, fields)
  local message = { kind = kind }
  for name, values in pairs(fields) do
    wire.set(message, name, values)
  end
  return message
end

---@param kind string? by default, all
function wire.descendants(message, kind, found)
  found = found or {}
  found[#found + 1] = (kind or message.kind) == message.kind and message or nil
  for _, entry in ipairs(message) do
    if type(entry.value) == "table" then
      wire.descendants(entry.value, kind, found)
    end
  end
  return found
end

return wire
