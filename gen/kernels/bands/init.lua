-- The kernel of a parallel loop. A task is one band, which goes through the kernels of the loop's body while
-- it is in the cache. The tensors between them are in scratch.
local Formula = require("kernels.text.formula")
local Kernel = require("kernels.kernel")
local c = require("kernels.text.c")
local dtypes = require("ir.dtypes")
local list = require("base.list")
local placement = require("ir.memory.placement")
local tensor = require("ir.tensor")
local view = require("ir.view")

local bands = {}

local CALL_PART = [[
/* Runs a kernel's tasks for one band. */
static inline void call_part(struct job *job, void (*kernel)(struct job *), ptrdiff_t begin, ptrdiff_t end,
                             const void *operands) {
    struct job part = {operands, job->scratch, begin, end, 0, job->status};
    kernel(&part);
    job->status = part.status;
}
]]

---@param parts Kernel[]
---@return Placed[]
---@return table<Tensor, Placed>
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
  return buffers, by_tensor
end

---@param node Node a parallel loop
---@param target Target
---@param parts Kernel[] those of its body
---@param repeats integer how often each part does all its work
---@return Kernel that calls the parts, without its text
function bands.around(node, target, parts, repeats)
  local kernel = Kernel.new(target)
  kernel.parts, kernel.definitions, kernel.cycles = node.body, { CALL_PART }, 0
  for _, part in ipairs(parts) do
    kernel.scratch_bytes = math.max(kernel.scratch_bytes, part.scratch_bytes)
    kernel.cycles, kernel.macs = kernel.cycles + repeats * part.cycles, kernel.macs + repeats * part.macs
    kernel.obstacle = kernel.obstacle or part.obstacle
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
  kernel.tasks = list.product(shape)
  local buffers, by_tensor = private_buffers(parts)
  local start = kernel.scratch_bytes
  kernel:scratch(placement.assign(buffers, Kernel.ALIGNMENT), "between")

  ---@param operand KernelOperand
  local function address(operand)
    local owner = operand.tensor
    if by_tensor[owner] then
      return ("(void *)(%s)"):format(c.sum({
        "job->scratch",
        start + by_tensor[owner].offset + operand.offset * dtypes[owner.dtype].bytes,
      }))
    end
    local moves = owner.loop == node.space
    local base = { tensor = moves and owner.base or owner, offset = operand.offset }
    local band = view.new(tensor.index, shape, moves and owner.steps or list.repeated(0, #shape), 0)
    return (
      c.sum({
        kernel:pointer(base, Kernel.role_of(operand)),
        Formula.offset(band, { { variable = "band", axes = list.range(1, #shape) } }),
      })
    )
  end
  return kernel:expand("bands/bands", {
    parts = list.map(parts, function(part, place)
      return { tasks = part.tasks, operands = Kernel.operands_of(part, place, address) }
    end),
  })
end

return bands
