-- The loops of kernels' plans. One that would have a single turn has no head, and a constant for a counter.
local S = require("ir.size")
local code = require("kernels.text.code")
local index = require("kernels.text.index")
local integers = require("base.integers")
local list = require("base.list")

local loops = {}

---@class Loop
---@field head Code|false
---@field at Index its counter

---@param name string
---@param first IndexLike
---@param limit IndexLike above `first`, unless a size of the run decides that
---@param step Size? 1 unless given
---@param spelling string? of the step
---@return Loop
function loops.over(name, first, limit, step, spelling)
  local at, repeats = index.loop(name, first, limit, step)
  local form = "for (ptrdiff_t $1 = $2; $1 < $3; $1" .. ((step or 1) == 1 and "++)" or " += $4)")
  return {
    at = at,
    head = repeats and code.fill(form, { name, index.of(first), index.of(limit), spelling or step }),
  }
end

---@param name string
---@param count integer
---@return Loop from 0, which the compiler is told to unroll wholly
function loops.unrolled(name, count)
  local loop = loops.over(name, 0, count)
  loop.head = loop.head and code.format("#pragma GCC unroll %d\n%s", count, loop.head)
  return loop
end

---@class VectorLoop: Loop
---@field left Index the elements from the counter on, which templates call `lanes`
---@field lanes Index? how many lanes are in use, unless all always are

---Along an axis, a vector or an element at a time.
---@param name string
---@param extent Size
---@param step integer
---@param first IndexLike? of a block, if the loop covers only that
---@param block Size?
---@return VectorLoop
function loops.vectors(name, extent, step, first, block)
  local limit = first and index.least(first + block, extent) or extent
  local loop = loops.over(name, first or 0, limit, step, "LANES") --[[@as VectorLoop]]
  loop.left = extent - loop.at
  loop.lanes = not S.quotient(extent, step) and (loop.left.value and loop.left or index.variable("lanes", 1))
    or nil
  return loop
end

---As index.let, for a list of bindings whose length depends on the plan.
---@param bindings Code[]
---@param name string
---@param value Index
---@param limit Size? that it is known to be below
---@return Index
function loops.let(bindings, name, value, limit)
  local variable = index.let({}, name, value)
  bindings[#bindings + 1] = variable ~= value and code.binding("ptrdiff_t", name, value) or nil
  return variable ~= value and S.is_symbolic(limit) and index.variable(name, value.bottom, limit - 1)
    or variable
end

---@class TaskLoop
---@field head Code|false
---@field coordinates Code[] a binding for each
---@field at table<string, Index> the same, by name

---Cuts a kernel's work into tasks, in row-major order.
---@param kernel Kernel
---@param ... { [1]: string, [2]: Size, [3]: Size? } each axis's name and extent, and a task's share
---@return TaskLoop
function loops.tasks(kernel, ...)
  local axes, name, bindings, at = { ... }, "task", {}, {}
  local counts = list.map(axes, function(axis)
    return integers.ceil_div(axis[2], axis[3] or 1)
  end)
  kernel.tasks = list.product(counts)
  for place, axis in ipairs(axes) do
    name = counts[place] == kernel.tasks and (axis[3] or 1) == 1 and axis[1] or name
  end
  for place, coordinate in ipairs(index.coordinates(index.counter(name, kernel.tasks), counts)) do
    local axis = axes[place]
    at[axis[1]] = loops.let(bindings, axis[1], coordinate * (axis[3] or 1), axis[2])
  end
  local head = S.high(kernel.tasks) > 1
    and code.fill("for (ptrdiff_t $1 = job->begin; $1 < job->end; $1++)", { name })
  return { head = head, coordinates = bindings, at = at }
end

---@param kernel Kernel whose tasks are equal shares of an axis
---@param name string
---@param extent Piece
---@return Code the head of a loop over a job's shares
function loops.share(kernel, name, extent)
  local form = kernel.tasks == 1 and "for (ptrdiff_t $1 = 0; $1 < $2; $1++)"
    or "for (ptrdiff_t $1 = job->begin * $2 / $3; $1 < job->end * $2 / $3; $1++)"
  return code.fill(form, { name, extent, kernel.tasks })
end

---@param nest Loop[]
---@return Index[]
function loops.counters(nest)
  return list.map(nest, function(loop)
    return loop.at
  end)
end

---@param count integer a power of two
---@return integer[] its half, its quarter and so on, down to 1
function loops.halves(count)
  return count > 1 and list.join({ count // 2 }, loops.halves(count // 2)) or {}
end

return loops
