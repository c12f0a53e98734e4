-- The kernel of convolutions and matrix products. A tile of accumulators takes one input of each of its rows
-- at a time, and a row of a packed panel of weights. A task is some panels of one block of rows.
local E = require("ir.expr")
local Formula = require("kernels.text.formula")
local Kernel = require("kernels.kernel")
local c = require("kernels.text.c")
local contraction = require("ir.contraction")
local dtypes = require("ir.dtypes")
local gemm_tile = require("kernels.products.gemm_tile")
local integers = require("base.integers")
local list = require("base.list")
local packing = require("kernels.products.packing")
local tensor = require("ir.tensor")
local tiling = require("kernels.products.gemm_tiling")
local view = require("ir.view")

-- With this many blocks, threads balance well without sharing any.
local ENOUGH_BLOCKS = 32
local FEW_TILES, FEWEST_WIDENING_TILES, LONGEST_UNROLLED_EPILOGUE = 20, 16, 12

---The offset at a row-major count.
---@alias Offsets fun(variable: string): string

---@param shape integer[]
---@param strides integer[]
---@return Offsets
local function offsets(shape, strides)
  local walk = view.new(tensor.index, shape, strides, 0)
  return function(variable)
    return Formula.offset(walk, { { variable = variable, axes = list.range(1, #shape) } })
  end
end

---Where a row's window starts, and the runs of consecutive inputs that make up its depth.
---@param problem Contraction
---@param extents integer[]
---@param strides integer[]
---@return { row: Offsets, segment: Offsets, segments: integer, run: integer }
local function reading(problem, extents, strides)
  local steps, taps, tap_strides = {}, {}, {}
  for place, axis in ipairs(problem.axes) do
    steps[place], taps[place], tap_strides[place] =
      axis.step * strides[place], axis.kernel, axis.dilation * strides[place]
  end
  local run = problem.channels
  while #taps > 0 and (taps[#taps] == 1 or tap_strides[#taps] == run) do
    run = run * table.remove(taps)
  end
  return {
    row = offsets(extents, steps),
    segment = offsets(taps, tap_strides),
    segments = list.product(taps),
    run = run,
  }
end

---What the template needs to copy a block's part of the input into scratch.
---@param problem Contraction
---@param blocks RowBlocks
---@return table
local function staging(problem, blocks)
  local shape, split = tiling.staged_shape(problem, assert(blocks.box)), assert(blocks.split)
  local block_shape = list.map(list.slice(problem.axes, 1, split), function(axis, place)
    return place == split and blocks.per_span or axis.extent
  end)
  local last, offset, inside = #shape, { "0" }, {}
  local coordinates = list.map(problem.axes, function(axis, place)
    local origin = place <= split
      and c.times(c.coordinate("block", block_shape, place), blocks.box[place] * axis.step)
    local within = place < last and c.coordinate("line", list.slice(shape, 1, last - 1), place)
    local name = place == last and "left" or ({ "y", "z" })[last - place] or ("w" .. place)
    local text = c.sum({ origin or 0, within or 0, -axis.pad })
    if place < last then
      local overhangs = place == split and blocks.per_span * blocks.box[place] > axis.extent
      offset[#offset + 1] = c.times(name, axis.stride)
      inside[#inside + 1] = axis.pad > 0 and name .. " >= 0" or nil
      inside[#inside + 1] = (overhangs or contraction.is_padded(axis)) and name .. " < " .. axis.size or nil
    end
    return { name = name, value = text }
  end)
  return {
    shape = shape,
    lines = list.product(shape, 1, last - 1),
    coordinates = coordinates,
    inside = #inside > 0 and table.concat(inside, " && "),
    line_offset = c.sum(offset),
    next_line = (problem.axes[last - 1] or problem.axes[last]).stride * dtypes[problem.input.dtype].bytes,
    line_bytes = shape[last] * math.abs(problem.axes[last].stride) * dtypes[problem.input.dtype].bytes,
    axis = problem.axes[last],
    copy = "stage_" .. problem.input.dtype,
  }
end

---@param kernel Kernel
---@param problem Contraction
---@param plan Tiling
---@param values table<string, any>
local function add_input(kernel, problem, plan, values)
  local batch = { { variable = "batch", axes = list.range(1, #problem.batch_axes) } }
  local source, extents, strides = problem.input, {}, {}
  for place, axis in ipairs(problem.axes) do
    extents[place], strides[place] = axis.extent, axis.stride
    if not problem.is_staged then
      source = view.new(source.tensor, source.shape, source.strides, source.offset - axis.pad * axis.stride)
    end
  end
  values.input = c.sum({ kernel:pointer(source, "input"), Formula.offset(source, batch) })
  values.input_type = dtypes[source.dtype].c
  values.stage = problem.is_staged and staging(problem, plan.blocks)
  if values.stage then
    local staged_shape = list.join(values.stage.shape, { problem.channels })
    values.staged = kernel:scratch(4 * list.product(staged_shape), "staged")
    extents, strides = assert(plan.blocks.box), view.dense(tensor.index, staged_shape).strides
  end
  values.fetches_rows = problem.choices.preset.fetches_inputs and not values.stage or false
  values.fetches_lines = problem.choices.preset.fetches_inputs and values.stage or false
  values.read = reading(problem, extents, strides)
end

---@param kernel Kernel
---@param node Node a conv with a gate
---@return string statements that return `result` times the gate
local function gating(kernel, node)
  local rank = #node.gate.shape
  kernel.roles[node.gate.tensor] = "gate"
  local place = {
    counters = {
      { variable = "image", axes = { 1 } },
      { variable = "batch", axes = { rank - 1 } },
      { variable = "channel", axes = { rank } },
    },
    axis = rank,
    vector = true,
    lanes = node.gate.shape[rank] % kernel.target.lanes ~= 0 and "lanes" or nil,
  }
  local formula = Formula.new(kernel, place)
  local product, dtype = E.result("float32") * node.gate, node.gated_dtype or "float32"
  local value =
    formula:value(E.cast(node.reads_low_term and product - E.cast(product, dtype) or product, dtype))
  return formula:statements(("return %s;"):format(value))
end

---@param kernel Kernel
---@param problem Contraction
---@param plan Tiling
---@param values table<string, any>
local function add_weights(kernel, problem, plan, values)
  local weights, rank = problem.weights, #problem.batch_axes
  local bytes = problem.depth * plan.panels * plan.width * dtypes[weights.dtype].bytes
  local tiles = integers.ceil_div(plan.blocks.rows, plan.tile.rows)
  values.is_packed, values.tiles = weights.tensor.role == "constant", tiles
  values.is_small = values.is_packed and bytes <= kernel.target.l1_bytes
  -- Narrow weights are widened once for all the tiles, unless they are few and the conversion is cheap.
  local is_cheap = dtypes[weights.dtype].bytes == 2 and (tiles < FEWEST_WIDENING_TILES or values.is_small)
  values.widen = values.is_packed
    and weights.dtype ~= "float32"
    and tiles > 1
    and not is_cheap
    and "stage_" .. weights.dtype
  local is_copied = values.widen or not values.is_packed
  values.cut = tiling.depth_blocks(values.read.segments, values.read.run, plan, is_copied)
  values.panel = is_copied and kernel:scratch(4 * values.cut.runs * values.cut.length * plan.width, "weights")
  values.weights_dtype, values.packed_type = is_copied and "float32" or weights.dtype, dtypes[weights.dtype].c
  local fetches = problem.choices.preset.fetches_weights
  values.prefetch_step = values.is_packed
    and (fetches or fetches == nil and tiles > 1 and not values.is_small)
    and integers.ceil_div(dtypes[weights.dtype].bytes * plan.width, tiles)
  if values.is_packed then
    values.weights = kernel:pointer(packing.panels(weights, rank, plan.width), "weights")
    return
  end
  local counters = { { variable = "batch", axes = list.range(1, rank) } }
  counters[2], counters[3] =
    { variable = "k", axes = { rank + 1 } }, { variable = "column", axes = { rank + 2 } }
  local pointer = c.sum({ kernel:pointer(weights, "weights"), Formula.offset(weights, counters) })
  local lanes = problem.columns % kernel.target.lanes ~= 0 and problem.columns .. " - column" or nil
  values.load_weights =
    Formula.vector_load(pointer, weights.dtype, weights.strides[rank + 2], lanes, kernel.target)
end

---@param node Node
---@param choices Choices
---@param target Target
---@return Kernel
return function(node, choices, target)
  local kernel, problem = Kernel.new(target), contraction.of(node, choices)
  local plan = kernel:take_tiling(tiling.candidates(problem, target), choices.tiling)
  local tile, blocks, rank = plan.tile, plan.blocks, #node.output.shape
  local values = { problem = problem, plan = plan, blocks = blocks, lanes = target.lanes }
  add_input(kernel, problem, plan, values)
  add_weights(kernel, problem, plan, values)
  values.gate = node.gate and gating(kernel, node) or false
  values.finish = Formula.new(kernel, {
    counters = {
      { variable = "batch", axes = problem.batch_axes },
      { variable = "row", axes = problem.row_axes },
      { variable = "column", axes = { rank } },
    },
    axis = rank,
    vector = true,
    lanes = problem.columns % target.lanes ~= 0 and "lanes" or nil,
  })
    :store(node.output, node.epilogue)
    :statements()

  -- A long epilogue needs registers itself, so the tile goes through memory and a loop.
  values.long_epilogue = E.cost(node.epilogue) > LONGEST_UNROLLED_EPILOGUE or node.output.strides[rank] > 1

  local tiles = values.tiles
  -- Small weights stay in the cache anyway, and then finishing whole rows writes the output in order.
  values.rows_outside = values.is_small and values.cut.count == 1 and not values.widen
  -- When few tiles share the fetching, a burst of it before each one would stall the core.
  local fetching = values.prefetch_step and (tiles < FEW_TILES and "streaming" or "prefetching") or nil
  values.panels_at_once = plan.panels
  if values.cut.count > 1 then
    local panel_bytes = 4 * tiles * tile.rows * plan.width
    values.panels_at_once = math.max(1, math.min(plan.panels, target.l2_bytes // 4 // panel_bytes))
    values.partials = kernel:scratch(values.panels_at_once * panel_bytes, "partials")
  end
  local units = problem.batches * blocks.count
  values.slices = (units >= ENOUGH_BLOCKS or values.rows_outside and units > 1) and 1 or plan.panels

  local shared = gemm_tile(plan, values.weights_dtype, fetching, target)
  values.tile, values.multiply = shared.type, shared.multiply
  kernel:expand("products/gemm", values)
  kernel.definitions = { shared.definition }
  kernel.tasks, kernel.macs = units * values.slices, node.output:count() * problem.depth
  kernel.cycles = plan.cycles + contraction.epilogue_cycles(node, target)
  kernel.blocks = {
    count = units,
    tasks = values.slices,
    lines = function(block)
      local width = problem.axes[#problem.axes].extent
      local span_start = block // blocks.per_span * blocks.span
      local first = span_start + block % blocks.per_span * blocks.rows
      local last = first + blocks.rows - 1
      return first // width, (blocks.split == #problem.axes and first or last) // width
    end,
  }
  kernel.method = ("%dx%d tiles, %d rows and %d of the depth at a time, input %s"):format(
    tile.rows,
    plan.width,
    blocks.rows,
    values.cut.runs * values.cut.length,
    problem.is_staged and "staged in scratch" or "read in place"
  )
  return kernel
end
