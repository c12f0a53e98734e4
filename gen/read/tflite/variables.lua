-- Makes states of a TFLite file's variable tensors and resource variables.
--
-- A state starts as zeros. That of a variable which starts otherwise holds the bits in which the two differ.
local dtypes = require("ir.dtypes")
local errors = require("base.errors")
local host = require("host")
local list = require("base.list")
local nodes = require("read.tflite.nodes")
local operators = require("ops.tflite.operators")
local registry = require("ops.registry")
local tensors = require("read.tflite.tensors")

---@class Variable
---@field name string
---@field initial SourceTensor? unless it is zeros
---@field bits string? the constant with the bits of that
---@field form FileTensor? that has its type and its shape
---@field input SourceValue? once it has been read before it was written
---@field latest string? the tensor that has its value

---@class Variables
---@field graph SourceGraph
---@field tensor_names NamePool
---@field node_names NamePool
---@field all Variable[]
---@field known table<FileTensor|string, Variable> by tensor, by handle and by shared name
local Variables = {}
Variables.__index = Variables

local VAR_HANDLE = operators.parse_options("111 container:text name:text")

---@param graph SourceGraph that takes the nodes
---@param tensor_names NamePool
---@param node_names NamePool
---@return Variables
function Variables.new(graph, tensor_names, node_names)
  local fields = { graph = graph, tensor_names = tensor_names, node_names = node_names, all = {}, known = {} }
  return setmetatable(fields, Variables)
end

---@param op string one of ONNX's
---@param inputs string[]
---@param name string for its result, or else one like it
---@param to string? the type that it gives
---@return string result
function Variables:emit(op, inputs, name, to)
  local result = self.tensor_names:invent({ name })
  table.insert(self.graph.nodes, {
    name = self.node_names:invent({ result }),
    op = op,
    domain = "",
    opset = registry.onnx.newest_opset,
    inputs = inputs,
    outputs = { result },
    attributes = { to = to and { type = "int", value = dtypes[to].onnx } },
  })
  return result
end

---@param key FileTensor|string
---@param name string
---@return Variable
function Variables:named(key, name)
  if not self.known[key] then
    self.known[key] = { name = name }
    table.insert(self.all, self.known[key])
  end
  return self.known[key]
end

---@param handle FileTensor|false|nil
---@param tensor FileTensor|false|nil that is read from it or written to it
---@return Variable
function Variables:behind(handle, tensor)
  local variable = handle and tensor and self.known[handle]
    or errors.input("it lacks a tensor or the handle of a variable; convert the model again")
  ---@cast tensor FileTensor
  local form = variable.form or tensor
  if
    form.dtype ~= tensor.dtype
    or not list.equal(form.shape, tensor.shape)
    or not rawget(dtypes, form.dtype)
  then
    local changes = "it uses the variable %q as %s %s; give a variable one shape and one numeric type"
    errors.input(changes, variable.name, tensor.dtype, tensor.shape)
  end
  if not variable.form and form.dtype == "int8" and form.zero ~= 0 then
    variable.initial = { dtype = "int8", shape = {}, data = host.buffer(string.pack("b", form.zero)) }
  end
  variable.form = form
  return variable
end

---@param variable Variable
---@return string the type of its state
local function state_type(variable)
  local dtype = dtypes[assert(variable.form).dtype]
  return variable.initial and dtype.kind ~= "int" and "int" .. 8 * dtype.bytes or dtype.name
end

---@param variable Variable
---@return string the tensor that has its value now
function Variables:read(variable)
  if not variable.latest then
    local form, dtype, name =
      assert(variable.form),
      state_type(variable),
      self.tensor_names:invent({ variable.name, variable.name .. "_state" })
    variable.input, variable.latest = { name = name, dtype = dtype, shape = form.shape }, name
    table.insert(self.graph.inputs, variable.input)
    if variable.initial then
      variable.bits = self.tensor_names:invent({ variable.name .. "_initial" })
      self.graph.constants[variable.bits] = list.changed(variable.initial, { dtype = dtype })
      name = self:emit("BitwiseXor", { name, variable.bits }, variable.name .. "_value")
      variable.latest = dtype == form.dtype and name or self:emit("BitCast", { name }, name, form.dtype)
    end
  end
  return variable.latest
end

---Takes a node of the subgraph that runs once.
---@param node SourceNode
---@param stored FlatTable
---@param inputs (FileTensor|false)[]
---@param outputs (FileTensor|false)[]
function Variables:initialise(node, stored, inputs, outputs)
  local value = inputs[2]
  if nodes.builtin(node) == "VAR_HANDLE" then
    return self:add(node, stored, inputs, outputs)
  elseif not (nodes.builtin(node) == "ASSIGN_VARIABLE" and value and value.data) then
    errors.input(
      "CALL_ONCE may only assign constants to variables, but runs %q; compute that before the conversion",
      node.op
    )
  end
  ---@cast value FileTensor
  local variable = self:behind(inputs[1], value)
  if variable.latest then
    errors.input("CALL_ONCE comes after a use of the variable %q; convert the model again", variable.name)
  end
  variable.initial = value.data:bytes():find("[^\0]") and tensors.constant(value) or nil
end

---Adds a node of the main graph, with variables in the place of handles. One that changes variable tensors
---gets an output for each.
---@param node SourceNode
---@param stored FlatTable
---@param inputs (FileTensor|false)[]
---@param outputs (FileTensor|false)[]
function Variables:add(node, stored, inputs, outputs)
  local op = nodes.builtin(node)
  if op == "VAR_HANDLE" and outputs[1] then
    local options = nodes.options(stored, VAR_HANDLE)
    local container, name = options.container, options.name
    self.known[outputs[1]] =
      self:named(string.pack("s4s4", container, name), name ~= "" and name or "variable")
    return
  elseif op == "ASSIGN_VARIABLE" then
    self:behind(inputs[1], inputs[2]).latest = node.inputs[2]
    return
  elseif op == "READ_VARIABLE" then
    node.inputs = { self:read(self:behind(inputs[1], outputs[1])) }
    node.op, node.domain, node.opset = "Identity", "", registry.onnx.newest_opset
  end
  if op and outputs[1] and operators.with_memory[op] then
    inputs = list.join(inputs, { list.changed(outputs[1], { is_variable = true }) })
  end
  for place, tensor in ipairs(inputs) do
    if tensor and tensor.is_variable and node.domain == registry.TFLITE then
      self:named(tensor, tensor.name .. "_state")
      local variable = self:behind(tensor, tensor)
      node.inputs[place] = self:read(variable)
      if registry.of(node).class == "recurrent" then
        variable.latest = self.tensor_names:invent({ tensor.name .. "_after" })
        table.insert(node.outputs, variable.latest)
      end
    end
  end
  table.insert(self.graph.nodes, node)
end

---@return StatePair[] of the variables whose values last from one run to the next
function Variables:finish()
  return list.collect(self.all, function(variable)
    local input, value, name = variable.input, variable.latest, variable.name .. "_next"
    if not (input and value) then
      return nil
    end
    value = input.dtype == assert(variable.form).dtype and value
      or self:emit("BitCast", { value }, name .. "_bits", input.dtype)
    local output = list.changed(
      input,
      { name = self:emit(variable.bits and "BitwiseXor" or "Identity", { value, variable.bits }, name) }
    )
    table.insert(self.graph.outputs, output)
    return { input = input, output = output }
  end)
end

return Variables
