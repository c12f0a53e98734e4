-- Plans the kernel of convolutions and matrix products. A tile of accumulators takes one input of each of its
-- rows at a time, and a row of a packed panel of weights. A task is some panels of one block of rows.
local Formula = require("kernels.text.formula")
local Kernel = require("kernels.kernel")
local S = require("ir.size")
local Strides = require("kernels.text.strides")
local Strips = require("kernels.products.strips")
local c = require("kernels.text.c")
local code = require("kernels.text.code")
local contraction = require("ir.contraction")
local dots = require("kernels.products.dots")
local dtypes = require("ir.dtypes")
local gemm_tiling = require("kernels.products.gemm_tiling")
local graph = require("ir.graph")
local index = require("kernels.text.index")
local integers = require("base.integers")
local list = require("base.list")
local loops = require("kernels.text.loops")
local micro_kernel = require("kernels.products.micro_kernel")
local one_row = require("kernels.products.gemm_one_row")
local plan_blocks = require("kernels.products.blocks")
local plan_finish = require("kernels.products.gemm_finish")
local plan_lines = require("kernels.products.gemm_lines")
local plan_rows = require("kernels.products.gemm_rows")
local plan_tasks = require("kernels.products.tasks")
local plan_weights = require("kernels.products.gemm_weights")
local staging = require("kernels.products.staging")
local touched_rows = require("kernels.products.touched_rows")
local view = require("ir.view")
local walks = require("kernels.products.walks")

-- With this many blocks, threads balance well without sharing any.
local ENOUGH_BLOCKS = 32
local FEWEST_SKIPPING_WEIGHTS = 1 << 17
local FEW_TILES = 20

---What gemm/driver.c.in is written from. The fields that are not listed are the values of its constants.
---@class GemmPlan: { [string]: any }
---@field problem Contraction
---@field tiling Tiling
---@field strips Strips
---@field kind MicroKernelKind
---@field dot Dot? of an integer product
---@field zero Piece? its zero point
---@field at table<string, Index> the driver's variables
---@field scratch table<string, Code> pointers to its regions
---@field tiles Loop over a block's rows
---@field tile_count Size in a whole block
---@field heights integer[] the rows that a tile may have, from the fewest
---@field cut DepthCut
---@field words { rows: string, columns: string } what the comments call them

---Finds the input, and how its windows lie: their starts, and the runs of consecutive inputs in each.
---@param kernel Kernel
---@param node Node
---@param plan GemmPlan
local function plan_input(kernel, node, plan)
  local problem, blocks, source = plan.problem, plan.tiling.blocks, plan.problem.input
  for _, axis in ipairs(problem.is_staged and {} or problem.axes) do
    source = view.new(source.tensor, source.shape, source.strides, source.offset - axis.pad * axis.stride)
  end
  local batch = { variable = index.counter("batch", problem.batches), axes = list.range(1, #source.shape) }
  plan.input = index.at(kernel:pointer(source, "input"), Formula.offset(source, { batch }))
  plan.staging = problem.is_staged and staging.plan(kernel, node, problem, blocks, plan.kind.input, plan.zero)
  local shape = plan.staging and list.join(plan.staging.shape, { problem.channels })
  if shape then
    local contents = ("%s %s, a block's input"):format(plan.kind.input, plan.staging.layout)
    local bytes = dtypes[plan.kind.input].bytes * blocks.pixels * S.high(problem.channels)
    plan.scratch.staged = kernel:scratch(bytes, "staged", contents)
  end

  local strides, starts, taps = Strides.new(), {}, {}
  for place, axis in ipairs(problem.axes) do
    local stride = shape and list.product(shape, place + 1) or axis.stride
    local named = shape and strides:named("staged", axis.name, stride) or strides:along(axis)
    local extent = shape and blocks.box[place] or axis.extent
    starts[place] = { name = axis.name, extent = extent, step = axis.step, stride = stride, named = named }
    taps[place] = {
      name = "tap_" .. axis.name,
      extent = axis.kernel,
      step = axis.dilation,
      stride = stride,
      named = named,
    }
  end
  local run = problem.channels
  while #taps > 0 and (taps[#taps].extent == 1 or taps[#taps].step * taps[#taps].stride == run) do
    run = run * table.remove(taps).extent
  end
  plan.windows = { starts = starts, taps = taps, run = run, runs = list.product(list.field(taps, "extent")) }
  plan.reading = { strides = strides.statements, coordinates = {}, taps = {} }
  if plan.dot and (plan.dot.encoder or not S.quotient(run, plan.dot.step)) then
    plan.gathered = plan.windows
    plan.windows =
      { starts = starts, taps = {}, run = integers.round_up(problem.depth, plan.dot.step), runs = 1 }
  end
end

---Decides whether the micro-kernel reads the weights in place, and how the depth is cut.
---@param node Node
---@param plan GemmPlan
---@param target Target
local function choose_weights(node, plan, target)
  local problem, tiling = plan.problem, plan.tiling
  local fewest_tiles, is_reused = S.low(plan.tile_count), S.high(plan.tile_count) > 1
  local dtype, is_packed = dtypes[problem.weights.dtype], problem.is_packed
  local is_small = is_packed and problem.depth * tiling.panels * tiling.width * dtype.bytes <= target.l1_bytes
  -- Narrow weights are widened once for all the tiles, unless they are few and the conversion is cheap.
  local is_cheap = dtype.bytes == 2 and (fewest_tiles < gemm_tiling.FEWEST_WIDENING_TILES or is_small)
  local is_copied = not is_packed or dtype.name ~= plan.kind.weights and is_reused and not is_cheap
  local fetches = problem.choices.preset.fetches_weights
  if plan.strips.width > tiling.width then
    fetches = false -- the panel before it has read the same lines
  end
  if node.coding then
    is_copied, fetches = plan_blocks.are_copied(node, plan), false
  end
  plan.cut = gemm_tiling.depth_blocks(plan.windows.runs, plan.windows.run, tiling, is_copied)
  local has_offsets = plan.dot
    and plan.dot.origin
    and not (plan.dot.origin == 0 and problem.choices.is_centred)
  -- Small weights stay in the cache anyway, and then finishing whole rows writes the output in order.
  plan.rows_outside = is_small and plan.cut.count == 1 and not is_copied and not has_offsets
  plan.weights = {
    dtype = dtype.name,
    packed_type = dtype.c,
    is_packed = is_packed,
    is_copied = is_copied,
    offsets = has_offsets or false,
    -- When few tiles share the fetching, a burst of it before each one would stall the core.
    fetching = is_packed
        and (fetches or fetches == nil and is_reused and not is_small)
        and (fewest_tiles < FEW_TILES and "streaming" or "prefetching")
      or nil,
  }
end

---The loops over the parts of the depth, and over the runs in a part.
---@param plan GemmPlan
local function plan_depth(plan)
  local cut, windows, at = plan.cut, plan.windows, plan.at
  local depth = { parts = loops.over("part", 0, cut.count) }
  local first_run = index.let(depth, "first_run", depth.parts.at // cut.pieces * cut.runs)
  local run_count = index.let(depth, "run_count", index.least(cut.runs, windows.runs - first_run))
  local piece_start = index.let(depth, "piece_start", depth.parts.at % cut.pieces * cut.length)
  depth.run_length = index.let(depth, "length", index.least(cut.length, windows.run - piece_start))
  at.first_k = index.let(depth, "first_k", first_run * windows.run + piece_start)
  at.part_depth = index.let(depth, "part_depth", run_count * depth.run_length)
  depth.runs = loops.over("run", 0, run_count)
  depth.goes_on, depth.otherwise = index.less(depth.parts.at, cut.count - 1), cut.count ~= 1 and "else"
  plan.depth = depth
  plan.reading.run_start = walks.offset(first_run + depth.runs.at, windows.taps, plan.reading.taps)
    + piece_start
end

---On a tiny map, a layer's time is that of reading its weights, and most of its taps meet only padding. So
---where a run chooses the map, each run of the depth leaves out what lies outside the taps that meet inputs.
---@param kernel Kernel
---@param node Node
---@param plan GemmPlan
local function skip_idle_taps(kernel, node, plan)
  local problem, depth = plan.problem, plan.depth
  local first, last = 0, 0 ---@type Size, Size
  local taps = node.geometry and node.geometry.kernel or {}
  for axis, count in ipairs(taps) do
    local from, to =
      graph.busy_taps(node.geometry, axis, node.input.shape[axis + 1], node.output.shape[axis + 1])
    kernel:name_sizes(from, "first_tap_axis" .. axis, to, "end_tap_axis" .. axis)
    first, last = first * count + from, last * count + to
  end
  depth.skips = #taps > 1
    and not plan.dot
    and list.product(taps) > 1
    and not S.are_fixed({ first, last })
    and problem.depth * problem.columns >= FEWEST_SKIPPING_WEIGHTS
  depth.idle = index.of(0)
  if depth.skips then
    local start = index.let(depth, "run_k", plan.at.first_k + depth.runs.at * plan.cut.length)
    first, last = first * problem.channels, (last + 1) * problem.channels
    depth.idle = index.let(depth, "skipped", index.least(index.most(first - start, 0), depth.run_length))
    depth.run_length = index.let(depth, "busy", index.least(last - start, depth.run_length) - depth.idle)
    plan.reading.run_start = plan.reading.run_start + depth.idle
  end
end

---The loops over the panels, in groups whose unfinished sums fit the second-level cache.
---@param kernel Kernel
---@param plan GemmPlan
local function plan_panels(kernel, plan)
  local tiling, at, at_once = plan.tiling, plan.at, S.high(plan.tiling.panels)
  local rows = S.high(plan.tile_count) * tiling.tile.rows
  if plan.cut.count ~= 1 then
    local bytes = dtypes[plan.kind.accumulator].bytes * rows * tiling.width
    at_once = math.max(1, math.min(at_once, kernel.target.l2_bytes // 4 // bytes))
    local layout =
      c.layout({ { at_once, "panels" }, { rows, plan.words.rows }, { tiling.width, plan.words.columns } })
    local contents = ("%s %s, sums between the parts of the depth, from the first panel at hand"):format(
      plan.kind.accumulator,
      layout
    )
    plan.scratch.partials = kernel:scratch(at_once * bytes, "partials", contents)
  end
  plan.groups = loops.over("group", at.first_panel, at.end_panel, at_once)
  at.group = plan.groups.at
  local group_end = index.let(plan, "group_end", index.least(at.group + at_once, at.end_panel))
  at.group_end = at_once == 1 and at.group + 1 or plan.groups.head and group_end or at.end_panel
  local panels = loops.over("panel", at.group, at.group_end)
  at.panel = panels.at
  plan.outer_panels, plan.inner_panels =
    not plan.rows_outside and panels.head, plan.rows_outside and panels.head
  local panel_stride = index.stride(plan, "partials_panel_stride", rows * tiling.width)
  plan.saved = index.at("partials", (at.panel - at.group) * panel_stride + at.slot * tiling.width)
  local fetches = plan.problem.choices.preset.fetches_inputs == true and not plan.staging
  plan.reading.fetches = fetches
    and not plan.lines
    and (not plan.outer_panels or code.format("panel == %s", at.group))
  if plan.lines then
    plan.lines.reading.fetches = fetches
  end
end

---@param kernel Kernel
---@param plan GemmPlan
---@return table|false the fetching of a tile's outputs and residuals, where those are large
local function plan_touched(kernel, plan)
  local problem, at, places = plan.problem, plan.at, {}
  local is_by_panel = plan.outer_panels
    and problem.batches == 1
    and not (plan.dot or problem.choices.line_width)
  local rows = loops.unrolled("r", plan.tiling.tile.rows)
  for _, each in ipairs(is_by_panel and touched_rows.of(kernel, { problem.rows, problem.columns }) or {}) do
    local is_large = S.low(each.rows:count()) * each.bytes > kernel.target.l2_bytes
    local first = (at.first_row + at.top + rows.at) * each.rows.strides[1] + at.panel * plan.tiling.width
    for _, byte in ipairs(is_large and touched_rows.lines(plan.tiling.width * each.bytes) or {}) do
      places[#places + 1] = { pointer = each.pointer, byte = first * each.bytes + byte }
    end
  end
  local is_last = index.at_least(plan.depth.parts.at, plan.cut.count - 1)
  return places[1] ~= nil and { rows = rows, places = places, is_last = is_last }
end

---@param kernel Kernel
---@param plan GemmPlan
local function name_sizes(kernel, plan)
  local blocks, names = plan.tiling.blocks, kernel.size_names
  for place, size in ipairs(blocks.box or {}) do
    local axis = plan.problem.axes[place]
    names[size] = size ~= axis.extent and "block_" .. axis.name or nil
    names[gemm_tiling.box_counts(plan.problem, blocks.box)[place]] = "blocks_along_" .. axis.name
  end
  kernel:name_sizes(
    blocks.span,
    "span",
    blocks.count,
    "blocks",
    blocks.per_span,
    "span_blocks",
    plan.tile_count,
    "block_tiles"
  )
  names[blocks.rows], names[plan.tiling.panels], names[plan.cut.pieces] = "block_rows", "panels", "pieces"
end

---@param node Node
---@param choices Choices
---@param target Target
---@return Kernel
return function(node, choices, target)
  local kernel, problem = Kernel.new(target, node), contraction.of(node, choices)
  local tiling = kernel:take_tiling(gemm_tiling.candidates(problem, target), choices.tiling)
  local blocks, units = tiling.blocks, problem.batches * tiling.blocks.count
  local plan = { problem = problem, tiling = tiling, kind = micro_kernel.kind(problem, target), scratch = {} }
  plan.words = node.kind == "conv" and { rows = "pixels", columns = "filters" }
    or { rows = "rows", columns = "columns" }
  plan.tile_count = integers.ceil_div(blocks.rows, tiling.tile.rows)
  plan.dot, plan.strips = tiling.dot, Strips.of(problem, tiling.width)
  plan.zero = node.zero and dots.zero_point(kernel, problem)
  plan.quantises_input = node.coding and node.coding.quantises_input or false
  local plan_reading = plan.quantises_input and plan_blocks.input or plan_input
  plan_reading(kernel, node, plan)
  choose_weights(node, plan, target)
  local has_enough = S.low(units) >= (plan.rows_outside and 2 or ENOUGH_BLOCKS)
  plan.tasks = plan_tasks(kernel, problem.batches, blocks.count, tiling.panels, not has_enough)
  plan.at = plan.tasks.at
  plan_rows(kernel, plan)
  plan.lines = plan.gathered and plan_lines(kernel, plan) or false
  plan.line_size = plan.line_size or false
  plan_depth(plan)
  skip_idle_taps(kernel, node, plan)
  plan_panels(kernel, plan)
  local plan_panel = node.coding and plan_blocks.weights or plan_weights
  plan_panel(kernel, node, plan)
  local across = one_row.panels(plan, target)
  plan.finish = plan_finish(kernel, node, plan, not across)
  plan.has_tiles = not (across and problem.rows == 1)
  plan.finish.is_long, plan.lines = plan.has_tiles and plan.finish.is_long, plan.has_tiles and plan.lines
  plan.micro = micro_kernel.define(kernel, plan.kind, tiling.tile, {
    is_unused = not plan.has_tiles,
    weights = plan.weights.is_copied and plan.kind.weights or plan.weights.dtype,
    fetching = plan.weights.fetching,
    strips = not plan.weights.is_copied and plan.strips or nil,
    save = plan.cut.count ~= 1 or plan.finish.is_long,
    resume = plan.cut.count ~= 1,
    dot = plan.dot,
    offsets = plan.weights.offsets,
    is_bare = node.coding and not plan.weights.is_copied,
    short_rows = plan.short and plan.short.rows or nil,
  })
  plan.one_row = across and one_row.plan(kernel, node, plan, across)
  if node.coding and plan.has_tiles and not plan.weights.is_copied then
    plan_blocks.micro_kernels(kernel, node, plan)
  end
  plan.touched = plan_touched(kernel, plan)
  name_sizes(kernel, plan)
  kernel:expand("products/gemm/driver", plan)

  kernel.macs = S.high(node.output:count()) * S.high(problem.depth)
  kernel.cycles = tiling.cycles + contraction.epilogue_cycles(node, target)
  -- Reading the weights costs about as much as two rows do.
  kernel.work = problem.batches * (problem.rows + 2) * problem.columns * problem.depth
  kernel.blocks = {
    count = S.high(units),
    tasks = S.high(plan.tasks.slices),
    lines = function(block)
      local width = problem.axes[#problem.axes].extent
      local span_start = block // blocks.per_span * blocks.span
      local first = span_start + block % blocks.per_span * blocks.rows
      local last = first + blocks.rows - 1
      last = blocks.box and blocks.span == width and first or last
      return S.high(first // width), S.high(last // width)
    end,
  }
  kernel.method = ("%dx%d tiles%s, %s %s and %s of the depth at a time, input %s"):format(
    tiling.tile.rows,
    tiling.width,
    plan.dot and " of " .. (plan.has_tiles and plan.dot.name:gsub("_", " ") or "words") or "",
    c.amount(blocks.rows),
    plan.words.rows,
    c.amount(plan.quantises_input and problem.depth or plan.cut.runs * plan.cut.length),
    plan.quantises_input and "quantised into scratch"
      or problem.is_staged and "staged in scratch"
      or plan.lines and "lined up in scratch"
      or "read in place"
  )
  return kernel
end
