-- Writes the int8 steps into the source graph, as the QuantizeLinear and DequantizeLinear nodes that a
-- quantised file would have. A stored result keeps its name, which its DequantizeLinear gives.
local Builder = require("ir.builder")
local Draft = require("source.rewriting.draft")
local E = require("ir.expr")
local changes = require("source.precision.int8.steps").changes
local constants = require("ir.constants")
local dtypes = require("ir.dtypes")
local host = require("host")
local knobs = require("options.knobs")
local layer = require("source.precision.int8.layer")
local list = require("base.list")
local source_graph = require("ir.source")
local stand_ins = require("source.rewriting.stand_ins")

---@class Int8Writer
---@field typed TypedGraph
---@field plans table<SourceNode, NodePlan>
---@field steps table<SourceNode, Int8Step>
---@field names table<string, any> of all tensors
---@field is_output table<string, any> of any graph
---@field nodes SourceNode[] the new ones
---@field constants table<string, SourceTensor>
---@field removed table<SourceNode, string>
---@field by_contents table<string, string> the constants, so that layers which shared weights still do
---@field rounded table<string, table<any, string>> each tensor's rounded forms, by their gains or `true`
---@field user SourceNode whose stand-ins are being written
local Writer = {}
Writer.__index = Writer
Writer.name = Draft.new_name --[[@as fun(self: Int8Writer, wanted: string): string]]

local OPSET = 21

---@param wanted string
---@param values View
---@return string name
function Writer:constant(wanted, values)
  local data = assert(constants.compact(values).tensor.data)
  local key = values.dtype .. list.show(values.shape) .. host.sha256(data)
  local name = self.by_contents[key] or self:name(wanted)
  self.by_contents[key] = name
  self.constants[name] = self.constants[name] or { dtype = values.dtype, shape = values.shape, data = data }
  return name
end

---@param op string
---@param inputs string[]
---@param output string
---@param integers table<string, integer>? its attributes
---@return string output
function Writer:add(op, inputs, output, integers)
  local attributes = {}
  for name, value in pairs(integers or {}) do
    attributes[name] = { type = "int", value = value }
  end
  local fields =
    { op = op, domain = "", opset = OPSET, inputs = inputs, outputs = { output }, attributes = attributes }
  table.insert(self.nodes, stand_ins.new(self.user, fields))
  return output
end

---@param name string of the user's tensor
---@param from string
---@param to string
---@param grid Grid
---@return string to
function Writer:round(name, from, to, grid)
  local b = Builder.new()
  if grid.gains then
    local gains = self:constant(name .. "_gains", b:constant("float32", { #grid.gains }, grid.gains))
    from = self:add("Mul", { from, gains }, self:name(name .. "_levelled"))
  end
  local scale = self:constant(name .. "_scale", b:constant("float32", {}, { grid.scale }))
  local zero = self:constant(name .. "_zero", b:constant("uint8", {}, { grid.zero }))
  local bytes = self:add("QuantizeLinear", { from, scale, zero }, self:name(name .. "_bytes"))
  self.rounded[name] = list.changed(self.rounded[name] or {}, { [grid.gains or true] = to })
  return self:add("DequantizeLinear", { bytes, scale, zero }, to)
end

---@param name string of the user's constant
---@param levels View
---@param scales View
---@param axis integer
---@return string
function Writer:dequantised(name, levels, scales, axis)
  local flat = Builder.new():reshape(scales, { scales:count() })
  local inputs =
    { self:constant(name .. "_" .. levels.dtype, levels), self:constant(name .. "_scales", flat) }
  return self:add("DequantizeLinear", inputs, self:name(name .. "_rounded"), { axis = axis - 1 })
end

---@param step Int8Step
---@return Layer with the BatchNormalization after it folded in, where that can be
---@return Int8Step that of the last node of the two
function Writer:with_normalisation(step)
  local found, plan, scope = assert(step.layer), self.plans[step.node], self.typed.turns[1].scope
  local result = plan.facts.outputs[1]
  local after = #result.consumers == 1
    and not self.is_output[result.name]
    and self.steps[result.consumers[1].node]
  if not (after and after.node.op == "BatchNormalization" and found.bias and #after.node.outputs == 1) then
    return found, step
  end
  local terms = list.collect(list.slice(after.node.inputs, 2), function(name)
    local term = layer.constant(scope, name)
    return term and list.equal(term.shape, found.bias.shape) and term or nil
  end)
  local own, is_training = self.plans[after.node], layer.attribute(after.node, "training_mode") ~= 0
  if
    #terms < 4
    or is_training
    or plan.is_pinned
    or own.is_pinned
    or own.is_kept
    or step.stores[1]
    or not knobs.of(self.typed.settings, step.node).fold_batchnorm
  then
    return found, step
  end
  local b, scale, shift, mean, variance = Builder.new(), table.unpack(terms)
  local gain = b:map(scale / E.sqrt(variance + layer.attribute(after.node, "epsilon", 1e-5)))
  local weights = b:map(found.weights * gain:align(found.axis, #found.weights.shape))
  if not layer.is_finite(weights) then
    return found, step
  end
  self.removed[after.node] = "float32"
  return list.changed(found, { weights = weights, bias = b:map((found.bias - mean) * gain + shift) }), after
end

---@param step Int8Step of a table, whose rows are widened once they are picked
---@param output string
function Writer:write_table(step, output)
  local node, rounded = step.node, layer.round(assert(step.layer))
  local function picked(suffix, values)
    local inputs = { self:constant(node.inputs[1] .. suffix, values), node.inputs[2] }
    return self:add("Gather", inputs, self:name(node.outputs[1] .. suffix), { axis = step.layer.axis - 1 })
  end
  local levels = self:add(
    "Cast",
    { picked("_int8", rounded.levels) },
    self:name(node.outputs[1] .. "_levels"),
    { to = dtypes.float32.onnx }
  )
  self:add("Mul", { levels, picked("_scales", rounded.scales) }, output)
end

---@param step Int8Step
---@param found Layer
---@param made SourceNode its stand-in, which gets the weights and the bias
function Writer:write_product(step, found, made)
  local b, grid, name = Builder.new(), step.reads[found.input_place], made.inputs[found.place]
  local rounded = layer.round(found, step.means, grid)
  made.inputs[found.place] = self:dequantised(name, rounded.levels, rounded.scales, found.axis)
  local bias = found.bias and rounded.shift and b:map(found.bias + rounded.shift) or found.bias
  local bias_name = (made.inputs[3] or "") ~= "" and made.inputs[3] or name .. "_bias"
  if bias and grid then
    local scales = b:map(b:reshape(rounded.scales, bias.shape) * grid.scale)
    local levels = E.cast(E.round(E.cast(bias, "float64") / E.cast(scales, "float64")), "int32")
    made.inputs[3] = self:dequantised(bias_name, b:map(levels), scales, 1)
  elseif bias then
    made.inputs[3] = self:constant(bias_name, bias)
  end
  table.insert(self.nodes, made)
  if rounded.shift and not bias then
    local output = made.outputs[1]
    made.outputs = { self:name(output .. "_sums") }
    self:add("Add", { made.outputs[1], self:constant(name .. "_correction", rounded.shift) }, output)
  end
end

---@param step Int8Step
function Writer:write(step)
  local node, found, last = step.node, nil, step
  self.user = node
  if step.layer then
    found, last = self:with_normalisation(step)
  end
  local inputs = list.map(node.inputs, function(name, place)
    local grid = step.reads[place]
    return grid
        and ((self.rounded[name] or {})[grid.gains or true] or self:round(
          name,
          name,
          self:name(name .. "_rounded"),
          grid
        ))
      or name
  end)
  local outputs = list.map(last.node.outputs, function(name, place)
    return last.stores[place] and self:name(name .. "_real") or name
  end)
  local made = stand_ins.new(
    node,
    { inputs = inputs, outputs = outputs, absorbed = last ~= step and { last.node } or nil }
  )
  if not found then
    table.insert(self.nodes, made)
  elseif found.input then
    self:write_product(step, found, made)
  else
    self:write_table(step, outputs[1])
  end
  for place, name in ipairs(last.node.outputs) do
    if last.stores[place] then
      self:round(name, outputs[place], name, last.stores[place])
    end
  end
end

---@param typed TypedGraph
---@param plans table<SourceNode, NodePlan>
---@param steps table<SourceNode, Int8Step>
---@return TypedGraph which has yet to be annotated
return function(typed, plans, steps)
  local source = typed.source
  local nodes, graphs = source_graph.flatten(source.nodes, {}, { source })
  local writer = setmetatable({
    typed = typed,
    plans = plans,
    steps = steps,
    names = source_graph.tensor_names(nodes, graphs),
    is_output = list.inverse(list.flat_map(graphs, function(graph)
      return list.names(graph.outputs)
    end)),
    nodes = {},
    constants = list.changed(source.constants, {}),
    removed = list.changed(typed.removed, {}),
    by_contents = {},
    rounded = {},
  }, Writer)
  for _, node in ipairs(source.nodes) do
    local step = steps[node]
    if changes(step) and not writer.removed[node] then
      writer:write(step)
    elseif not writer.removed[node] then
      table.insert(writer.nodes, node)
    end
  end
  source = list.changed(source, { nodes = writer.nodes, constants = writer.constants })
  return list.changed(typed, { source = source, removed = writer.removed })
end
