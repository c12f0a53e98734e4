-- Chooses a product's register tile and its cache blocks. No choice here changes a bit of the result, because
-- every output is one chain of fused multiply-adds in the order of its depth, or an exact integer.
local S = require("ir.size")
local Strips = require("kernels.products.strips")
local block_steps = require("kernels.products.block_steps")
local contraction = require("ir.contraction")
local dots = require("kernels.products.dots")
local integers = require("base.integers")
local list = require("base.list")
local micro_kernel = require("kernels.products.micro_kernel")
local streams = require("kernels.products.streams")

local ceil_div, round_up = integers.ceil_div, integers.round_up

---@class RowBlocks
---@field span Size the rows form runs of this many, and no block crosses from one run into the next
---@field rows Size in a whole block
---@field per_span Size
---@field count Size
---@field box Size[]? when staged, a block's outputs along each axis; whole inside the one that blocks cut
---@field pixels integer? when staged, the most that a block's input has

---@class Tiling
---@field tile RegisterTile
---@field dot Dot? of an integer product
---@field width integer the columns of a panel of weights
---@field panels Size
---@field blocks RowBlocks
---@field panel_bytes integer the most of a panel that the rows go by at a time
---@field is_whole boolean? the input is quantised in blocks, and the micro-kernel takes the whole depth
---@field cycles number
---@field name string

local tiling = {}

-- Cycles: of a chain of fused multiply-adds for each link, and of the work around one tile.
local FMA_LATENCY, TILE_OVERHEAD = 4, 24
local FEWEST_BLOCK_ROWS, MOST_BLOCK_ROWS, FEWEST_STAGED_ROWS, FEWEST_CHAINED_ROWS = 48, 240, 8, 96
-- Bounds and bands tend to be powers of two, which a few more rows spare a block.
local MOST_RUN_TIME_ROWS = 256
-- Long rows stay in the second-level cache in blocks of this many, if the weights are few enough to reread.
local MOST_LONG_ROWS, LONG_ROW, MOST_CACHED_WEIGHTS = 96, 256, 1 << 20
-- The inputs of an integer product's block, whose lines stay in the second-level cache.
local MOST_LINED_INPUTS = 3 << 16
local CANDIDATE_TILES = 4

-- With this many accumulators, two multiply-adds can start in every cycle.
tiling.BUSY_SUMS = 2 * FMA_LATENCY
-- Fewer tiles than this widen 16-bit weights in registers, each for itself.
tiling.FEWEST_WIDENING_TILES = 16

---@param problem Contraction
---@param box Size[]
---@return Size[] the staged input's size along each axis
function tiling.staged_shape(problem, box)
  return list.map(problem.axes, function(axis, place)
    return contraction.span(axis, box[place])
  end)
end

---@param problem Contraction
---@param box Size[]
---@return Size[] the blocks along each axis
function tiling.box_counts(problem, box)
  return list.map(problem.axes, function(axis, place)
    return axis.extent == box[place] and 1 or ceil_div(axis.extent, box[place])
  end)
end

---@param problem Contraction
---@param target Target
---@return Size
local function most_block_rows(problem, target)
  local x, y = problem.axes[#problem.axes], problem.axes[#problem.axes - 1] or { extent = 1 }
  local has_long_rows = problem.is_packed
    and not problem.is_staged
    and problem.depth > LONG_ROW
    and problem.depth * problem.columns <= MOST_CACHED_WEIGHTS
  local most = not S.is_symbolic(problem.rows) and MOST_BLOCK_ROWS
    or has_long_rows and MOST_LONG_ROWS
    or MOST_RUN_TIME_ROWS
  if problem.zero then
    local inputs = math.min(MOST_LINED_INPUTS, target.l2_bytes * 3 // 8)
    most =
      math.min(math.max(inputs // math.max(S.high(problem.depth), 1), FEWEST_STAGED_ROWS), MOST_RUN_TIME_ROWS)
  end
  return S.clamp(contraction.most_block_rows(problem, y.extent, x.extent), 1, most)
end

---Threads do better to share the smaller operand, so a tall product is cut between its rows.
---@param problem Contraction
---@return Test
local function is_tall(problem)
  -- Threads that share rows of bytes each make their lines.
  local columns = problem.zero and problem.columns // 4 or problem.columns
  return problem.is_packed and S.less(S.most(columns, 2 * FEWEST_BLOCK_ROWS - 1), problem.rows)
end

---@param problem Contraction
---@param target Target
---@param tile_rows integer
---@return RowBlocks
local function blocks_in_place(problem, target, tile_rows)
  local span, most = S.most(problem.rows, 1), most_block_rows(problem, target)
  local line = not problem.zero and problem.choices.line_width
  -- In a chain of layers, a block that ends inside a line would make the windows a line higher.
  if line and line <= S.low(most) then
    local lines = math.min(ceil_div(FEWEST_CHAINED_ROWS, line), S.low(most) // line)
    local rows = S.least(span, lines * line)
    return { span = span, rows = rows, per_span = ceil_div(span, rows), count = ceil_div(span, rows) }
  end
  local count =
    S.choose(is_tall(problem), 2 * S.called("block_pairs", ceil_div(span, 2 * most)), ceil_div(span, most))
  local tiles = S.called("block_tiles", ceil_div(span, S.called("even_blocks", count) * tile_rows))
  local rows = S.called("even_rows", S.least(span, tiles * tile_rows))
  rows = count == 1 and span or S.clamp(rows, 1, round_up(S.high(most), tile_rows))
  count = count == 1 and 1 or ceil_div(span, rows)
  return { span = span, rows = rows, per_span = count, count = count }
end

---@param problem Contraction
---@param box Size[]
---@param span Size
---@param rows Size
---@param pixels integer
---@return RowBlocks
local function boxed_blocks(problem, box, span, rows, pixels)
  local count, per_span = list.product(tiling.box_counts(problem, box)), ceil_div(span, rows)
  return { span = span, rows = rows, per_span = per_span, count = count, box = box, pixels = pixels }
end

---Boxes that are whole along the inner axes, so that a block's rows are consecutive.
---@param problem Contraction of fixed sizes
---@param target Target
---@return RowBlocks[]
local function staged_blocks(problem, target)
  local extents, boxes = list.field(problem.axes, "extent"), {}
  for split, extent in ipairs(extents) do
    local inner = list.product(extents, split + 1)
    for length = 1, math.min(extent, S.high(most_block_rows(problem, target)) // inner) do
      local box = list.join(list.repeated(1, split - 1), { length }, list.slice(extents, split + 1))
      local shape, bytes = tiling.staged_shape(problem, box), 4.0 * problem.channels
      for _, size in ipairs(shape) do
        bytes = bytes * size
      end
      if bytes <= target.l2_bytes or split == #extents and length <= FEWEST_STAGED_ROWS then
        local blocks = boxed_blocks(problem, box, extent * inner, length * inner, list.product(shape))
        boxes[#boxes + 1] = (blocks.count > 1 or not is_tall(problem)) and blocks or nil
      end
    end
  end
  return boxes
end

---Where a run decides the extents, it grows a box from the innermost axis outwards, as far as there is room.
---@param problem Contraction
---@param target Target
---@param tile_rows integer
---@return RowBlocks
local function grown_blocks(problem, target, tile_rows)
  local last, most = #problem.axes, most_block_rows(problem, target)
  local whole = list.repeated(1, last) ---@type Size[] the box if nothing were cut so far
  local least_room = list.product(tiling.staged_shape(problem, list.with(whole, last, FEWEST_STAGED_ROWS)))
  local room = math.max(target.l2_bytes // (4 * S.high(problem.channels)), least_room)
  local box, span, is_cut = {}, 1, false ---@type Size[], Size, Test
  for place = last, 1, -1 do
    local axis, extent = problem.axes[place], S.most(problem.axes[place].extent, 1)
    local across = list.product(list.with(tiling.staged_shape(problem, whole), place, 1))
    local fitting = (room // across - contraction.span(axis, 1)) // axis.step + 1
    local limit = S.called("most_" .. axis.name, S.most(S.least(fitting, most // list.product(whole)), 1))
    local tiles = place == last and ceil_div(extent, ceil_div(extent, limit) * tile_rows)
    local share = tiles and S.called("block_tiles", tiles) * tile_rows
    box[place] = S.never_exceeds(extent, limit) and extent
      or S.clamp(share or limit, 1, S.least(extent, limit))
    whole[place] = extent
    span, is_cut =
      S.choose(is_cut, span, list.product(whole)), S.called("is_cut", S.any(is_cut, S.less(limit, extent)))
  end
  local pixels = math.min(room, S.high(list.product(tiling.staged_shape(problem, box))))
  return boxed_blocks(problem, box, span, S.least(list.product(box), S.high(most)), pixels)
end

---Two multiply-adds and two loads start in a cycle, and loads get in the way a little even below that.
---@param tile RegisterTile
---@param dot { operations: number, weight_operations: number? }?
---@return number for one step along the depth
function tiling.step_cycles(tile, dot)
  local products, loads = tile.rows * tile.vectors, tile.rows + tile.vectors
  if dot then
    local operations = (products + 0.4 * loads) * dot.operations + tile.vectors * (dot.weight_operations or 0)
    return math.max(operations / 2, loads / 2, 1) / dots.QUAD
  end
  return (math.max(products / 2, loads / 2, FMA_LATENCY * 1.05) + loads / 32) * (tile.slowdown or 1)
end

---@generic T: { cycles: number }
---@param plans T[]
---@return T[] plans from the lowest estimate to the highest; equals keep their order
function tiling.by_estimate(plans)
  local preference = list.inverse(plans)
  table.sort(plans, function(a, b)
    return a.cycles < b.cycles or a.cycles == b.cycles and preference[a] < preference[b]
  end)
  return plans
end

---@param problem Contraction of fixed sizes
---@param plan Tiling
---@param target Target
---@param widening number cycles for each vector of weights in each tile
---@return number
local function estimate(problem, plan, target, widening)
  local tile, blocks = plan.tile, plan.blocks
  local last_rows = blocks.span - (blocks.per_span - 1) * blocks.rows
  local tiles_in_span = (blocks.per_span - 1) * ceil_div(blocks.rows, tile.rows)
    + ceil_div(last_rows, tile.rows)
  local products = tile.rows * tile.vectors
  local at_once = problem.rows == 1 and tile.rows == 1 and streams.count(problem, tile, target) or 1
  local wide = { rows = tile.rows, vectors = tile.vectors * at_once }
  local step = (plan.is_whole and block_steps.cycles(wide) or tiling.step_cycles(wide, plan.dot)) / at_once
    + widening * tile.vectors
  local tiles = problem.rows // blocks.span * tiles_in_span * plan.panels * 1.0
  local streaming = blocks.count * 1.0 * problem.depth * problem.columns / 16 * (1 + 1 / at_once)
  local staging = blocks.count * 1.0 * (blocks.pixels or 0) * problem.channels / 4
  if plan.dot then
    local line, lanes = plan.dot.line_cycles, plan.width // tile.vectors
    local each_line = line.each + S.high(problem.depth) * line.per_input * 8 / lanes
    streaming, staging = streaming / 4, staging / 4 + S.high(problem.rows) * each_line
  end
  local per_batch = tiles * (problem.depth * step + TILE_OVERHEAD + products) + streaming + staging
  return problem.batches * per_batch --[[@as number]]
end

---@param problem Contraction
---@param target Target
---@return Tiling[] each register tile with its best blocks, from the lowest estimate at the bounds
function tiling.ranked(problem, target)
  local bounded = contraction.at_bounds(problem)
  local staged = problem.is_staged and staged_blocks(bounded, target)
  local kind = micro_kernel.kind(problem, target)
  local tiles = list.filter(kind.tiles, function(tile)
    return Strips.allow(problem, tile.vectors * target.lanes)
  end)
  local plans = {}
  for _, dot in ipairs(dots.choices(problem, kind)) do
    for _, tile in ipairs(tiles) do
      local width, best = tile.vectors * target.lanes, nil
      local is_widened = S.low(problem.rows) < tiling.FEWEST_WIDENING_TILES * tile.rows
      local widening = is_widened and (kind.widening_cycles or {})[problem.weights.dtype] or 0
      for _, blocks in ipairs(staged or { blocks_in_place(bounded, target, tile.rows) }) do
        local plan =
          { tile = tile, width = width, panels = ceil_div(bounded.columns, width), blocks = blocks }
        plan.dot, plan.is_whole = dot or nil, problem.coding and problem.coding.quantises_input
        plan.cycles, plan.panel_bytes = estimate(bounded, plan, target, widening), target.l1_bytes * 3 // 4
        best = best and best.cycles <= plan.cycles and best or plan
      end
      plans[#plans + 1] = best
    end
  end
  return tiling.by_estimate(plans)
end

---@param plan Tiling
---@return integer of the depth
local function longest_part(plan)
  return (plan.is_whole or plan.dot and plan.dot.has_planes) and math.maxinteger
    or plan.panel_bytes // (4 * plan.width) * (plan.dot and dots.QUAD or 1)
end

---@param problem Contraction
---@param target Target
---@return Tiling[] the default first
function tiling.candidates(problem, target)
  local plans = {}
  for _, plan in ipairs(list.slice(tiling.ranked(problem, target), 1, CANDIDATE_TILES)) do
    plan.panels = ceil_div(S.most(problem.columns, 1), plan.width)
    if S.is_symbolic(problem.rows) then
      local rows = plan.tile.rows
      plan.blocks = problem.is_staged and grown_blocks(problem, target, rows)
        or blocks_in_place(problem, target, rows)
    end
    plans[#plans + 1] = plan
    if S.high(problem.depth) > longest_part(plan) then
      plans[#plans + 1] = list.changed(plan, { panel_bytes = target.l2_bytes // 4 })
    end
  end
  for _, plan in ipairs(plans) do
    plan.name = ("tile=%dx%d rows=%d panel=%dK%s"):format(
      plan.tile.rows,
      plan.width,
      S.high(plan.blocks.rows),
      plan.panel_bytes >> 10,
      plan.dot and " dot=" .. plan.dot.name or ""
    )
  end
  return plans
end

---A part of the depth is some whole runs, or a piece of one.
---@alias DepthCut { count: Size, runs: integer, pieces: Size, length: Size }

---How the depth is cut, so that a panel's share of it stays in the first-level cache while the rows go by.
---@param all_runs integer in the depth
---@param run Size consecutive inputs in each
---@param plan Tiling
---@param must_cut boolean even when there is no reuse, because the weights go through scratch
---@return DepthCut
function tiling.depth_blocks(all_runs, run, plan, must_cut)
  local longest, bound = longest_part(plan), S.high(run)
  if S.high(plan.blocks.rows) <= plan.tile.rows and not must_cut then
    return { count = 1, runs = all_runs, pieces = 1, length = run }
  elseif bound > longest then
    local length = round_up(ceil_div(bound, ceil_div(bound, longest)), 4)
    local pieces = S.most(ceil_div(run, length), 1) -- even with no depth, the epilogue has its turn
    return { count = all_runs * pieces, runs = 1, pieces = pieces, length = length }
  end
  local runs = ceil_div(all_runs, ceil_div(all_runs, longest // bound))
  return { count = ceil_div(all_runs, runs), runs = runs, pieces = 1, length = run }
end

return tiling
