-- Chooses a product's register tile and its cache blocks. No choice here changes a bit of the result, because
-- every output is one chain of fused multiply-adds in the order of its depth.
local contraction = require("ir.contraction")
local integers = require("base.integers")
local list = require("base.list")
local micro_kernel = require("kernels.products.micro_kernel")

local ceil_div, round_up = integers.ceil_div, integers.round_up

---@class RowBlocks
---@field span integer the rows form runs of this many, and no block crosses from one run into the next
---@field rows integer in a whole block
---@field per_span integer
---@field count integer
---@field split integer? when staged, the axis that blocks cut; those before it have one position in a block
---@field box integer[]? when staged, a block's outputs along each axis

---@class Tiling
---@field tile RegisterTile
---@field width integer the columns of a panel of weights
---@field panels integer
---@field blocks RowBlocks
---@field panel_bytes integer the most of a panel that the rows go by at a time
---@field cycles number
---@field name string

local tiling = {}

-- Cycles: of a chain of fused multiply-adds for each link, and of the work around one tile.
local FMA_LATENCY, TILE_OVERHEAD = 4, 24
local FEWEST_BLOCK_ROWS, MOST_BLOCK_ROWS = 48, 240
local CANDIDATE_TILES = 4

---@param problem Contraction
---@param box integer[]
---@return integer[] the staged input's size along each axis
function tiling.staged_shape(problem, box)
  return list.map(problem.axes, function(axis, place)
    return contraction.span(axis, box[place])
  end)
end

---@param problem Contraction
---@param span integer
---@param rows integer
---@return RowBlocks
local function row_blocks(problem, span, rows)
  local per_span = ceil_div(span, rows)
  return { span = span, rows = rows, per_span = per_span, count = problem.rows // span * per_span }
end

---@param problem Contraction
---@return integer
local function most_block_rows(problem)
  local x, y = problem.axes[#problem.axes], problem.axes[#problem.axes - 1] or { extent = 1 }
  return math.min(MOST_BLOCK_ROWS, contraction.most_block_rows(problem, y.extent, x.extent))
end

---Threads do better to share the smaller operand, so a tall product is cut between its rows.
---@param problem Contraction
---@return boolean
local function is_tall(problem)
  return problem.weights.tensor.role == "constant"
    and problem.rows > problem.columns
    and problem.rows >= 2 * FEWEST_BLOCK_ROWS
end

---@param problem Contraction
---@param tile_rows integer
---@return RowBlocks[]
local function blocks_in_place(problem, tile_rows)
  local count = ceil_div(problem.rows, most_block_rows(problem))
  if is_tall(problem) then
    count = round_up(count, 2)
  end
  local rows = math.min(problem.rows, round_up(ceil_div(problem.rows, count), tile_rows))
  return { row_blocks(problem, problem.rows, rows) }
end

---Boxes that are whole along the inner axes, so that a block's rows are consecutive.
---@param problem Contraction
---@param target Target
---@return RowBlocks[]
local function staged_blocks(problem, target)
  local extents = list.map(problem.axes, function(axis)
    return axis.extent
  end)
  local boxes = {}
  for split, extent in ipairs(extents) do
    local inner = list.product(extents, split + 1)
    for length = 1, math.min(extent, most_block_rows(problem) // inner) do
      local box = list.join(list.repeated(1, split - 1), { length }, list.slice(extents, split + 1))
      local bytes = 4.0 * problem.channels
      for _, size in ipairs(tiling.staged_shape(problem, box)) do
        bytes = bytes * size
      end
      if bytes <= target.l2_bytes or split == #extents and length <= 8 then
        local blocks = row_blocks(problem, extent * inner, length * inner)
        blocks.split, blocks.box = split, box
        boxes[#boxes + 1] = (blocks.count > 1 or not is_tall(problem)) and blocks or nil
      end
    end
  end
  return boxes
end

---Two multiply-adds and two loads start in a cycle, and loads get in the way a little even below that.
---@param tile RegisterTile
---@return number for one step along the depth
function tiling.step_cycles(tile)
  local products, loads = tile.rows * tile.vectors, tile.rows + tile.vectors
  return math.max(products / 2, loads / 2, FMA_LATENCY * 1.05) + loads / 32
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

---@param problem Contraction
---@param plan Tiling
---@return number
function tiling.cycles(problem, plan)
  local tile, blocks = plan.tile, plan.blocks
  local last_rows = blocks.span - (blocks.per_span - 1) * blocks.rows
  local tiles_in_span = (blocks.per_span - 1) * ceil_div(blocks.rows, tile.rows)
    + ceil_div(last_rows, tile.rows)
  local products, step = tile.rows * tile.vectors, tiling.step_cycles(tile)
  local tiles = problem.rows // blocks.span * tiles_in_span * plan.panels * 1.0
  local streaming = blocks.count * 1.0 * problem.depth * problem.columns / 8
  local staging = blocks.box
    and blocks.count * 1.0 * list.product(tiling.staged_shape(problem, blocks.box)) * problem.channels / 4
  return problem.batches
    * (tiles * (problem.depth * step + TILE_OVERHEAD + products) + streaming + (staging or 0))
end

---@param problem Contraction
---@param target Target
---@return Tiling[] each register tile with its best blocks, from the lowest estimate to the highest
function tiling.ranked(problem, target)
  local staged = problem.is_staged and staged_blocks(problem, target)
  local tiles = list.filter(micro_kernel.kind(problem, target).tiles, function(tile)
    return not problem.choices.panel_width or problem.choices.panel_width == tile.vectors * target.lanes
  end)
  local plans = list.map(tiles, function(tile)
    local width, best = tile.vectors * target.lanes, nil
    for _, blocks in ipairs(staged or blocks_in_place(problem, tile.rows)) do
      local plan = { tile = tile, width = width, panels = ceil_div(problem.columns, width), blocks = blocks }
      plan.cycles, plan.panel_bytes = tiling.cycles(problem, plan), target.l1_bytes * 3 // 4
      best = best and best.cycles <= plan.cycles and best or plan
    end
    return best
  end)
  return tiling.by_estimate(plans)
end

---@param problem Contraction
---@param target Target
---@return Tiling[] the default first
function tiling.candidates(problem, target)
  local plans = {}
  for _, plan in ipairs(list.slice(tiling.ranked(problem, target), 1, CANDIDATE_TILES)) do
    plans[#plans + 1] = plan
    if 4 * problem.depth * plan.width > plan.panel_bytes then
      plans[#plans + 1] = list.changed(plan, { panel_bytes = target.l2_bytes // 4 })
    end
  end
  for _, plan in ipairs(plans) do
    plan.name = ("tile=%dx%d rows=%d panel=%dK"):format(
      plan.tile.rows,
      plan.width,
      plan.blocks.rows,
      plan.panel_bytes >> 10
    )
  end
  return plans
end

---A part of the depth is some whole runs, or a piece of one.
---@alias DepthCut { count: integer, runs: integer, pieces: integer, length: integer }

---How the depth is cut, so that a panel's share of it stays in the first-level cache while the rows go by.
---@param all_runs integer in the depth
---@param run integer consecutive inputs in each
---@param plan Tiling
---@param must_cut boolean even when there is no reuse, because the weights go through scratch
---@return DepthCut
function tiling.depth_blocks(all_runs, run, plan, must_cut)
  local longest = plan.panel_bytes // (4 * plan.width)
  if plan.blocks.rows <= plan.tile.rows and not must_cut then
    return { count = 1, runs = all_runs, pieces = 1, length = run }
  elseif run > longest then
    local length = round_up(ceil_div(run, ceil_div(run, longest)), 4)
    return {
      count = all_runs * ceil_div(run, length),
      runs = 1,
      pieces = ceil_div(run, length),
      length = length,
    }
  end
  local runs = ceil_div(all_runs, ceil_div(all_runs, longest // run))
  return { count = ceil_div(all_runs, runs), runs = runs, pieces = 1, length = run }
end

return tiling
