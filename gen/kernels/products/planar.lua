-- The kernel of convolutions with too few filters to fill a vector. The lanes lie along a row of pixels
-- instead, so a block of the input is staged as one plane for each channel and each phase of the stride.
-- Every output is the same chain of fused multiply-adds as in kernels/products/gemm.lua.
local E = require("ir.expr")
local Formula = require("kernels.text.formula")
local Kernel = require("kernels.kernel")
local c = require("kernels.text.c")
local contraction = require("ir.contraction")
local dtypes = require("ir.dtypes")
local integers = require("base.integers")
local list = require("base.list")
local packing = require("kernels.products.packing")
local tier = require("ir.expr.tier")

local ceil_div, round_up = integers.ceil_div, integers.round_up

local MOST_VECTORS, MOST_BLOCK_WIDTH, MOST_BLOCK_LINES, FEWEST_BLOCKS = 8, 512, 16, 8

---@param width integer
---@param filters integer
---@param target Target
---@return integer vectors along the row in a tile; 0 if not even one fits the registers
---@return number cycles for one step along the depth of a whole row
local function tile_for(width, filters, target)
  local best, least = 0, math.huge
  for vectors = 1, math.min(MOST_VECTORS, (target.registers - 2) // (filters + 1)) do
    -- Few of the loads are aligned, so each takes a cycle.
    local step = math.max(vectors * filters / 2, vectors + filters / 2, 4)
    local cycles = ceil_div(width, vectors * target.lanes) * step
    if cycles <= least then
      best, least = vectors, cycles
    end
  end
  return best, least
end

---Shorter blocks stage more of their neighbours' lines, but leave less to wait for at the end.
---@param most integer lines that fit the cache
---@param time fun(lines: integer): number for two workers
---@return integer
local function balanced_lines(most, time)
  local best = most
  for lines = most - 1, ceil_div(most, 2), -1 do
    best = time(lines) < time(best) and lines or best
  end
  return best
end

---@param node Node a conv
---@param choices Choices
---@param target Target
---@param rival_cycles number
---@return Kernel? unless the convolution does not suit it, or the rival is as fast
return function(node, choices, target, rival_cycles)
  local problem, rank = contraction.of(node, choices), #node.output.shape
  local y, x, images = contraction.as_images(problem)
  local pieces = ceil_div(x.extent, MOST_BLOCK_WIDTH)
  local vectors, step_cycles = tile_for(ceil_div(x.extent, pieces), problem.columns, target)
  local is_plain = node.weights.tensor.role == "constant"
    and not node.gate
    and not next(problem.choices.preset)
  if not (images and is_plain and vectors > 0) or tier.obstacle(node.epilogue, rank - 2) then
    return nil
  end
  local width = round_up(ceil_div(x.extent, pieces), vectors * target.lanes)
  local plane = round_up(width + (x.kernel - 1) * x.dilation // x.step, target.lanes)
  local line = 1.0 * problem.channels * x.step * plane
  local lines = math.min(MOST_BLOCK_LINES, ceil_div(images * y.extent * pieces, FEWEST_BLOCKS), y.extent)
  while lines > 1 and 4 * line * contraction.span(y, lines) > target.l2_bytes // 2 do
    lines = lines - 1
  end
  if 4 * line * contraction.span(y, lines) > target.l2_bytes then
    return nil
  end
  lines = balanced_lines(lines, function(count)
    local blocks = problem.batches * images * ceil_div(y.extent, count) * ceil_div(x.extent, width)
    return ceil_div(blocks, 2) * (count * problem.depth * step_cycles + line * contraction.span(y, count))
  end)

  local kernel, staged_size = Kernel.new(target), math.tointeger(line) * contraction.span(y, lines)
  local tasks = { problem.batches, images, ceil_div(y.extent, lines), ceil_div(x.extent, width) }
  kernel.tasks, kernel.macs = list.product(tasks), node.output:count() * problem.depth
  kernel.cycles = 1.0 * problem.batches * images * y.extent * pieces * problem.depth * step_cycles
    + kernel.tasks * 1.0 * staged_size
    + node.output:count() * (1 + E.cost(node.epilogue) / 2 / target.lanes)
  if kernel.cycles >= rival_cycles then
    return nil
  end
  kernel.method = ("%d pixels of every filter at a time, input staged as planes"):format(
    vectors * target.lanes
  )
  kernel.blocks = {
    count = kernel.tasks // tasks[4],
    tasks = tasks[4],
    lines = function(block)
      local first = block // tasks[3] * y.extent + block % tasks[3] * lines
      return first, first + math.min(lines, y.extent - block % tasks[3] * lines) - 1
    end,
  }
  local lanes = x.extent % target.lanes ~= 0 and "lanes" or nil
  local finish = Formula.new(
    kernel,
    { counters = contraction.pixel_counters(node), axis = rank - 2, vector = true, lanes = lanes }
  )
  local input = c.sum({
    kernel:pointer(problem.input, "input"),
    Formula.offset(problem.input, { { variable = "batch", axes = { 1 } } }),
    Formula.offset(
      contraction.image_walk(problem),
      { { variable = "image", axes = list.range(1, rank - 4) } }
    ),
  })
  return kernel:expand("products/planar", {
    problem = problem,
    y = y,
    x = x,
    tasks = tasks,
    vectors = vectors,
    lanes = target.lanes,
    width = width,
    lines = lines,
    plane = plane,
    input = input,
    input_type = dtypes[problem.input.dtype].c,
    copy = "stage_" .. problem.input.dtype,
    staged = kernel:scratch(4 * staged_size, "staged"),
    weights = kernel:pointer(packing.widened(problem.weights), "weights"),
    finish = finish:store(node.output, node.epilogue):statements(),
  })
end
