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
---@param spelling Piece? of the step
---@return Loop
function loops.over(name, first, limit, step, spelling)
  first, limit, step = index.of(first), index.of(limit), step or 1
  local at = index.stepping(name, first, limit, step)
  local form = "for (ptrdiff_t $1 = $2; $1 < $3; $1" .. (step == 1 and "++)" or " += $4)")
  return { at = at or first, head = at ~= nil and code.fill(form, { name, first, limit, spelling or step }) }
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
---@field limit Index
---@field whole { first: Index, limit: Index }|false? where whole vectors have a loop of their own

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
  loop.left, loop.limit = extent - loop.at, index.of(limit)
  loop.lanes = not S.quotient(extent, step) and (loop.left.value and loop.left or index.variable("lanes", 1))
    or nil
  return loop
end

---@param terms Size
---@param round integer of them, in vectors side by side
---@param step integer
---@return table[] the vectors that may follow the last whole round
function loops.last_vectors(terms, round, step)
  local left, vectors = terms % round, {}
  for first = 0, math.min(S.high(left), round) - 1, step do
    local lanes = S.is_symbolic(left) and left - first or S.least(step, left - first)
    vectors[#vectors + 1] = {
      number = first // step,
      term = index.of(terms - left + first),
      lanes = index.of(lanes),
      is_there = index.less(first, left),
      is_whole = S.low(lanes) >= step or S.quotient(terms, step) ~= nil,
    }
  end
  return vectors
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

---@param counts Size[]
---@return boolean whether a count over them could only be taken apart by dividing by a size of the run
local function needs_digits(counts)
  return not S.are_fixed(list.slice(list.without(counts, { 1 }), 2))
end

---@param shape Size[]
---@param axes integer[] that a kernel's tasks count together
---@param row string|Index
---@return Counter[] counters
---@return string type of `row`: an index, or else one for each of the axes
function loops.rows(shape, axes, row)
  if not needs_digits(list.pick(shape, axes)) then
    return { { variable = row, axes = axes } }, "ptrdiff_t"
  end
  return list.map(axes, function(axis, place)
    return { variable = index.counter(("%s[%d]"):format(row, place - 1), shape[axis]), axes = { axis } }
  end),
    "const ptrdiff_t *"
end

---A job divides once, and then counts on like an odometer.
---@param counts Size[]
---@param coordinates Index[] of `task`, which take their digits' places
---@return Code the loop's head
local function odometer(counts, coordinates)
  local firsts, carries = list.slice(coordinates), {}
  for place, count in ipairs(counts) do
    coordinates[place] = index.counter(("digits[%d]"):format(place - 1), count)
    table.insert(carries, 1, code.format("wraps(&digits[%d], %s)", place - 1, index.of(count)))
  end
  local form = "for (ptrdiff_t task = job->begin, digits[] = {%s}; task < job->end; task++, digits[0] += %s)"
  return code.format(form, firsts, code.join(list.slice(carries, 1, #carries - 1), " && "))
end

---Cuts a kernel's work into tasks, in row-major order. No axis is empty.
---@param kernel Kernel
---@param ... { [1]: string, [2]: Size|Size[], [3]: Size? } each axis's name and extent, and a task's share.
---Several extents are counted together, as loops.rows expects
---@return TaskLoop
function loops.tasks(kernel, ...)
  local axes, name, counts, digits, tasks = { ... }, "task", {}, {}, { coordinates = {}, at = {} }
  for _, axis in ipairs(axes) do
    local is_list = type(axis[2]) == "table" and not S.is_symbolic(axis[2])
    local extents = is_list and axis[2] or { axis[2] } --[[@as any]]
    ---@cast extents Size[]
    local extent, is_spread = list.product(extents), needs_digits(extents)
    local share = axis[3] or 1
    local count = S.high(extent) <= S.low(share) and 1 or integers.ceil_div(extent, share)
    digits[axis] = { first = #counts + 1, count = count, extent = extent, is_spread = is_spread }
    list.extend(counts, is_spread and extents or { count })
  end
  kernel.tasks = list.product(counts)
  for _, axis in ipairs(axes) do
    local is_all = digits[axis].count == kernel.tasks and (axis[3] or 1) == 1 and not needs_digits(counts)
    name = is_all and axis[1] or name
  end
  local coordinates = index.coordinates(index.counter(name, kernel.tasks), counts)
  tasks.head = needs_digits(counts) and odometer(counts, coordinates)
    or S.high(kernel.tasks) > 1
      and code.fill("for (ptrdiff_t $1 = job->begin; $1 < job->end; $1++)", { name })
  for _, axis in ipairs(axes) do
    local own = digits[axis]
    if own.is_spread then
      table.insert(
        tasks.coordinates,
        code.binding("ptrdiff_t *const", axis[1], index.at("digits", own.first - 1))
      )
    end
    tasks.at[axis[1]] = own.is_spread and index.variable(axis[1])
      or loops.let(tasks.coordinates, axis[1], coordinates[own.first] * (axis[3] or 1), own.extent)
  end
  return tasks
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
