-- Lowers a whole model once: its inputs, its graph and its outputs.
local Lowering = require("ops.lowering")
local Stem = require("source.image.stem")
local Typing = require("ops.lowering.typing")
local cuts = require("ops.partitioning.cuts")
local dtypes = require("ir.dtypes")
local errors = require("base.errors")
local list = require("base.list")
local partitioned = require("ops.partitioning.outputs")
local tensor = require("ir.tensor")
local up_blocks = require("source.subpixel")
local view = require("ir.view")

---@param role Role
---@param name string
---@param dtype string?
---@param shape integer[]
---@return Port
local function new_port(role, name, dtype, shape)
  if not (dtype and rawget(dtypes, dtype)) then
    errors.input("its type, %s, is not supported; ingot has bool, integer and float tensors", dtype)
  end
  ---@cast dtype string
  return {
    name = name,
    view = view.dense(tensor.new(role, name, dtype, tensor.checked_size(dtype, shape)), shape),
  }
end

---Exporters often declare stale output shapes, so only the type is binding.
---@param declared SourceValue
---@param value View
local function check_declaration(declared, value)
  if declared.dtype and declared.dtype ~= value.dtype then
    errors.input("it is declared as %s but computed as %s; correct the model", declared.dtype, value.dtype)
  end
  local differs = declared.shape
    and (
      #declared.shape ~= #value.shape
      or list.find(declared.shape, function(extent, axis)
        local varies = value.extents and value.extents[axis].value
        return math.type(extent) == "integer" and extent >= 0 and extent ~= value.shape[axis] and not varies
      end)
    )
  if differs then
    errors.notice(
      "output %s is declared as %s, but its shape is %s",
      errors.quote(declared.name),
      list.show(list.map(declared.shape, function(extent)
        return extent == "" and "?" or extent
      end)),
      list.show(value.shape)
    )
  end
end

---@param source SourceGraph
---@param typing Typing
---@param input_types table<integer, string> where they are not the model's
---@param output_types table<integer, string>
---@param lowering Lowering? of that typing, in place of the ordinary one
---@return Program without what later passes add
---@return Finding[] problems
---@return Finding[] refusals of shapes that depend on the data, which a rewrite may yet remove
return function(source, typing, input_types, output_types, lowering)
  lowering = lowering or Lowering.new(typing)
  local builder = typing.builder
  local inputs, outputs, known, scope = {}, {}, {}, {}
  for index, input in ipairs(source.inputs) do
    known[index] = false
    lowering:attempt("input " .. errors.quote(input.name), function()
      inputs[index] =
        new_port("input", input.name, input_types[index] or input.dtype, input.shape --[[@as integer[] ]])
      inputs[index].state, inputs[index].is_frame_sized =
        input.state, builder.settings.image and not input.state or nil
      known[index] = Typing.known(input.name, inputs[index].view, scope)
      known[index].facts.dtype, known[index].facts.is_graph_input = input.dtype, true
    end)
  end
  lowering:find_unsupported(source)
  local results = lowering:graph(source, known, scope)
  builder.source = nil
  for index, output in ipairs(source.outputs) do
    local result = results[index]
    if result and result.view.tensor.role == "output" then -- too large to copy
      outputs[index] = { name = output.name, view = result.view, is_frame_sized = true }
    elseif result then
      lowering:attempt("output " .. errors.quote(output.name), function()
        if not typing.plans then
          check_declaration(output, result.view)
        end
        local dtype = output_types[index] or result.facts.dtype
        outputs[index] = new_port("output", output.name, dtype, result.view.shape)
        outputs[index].state = output.state
        local value = result.view:is_constant() and typing:read(result, dtype, scope) or result.view
        if value.extents then
          partitioned.write(builder, outputs[index], value)
        else
          builder:assign(outputs[index].view, value)
        end
      end)
    end
  end
  local program = {
    nodes = builder.nodes,
    inputs = inputs,
    outputs = outputs,
    rules = { subpixel = up_blocks.RULE, stem = Stem.RULE },
  }
  program.shapes, program.cuts = partitioned.write_shapes(builder, outputs), cuts.list(builder)
  program.frame = builder.frame and { name = "frame", view = builder.frame }
  local problems = lowering:problems()
  return program, problems, cuts.refusals(builder, #problems == 0, source.dropped or {}, typing.facts)
end
