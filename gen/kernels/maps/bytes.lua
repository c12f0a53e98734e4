-- The kernel of a map that only copies rows of bytes, or looks them up in a table. It takes a whole register
-- of them at a time, where the other maps take one for each lane.
local Formula = require("kernels.text.formula")
local Kernel = require("kernels.kernel")
local S = require("ir.size")
local graph = require("ir.graph")
local index = require("kernels.text.index")
local integers = require("base.integers")
local list = require("base.list")
local loops = require("kernels.text.loops")
local quantised = require("ir.expr.quantised")

local STRETCH, SHORTEST_COPY = 4096, 16
local BYTES_PER_LANE, LOOKUP_CYCLES = 4, 12

---@param shape integer[] of a map [N, H, W, C], which tasks go through in that order
---@param tasks integer
---@param extent integer of the rows that they are stretches of
---@return LineBlocks
local function blocks_of(shape, tasks, extent)
  local line, stretches = shape[3] * shape[4], integers.ceil_div(extent, STRETCH)
  local function lines(task)
    local row, first = task // stretches * extent, task % stretches * STRETCH
    return (row + first) // line, (row + math.min(first + STRETCH, extent) - 1) // line
  end
  return { count = tasks, tasks = 1, lines = lines }
end

---@param node Node with its axes in memory order
---@param shape Size[] that it had before
---@param target Target
---@return Kernel? nil for any other map
return function(node, shape, target)
  local output, axis, entries, read = node.output, #node.output.shape, quantised.looked_up(node.expr)
  local extent = output.shape[axis]
  read = read or S.high(extent) >= SHORTEST_COPY and graph.copied(node) or nil
  if
    not (read and quantised.is_byte(read.dtype) and read.dtype == output.dtype)
    or read.strides[axis] ~= 1
    or output.strides[axis] ~= 1
  then
    return nil
  end
  local kernel, row_axes = Kernel.new(target, node), list.range(1, axis - 1)
  local tasks = loops.tasks(
    kernel,
    { "row", list.pick(output.shape, row_axes) },
    { "first", extent, STRETCH }
  )
  local counters = loops.rows(output.shape, row_axes, tasks.at.row)
  counters[#counters + 1] = { variable = tasks.at.first, axes = { axis } }
  local formula = Formula.new(kernel, { counters = counters, axis = axis, vector = false })
  kernel.cycles = S.high(output:count()) / (BYTES_PER_LANE * target.lanes) * (entries and LOOKUP_CYCLES or 2)
  kernel.blocks = #shape == 4
      and S.are_fixed(shape)
      and blocks_of(S.bounds(shape), S.high(kernel.tasks), S.high(extent))
    or nil
  kernel.method = entries and "a table of the result for each of the 256 bytes" or nil
  return kernel:expand("maps/bytes", {
    tasks = tasks,
    from = formula:reach(read),
    entries = entries ~= nil and kernel:pointer(entries),
    to = formula:reach(output, "output"),
    count = S.quotient(extent, STRETCH) and STRETCH or index.least(STRETCH, extent - tasks.at.first),
    strides = formula.outer,
  })
end
