-- Chooses a Winograd convolution's register tile and cache blocks. None of them changes a bit of the result.
local S = require("ir.size")
local Strips = require("kernels.products.strips")
local contraction = require("ir.contraction")
local gemm_tiling = require("kernels.products.gemm_tiling")
local integers = require("base.integers")
local list = require("base.list")

local ceil_div, round_up = integers.ceil_div, integers.round_up

---@class WinogradTiling
---@field name string
---@field tile RegisterTile
---@field last_tile RegisterTile? a lower one, for what is left of a block whose length a run chooses
---@field width integer the columns of a panel of weights
---@field panels integer
---@field rows Size Winograd tiles in a block
---@field blocks Size
---@field channels integer whose weights are transformed at a time
---@field cycles number at the bound

---@class TileGrid
---@field images Size
---@field height Size in tiles
---@field width Size
---@field positions integer in a tile's transform
---@field is_banded boolean? blocks should then end where a row of tiles does

local tiling = {}

local MOST_BLOCK_ROWS, MOST_INPUT_BYTES, CANDIDATES = 60, 6 << 20, 5
-- With fewer accumulators, a tile waits for its own results.
local FEWEST_ACCUMULATORS = 8
local MOST_TILE_ROWS, MOST_TILE_VECTORS, MOST_CHANNELS, FEWEST_CHANNELS = 12, 4, 64, 16
-- Cycles for each vector that a transform writes or reads.
local INPUT_CYCLES, WEIGHTS_CYCLES, OUTPUT_CYCLES = 6, 3, 3
-- For each channel. A tile of words that is one vector wide waits for its loads.
local WORD_LOAD_CYCLES = 0.37
-- Quantised models are short of room, but a block needs enough tiles to repay the weights' transform.
local MOST_WHOLE_INPUT_BYTES, FEWEST_WHOLE_ROWS = 320 << 10, 16

---Blocks of about one length, and an even number of them, for two threads.
---@param tiles Size
---@param most integer in a block, before that is rounded up
---@param unit integer
---@return Size the tiles in a block
local function even_share(tiles, most, unit)
  local pairs_of_blocks = S.called("block_pairs", ceil_div(tiles, 2 * most))
  local blocks = S.called("even_blocks", S.choose(S.less(most, tiles), 2 * pairs_of_blocks, 1))
  return unit * S.least(S.called("last_turn", (tiles - 1) // (blocks * unit)) + 1, ceil_div(most, unit))
end

---@param problem Contraction
---@param tile RegisterTile
---@param target Target
---@return number for each channel
local function step_cycles(problem, tile, target)
  if not problem.zero then
    return gemm_tiling.step_cycles(tile)
  end
  local products = gemm_tiling.step_cycles(tile, { operations = target.word_operations })
  return math.max(products, (tile.rows + tile.vectors) * WORD_LOAD_CYCLES)
end

---@param problem Contraction
---@param grid TileGrid
---@param tile RegisterTile
---@param target Target
---@return WinogradTiling
local function plan_for(problem, grid, tile, target)
  local actual_tiles, positions = grid.images * grid.height * grid.width, grid.positions
  local paired = problem.zero and 2 or 1 -- channels in four bytes
  local tile_bytes = 4 * positions * S.high(problem.channels) // paired
  -- Inputs that overflow the cache anyway may as well be many, which spares transforms of the weights.
  -- Threads that shared a lone block would each stage it.
  local is_plain = not (problem.zero or grid.is_banded or S.is_symbolic(actual_tiles))
  local may_double = is_plain
    and MOST_BLOCK_ROWS * tile_bytes > target.l2_bytes
    and S.high(actual_tiles) > 2 * MOST_BLOCK_ROWS
  local most_rows = math.min(
    problem.zero and math.max(MOST_WHOLE_INPUT_BYTES // tile_bytes, FEWEST_WHOLE_ROWS) or math.maxinteger,
    (may_double and 2 or 1) * MOST_BLOCK_ROWS,
    S.high(contraction.most_block_rows(problem, grid.height, grid.width)),
    MOST_INPUT_BYTES // tile_bytes
  )
  most_rows = math.max(most_rows, tile.rows)
  local actual_rows = even_share(actual_tiles, most_rows, tile.rows)
  if grid.is_banded and grid.width > actual_rows // 2 then
    actual_rows = ceil_div(grid.width, ceil_div(grid.width, most_rows))
  end
  local rows, tiles = S.high(actual_rows), S.high(actual_tiles)
  local width, channels = tile.vectors * target.lanes, MOST_CHANNELS * paired
  local all_channels, unit = S.high(problem.channels), problem.zero and 4 * target.lanes or FEWEST_CHANNELS
  -- The transformed weights and the sums stay in the second-level cache, while the inputs stream through it.
  while
    channels > FEWEST_CHANNELS
    and 4
        * positions
        * width
        * (channels // paired + (may_double and math.min(rows, MOST_BLOCK_ROWS) or rows))
      > target.l2_bytes * 9 // 16
  do
    channels = channels // 2
  end
  channels = round_up(ceil_div(all_channels, ceil_div(all_channels, channels)), unit)
  local panels, blocks = ceil_div(S.high(problem.columns), width), ceil_div(tiles, rows)
  local step = step_cycles(problem, tile, target) + tile.rows * tile.vectors / channels
  -- Threads share a lone block by panels, so an odd one leaves the second idle. That counts half, as a
  -- single thread loses nothing.
  local waited_panels = problem.batches * blocks == 1 and panels > 1 and panels % 2 / 2 or 0
  local is_ranged, low_rows = S.is_symbolic(actual_tiles), ceil_div(FEWEST_ACCUMULATORS, tile.vectors)
  -- Over a range, half a register tile goes to waste on average, whatever does at the bound.
  local turns = is_ranged and tiles / tile.rows + 0.5
    or tiles // rows * ceil_div(rows, tile.rows) + ceil_div(tiles % rows, tile.rows)
  local products = (panels + waited_panels)
    * problem.channels
    * (turns * step + blocks * tile.vectors * WEIGHTS_CYCLES / paired)
  local edges = tiles
    / target.lanes
    * (problem.channels * INPUT_CYCLES / paired + problem.columns * OUTPUT_CYCLES)
  return {
    name = ("tile=%dx%d rows=%d channels=%d"):format(tile.rows, width, rows, channels),
    tile = tile,
    last_tile = is_ranged and low_rows < tile.rows and { rows = low_rows, vectors = tile.vectors } or nil,
    width = width,
    panels = panels,
    rows = is_ranged and actual_rows or math.min(rows, tiles),
    blocks = (actual_tiles - 1) // actual_rows + 1,
    channels = channels,
    cycles = problem.batches * positions * (products + edges),
  }
end

---The transformed inputs are evenly spaced, so a tile may be taller than one that needs a pointer a row.
---@param node Node a conv with `winograd`
---@param problem Contraction
---@param target Target
---@return WinogradTiling[] from the lowest estimate to the highest
function tiling.ranked(node, problem, target)
  local y, x, images = contraction.as_images(problem)
  local height, width = table.unpack(node.winograd)
  local grid = {
    images = assert(images),
    height = ceil_div(y.extent, height),
    width = ceil_div(x.extent, width),
    positions = contraction.span(y, height) * contraction.span(x, width),
    is_banded = problem.choices.line_width ~= nil,
  }
  local plans = {}
  for vectors = 1, MOST_TILE_VECTORS do
    local is_allowed = Strips.allow(problem, vectors * target.lanes)
    for rows = 1, MOST_TILE_ROWS do
      -- A product of words takes a register before it is added.
      local registers = rows * vectors + math.min(rows, vectors) + (problem.zero and 1 or 0)
      if is_allowed and registers < target.registers then
        plans[#plans + 1] = plan_for(problem, grid, { rows = rows, vectors = vectors }, target)
      end
    end
  end
  return gemm_tiling.by_estimate(plans)
end

---Integers have the same bits either way, so the target takes the faster.
---@param node Node a conv or a matmul
---@param choices Choices
---@param target Target
---@return boolean whether it is computed by Winograd's algorithm
function tiling.is_taken(node, choices, target)
  if not (node.winograd and node.zero and target.word_operations) then
    return node.winograd ~= nil and not node.zero
  end
  -- The answer must hold whatever width the weights are then given.
  local problem = contraction.of(node, list.changed(choices, { panel_width = false, strips = false }))
  return tiling.ranked(node, problem, target)[1].cycles < gemm_tiling.ranked(problem, target)[1].cycles
end

---@param node Node
---@param problem Contraction
---@param target Target
---@return WinogradTiling[] the promising ones, the default first
function tiling.candidates(node, problem, target)
  return list.slice(tiling.ranked(node, problem, target), 1, CANDIDATES)
end

return tiling
