-- Lowers a whole model: its inputs, its graph and its outputs.
local Lowering = require("ops.lowering")
local Multiplier = require("ops.lowering.multiplier")
local Typing = require("ops.lowering.typing")
local cuts = require("ops.cuts")
local dtypes = require("ir.dtypes")
local errors = require("base.errors")
local extent_outputs = require("ops.extents.outputs")
local list = require("base.list")
local short_activations = require("ops.lowering.short_activations")
local tensor = require("ir.tensor")
local view = require("ir.view")

---@param role Role
---@param declared SourceValue
---@param dtype string?
---@param shape integer[]
---@return Port
local function new_port(role, declared, dtype, shape)
  if not (dtype and rawget(dtypes, dtype)) then
    errors.input("its type, %s, is not supported; ingot has bool, integer and float tensors", dtype)
  end
  ---@cast dtype string
  local owner = tensor.new(role, declared.name, dtype, tensor.checked_size(dtype, shape))
  return { name = declared.name, view = view.dense(owner, shape), state = declared.state }
end

---@param lowering Lowering
---@param output SourceValue
---@param result Known
---@param dtype string
---@return Port
local function written_output(lowering, output, result, dtype)
  if result.view.tensor.role == "output" then -- too large to copy
    return { name = output.name, view = result.view, is_frame_sized = true }
  end
  local port = new_port("output", output, dtype, result.view.shape)
  local value = result.view:is_constant() and lowering.typing:read(result, dtype, lowering.scope)
    or result.view
  if value.extents then
    extent_outputs.write(lowering.builder, port, value)
  else
    lowering.builder:assign(port.view, value)
  end
  return port
end

---@param typed TypedGraph
---@param observer Observer?
---@return Entry with its nodes, its ports and its rules
---@return Finding[] failures
return function(typed, observer)
  local lowering, source = Lowering.new(typed, observer), typed.source
  local builder, inputs, outputs, known, scope = lowering.builder, {}, {}, {}, {}
  for index, input in ipairs(source.inputs) do
    known[index] = false
    lowering:attempt("input " .. errors.quote(input.name), function()
      local dtype = (typed.input_types or {})[index] or input.dtype
      inputs[index] = new_port("input", input, dtype, input.shape --[[@as integer[] ]])
      inputs[index].is_frame_sized = typed.settings.image and not input.state or nil
      known[index] = Typing.known(input.name, inputs[index].view, scope, input.dtype)
    end)
  end
  local results = lowering:graph(source, known, scope)
  builder.source = nil
  for index, output in ipairs(source.outputs) do
    local result = results[index]
    if result then
      lowering:attempt("output " .. errors.quote(output.name), function()
        outputs[index] =
          written_output(lowering, output, result, (typed.output_types or {})[index] or result.dtype)
      end)
    end
  end
  local entry = { nodes = builder.nodes, inputs = inputs, outputs = outputs, rules = lowering.rules }
  entry.shapes, entry.cuts = extent_outputs.write_shapes(builder, outputs), cuts.list(builder)
  entry.frame = builder.frame and { name = "frame", view = builder.frame }
  for _, rule in ipairs(list.join(Multiplier.RULES, { short_activations.RULE })) do
    entry.rules[rule.name] = rule
  end
  lowering:tell("finish", entry)
  return entry, lowering.failures
end
