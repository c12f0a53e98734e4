-- The arguments of the C API's run functions, and the text that shows a shape to the caller.
local S = require("ir.size")
local dtypes = require("ir.dtypes")
local faces = require("emit.faces")
local list = require("base.list")
local symbols = require("emit.symbols")

local interface = {}

local LONGEST_FORMULA = 24 -- in symbols and operations

---@alias Accessor { name: string, type: string, parameters: string[], parameters_in: string[] }

---@class Interface
---@field inputs Parameter[]
---@field gears string[] the arguments that choose an entry
---@field ranges SizeParameter[] those that follow them
---@field held SizeParameter[] the lengths that the state holds, which are no arguments
---@field sizes string[] a signature's: the gears, the ranges, a frame's height and width, and the held ones
---@field shapes integer|false the length of the argument of that name
---@field labels string[] what NAME_label gives
---@field checks_sizes boolean whether a run may find that its sizes do not suit the model
---@field has_ranges boolean whether any face has
---@field run string[] declarations, like the next
---@field run_in string[]
---@field arguments string[] what the one gives the other
---@field accessors Accessor[] of the inputs and then the outputs, if they lie in the workspace
---@field invoke string[] the parameters of the run on those
---@field invoke_in string[]
---@field from_invoke string[] what it gives for those of `run`
---@field from_tensors string[] what the form with descriptors gives it

---@param size Size
---@param escape (fun(name: string): string)?
---@return string? in the model's names, unless it is fixed, depends on the data or is too long to read
function interface.formula(size, escape)
  local parts = 0
  local text = S.text(size, function(atom)
    parts = parts + 1
    return parts > LONGEST_FORMULA and "" or escape and atom.name and escape(atom.name)
  end)
  return parts > 0 and parts <= LONGEST_FORMULA and not S.has_extent({ size }) and text or nil
end

---@param shape Size[]
---@param escape (fun(name: string): string)?
---@return string such as "[batch, <=100, 4]"
function interface.shape(shape, escape)
  return list.show(list.map(shape, function(size)
    return interface.formula(size, escape) or S.is_symbolic(size) and "<=" .. S.high(size) or size
  end))
end

---Each gear has places of its own, so its sizes are their arguments.
---@param program Program
---@return Accessor[]
local function accessors_of(program)
  local gears = list.map(program.module.gear_parameters or {}, function(name)
    return "size_t " .. name
  end)
  return list.flat_map(program.memory.ports and { "input", "output" } or {}, function(role)
    return list.map(program.module[role .. "s"], function(port, index)
      return {
        name = ("%s_%s_%d"):format(faces.stem(program), role, index - 1),
        type = (role == "output" and "const " or "") .. dtypes[port.view.dtype].c .. " *",
        parameters = gears[1] and gears or { "void" },
        parameters_in = list.join({ "void *workspace" }, gears),
      }
    end)
  end)
end

---@param program Program
---@return Interface
function interface.of(program)
  local module, names = program.module, symbols.of(program)
  local gears, declarations, arguments = module.gear_parameters or {}, {}, { "NULL" }
  local from_tensors, invoke, from_invoke = { "workspace", "hooks" }, {}, {}
  ---@param stand_in string? what NAME_invoke gives for a parameter that it lacks
  local function add(type, name, from_tensor, stand_in)
    declarations[#declarations + 1], arguments[#arguments + 1] = type .. name, name
    from_tensors[#from_tensors + 1], from_invoke[#from_invoke + 1] = from_tensor, stand_in or name
    invoke[#invoke + 1] = not stand_in and type .. name or nil
  end
  for index, input in ipairs(names.inputs) do
    add(input.type, input.name, ("inputs[%d].data"):format(index - 1), "NULL")
    if index == 1 and program.settings.image then
      add("size_t ", "width", "inputs[0].shape[1]")
      add("size_t ", "height", "inputs[0].shape[0]")
      add("size_t ", "stride", "3 * inputs[0].shape[1]", "3 * width")
    end
  end
  for index, output in ipairs(names.outputs) do
    add(output.type, output.name, ("outputs[%d].data"):format(index - 1), "NULL")
  end
  if names.shapes_length > 0 then
    add("int64_t *", "shapes", "shapes")
  end
  local last = list.join(gears, list.names(names.ranges))
  for place, name in ipairs(last) do
    add("size_t ", name, ("sizes[%d]"):format(place - 1))
  end
  local size_check = list.find(module:nodes(), function(node)
    return node.kind == "check" and not node.misfit
  end)
  local ranged = list.find(faces.of(program.whole or program), function(face)
    return (symbols.of(face).ranges[1] or symbols.of(face).held[1]) ~= nil
  end)
  local top_k = program.settings.image and program.settings.image.top_k
  local labelled = list.find(module.outputs, function(port)
    return port.labels
  end)
  local lead = { "void *workspace", ("const %s_hooks *hooks"):format(program.settings.name) }
  return {
    labels = top_k and top_k.labels --[[@as string[]? ]] or labelled and labelled.labels.texts or {},
    inputs = names.inputs,
    gears = gears,
    ranges = names.ranges,
    held = names.held,
    sizes = list.join(last, program.settings.image and { "height", "width" } or {}, list.names(names.held)),
    shapes = names.shapes_length > 0 and names.shapes_length,
    checks_sizes = (module.cuts[1] or ranged or size_check) ~= nil,
    has_ranges = ranged ~= nil,
    run = declarations[1] and declarations or { "void" },
    run_in = list.join(lead, declarations),
    arguments = arguments,
    accessors = accessors_of(program),
    invoke = invoke[1] and invoke or { "void" },
    invoke_in = list.join(lead, invoke),
    from_invoke = from_invoke,
    from_tensors = from_tensors,
  }
end

return interface
