-- Changes an ONNX model so that it still parses, and mostly so that it still reaches the operators.

local list = require("base.list")
local pool = require("mutators.pool")
local registry = require("ops.registry")
local wire = require("mutators.protobuf")

local OPERATORS = list.sorted_keys(registry.onnx.operators)
local NAME_FIELDS = { Value = { "name" }, Tensor = { "name" }, Node = { "name", "inputs", "outputs" } }
local FLOAT, INT64 = 1, 7
local ELEMENT_BYTES = { 4, 1, 1, 2, 2, 4, 8, false, 1, 2, 8, 4, 8, false, false, 2 }

local function field(message, name)
  return wire.all(message, name)[1]
end

---@return table? one of the model's messages of that kind
local function any(model, kind)
  return pool.one_of(wire.descendants(model, kind))
end

local function tensor_name(graph)
  local names = {}
  for _, kind in ipairs({ "Value", "Tensor", "Node" }) do
    for _, message in ipairs(wire.descendants(graph, kind)) do
      list.extend(names, wire.all(message, kind == "Node" and "outputs" or "name"))
    end
  end
  return pool.one_of(names) or ""
end

local function changed_list(items, make)
  local index, choice = math.random(math.max(#items, 1)), math.random(8)
  if choice == 1 then
    table.remove(items, index)
  elseif choice == 2 then
    table.insert(items, index, make(1))
  elseif choice == 3 then
    return list.slice(items, 1, math.min(#items, math.random(0, 1)))
  else
    items[index] = make(items[index] or 1)
  end
  return items
end

---Repeats or cuts a tensor's bytes, so that they fill its shape.
local function refill(tensor)
  local size = ELEMENT_BYTES[field(tensor, "element_type")] or 0
  for _, extent in ipairs(wire.all(tensor, "shape")) do
    size = size * math.min(math.max(extent, 0), 1e4)
  end
  if size <= 4096 then
    local bytes = (field(tensor, "raw_data") or "") .. "\0\0\0\0\0\0\0\0"
    bytes = #bytes > 8 and bytes:sub(1, -9) or bytes
    for _, name in ipairs({ "float_data", "int32_data", "int64_data" }) do
      wire.set(tensor, name, {})
    end
    wire.set(tensor, "raw_data", { bytes:rep(size // #bytes + 1):sub(1, size) })
  end
end

local function shape_of(value)
  return list.map(wire.descendants(value, "Dimension"), function(dimension)
    return field(dimension, "size") or 1
  end)
end

local function make_value(name, element_type, shape)
  local dimensions = list.map(shape, function(size)
    return wire.new("Dimension", { size = { size } })
  end)
  local tensor = wire.new("TensorType", {
    element_type = { element_type },
    shape = { wire.new("Shape", { dimensions = dimensions }) },
  })
  return wire.new("Value", { name = { name }, type = { wire.new("Type", { tensor = { tensor } }) } })
end

local function element_type_of(value)
  return field(any(value, "TensorType") or wire.new("TensorType", {}), "element_type") or FLOAT
end

local function make_attribute(name, spec)
  spec = type(spec) == "table" and spec
    or { type = ({ integer = "int", float = "float" })[math.type(spec)] or "string" }
  local count = math.random(0, 4)
  local function several(make)
    return list.map(list.repeated(1, count), make)
  end
  local code, values = table.unpack(({
    float = { 1, { pool.float() } },
    int = { 2, { pool.one_of(spec.choices or { pool.integer(0) }) } },
    string = { 3, { pool.one_of(spec.choices or { pool.word() }) } },
    floats = { 6, several(pool.float) },
    ints = { 7, several(pool.integer) },
    strings = { 8, several(pool.word) },
  })[spec.type] or {})
  return code and wire.new("Attribute", { name = { name }, type = { code }, [spec.type] = values })
end

local changes = {}

function changes.input_shape(_, graph)
  local inputs = wire.all(graph, "inputs")
  local index = math.random(math.max(#inputs, 1))
  local value = inputs[index] or make_value("x", FLOAT, {})
  inputs[index] =
    make_value(field(value, "name"), element_type_of(value), changed_list(shape_of(value), pool.integer))
  wire.set(graph, "inputs", inputs)
end

---Sizes that must agree go on agreeing.
function changes.size_everywhere(model)
  local old = field(any(model, "Dimension") or wire.new("Dimension", {}), "size") or 1
  local new = pool.integer(old)
  for kind, name in pairs({ Dimension = "size", Tensor = "shape" }) do
    for _, message in ipairs(wire.descendants(model, kind)) do
      wire.set(
        message,
        name,
        list.map(wire.all(message, name), function(size)
          return size == old and new or size
        end)
      )
      if kind == "Tensor" then
        refill(message)
      end
    end
  end
end

function changes.type_everywhere(model)
  local old, new = pool.one_of({ FLOAT, FLOAT, INT64, math.random(16) }), math.random(17)
  for _, message in
    ipairs(list.join(wire.descendants(model, "TensorType"), wire.descendants(model, "Tensor")))
  do
    if field(message, "element_type") == old then
      wire.set(message, "element_type", { new })
      if message.kind == "Tensor" then
        refill(message)
      end
    end
  end
end

function changes.constant_shape(model)
  local tensor = any(model, "Tensor")
  if tensor then
    wire.set(tensor, "shape", changed_list(wire.all(tensor, "shape"), pool.integer))
    refill(tensor)
  end
end

function changes.constant_element(model)
  local tensor = any(model, "Tensor")
  local bytes = tensor and field(tensor, "raw_data") or ""
  local element_type = tensor and field(tensor, "element_type")
  local width = ELEMENT_BYTES[element_type] or 1
  if #bytes >= width then
    local at = math.random(0, #bytes // width - 1) * width
    local element = element_type == FLOAT and string.pack("<f", pool.float())
      or string.pack("<i8", pool.integer(bytes:byte(at + 1))):sub(1, width)
    wire.set(tensor, "raw_data", { bytes:sub(1, at) .. element .. bytes:sub(at + width + 1) })
  end
end

function changes.freeze_input(_, graph)
  local value = pool.one_of(wire.all(graph, "inputs"))
  if value then
    local tensor = wire.new(
      "Tensor",
      { name = wire.all(value, "name"), element_type = { element_type_of(value) }, shape = shape_of(value) }
    )
    refill(tensor)
    wire.add(graph, "initializers", tensor)
  end
end

function changes.attribute(_, _, node)
  local specs = (registry.onnx.operators[field(node, "op")] or {}).attributes or {}
  local name = pool.one_of(list.sorted_keys(specs))
  local attributes = list.filter(wire.all(node, "attributes"), function(attribute)
    return field(attribute, "name") ~= name
  end)
  attributes[#attributes + 1] = name and math.random(5) > 1 and make_attribute(name, specs[name]) or nil
  wire.set(node, "attributes", attributes)
end

function changes.attribute_numbers(model)
  local attribute = any(model, "Attribute")
  for name, make in
    pairs(attribute and { int = pool.integer, ints = pool.integer, floats = pool.float } or {})
  do
    if field(attribute, name) then
      wire.set(attribute, name, changed_list(wire.all(attribute, name), make))
    end
  end
end

function changes.operator(_, _, node)
  local old = registry.onnx.operators[field(node, "op")]
  local name = pool.one_of(list.filter(OPERATORS, function(name)
    return not old or registry.onnx.operators[name].family == old.family or math.random(30) == 1
  end))
  wire.set(node, "op", { name })
  wire.set(
    node,
    "attributes",
    list.filter(wire.all(node, "attributes"), function(attribute)
      return (registry.onnx.operators[name].attributes or {})[field(attribute, "name")]
    end)
  )
end

function changes.operands(_, graph, node)
  wire.set(
    node,
    "inputs",
    changed_list(wire.all(node, "inputs"), function()
      return math.random(6) > 1 and tensor_name(graph) or ""
    end)
  )
end

function changes.results(_, graph, node)
  local name = "made" .. math.random(99)
  wire.set(
    node,
    "outputs",
    changed_list(wire.all(node, "outputs"), function()
      return pool.one_of({ name, name, "" })
    end)
  )
  wire.set(
    graph,
    "outputs",
    list.map(list.without(wire.all(node, "outputs"), { "" }), function(output)
      return wire.new("Value", { name = { output } })
    end)
  )
end

function changes.extra_output(_, graph)
  wire.add(graph, "outputs", wire.new("Value", { name = { tensor_name(graph) } }))
end

function changes.opset(model)
  wire.set(
    any(model, "Opset") or wire.new("Opset", {}),
    "version",
    { math.random(registry.onnx.newest_opset) }
  )
end

---Puts another model's graph behind this one, and feeds its first input from here.
function changes.graft(_, graph)
  local donor = field(wire.decode("Model", pool.donor()) or wire.new("Model", {}), "graph")
  local first = donor and field(donor, "inputs")
  if not first then
    return
  end
  local output = pool.one_of(wire.all(graph, "outputs"))
  local renamed = { [""] = "", [field(first, "name") or ""] = output and field(output, "name") or "" }
  local suffix = "_" .. math.random(99)
  for kind, names in pairs(NAME_FIELDS) do
    for _, message in ipairs(wire.descendants(donor, kind)) do
      for _, name in ipairs(names) do
        wire.set(
          message,
          name,
          list.map(wire.all(message, name), function(old)
            return renamed[old] or old .. suffix
          end)
        )
      end
    end
  end
  wire.set(donor, "inputs", list.slice(wire.all(donor, "inputs"), 2))
  wire.set(
    graph,
    "outputs",
    list.map(wire.all(donor, "outputs"), function(value)
      return wire.new("Value", { name = wire.all(value, "name") })
    end)
  )
  for _, name in ipairs({ "inputs", "initializers", "nodes" }) do
    wire.set(graph, name, list.join(wire.all(graph, name), wire.all(donor, name)))
  end
end

function changes.any_field(model)
  local message = any(model)
  local index = math.random(math.max(#message, 1))
  local entry, choice = message[index], math.random(4)
  if not entry or choice == 1 then
    table.remove(message, entry and index)
  elseif choice == 2 or type(entry.value) == "table" then
    table.insert(message, entry)
  elseif math.type(entry.value) then
    entry.value = math.type(entry.value) == "float" and pool.float() or pool.integer(entry.value)
  else
    entry.value = require("mutators.text")(entry.value)
  end
end

local CHANGES = list.join(
  list.sorted_keys(changes),
  { "input_shape", "attribute", "attribute_numbers", "constant_element" }
)

---@param bytes string
---@return string?
return function(bytes)
  local model = wire.decode("Model", bytes)
  for _ = 1, 8 do -- a change may find nothing to work on
    local graph = model and any(model, "Graph")
    if not graph then
      return nil
    end
    local node = pool.one_of(wire.all(graph, "nodes")) or wire.new("Node", {})
    local before = wire.encode(model)
    changes[pool.one_of(CHANGES)](model, graph, node)
    local after = wire.encode(model)
    if after ~= before then
      return after
    end
  end
end
