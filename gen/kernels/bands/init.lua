-- The kernel of a parallel loop. A task is one band, which goes through the kernels of the loop's body while
-- it is in the cache. The tensors between them are in scratch.
local Formula = require("kernels.text.formula")
local Kernel = require("kernels.kernel")
local c = require("kernels.text.c")
local dtypes = require("ir.dtypes")
local index = require("kernels.text.index")
local list = require("base.list")
local loops = require("kernels.text.loops")
local placement = require("ir.memory.placement")
local tensor = require("ir.tensor")
local view = require("ir.view")

local bands = {}

---@param parts Kernel[]
---@return Placed[]
local function private_buffers(parts)
  local buffers, by_tensor = {}, {}
  for step, part in ipairs(parts) do
    for _, operand in ipairs(part.operands) do
      local owner = operand.tensor
      if owner.role == "private" then
        if not by_tensor[owner] then
          by_tensor[owner] = { tensor = owner, bytes = tensor.bytes(owner), first = step }
          buffers[#buffers + 1] = by_tensor[owner]
        end
        by_tensor[owner].last = step
      end
    end
  end
  return buffers
end

---@param node Node a parallel loop
---@param target Target
---@param parts Kernel[] those of its body
---@param repeats integer how often each part does all its work
---@return Kernel that calls the parts, without its text
function bands.around(node, target, parts, repeats)
  local kernel = Kernel.new(target)
  local most_scratch = 0
  kernel.parts, kernel.cycles = node.body, 0
  for _, part in ipairs(parts) do
    most_scratch = math.max(most_scratch, part.scratch_bytes)
    kernel.cycles, kernel.macs = kernel.cycles + repeats * part.cycles, kernel.macs + repeats * part.macs
    kernel.obstacle = kernel.obstacle or part.obstacle
  end
  if most_scratch > 0 then
    kernel:scratch(most_scratch, "job->scratch", "that of each part in turn")
  end
  return kernel
end

---@param node Node a parallel loop
---@param target Target
---@param parts Kernel[] those of its body
---@return Kernel
function bands.kernel(node, target, parts)
  local shape = node.space.shape
  local kernel = bands.around(node, target, parts, list.product(shape))
  local tasks, buffers = loops.tasks(kernel, { "band", list.product(shape) }), private_buffers(parts)
  local bytes, namer, names = placement.assign(buffers, Kernel.ALIGNMENT), c.namer(), {}
  local contents = { "one band's results, on their way from part to part" }
  local results = list.map(buffers, function(buffer)
    local owner, writer = buffer.tensor, node.body[buffer.first]
    names[owner] = namer:fresh("", (owner.purpose or writer.combine or writer.kind) .. "_result")
    table.insert(
      contents,
      ("%s is %s [%d] at %d"):format(names[owner], owner.dtype, owner.size, buffer.offset)
    )
    return { name = names[owner], type = dtypes[owner.dtype].c, place = index.at("between", buffer.offset) }
  end)
  local between = kernel:scratch(bytes, "between", table.concat(contents, "; "))
  local counters = { { variable = tasks.at.band, axes = list.range(1, #shape) } }
  local formula = Formula.new(kernel, { counters = counters, vector = false })

  ---@param operand KernelOperand
  local function address(operand)
    local owner = operand.tensor
    if names[owner] then
      return index.at(names[owner], operand.offset)
    end
    local moves = owner.loop == node.space
    local steps = moves and owner.steps or list.repeated(0, #shape)
    return formula:reach(
      view.new(moves and owner.base or owner, shape, steps, operand.offset),
      Kernel.role_of(operand)
    )
  end
  return kernel:expand("bands/bands", {
    tasks = tasks,
    between = between,
    results = results,
    strides = formula.outer,
    parts = list.map(parts, function(part, place)
      return { tasks = part.tasks, operands = Kernel.operands_of(part, place, address) }
    end),
  })
end

return bands
