-- Plans the kernel of convolutions with too few filters to fill a vector. The lanes lie along a row of pixels
-- instead, so a block of the input is staged as one plane for each channel and each phase of the stride.
-- Every output is the same chain of fused multiply-adds as in kernels/products/gemm.lua. In integers, a
-- plane holds two channels, as int16.
local E = require("ir.expr")
local Formula = require("kernels.text.formula")
local Kernel = require("kernels.kernel")
local S = require("ir.size")
local Strips = require("kernels.products.strips")
local c = require("kernels.text.c")
local code = require("kernels.text.code")
local contraction = require("ir.contraction")
local dots = require("kernels.products.dots")
local dtypes = require("ir.dtypes")
local index = require("kernels.text.index")
local integers = require("base.integers")
local list = require("base.list")
local loops = require("kernels.text.loops")
local packing = require("kernels.products.packing")
local plan_tasks = require("kernels.products.tasks")
local spell = require("kernels.text.spell")
local staging = require("kernels.products.staging")
local tier = require("ir.expr.tier")

local ceil_div, round_up = integers.ceil_div, integers.round_up

local MOST_VECTORS, MOST_BLOCK_WIDTH, MOST_BLOCK_LINES, FEWEST_BLOCKS = 8, 512, 16, 8
local FMA_CYCLES, WORD_CYCLES = 0.5, 0.65

---@param width integer
---@param filters integer
---@param product_cycles number
---@param target Target
---@return integer vectors along the row in a tile; 0 if not even one fits the registers
---@return number cycles for one step along the depth of a whole row
local function tile_for(width, filters, product_cycles, target)
  local best, least = 0, math.huge
  for vectors = 1, math.min(MOST_VECTORS, (target.registers - 2) // (filters + 1)) do
    -- Few of the loads are aligned, so each takes a cycle.
    local step = math.max(vectors * filters * product_cycles, vectors + filters / 2, 4)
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

---The shape of a planar kernel's work.
---@class PlanarTiling
---@field y RowAxis
---@field x RowAxis
---@field counts Size[] of blocks: along the images, y and x
---@field lines Size in a block
---@field width integer of a block
---@field vectors integer in a tile
---@field planes Size in a line, for each phase
---@field plane integer elements from one to the next
---@field filled Size elements of each that the tiles read

---@param problem Contraction
---@param tiling PlanarTiling
---@return Loop
local function plane_loop(problem, tiling)
  return loops.over(problem.zero and "pair" or "channel", 0, tiling.planes)
end

---@param problem Contraction
---@param tiling PlanarTiling
---@param at table<string, Index> the driver's variables
---@return table plan for planar/stage.c.in
local function plan_staging(problem, tiling, at)
  local y, x = tiling.y, tiling.x
  local plan = {
    layout = c.layout({
      { contraction.span(y, S.high(tiling.lines)), "rows" },
      { tiling.planes, problem.zero and "pairs of channels" or "channels" },
      { x.step, "phases" },
      { tiling.plane, "columns" },
    }),
    dtype = problem.input.dtype,
    source_type = dtypes[problem.input.dtype].c,
    lines = loops.over("line", 0, (at.height - 1) * y.step + contraction.span(y, 1)),
    fill = problem.zero and "stage_zero_pairs" or "stage_zeros",
    channels = plane_loop(problem, tiling),
    phases = loops.over("phase", 0, x.step),
  }
  local line_size = index.stride(plan, "line_size", tiling.planes * x.step * tiling.plane)
  local planes = (plan.channels.at * x.step + plan.phases.at) * index.stride(plan, "plane_size", tiling.plane)
  plan.to = index.at("staged", plan.lines.at * line_size + planes)
  local row = index.let(plan, "y", at.top * y.step + plan.lines.at - y.pad)
  local start = index.let(plan, "x", at.left * x.step + plan.phases.at - x.pad)
  local is_inside = index.all({ index.at_least(row, 0), index.less(row, y.size) })
  local inside = index.choose(is_inside, index.most(x.size + x.step - 1 - start, 0) // x.step, 0)
  local skipped = (index.most(0 - start, 0) + x.step - 1) // x.step
  local first, limit = staging.padded_line(plan, skipped, index.let(plan, "inside", inside), tiling.filled, 1)
  local x_stride = index.stride(plan, "input_x_stride", x.stride // x.sampling) * x.sampling
  local channel = plan.channels.at * (problem.zero and 2 or 1)
  local channel_stride = index.stride(plan, "input_channel_stride", problem.channel_stride)
  local offset = row * index.stride(plan, "input_y_stride", y.stride // y.sampling) * y.sampling
    + channel * channel_stride
    + (start + first * x.step) * x_stride
  plan.run = {
    to = index.at("to", first),
    from = index.at("input", offset),
    stride = x_stride * x.step,
    count = limit - first,
    -- A last, odd channel is its own partner, whose weights are zeros.
    apart = problem.zero and index.choose(index.less(channel + 1, problem.channels), channel_stride, 0),
  }
  return plan
end

---@param problem Contraction
---@param tiling PlanarTiling
---@param lanes integer
---@return table plan for planar/tile.c.in
local function plan_tile(problem, tiling, lanes)
  local y, x, filters, vectors = tiling.y, tiling.x, problem.columns, tiling.vectors
  local plan = {
    layout = c.layout({ { vectors, "vectors" }, { filters, "filters" }, { lanes, "pixels" } }),
    size = filters * vectors * lanes,
    filters = filters,
    vectors = vectors,
    taps_y = loops.over("tap_y", 0, y.kernel),
    taps_x = loops.over("tap_x", 0, x.kernel),
    channels = plane_loop(problem, tiling),
    weights_type = problem.zero and "int16_t" or "float",
    accumulators = {},
    broadcasts = {},
    input_vectors = {},
  }
  local reach = index.let(plan, "reach", plan.taps_x.at * x.dilation)
  local lines = plan.taps_y.at
    * y.dilation
    * index.stride(plan, "line_size", tiling.planes * x.step * tiling.plane)
  local planes = (plan.channels.at * x.step + reach % x.step) * index.stride(plan, "plane_size", tiling.plane)
  plan.inputs = index.at("staged", lines + planes + reach // x.step)
  plan.taps = index.at(
    "weights",
    ((plan.taps_y.at * x.kernel + plan.taps_x.at) * tiling.planes + plan.channels.at)
      * filters
      * (problem.zero and 2 or 1)
  )
  for place = 0, filters * vectors - 1 do
    local f, v = place // vectors, place % vectors
    plan.input_vectors[v] = index.at("inputs", v * lanes)
    plan.broadcasts[f] = problem.zero and code.format("vi_set_quad(%s)", index.at("taps", 2 * f))
      or code.format("vf_set(taps[%d])", f)
    plan.accumulators[place + 1] =
      { name = ("f%dv%d"):format(f, v), result = index.at("results", (v * filters + f) * lanes) }
  end
  return plan
end

---@param kernel Kernel
---@param problem Contraction of integers
---@param tiling PlanarTiling
---@return string pointer
---@return Size the weights of a group
local function paired_weights(kernel, problem, tiling)
  local taps = problem.depth // problem.channels
  local by_filter = packing.widened(problem.weights):split_axis(2, { taps, problem.channels }):move_axis(3, 4)
  local layout = c.layout({
    { problem.batches, "groups" },
    { tiling.y.kernel, "kernel rows" },
    { tiling.x.kernel, "kernel columns" },
    { tiling.planes, "pairs of input channels" },
    { problem.columns, "filters" },
    { 2, "of the pair" },
  })
  local packed = packing.strips(by_filter, 2, Strips.new(2, problem.channels))
  return kernel:pointer(packed, "weights", layout), list.product(packed.shape, 2)
end

---@param kernel Kernel
---@param node Node
---@param problem Contraction whose weights are in shared strips
---@param tiling PlanarTiling
---@param batch Index
---@return table plan for planar/weights.c.in
local function plan_copy(kernel, node, problem, tiling, batch)
  local taps, filters = S.high(problem.depth // problem.channels), S.high(problem.columns)
  local paired = node.zero and 2 or 1
  local strips, unit = Strips.of(problem, filters), node.zero and dots.QUAD or 1
  local plan = {
    layout = c.layout({
      { taps, "taps" },
      { tiling.planes, "planes" },
      { filters, "filters" },
      { paired, "of the pair" },
    }),
    source_type = dtypes[problem.weights.dtype].c,
    type = node.zero and "int16_t" or "float",
    taps = loops.over("tap", 0, taps),
    channels = loops.over("channel", 0, tiling.planes * paired),
    filters = loops.over("filter", 0, filters),
  }
  local channel, size =
    plan.channels.at, (node.zero and dots.padded(problem.depth) or problem.depth) * strips.width
  local k = index.let(plan, "k", plan.taps.at * problem.channels + channel)
  local from = k // unit * (unit * strips.width) + strips:place(plan.filters.at, size, unit) + k % unit
  local value, exists = code.format("packed[%s]", from), index.less(channel, problem.channels)
  value = node.zero and value or spell.widened(value, problem.weights.dtype)
  plan.value = exists == true and value or code.format("%s ? %s : 0", exists --[[@as Code]], value)
  plan.to = ((plan.taps.at * tiling.planes + channel // paired) * filters + plan.filters.at) * paired
    + channel % paired
  plan.packed = index.at(packing.operand(kernel, node, problem, strips), batch * (strips.count * size))
  plan.scratch = kernel:scratch(
    4 * taps * S.high(tiling.planes) * filters,
    "weights",
    plan.layout .. ", a group's weights"
  )
  plan.mark = batch + 1
  return plan
end

---@param kernel Kernel
---@param node Node
---@param problem Contraction
---@param tiling PlanarTiling
---@return table plan for planar/driver.c.in
local function plan_driver(kernel, node, problem, tiling)
  local y, x, lanes, filters = tiling.y, tiling.x, kernel.target.lanes, problem.columns
  local plan = { tasks = plan_tasks(kernel, problem.batches, list.product(tiling.counts), 1, false) }
  local at = plan.tasks.at
  local block = index.coordinates(at.block, tiling.counts)
  at.top, at.left =
    index.let(plan, "top", block[2] * tiling.lines), index.let(plan, "left", block[3] * tiling.width)
  at.height = index.let(plan, "height", index.least(tiling.lines, y.extent - at.top))
  local width = index.let(plan, "width", index.least(tiling.width, x.extent - at.left))
  local image = { variable = index.let(plan, "image", block[1]), axes = list.range(1, #problem.axes - 2) }
  plan.input = index.at(
    kernel:pointer(problem.input, "input"),
    Formula.offset(problem.input, { { variable = at.batch, axes = { 1 } } })
  ) + Formula.offset(contraction.image_walk(problem), { image })
  plan.element, plan.vector = node.zero and "int32_t" or "float", node.zero and "vi" or "vf"
  plan.zero = node.zero ~= nil and dots.zero_point(kernel, problem)
  plan.copy = problem.choices.strips ~= nil and plan_copy(kernel, node, problem, tiling, at.batch)
  local weights, group_size
  if plan.copy then
    weights, group_size = "weights", 0
  elseif node.zero then
    weights, group_size = paired_weights(kernel, problem, tiling)
  else
    weights, group_size = packing.operand(kernel, node, problem), problem.depth * filters
  end
  plan.weights = index.at(weights, at.batch * group_size)
  plan.staging, plan.tile = plan_staging(problem, tiling, at), plan_tile(problem, tiling, lanes)
  local bytes = 4 * plan.tile.line_size * contraction.span(y, S.high(tiling.lines))
  local contents = ("%s %s, a block's input"):format(
    node.zero and "pairs of int16" or "float32",
    plan.staging.layout
  )
  plan.staged = kernel:scratch(bytes, "staged", contents)

  plan.lines, plan.tiles = loops.over("line", 0, at.height), loops.over("x", 0, width, tiling.vectors * lanes)
  local pixels = index.least(tiling.vectors * lanes, width - plan.tiles.at)
  plan.vectors, plan.columns = loops.over("at", 0, pixels, lanes, "LANES"), loops.over("column", 0, filters)
  local line_size = index.stride({}, "line_size", plan.tile.line_size)
  plan.tile_start = index.at("staged", plan.lines.at * y.step * line_size + plan.tiles.at)
  plan.y, plan.x = at.top + plan.lines.at, at.left + plan.tiles.at + plan.vectors.at
  plan.result = index.at("results", plan.vectors.at * filters + plan.columns.at * lanes)
  local lanes_left = index.let(plan, "lanes", x.extent - index.variable("x", 0, plan.x.top))
  plan.finish = Formula.new(kernel, {
    counters = contraction.pixel_counters(node),
    axis = #node.output.shape - 2,
    vector = true,
    lanes = x.extent % lanes ~= 0 and lanes_left or nil,
  })
    :store(node.output, node.epilogue)
    :statements()
  return plan
end

---@param node Node a conv
---@param choices Choices
---@param target Target
---@param rival_cycles number
---@return Kernel? unless the convolution does not suit it, or the rival is as fast
return function(node, choices, target, rival_cycles)
  local problem, rank = contraction.of(node, choices), #node.output.shape
  local y, x, images = contraction.as_images(problem)
  local height, length, depth = S.high(y.extent), S.high(x.extent), S.high(problem.depth)
  local pieces, planes = ceil_div(length, MOST_BLOCK_WIDTH), ceil_div(problem.channels, node.zero and 2 or 1)
  local steps = depth // S.high(problem.channels) * S.high(planes)
  local vectors, step_cycles = tile_for(
    ceil_div(length, pieces),
    S.high(problem.columns),
    node.zero and WORD_CYCLES or FMA_CYCLES,
    target
  )
  local is_plain = node.weights.tensor.role == "constant"
    and not node.gate
    and not next(problem.choices.preset)
  if not (images and is_plain and vectors > 0) or tier.obstacle(node.epilogue, rank - 2) then
    return nil
  end
  local pixels, maps = vectors * target.lanes, S.high(problem.batches * images)
  local width, overlap = round_up(ceil_div(length, pieces), pixels), (x.kernel - 1) * x.dilation // x.step
  local plane = round_up(width + overlap, target.lanes)
  local line = 1.0 * S.high(planes) * x.step * plane
  local function staged(count)
    return line * S.high(contraction.span(y, count))
  end
  local share = ceil_div(images * y.extent * ceil_div(x.extent, MOST_BLOCK_WIDTH), FEWEST_BLOCKS)
  local lines = math.min(MOST_BLOCK_LINES, S.high(share), height)
  while lines > 1 and 4 * staged(lines) > target.l2_bytes // 2 do
    lines = lines - 1
  end
  if 4 * staged(lines) > target.l2_bytes then
    return nil
  end
  local function blocks_of(count)
    return maps * ceil_div(height, count) * ceil_div(length, width)
  end
  lines = balanced_lines(lines, function(count)
    return ceil_div(blocks_of(count), 2) * (count * steps * step_cycles + staged(count))
  end)

  local kernel, outputs = Kernel.new(target, node), S.high(node.output:count())
  kernel.macs = outputs * depth
  kernel.cycles = 1.0 * maps * height * pieces * steps * step_cycles
    + blocks_of(lines) * staged(lines)
    + outputs * (1 + E.cost(node.epilogue) / 2 / target.lanes)
  if kernel.cycles >= rival_cycles then
    return nil
  end
  local block_lines = S.least(lines, share)
  local counts = { images, ceil_div(y.extent, block_lines), ceil_div(x.extent, width) }
  kernel.method = ("%d pixels of every filter at a time, input staged as planes"):format(pixels)
  kernel.blocks = {
    count = maps * S.high(counts[2]),
    tasks = S.high(counts[3]),
    lines = function(block)
      local first = block // counts[2] * y.extent + block % counts[2] * lines
      return first, first + S.least(lines, y.extent - block % counts[2] * lines) - 1
    end,
  }
  kernel:name_sizes(block_lines, "block_lines", counts[2], "blocks_down", counts[3], "blocks_across")
  local tiling = {
    y = y,
    x = x,
    counts = counts,
    lines = block_lines,
    width = width,
    vectors = vectors,
    planes = planes,
    plane = plane,
    filled = S.least(plane, round_up(x.extent, pixels) + round_up(overlap, target.lanes)),
  }
  kernel:name_sizes(tiling.filled, "staged_columns")
  return kernel:expand("products/planar/driver", plan_driver(kernel, node, problem, tiling))
end
