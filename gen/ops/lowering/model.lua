-- Lowers a whole model: its inputs, its graph and its outputs.
local Lowering = require("ops.lowering")
local Multiplier = require("ops.lowering.multiplier")
local S = require("ir.size")
local Typing = require("ops.lowering.typing")
local containers = require("ops.containers")
local cuts = require("ops.cuts")
local dtypes = require("ir.dtypes")
local errors = require("base.errors")
local last_row = require("ops.lowering.last_row")
local list = require("base.list")
local short_activations = require("ops.lowering.short_activations")
local tensor = require("ir.tensor")
local view = require("ir.view")

---@param role Role
---@param declared SourceValue
---@param dtype string?
---@param shape Size[]
---@return Port
local function new_port(role, declared, dtype, shape)
  if containers.KINDS[dtype] then
    local remedy = "export the model with an input for each tensor in it"
    errors.input("its type, %s, is not supported for an input; %s", dtype, remedy)
  elseif dtype == "string" then
    errors.input("its type, string, is not supported; number its categories, and export the model for those")
  elseif not (dtype and rawget(dtypes, dtype)) then
    errors.input("its type, %s, is not supported; ingot has bool, integer and float tensors", dtype)
  end
  ---@cast dtype string
  local owner = tensor.new(role, declared.name, dtype, tensor.checked_size(dtype, shape))
  local whole = view.dense(owner, shape)
  if declared.row_stride then
    owner.size = shape[1] * declared.row_stride
    whole = view.new(owner, shape, list.with(whole.strides, 1, declared.row_stride), 0)
  end
  return { name = declared.name, view = whole, state = declared.state, quantisation = declared.quantisation }
end

---@param lowering Lowering
---@param output SourceValue
---@param result Known
---@param dtype string
---@return Port
local function written_output(lowering, output, result, dtype)
  if containers.of(result.view) then
    errors.input(
      "node %q gives %s, but an output must be a tensor; export the model with tensors in its place, "
        .. "or name some with --cut_at",
      assert(result.maker).name,
      containers.KINDS[result.dtype]
    )
  elseif result.view.tensor.role == "output" and not output.last_row then -- too large for the arena
    return { name = output.name, view = result.view, state = output.state }
  end
  local value = result.view:is_constant() and lowering.typing:read(result, dtype, lowering.scope)
    or result.view
  local all_rows ---@type Size?
  if output.last_row then
    value, all_rows = last_row(lowering.builder, output, value, lowering.typed.source.inputs)
  end
  local port = new_port("output", output, dtype, value.shape)
  port.all_rows = all_rows
  lowering.builder:assign(port.view, value)
  return port
end

---@param typed TypedGraph
---@param observer Observer?
---@return Entry with its nodes, its ports and its rules
---@return Finding[] failures
return function(typed, observer)
  local lowering, source = Lowering.new(typed, observer), typed.source
  local builder, inputs, outputs, known, scope = lowering.builder, {}, {}, {}, {}
  local symbols = {}
  for index, input in ipairs(source.inputs) do
    known[index] = false
    lowering:attempt("input " .. errors.quote(input.name), function()
      local dtype = (typed.input_types or {})[index] or input.dtype
      inputs[index] = new_port("input", input, dtype, input.shape --[[@as Size[] ]])
      for _, size in ipairs(inputs[index].view:sizes()) do
        list.extend(symbols, S.symbols({ size }))
      end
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
        outputs[index].labels, outputs[index].quantisation = output.labels, output.quantisation
      end)
    end
  end
  local entry = { nodes = builder.nodes, inputs = inputs, outputs = outputs, rules = lowering.rules }
  entry.symbols, entry.cuts = list.unique(symbols), cuts.list(builder)
  for _, rule in ipairs(list.join(Multiplier.RULES, { short_activations.RULE })) do
    entry.rules[rule.name] = rule
  end
  lowering:tell("finish", entry)
  return entry, lowering.failures
end
