-- The kernel of Winograd convolutions. A block of tiles is transformed into scratch. Then each panel of
-- weights is transformed in the cache, some channels at a time, so that the binary holds only the taps.
local E = require("ir.expr")
local Formula = require("kernels.text.formula")
local Kernel = require("kernels.kernel")
local c = require("kernels.text.c")
local contraction = require("ir.contraction")
local dtypes = require("ir.dtypes")
local gemm_tile = require("kernels.products.gemm_tile")
local graph = require("ir.graph")
local integers = require("base.integers")
local list = require("base.list")
local packing = require("kernels.products.packing")
local template = require("kernels.text.template")
local tensor = require("ir.tensor")
local tiling = require("kernels.products.winograd_tiling")
local transforms = require("kernels.products.winograd_transforms")

-- With this many blocks, threads balance well without sharing any.
local ENOUGH_BLOCKS, FEW_TILES = 16, 24
-- Planes are a cache line further apart than their size, so that they fall into different sets.
local SKEW = 16
local TILES_AHEAD, CACHE_LINE = 2, 64
-- Transforming the weights takes as long as multiplying this many tiles by them.
local TRANSFORM_IN_TILES = 8
-- How much larger than anything in an output's own window a value in its tile may be.
local MOST_CONTRAST = 64

---@type table<string, table<string, string[]>>
local known_transforms = {}

---@param axis RowAxis
---@param outputs integer
---@return table what the templates need of one axis
local function describe_axis(axis, outputs)
  local size, name = outputs + axis.kernel - 1, ("winograd_%d_%d"):format(outputs, axis.kernel)
  known_transforms[name] = known_transforms[name]
    or {
      input = transforms.input(size),
      weights = transforms.weights(size, axis.kernel),
      output = transforms.output(size, outputs),
    }
  return graph.changed(known_transforms[name], {
    name = name,
    axis = axis,
    outputs = outputs,
    taps = axis.kernel,
    size = size,
    tiles = integers.ceil_div(axis.extent, outputs),
  })
end

---@type table<string, string>
local known_steps = {}

---Names the shared steps by everything that their text depends on.
---@param problem Contraction
---@param plan WinogradTiling
---@param target Target
---@param values table<string, any>
---@return string their definitions
local function add_steps(problem, plan, target, values)
  local stem = ("winograd_%dx%d_%dx%d"):format(
    values.y.outputs,
    values.x.outputs,
    values.y.taps,
    values.x.taps
  )
  local lanes = problem.channels % target.lanes ~= 0 and "end - channel" or nil
  local input = problem.input.dtype .. (lanes and "_ragged" or "")
  values.steps = {
    input = ("%s_input_%s"):format(stem, input),
    pixels = ("%s_pixels_%s"):format(stem, problem.input.dtype),
    find = ("%s_find_%s"):format(stem, input),
    exceeds = "exceeds_" .. input,
    is_even = ("%s_is_even_%s"):format(stem, input),
    direct = ("%s_direct_%s_by_%s"):format(stem, input, problem.weights.dtype),
    weights = ("%s_weights_%s_%dx%d%s"):format(
      stem,
      problem.weights.dtype,
      plan.channels,
      plan.width,
      values.packs_by_tap and "_of_" .. problem.channels or ""
    ),
    multiply = ("%s_multiply_%dx%dx%d%s"):format(
      stem,
      plan.tile.rows,
      plan.channels,
      plan.width,
      values.streams_weights and "_few" or ""
    ),
    output = stem .. "_output",
  }
  function values.load_input(pointer)
    return Formula.vector_load(pointer, problem.input.dtype, 1, lanes, target)
  end
  function values.load_weights(pointer)
    return Formula.vector_load(pointer, problem.weights.dtype, 1, nil, target)
  end
  function values.widened_input(element)
    return Formula.widened(element, problem.input.dtype)
  end
  values.most_contrast, values.window_bits = MOST_CONTRAST, 0
  for row = 0, values.y.taps - 1 do
    values.window_bits = values.window_bits | ((1 << values.x.taps) - 1) << row * values.x.size
  end
  local key = table.concat({ target.name, values.steps.input, values.steps.weights, values.steps.multiply })
  known_steps[key] = known_steps[key]
    or template.expand("kernels/products/winograd_guard.c", values)
      .. "\n"
      .. template.expand("kernels/products/winograd_steps.c", values)
  return known_steps[key]
end

---The epilogue of one vector. Tiles jump between rows, so large maps are fetched ahead by hand.
---@param kernel Kernel
---@param node Node
---@param tile_width integer
---@return string statements
local function finishing(kernel, node, tile_width)
  local rank, target = #node.output.shape, kernel.target
  local counters = contraction.pixel_counters(node)
  local lanes = node.output.shape[rank] % target.lanes ~= 0 and "lanes" or nil
  local formula = Formula.new(kernel, { counters = counters, axis = rank, vector = true, lanes = lanes })
  formula:store(node.output, node.epilogue)
  for _, source in ipairs(list.join(E.views(node.epilogue), { node.output })) do
    local bytes = dtypes[source.dtype].bytes
    if
      source.tensor ~= tensor.index
      and source.tensor.role ~= "private"
      and source.strides[rank] == 1
      and source:unbroadcast():count() * bytes > target.l2_bytes // 2
    then
      local pointer = kernel:pointer(source, source == node.output and "output" or nil)
      formula.inner[#formula.inner + 1] = ("prefetch(%s, %d);"):format(
        c.sum({ pointer, Formula.offset(source, counters) }),
        TILES_AHEAD * tile_width * source.strides[rank - 2] * bytes
      )
    end
  end
  return formula:statements()
end

---With few tiles, transforming the weights takes as long as multiplying, so both must fetch the next ones.
---@param problem Contraction
---@param plan WinogradTiling
---@param taps integer
---@param positions integer
---@param target Target
---@return integer early_step bytes, for each vector of columns that is transformed
---@return integer ahead_step bytes, for each step of a register tile
local function fetching_steps(problem, plan, taps, positions, target)
  if problem.choices.preset.fetches_weights == false then
    return 0, 0
  end
  local bytes = taps * target.lanes * dtypes[problem.weights.dtype].bytes
  local early = bytes * TRANSFORM_IN_TILES // (TRANSFORM_IN_TILES + plan.rows) // CACHE_LINE * CACHE_LINE
  local steps = positions * integers.ceil_div(plan.rows, plan.tile.rows)
  return early, integers.ceil_div((bytes - early) * plan.tile.vectors, steps)
end

---@param node Node a conv with `winograd`
---@param choices Choices
---@param target Target
---@return Kernel
return function(node, choices, target)
  local kernel, problem = Kernel.new(target), contraction.of(node, choices)
  local down, across, images = contraction.as_images(problem)
  local y, x = describe_axis(down, node.winograd[1]), describe_axis(across, node.winograd[2])
  local image_axes, positions = list.range(1, #problem.axes - 2), y.size * x.size
  local plan = kernel:take_tiling(tiling.candidates(node, problem, target), choices.tiling)

  local rows, taps = integers.round_up(plan.rows, plan.tile.rows), y.taps * x.taps
  local by_channel = problem.weights:split_axis(2, { taps, problem.channels }):move_axis(2, 3)
  local values = {
    problem = problem,
    plan = plan,
    y = y,
    x = x,
    images = images,
    image_offset = Formula.offset(
      contraction.image_walk(problem),
      { { variable = "image", axes = image_axes } }
    ),
    input = c.sum({
      kernel:pointer(problem.input, "input"),
      Formula.offset(problem.input, { { variable = "batch", axes = { 1 } } }),
    }),
    input_type = dtypes[problem.input.dtype].c,
    next_tile = problem.choices.preset.fetches_inputs ~= false
        and x.outputs * x.axis.stride * dtypes[problem.input.dtype].bytes
      or 0,
    weights = kernel:pointer(
      packing.panels(problem.choices.packs_by_tap and problem.weights or by_channel, 1, plan.width),
      "weights"
    ),
    packs_by_tap = problem.choices.packs_by_tap or false,
    weights_type = dtypes[problem.weights.dtype].c,
    parts = integers.ceil_div(problem.channels, plan.channels),
    input_plane = rows * plan.channels + SKEW,
    weights_plane = plan.channels * plan.width + SKEW,
    sum_plane = rows * plan.width + SKEW,
    lanes = target.lanes,
    -- With few tiles, the weights must be fetched all along; with many, their inputs must.
    streams_weights = rows <= FEW_TILES,
    slices = problem.batches * plan.blocks >= ENOUGH_BLOCKS and 1 or plan.panels,
  }
  values.early_step, values.ahead_step = fetching_steps(problem, plan, taps, positions, target)
  values.inputs = kernel:scratch(4 * values.parts * positions * values.input_plane, "inputs")
  values.transformed = kernel:scratch(4 * positions * values.weights_plane, "weights")
  values.sums = kernel:scratch(4 * positions * values.sum_plane, "sums")
  values.verdicts = kernel:scratch(rows, "is_even")
  values.finish = finishing(kernel, node, x.outputs)
  local shared = gemm_tile(plan, "float32", "streaming", target)
  values.tile, values.multiply = shared.type, shared.multiply
  kernel.definitions = { shared.definition, add_steps(problem, plan, target, values) }
  kernel:expand("products/winograd", values)
  kernel.tasks, kernel.macs =
    problem.batches * plan.blocks * values.slices, node.output:count() * problem.depth
  kernel.cycles = plan.cycles + contraction.epilogue_cycles(node, target)
  local function first_line(tile)
    local row = tile // x.tiles
    return row // y.tiles * y.axis.extent + row % y.tiles * y.outputs
  end
  kernel.blocks = {
    count = plan.blocks,
    tasks = values.slices,
    lines = function(block)
      return first_line(block * plan.rows), first_line((block + 1) * plan.rows - 1) + y.outputs - 1
    end,
  }
  kernel.method = ("Winograd F(%dx%d, %dx%d), %d tiles and %d channels at a time, %dx%d in registers"):format(
    y.outputs,
    x.outputs,
    y.taps,
    x.taps,
    plan.rows,
    plan.channels,
    plan.tile.rows,
    plan.width
  )
  return kernel
end
