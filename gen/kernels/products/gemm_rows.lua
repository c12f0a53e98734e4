-- Plans how a product's block of rows is cut into tiles, and where each row starts in the input.
local S = require("ir.size")
local code = require("kernels.text.code")
local dtypes = require("ir.dtypes")
local gemm_tiling = require("kernels.products.gemm_tiling")
local index = require("kernels.text.index")
local integers = require("base.integers")
local list = require("base.list")
local loops = require("kernels.text.loops")
local walks = require("kernels.products.walks")

-- With this many tiles in every run, the empty rows of the last one hardly count.
local MANY_TILES = 16

---Where a run decides the rows, some tiles are short, so that few rows of the last one are empty.
---@param plan GemmPlan
---@return { rows: integer, count: Index, holds: Condition?, top: Index? }|false
local function short_tiles(plan)
  local tile, blocks = plan.tiling.tile, plan.tiling.blocks
  local rows = integers.ceil_div(2 * tile.rows, 3)
  local is_faster = gemm_tiling.step_cycles({ rows = rows, vectors = tile.vectors })
    < 0.9 * gemm_tiling.step_cycles(tile)
  local may_be_few = S.is_symbolic(blocks.rows) and S.low(plan.problem.rows) < MANY_TILES * tile.rows
  if not (is_faster and may_be_few) then
    return false
  end
  local empty_rows = tile.rows - 1 - (plan.at.row_count + tile.rows - 1) % tile.rows
  local count = empty_rows // (tile.rows - rows)
  return count.high > 0 and { rows = rows, count = count }
end

---Integer sums never wait for each other, so a last tile gains by leaving its empty rows out.
---@param plan GemmPlan
---@return { rows: integer, holds: Condition }|false
local function last_tile(plan)
  local rows, height = plan.heights[1], plan.tiling.tile.rows
  local is_worthwhile = 2 * rows <= height
    and #plan.heights > 1
    and S.low(plan.problem.rows) < MANY_TILES * height
  local holds = is_worthwhile and index.less(plan.at.row_count - plan.at.top, rows + 1)
  return holds and { rows = rows, holds = holds }
end

---@param plan GemmPlan
local function plan_tiles(plan)
  local blocks, at, height = plan.tiling.blocks, plan.at, plan.tiling.tile.rows
  local most, fewest = at.row_count.high, at.row_count.low
  plan.heights = S.are_fixed({ blocks.rows, blocks.span })
      and list.unique({ (most - 1) % height + 1, (fewest - 1) % height + 1, math.min(most, height) })
    or list.range(1, math.min(most, height))
  table.sort(plan.heights)
  local short = not plan.dot and short_tiles(plan)
  if short then
    local count = index.variable("short_tiles", 0, short.count.high)
    plan.tiles = loops.over("tile", 0, (at.row_count + height - 1) // height)
    at.slot, short.holds = plan.tiles.at * height, index.less(plan.tiles.at, count)
    short.top = at.slot - index.least(plan.tiles.at, count) * (height - short.rows)
    at.top, at.height = index.variable("top", 0, at.slot.high), index.choose(short.holds, short.rows, height)
  else
    plan.tiles = loops.over("top", 0, at.row_count, height)
    at.slot, at.top, at.height = plan.tiles.at, plan.tiles.at, index.of(height)
  end
  plan.short = short or plan.dot and last_tile(plan) or false
end

---Dividing by a size of the run is too slow for every tile, so a block lists its rows' starts, line by line.
---@param kernel Kernel
---@param plan GemmPlan
---@param first IndexLike the count of the block's first row
---@return table|false plan for gemm/starts.c.in
local function listed_starts(kernel, plan, first)
  local outer = walks.merged(plan.windows.starts)
  if S.are_fixed(list.slice(list.field(outer, "extent"), 2)) then
    return false
  end
  local x, limit, rows = table.remove(outer), plan.at.row_count + first, S.high(plan.tiling.blocks.rows)
  local starts = { first_line = index.of(first) // x.extent, coordinates = {} }
  local line, at = index.variable("line"), index.variable("at")
  starts.line_start, starts.limit, starts.entry = line * x.extent, limit, at - first
  starts.from, starts.to = index.most(line * x.extent, first), index.least((line + 1) * x.extent, limit)
  starts.offset = walks.offset(line, outer, starts.coordinates) + (at - line * x.extent) * x.step * x.named
  local contents = ("ptrdiff_t [%d %s], where their inputs start"):format(rows, plan.words.rows)
  plan.scratch.starts = kernel:scratch(8 * rows, "starts", contents)
  return starts
end

---@param kernel Kernel
---@param plan GemmPlan
return function(kernel, plan)
  local problem, blocks, at, reading = plan.problem, plan.tiling.blocks, plan.at, plan.reading
  local height, is_one_span = plan.tiling.tile.rows, blocks.per_span == blocks.count
  local start = (is_one_span and at.block or at.block % blocks.per_span) * blocks.rows
  at.first_row = index.let(plan, "first_row", at.block // blocks.per_span * blocks.span + start)
  at.row_count = index.let(plan, "row_count", index.least(blocks.rows, blocks.span - start))
  if not (at.row_count.size or S.are_fixed({ blocks.rows, blocks.span })) then
    at.row_count = index.variable("row_count", 1, S.high(blocks.rows))
  end
  plan_tiles(plan)
  reading.rows = loops.unrolled("r", height)

  local row, first = at.top + reading.rows.at, plan.staging and 0 or at.first_row
  row = plan.heights[1] == height and row or index.least(row, at.row_count - 1)
  plan.starts = listed_starts(kernel, plan, first)
  row = index.let(reading, "at", plan.starts and row or first + row)
  local input = index.at(plan.staging and "staged" or plan.input, 0)
  reading.start = plan.starts and code.format("%s + starts[%s]", input, row)
    or input + walks.offset(row, plan.windows.starts, reading.coordinates)
  local x, bytes = problem.axes[#problem.axes], dtypes[plan.kind.input].bytes
  reading.to_next_tile, reading.row_bytes = x.stride * x.step * height * bytes, problem.channels * bytes
end
