-- Plans the kernel of Winograd convolutions. A block of tiles is transformed into scratch. Then each panel of
-- weights is transformed in the cache, some channels at a time, so that the binary holds only the taps.
local E = require("ir.expr")
local Formula = require("kernels.text.formula")
local Kernel = require("kernels.kernel")
local S = require("ir.size")
local Strips = require("kernels.products.strips")
local blocks = require("kernels.products.blocks")
local c = require("kernels.text.c")
local code = require("kernels.text.code")
local contraction = require("ir.contraction")
local define_steps = require("kernels.products.winograd_steps")
local dots = require("kernels.products.dots")
local dtypes = require("ir.dtypes")
local grouped_epilogue = require("kernels.grouped_epilogue")
local index = require("kernels.text.index")
local integers = require("base.integers")
local list = require("base.list")
local loops = require("kernels.text.loops")
local micro_kernel = require("kernels.products.micro_kernel")
local packing = require("kernels.products.packing")
local plan_tasks = require("kernels.products.tasks")
local tensor = require("ir.tensor")
local winograd_tiling = require("kernels.products.winograd_tiling")

-- With this many blocks, threads balance well without sharing any.
local ENOUGH_BLOCKS, FEW_TILES = 16, 24
-- Planes are a cache line further apart than their size, so that they fall into different sets.
local SKEW = 16
local TILES_AHEAD, CACHE_LINE = 2, 64
-- Transforming the weights takes as long as multiplying this many tiles by them.
local TRANSFORM_IN_TILES = 8
-- For an input, a point and its square.
local LATE_REGISTERS = 3
---@type MicroKernelKind whose operands are pairs of int16
local PAIRS = { input = "int32", weights = "int32", accumulator = "int32", tiles = {} }

---@class WinogradAxis
---@field axis RowAxis
---@field outputs integer
---@field taps integer
---@field step integer
---@field size integer
---@field tiles Size
---@field is_whole boolean its transforms are in integers

---What winograd/driver.c.in is written from. The fields that are not listed are the values of its constants.
---@class WinogradPlan: { [string]: any }
---@field problem Contraction
---@field tiling WinogradTiling
---@field y WinogradAxis
---@field x WinogradAxis
---@field grid Size[] tiles along the images, y and x
---@field positions integer in a tile's transform
---@field zero Piece|false the zero point of integers
---@field is_late boolean the weights are transformed along their rows only as they are multiplied
---@field paired integer the channels in one element of a plane
---@field at table<string, Index> the driver's variables
---@field parts Loop over the channels
---@field steps table<string, string> the names of the shared functions

---@param axis RowAxis
---@param outputs integer
---@param is_whole boolean
---@return WinogradAxis
local function tiled(axis, outputs, is_whole)
  local tiles = integers.ceil_div(axis.extent, outputs)
  return {
    axis = axis,
    outputs = outputs,
    taps = axis.kernel,
    step = axis.step,
    size = contraction.span(axis, outputs),
    tiles = tiles,
    is_whole = is_whole,
  }
end

---@param node Node
---@param plan WinogradPlan
---@param target Target
---@return boolean whether a block is one register tile, beside which plain float32 taps can be transformed
local function transforms_late(node, plan, target)
  local problem, tiling, tile = plan.problem, plan.tiling, plan.tiling.tile
  return S.high(tiling.rows) <= tile.rows
    and not tiling.last_tile
    and (tile.rows + 1) * tile.vectors + LATE_REGISTERS <= target.registers
    and target.lanes > 1
    and plan.y.taps > 1
    and plan.x.taps == 3
    and plan.y.step * plan.x.step == 1
    and problem.weights.dtype == "float32"
    and not (node.coding or problem.choices.packs_by_tap)
    and Strips.of(problem, tiling.width).are_panels
end

---@param plan WinogradPlan
---@return table place for winograd/locate.c.in, with its variables in `at`
local function locate(plan)
  local place, y, x = {}, plan.y, plan.x
  local coordinates = index.coordinates(index.counter("tile", list.product(plan.grid)), plan.grid)
  local top, left =
    index.let(place, "top", coordinates[2] * y.outputs), index.let(place, "left", coordinates[3] * x.outputs)
  place.at = {
    image = index.let(place, "image", coordinates[1]),
    top = top,
    left = left,
    height = index.let(place, "height", index.least(y.outputs, y.axis.extent - top)),
    width = index.let(place, "width", index.least(x.outputs, x.axis.extent - left)),
  }
  return place
end

---@param plan WinogradPlan
---@param faint integer[]? channels
---@param target Target
---@return table plan for winograd/stage.c.in
local function plan_staging(plan, faint, target)
  local problem, y, x, at, place = plan.problem, plan.y.axis, plan.x.axis, plan.at, plan.place.at
  local rows, stage = plan.tiling.tile.rows, {}
  stage.y_stride = index.stride(stage, "input_y_stride", y.stride // y.sampling) * y.sampling
  stage.x_stride = index.stride(stage, "input_x_stride", x.stride // x.sampling) * x.sampling
  local is_whole = plan.tiling.rows % rows == 0 and list.product(plan.grid) % rows == 0
  stage.filled = loops.over("t", 0, is_whole and at.tiles or (at.tiles + rows - 1) // rows * rows)
  stage.tile, stage.exists = at.first_tile + stage.filled.at, index.less(stage.filled.at, at.tiles)
  local exists = is_whole or code.format("exists")
  local image = { variable = place.image, axes = list.range(1, #problem.axes - 2) }
  stage.image_start =
    index.at("input", index.choose(exists, Formula.offset(contraction.image_walk(problem), { image }), 0))
  stage.image_height, stage.image_width = index.choose(exists, y.size, 0), x.size
  stage.first_y, stage.first_x = place.top * y.step - y.pad, place.left * x.step - x.pad
  stage.next_tile_bytes = problem.choices.preset.fetches_inputs == false and 0
    or plan.x.outputs * x.step * x.stride * dtypes[problem.input.dtype].bytes
  stage.channel_range =
    { at.first_channel, index.least(at.first_channel + plan.tiling.channels, problem.channels) }
  stage.to = index.at("planes", at.part_planes + stage.filled.at * (plan.tiling.channels // plan.paired))
  stage.outside = code.format(plan.zero and "padding" or "zeros")
  stage.extents =
    list.join(plan.y.outputs > 1 and { place.height } or {}, plan.x.outputs > 1 and { place.width } or {})
  stage.faint = faint ~= nil
    and {
      room = integers.round_up(plan.problem.channels, target.lanes),
      marks = list.map(faint, function(channel)
        return code.format("[%d] = 1", channel)
      end),
    }
  return stage
end

---The epilogue of one vector. Tiles jump between rows, so large maps are fetched ahead by hand.
---@param kernel Kernel
---@param node Node
---@param place FormulaPlace
---@param tile_width integer
---@return Code[]
local function epilogue(kernel, node, place, tile_width)
  local rank, formula = #node.output.shape, Formula.new(kernel, place)
  formula:store(node.output, node.epilogue)
  for _, source in ipairs(list.join(E.views(node.epilogue), { node.output })) do
    local bytes = dtypes[source.dtype].bytes
    if
      source.tensor ~= tensor.index
      and source.tensor.role ~= "private"
      and source.strides[rank] == 1
      and S.high(source:unbroadcast():count()) * bytes > kernel.target.l2_bytes // 2
    then
      local near = formula:reach(source, source == node.output and "output" or nil)
      local distance = TILES_AHEAD * tile_width * source.strides[rank - 2] * bytes
      table.insert(formula.inner, code.format("/* The same place, %d tiles further on. */", TILES_AHEAD))
      table.insert(formula.inner, code.format("prefetch(%s, %d);", near, distance))
    end
  end
  return formula:statements()
end

---@param kernel Kernel
---@param node Node
---@param plan WinogradPlan
---@return table plan for winograd/finish.c.in
local function plan_finish(kernel, node, plan)
  local columns, width, lanes, place =
    plan.problem.columns, plan.tiling.width, kernel.target.lanes, plan.place.at
  local finish = { down = loops.over("i", 0, place.height), across = loops.over("j", 0, place.width) }
  local first_column = index.let(finish, "first_column", index.counter("panel", plan.tiling.panels) * width)
  finish.vectors = loops.over("at", 0, index.least(width, columns - first_column), lanes, "LANES")
  finish.taps = index.at("taps", plan.weights.strips:place(finish.vectors.at))
  finish.sums = index.at("sums", finish.vectors.at)
  finish.column, finish.outputs = first_column + finish.vectors.at, plan.y.outputs * plan.x.outputs
  local function output_at(i, j)
    return { y = place.top + i, x = place.left + j, number = i * plan.x.outputs + j }
  end
  finish.output = output_at(finish.down.at, finish.across.at)
  local lanes_left = index.let(finish, "lanes", columns - index.variable("column", 0, finish.column.high))
  local pixel = {
    counters = contraction.pixel_counters(node),
    axis = #node.output.shape,
    vector = true,
    lanes = columns % lanes ~= 0 and lanes_left or nil,
  }
  local call = place.height.high * place.width.high > 1 and grouped_epilogue.call(node, kernel.target) or nil
  finish.statements = epilogue(kernel, node, list.changed(pixel, { given = call }), plan.x.outputs)
  finish.group = call ~= nil
    and grouped_epilogue.plan(kernel, call, pixel, place.height, place.width, output_at)
  return finish
end

---Where the driver finds a part of a panel, and the next one, and how fast it fetches that. With few tiles,
---transforming the weights takes as long as multiplying, so both steps fetch.
---@param kernel Kernel
---@param node Node
---@param plan WinogradPlan
local function plan_weights(kernel, node, plan)
  local problem, tiling, at, taps = plan.problem, plan.tiling, plan.at, plan.y.taps * plan.x.taps
  local by_tap = plan.zero or problem.choices.packs_by_tap
  local strips = node.coding and Strips.new(tiling.width, problem.columns) or Strips.of(problem, tiling.width)
  local width, bytes_each = strips.width, dtypes[problem.weights.dtype].bytes
  local weights = { tap_stride = by_tap and problem.channels * width or width, strips = strips }
  local depth = problem.zero and dots.padded(problem.depth) or problem.depth
  local strip_size = index.stride(weights, strips.are_panels and "panel_size" or "strip_size", depth * width)
  local channel_stride = index.stride(weights, "channel_stride", by_tap and width or taps * width)
  weights.part = index.at("packed", at.first_channel * channel_stride)
  weights.distance = strips.spanned > 1 and strip_size or nil
  -- By channel, a part has a run in each of its strips, and those are fetched in turn.
  weights.turns = by_tap and 1 or strips.spanned
  if node.coding then
    weights.unpacking = blocks.whole_panel(kernel, node, plan, plan.panels.at)
    weights.packed, weights.next = "unpacked", "unpacked"
  else
    local pointer = index.at(
      packing.operand(kernel, node, problem, strips, not by_tap),
      at.batch * strips.count * strip_size
    )
    local function start_of(panel)
      return pointer + strips:start(index.of(0), panel, strip_size, plan.zero and dots.QUAD or 1)
    end
    -- By tap, a part is spread over its panel, so as much of the next panel is fetched instead.
    local done = plan.panels.at * problem.channels
      + at.first_channel
      + (by_tap and problem.channels or at.count)
    done = done % (tiling.panels * problem.channels)
    weights.packed = start_of(plan.panels.at)
    weights.next = by_tap and pointer + done * (taps * tiling.width)
      or strips.are_panels and pointer + done * channel_stride
      or start_of(done // problem.channels) + done % problem.channels * channel_stride
  end
  plan.weights = weights

  local bytes = taps * plan.paired * kernel.target.lanes * bytes_each
  bytes = problem.choices.preset.fetches_weights == false and 0 or bytes
  plan.early_step = (plan.is_late and 0 or bytes * TRANSFORM_IN_TILES)
    // (TRANSFORM_IN_TILES + tiling.rows)
    // CACHE_LINE * CACHE_LINE
  local positions = math.max(plan.positions // weights.turns, 1) * weights.turns
  local steps = positions * integers.ceil_div(tiling.rows, tiling.tile.rows)
  plan.ahead_step = integers.ceil_div((bytes - plan.early_step) * tiling.tile.vectors, steps)
  local vectors = integers.ceil_div(tiling.tile.vectors, weights.turns)
  plan.ahead =
    index.at("next", at.count // plan.paired * vectors * index.stride({}, "early_step", plan.early_step))
  weights.arguments = { "next", "early_step", weights.distance }
  plan.fetching = { plan.ahead, "ahead_step", weights.turns > 1 and strip_size * bytes_each or nil }
end

---@param kernel Kernel
---@param plan WinogradPlan
---@param parts Size
local function plan_scratch(kernel, plan, parts)
  local tiling = plan.tiling
  local tiles = { integers.round_up(tiling.rows, tiling.tile.rows), "tiles" }
  local channels = { tiling.channels // plan.paired, plan.zero and "pairs of channels" or "channels" }
  local filters = { tiling.width, "filters" }
  local function planes(name, count, rows, columns, contents, positions)
    positions = positions or plan.positions
    local size = rows[1] * columns[1] + SKEW
    local layout = c.layout({ { count, "parts of the channels" }, { positions, "positions" }, rows, columns })
    local dtype = not plan.zero and "float32" or name == "sums" and "int32" or "pairs of int16"
    contents = ("%s %s, %s; positions are %s elements apart"):format(dtype, layout, contents, c.amount(size))
    plan.scratch[name] = kernel:scratch(4 * count * positions * S.high(size), name, contents)
    return size
  end
  plan.input_plane = planes("inputs", parts, tiles, channels, "a block's transformed input")
  if plan.is_late then
    local taps = { plan.x.taps * tiling.width, "kernel columns and filters" }
    local points = (plan.y.size - 1) // 2 * 2
    plan.weights_plane = planes("weights", 1, channels, taps, "a part of a panel, half transformed", points)
  else
    plan.weights_plane = planes("weights", 1, channels, filters, "a transformed part of a panel")
  end
  plan.sum_plane = planes("sums", 1, tiles, filters, "their products")
  if plan.zero then
    local contents = ("uint8 [%d channels], a pixel of zero points"):format(plan.channels)
    plan.scratch.padding = kernel:scratch(plan.channels, "padding", contents)
  else
    local contents = ("bool [%s tiles], whether to trust the transforms"):format(c.amount(tiles[1]))
    plan.scratch.is_balanced = kernel:scratch(S.high(tiles[1]), "is_balanced", contents)
  end
  -- With few tiles, the weights must be fetched all along; with many, their inputs must. Where a run decides,
  -- it is the weights if they overflow the cache.
  local is_heavy = (plan.zero and 1 or 4) * plan.problem.depth * plan.problem.columns > kernel.target.l2_bytes
  plan.streams_weights = (is_heavy and S.low or S.high)(tiles[1]) <= FEW_TILES
end

---@param kernel Kernel
---@param plan WinogradPlan
local function plan_loops(kernel, plan)
  local problem, tiling = plan.problem, plan.tiling
  local parts, may_slice =
    integers.ceil_div(problem.channels, tiling.channels),
    problem.batches * S.low(tiling.blocks) < ENOUGH_BLOCKS
  plan_scratch(kernel, plan, parts)
  plan.tasks = plan_tasks(kernel, problem.batches, tiling.blocks, tiling.panels, may_slice)
  local at = plan.tasks.at
  at.first_tile = index.let(plan, "first_tile", at.block * tiling.rows)
  at.tiles = index.let(plan, "tiles", index.least(tiling.rows, list.product(plan.grid) - at.first_tile))
  plan.at, plan.panels, plan.parts =
    at, loops.over("panel", at.first_panel, at.end_panel), loops.over("part", 0, parts)
  at.first_channel = index.let(plan, "first_channel", plan.parts.at * tiling.channels)
  at.count = index.let(plan, "count", index.least(tiling.channels, problem.channels - at.first_channel))
  plan.depth = plan.zero and "pairs" or "count"
  at.part_planes = plan.parts.at * plan.positions * index.variable("input_plane")
  plan.part_inputs, plan.each_tile = index.at("inputs", at.part_planes), loops.over("t", 0, at.tiles)
  plan.tile, plan.tile_sums =
    at.first_tile + plan.each_tile.at, index.at("sums", plan.each_tile.at * tiling.width)
end

---@param node Node a conv with `winograd`
---@param choices Choices
---@param target Target
---@return Kernel
return function(node, choices, target)
  local kernel, problem = Kernel.new(target, node), contraction.of(node, choices)
  local down, across, images = contraction.as_images(problem)
  local is_whole = node.zero ~= nil
  local y, x = tiled(down, node.winograd[1], is_whole), tiled(across, node.winograd[2], is_whole)
  local tiling = kernel:take_tiling(winograd_tiling.candidates(node, problem, target), choices.tiling)
  local batch = { variable = index.counter("batch", problem.batches), axes = { 1 } }
  local plan = {
    problem = problem,
    tiling = tiling,
    y = y,
    x = x,
    grid = { images, y.tiles, x.tiles },
    positions = y.size * x.size,
    channels = problem.channels,
    input = index.at(kernel:pointer(problem.input, "input"), Formula.offset(problem.input, { batch })),
    input_type = dtypes[problem.input.dtype].c,
    weights_type = dtypes[problem.weights.dtype].c,
    element = is_whole and "int32_t" or "float",
    vector = is_whole and "vi" or "vf",
    zero = is_whole and dots.zero_point(kernel, problem),
    paired = is_whole and 2 or 1,
    scratch = {},
  }
  plan.place, plan.is_late = locate(plan), transforms_late(node, plan, target)
  plan_loops(kernel, plan)
  plan_weights(kernel, node, plan)
  plan.staging, plan.finish =
    plan_staging(plan, node.faint_channels, kernel.target), plan_finish(kernel, node, plan)
  local kind = is_whole and PAIRS or micro_kernel.kind(problem, target)
  local use = {
    weights = kind.weights,
    fetching = "streaming",
    save = true,
    resume = plan.is_late or plan.parts.head ~= false,
  }
  use.is_bare = plan.is_late
  plan.micros = list.map({ tiling.tile, tiling.last_tile }, function(tile)
    return micro_kernel.define(kernel, kind, tile, use)
  end)
  plan.resumes = index.less(0, plan.parts.at) or code.format("false")
  define_steps(kernel, plan)
  kernel:name_sizes(tiling.rows // tiling.tile.rows, "block_turns")
  kernel:name_sizes(y.tiles, "tiles_down", x.tiles, "tiles_across")
  kernel:name_sizes(plan.early_step // CACHE_LINE, "early_lines", plan.ahead_step, "ahead_bytes")
  kernel:name_sizes(tiling.blocks, "blocks", tiling.blocks - 1, "last_block")
  kernel:expand("products/winograd/driver", plan)

  kernel.macs = S.high(node.output:count() * problem.depth)
  kernel.spared = kernel.macs - kernel.macs * y.size * x.size // (y.outputs * y.taps * x.outputs * x.taps)
  kernel.cycles = tiling.cycles + contraction.epilogue_cycles(node, target)
  local function first_line(tile)
    local row = tile // x.tiles
    return row // y.tiles * y.axis.extent + row % y.tiles * y.outputs
  end
  kernel.blocks = {
    count = S.high(tiling.blocks),
    tasks = S.high(plan.tasks.slices),
    lines = function(block)
      return first_line(block * tiling.rows), first_line((block + 1) * tiling.rows - 1) + y.outputs - 1
    end,
  }
  local method = "Winograd F(%dx%d, %dx%d)%s, %d tiles and %d channels at a time, %dx%d in registers"
  kernel.method = method:format(
    y.outputs,
    x.outputs,
    y.taps,
    x.taps,
    y.step * x.step > 1 and " by phases" or "",
    S.high(tiling.rows),
    tiling.channels,
    tiling.tile.rows,
    tiling.width
  )
  return kernel
end
