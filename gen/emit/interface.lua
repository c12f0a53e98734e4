-- The arguments of the C API's run functions, and the text that shows a shape to the caller.
local S = require("ir.size")
local dtypes = require("ir.dtypes")
local faces = require("emit.faces")
local list = require("base.list")
local symbols = require("emit.symbols")

local interface = {}

local LONGEST_FORMULA = 24 -- in symbols and operations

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
---@field accessors { name: string, type: string, tensor: Tensor }[] of the ports that lie in the workspace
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

---@param program Program
---@return Interface
function interface.of(program)
  local module, names = program.module, symbols.of(program)
  local gears, declarations, arguments = module.gear_parameters or {}, {}, { "NULL" }
  local from_tensors = { "workspace", "hooks" }
  local function add(type, name, from_tensor)
    declarations[#declarations + 1], arguments[#arguments + 1] = type .. name, name
    from_tensors[#from_tensors + 1] = from_tensor
  end
  for index, input in ipairs(names.inputs) do
    add(input.type, input.name, ("inputs[%d].data"):format(index - 1))
    if index == 1 and program.settings.image then
      add("size_t ", "width", "inputs[0].shape[1]")
      add("size_t ", "height", "inputs[0].shape[0]")
      add("size_t ", "stride", "3 * inputs[0].shape[1]")
    end
  end
  for index, output in ipairs(names.outputs) do
    add(output.type, output.name, ("outputs[%d].data"):format(index - 1))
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
  local accessors = {}
  for _, role in ipairs(program.memory.ports and { "input", "output" } or {}) do
    for index, parameter in ipairs(names[role .. "s"]) do
      local owner = parameter.port.view.tensor
      local type = (role == "output" and "const " or "") .. dtypes[owner.dtype].c .. " *"
      table.insert(
        accessors,
        { name = ("%s_%s_%d"):format(faces.stem(program), role, index - 1), type = type, tensor = owner }
      )
    end
  end
  local top_k = program.settings.image and program.settings.image.top_k
  local labelled = list.find(module.outputs, function(port)
    return port.labels
  end)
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
    run_in = list.join(
      { "void *workspace", ("const %s_hooks *hooks"):format(program.settings.name) },
      declarations
    ),
    arguments = arguments,
    accessors = accessors,
    from_tensors = from_tensors,
  }
end

return interface
