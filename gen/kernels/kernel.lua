-- What every kernel has: its operands, its share of scratch, and a C function that computes a range of tasks.
--
-- The contract: `static void NAME(struct job *job)` computes tasks job->begin to job->end - 1. Tasks are
-- independent and write disjoint elements. Tensors are reached only through `p`, a struct of typed pointers
-- that the caller fills in, and job->scratch holds nothing between kernels. The text names no tensor, so
-- kernels that do the same work are the same text. Sizes that a run chooses are fields of `p` too. A kernel
-- is not called in a run in which its output is empty.
--
-- Nothing reads the text again. What the file must know of it is recorded here while it is written: its
-- operands, its regions of scratch, and the helpers that it calls.
local S = require("ir.size")
local c = require("kernels.text.c")
local code = require("kernels.text.code")
local dtypes = require("ir.dtypes")
local field_name = require("kernels.text.field_name")
local graph = require("ir.graph")
local index = require("kernels.text.index")
local integers = require("base.integers")
local list = require("base.list")
local template = require("kernels.text.template")

---@class KernelOperand
---@field name string
---@field type string of the pointer
---@field tensor Tensor
---@field offset Size in elements
---@field is_written boolean
---@field layout string? the order of its elements, if the kernel chose it
---@field note string? for the comment, from the kernel that calls this one

---@class ScratchRegion
---@field name string as the kernel's text calls it
---@field contents string?
---@field offset integer
---@field bytes integer

---A helper that is made to measure, and that kernels may share.
---@class KernelDefinition
---@field name string
---@field text string
---@field words table<string, true>

---@class Kernel
---@field target Target
---@field node Node
---@field operands KernelOperand[]
---@field sizes { name: string, type: string, size: Symbolic }[] the fields that follow the operands
---@field namer Namer
---@field roles table<Tensor, string> names for operands that only an expression reads
---@field size_names table<Size, string> for the fields of sizes that it has worked out
---@field scratch_bytes integer
---@field regions ScratchRegion[]
---@field definitions KernelDefinition[] each after those that it calls
---@field words table<string, true> of the templates and forms that its text was made from
---@field can_fail boolean? whether it may set the run's status
---@field text string with Kernel.NAME where its name goes
---@field tasks Size
---@field cycles number a rough estimate at the bound, to decide whether threads are worth waking
---@field work Size? what the cycles are in proportion to; by default the terms of all outputs
---@field macs integer at the bound
---@field spared integer? of those, how many a fast algorithm does not multiply
---@field method string? how it computes, for the comment above it
---@field obstacle Obstacle? why it is in the scalar tier
---@field declined string? a rule of its node's that the target gains nothing by
---@field parts Node[]? the nodes whose kernels it calls
---@field blocks LineBlocks? of a layer with two spatial axes and one group
---@field sweep (fun(): Sweep)? if its tasks, taken in order, go through its output in a known way
---@field tiling string? the one in use, where there is a choice
---@field tilings (fun(): string[])? the promising ones, the default first. All give the same bits
local Kernel = {}
Kernel.__index = Kernel

Kernel.NAME, Kernel.ALIGNMENT = "KERNEL@", 64

---@param count integer of lines
---@param tasks integer in each
---@return LineBlocks
function Kernel.blocks_of_lines(count, tasks)
  return {
    count = count,
    tasks = tasks,
    lines = function(line)
      return line, line
    end,
  }
end

---@param size Size of an axis
---@return integer one to plan for, as many times above its least as below its bound
function Kernel.typical(size)
  return math.type(size) and size --[[@as integer]]
    or math.floor(math.sqrt(math.max(S.low(size), 1.0) * S.high(size)))
end

---@param node Node
---@return Size the terms of all its outputs, or the bands of a parallel loop
function Kernel.work_of(node)
  local depth = node.kind == "matmul" and graph.terms(node) or 1
  return list.product(node.shape or (node.space or node.output).shape) * depth
end

---@param node Node
---@return Test whether a run calls its kernel
function Kernel.is_needed(node)
  local shape = (node.space or node.output).shape
  return S.all(table.unpack(list.map(list.filter(shape, S.is_symbolic), function(size)
    return S.less(0, size)
  end)))
end

---@param target Target
---@param node Node
---@return Kernel
function Kernel.new(target, node)
  local fields =
    { target = target, operands = {}, namer = c.namer(), scratch_bytes = 0, definitions = {}, macs = 0 }
  fields.roles, fields.regions, fields.words, fields.sizes, fields.size_names = {}, {}, {}, {}, {}
  fields.node = node
  return setmetatable(fields, Kernel)
end

---@param source View|{ tensor: Tensor, offset: Size }
---@param role string? a name for it
---@param layout string? of what the kernel has packed, such as "[4 panels][64 input channels][16 filters]"
---@return string the C pointer to its first element
function Kernel:pointer(source, role, layout)
  local is_written = role == "output"
  local operand = list.find(self.operands, function(known)
    return known.tensor == source.tensor and known.offset == source.offset and known.is_written == is_written
  end)
  if not operand then
    local usual = source.tensor.role == "constant" and "constant" or "input"
    local name = self.namer:fresh("", role or self.roles[source.tensor] or source.tensor.purpose or usual)
    local type = (is_written and "" or "const ") .. dtypes[source.tensor.dtype].c .. " *"
    operand =
      { name = name, type = type, tensor = source.tensor, offset = source.offset, is_written = is_written }
    self.operands[#self.operands + 1] = operand
  end
  operand.layout = layout or operand.layout
  return "p." .. operand.name
end

---@return string the C pointer to the status, which the kernel sets when it fails
function Kernel:status()
  self.can_fail = true
  return "p.status"
end

---@type table<Target, table<string, KernelDefinition>>
local defined = {}

---Gives the kernel a helper that is made to measure. A helper comes after those that it calls.
---@param name string which, with the target, decides its whole text
---@param path string of its template, such as "products/micro_kernel/tile"
---@param values table<string, any>|fun(): table<string, any>
---@return string name
function Kernel:define(name, path, values)
  local known = defined[self.target] or {}
  defined[self.target] = known
  if not known[name] then
    local words = {}
    values = type(values) == "function" and values() or values --[[@as table]]
    ---@cast values table<string, any>
    known[name] = { name = name, words = words, text = template.kernel(path, values, words) }
    assert(not known[name].text:find("SIZE@"), "a helper that kernels share takes its sizes as arguments")
  end
  self.definitions[#self.definitions + 1] = known[name]
  return name
end

---@param operand KernelOperand of a part
---@return string? role under which the kernel that calls the part hands it on
function Kernel.role_of(operand)
  return (operand.name:gsub("_%d+$", ""))
end

---@param part Kernel that another calls
---@param place integer among that one's parts
---@param address fun(operand: KernelOperand): Piece
---@param value_of (fun(size: Symbolic): Piece)? for a caller that has sizes of its own
---@return Code a pointer to the part's operands
function Kernel.operands_of(part, place, address, value_of)
  local fields = list.map(part.operands, function(operand)
    return code.format(".%s = %s", operand.name, address(operand))
  end)
  for _, field in ipairs(part.sizes) do
    fields[#fields + 1] = code.format(".%s = %s", field.name, (value_of or index.of)(field.size))
  end
  return code.format("&(const struct PART@%d_operands){%s}", place, fields)
end

---Names the fields that these sizes become. Of two names for one size, the earlier stands.
---@param ... Size|string each size, then its name
function Kernel:name_sizes(...)
  local named = { ... }
  for place = #named - 1, 1, -2 do
    self.size_names[named[place]] = named[place + 1] --[[@as string]]
  end
end

---Offers the plans as this kernel's tilings, and takes one.
---@generic T: { name: string }
---@param plans T[] the default first
---@param choice string?
---@return T
function Kernel:take_tiling(plans, choice)
  local names = list.names(plans)
  self.tiling = choice or names[1]
  function self.tilings()
    return names
  end
  return plans[assert(list.index_of(names, self.tiling))]
end

---Takes a region of scratch, which the comment above the kernel lists.
---@param bytes integer
---@param name string of the variable that points to it
---@param contents string? such as "float32 [12 rows][24 columns], the padded input"
---@return Code a C pointer to it
function Kernel:scratch(bytes, name, contents)
  local offset = self.scratch_bytes
  self.regions[#self.regions + 1] = { name = name, contents = contents, offset = offset, bytes = bytes }
  self.scratch_bytes = offset + integers.round_up(bytes, Kernel.ALIGNMENT)
  return code.format(offset == 0 and "(void *)job->scratch" or "(void *)(job->scratch + %d)", offset)
end

-- Layers of one shape have one text, which is kept in memory only once.
---@type table<string, Kernel>
local written = setmetatable({}, { __mode = "v" })

---Writes the kernel's text. The template gets `name` and `operands` besides its own values, and the kernel's
---own function starts with `open`, which declares `p`.
---@param path string of the template, such as "maps/map"
---@param values table<string, any>
---@return Kernel
function Kernel:expand(path, values)
  values.name, values.operands, values.open =
    Kernel.NAME, "struct " .. Kernel.NAME .. "_operands", "OPERANDS@"
  local names = code.cache(function(mark)
    local atom = code.marked[mark]
    local name = atom.name and not atom.value and self.namer:fresh("dim_", atom.name)
      or self.namer:fresh("", field_name(self, atom))
    table.insert(self.sizes, { name = name, type = S.c_type(S.of(atom)) .. " ", size = S.of(atom) })
    return name
  end)
  local text = template.kernel(path, values, self.words):gsub("SIZE@%d+", names)
  local fields = list.map(list.join(self.operands, self.sizes), function(operand)
    return operand.type .. operand.name .. ";\n"
  end)
  local open = self.can_fail and "%s p = *(const %s *)job->operands;\np.status = &job->status;"
    or "const %s p = *(const %s *)job->operands;"
  fields[#fields + 1] = self.can_fail and "int *status;\n" or nil
  text = text:gsub("OPERANDS@", open:format(values.operands, values.operands))
  text = ("%s {\n%s};\n\n%s"):format(values.operands, table.concat(fields), text)
  self.text, written[text] = text, written[text] or self
  self.text, self.words = written[text].text, written[text].words
  return self
end

return Kernel
