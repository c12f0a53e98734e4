-- What every kernel has: its operands, its share of scratch, and a C function that computes a range of tasks.
--
-- The contract: `static void NAME(struct job *job)` computes tasks job->begin to job->end - 1. Tasks are
-- independent and write disjoint elements. Tensors are reached only through job->operand, and job->scratch
-- holds nothing between kernels. The text names no tensor, so kernels that do the same work are the same
-- text.
local c = require("kernels.text.c")
local dtypes = require("ir.dtypes")
local list = require("base.list")
local template = require("kernels.text.template")
local tidy = require("kernels.text.tidy")

---@class KernelOperand
---@field name string
---@field tensor Tensor
---@field offset integer in elements
---@field is_written boolean

---@class Kernel
---@field target Target
---@field operands KernelOperand[]
---@field namer Namer
---@field roles table<Tensor, string> names for operands that only an expression reads
---@field scratch_bytes integer
---@field definitions string[] helpers that kernels may share
---@field text string with Kernel.NAME where its name goes
---@field tasks integer
---@field cycles number a rough estimate, to decide whether threads are worth waking
---@field macs integer
---@field method string? how it computes, for the comment above it
---@field obstacle Obstacle? why it is in the scalar tier
---@field parts Node[]? the nodes whose kernels it calls
---@field blocks LineBlocks? of a layer with two spatial axes and one group
---@field tiling string? the one in use, where there is a choice
---@field tilings (fun(): string[])? the promising ones, the default first. All give the same bits
---@field name string?
local Kernel = {}
Kernel.__index = Kernel

Kernel.NAME, Kernel.ALIGNMENT = "KERNEL@", 64

---@param amount integer
---@param unit integer
---@return integer
function Kernel.ceil_div(amount, unit)
  return (amount + unit - 1) // unit
end

---@param amount integer
---@param unit integer
---@return integer
function Kernel.round_up(amount, unit)
  return Kernel.ceil_div(amount, unit) * unit
end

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

---@param target Target
---@return Kernel
function Kernel.new(target)
  local fields =
    { target = target, operands = {}, namer = c.namer(), scratch_bytes = 0, definitions = {}, macs = 0 }
  fields.roles = {}
  return setmetatable(fields, Kernel)
end

---@param source View|{ tensor: Tensor, offset: integer }
---@param role string? a name for it
---@return string the C pointer to its first element
function Kernel:pointer(source, role)
  local is_written = role == "output"
  local operand = list.find(self.operands, function(known)
    return known.tensor == source.tensor and known.offset == source.offset and known.is_written == is_written
  end)
  if not operand then
    local usual = source.tensor.role == "constant" and "constant" or "input"
    local name = self.namer:fresh("", role or self.roles[source.tensor] or source.tensor.purpose or usual)
    operand = { name = name, tensor = source.tensor, offset = source.offset, is_written = is_written }
    self.operands[#self.operands + 1] = operand
  end
  return "p." .. operand.name
end

---@param operand KernelOperand of a part
---@return string? role under which the kernel that calls the part hands it on
function Kernel.role_of(operand)
  return (operand.name:gsub("_%d+$", ""))
end

---@param sizes View a node's run-time extents
---@param place integer from 1
---@return string one of them, in C
function Kernel:size(sizes, place)
  return ("%s[%d]"):format(self:pointer(sizes, "sizes"), (place - 1) * sizes.strides[1])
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

---@param bytes integer
---@return string a C pointer to that much scratch
function Kernel:scratch(bytes)
  local offset = self.scratch_bytes
  self.scratch_bytes = offset + Kernel.round_up(bytes, Kernel.ALIGNMENT)
  return offset == 0 and "(void *)job->scratch" or ("(void *)(job->scratch + %d)"):format(offset)
end

---Writes the kernel's text from a template, which gets `name`, `operands` and `open` besides its own values.
---@param name string
---@param values table<string, any>
---@return Kernel
function Kernel:expand(name, values)
  values.name, values.operands = Kernel.NAME, "struct " .. Kernel.NAME .. "_operands"
  values.open, values.c = "OPERANDS@", c
  local text = template.expand("kernels/" .. name .. ".c", values)
  local fields, initial = {}, {}
  for index, operand in ipairs(self.operands) do
    local qualifier = operand.is_written and "" or "const "
    fields[index] = ("%s%s *%s;"):format(qualifier, dtypes[operand.tensor.dtype].c, operand.name)
    initial[index] = ("job->operand[%d]"):format(index - 1)
  end
  if text:find("p.status", 1, true) then
    fields[#fields + 1], initial[#initial + 1] = "int *status;", "&job->status"
  end
  local open = ("const %s p = {%s};"):format(values.operands, table.concat(initial, ", "))
  self.text = tidy(
    ("%s {\n%s\n};\n\n%s"):format(values.operands, table.concat(fields, "\n"), text:gsub("OPERANDS@", open))
  )
  return self
end

return Kernel
