-- Plans a product by one level of Strassen's algorithm. Its halves are a sample's even and odd rows, and the
-- first and second halves of the depth and of the columns. The weights lie as for the direct product, and
-- their sums are formed in the cache.
local Formula = require("kernels.text.formula")
local Kernel = require("kernels.kernel")
local S = require("ir.size")
local Strips = require("kernels.products.strips")
local code = require("kernels.text.code")
local contraction = require("ir.contraction")
local dtypes = require("ir.dtypes")
local gemm_tiling = require("kernels.products.gemm_tiling")
local index = require("kernels.text.index")
local integers = require("base.integers")
local list = require("base.list")
local loops = require("kernels.text.loops")
local micro_kernel = require("kernels.products.micro_kernel")
local packing = require("kernels.products.packing")
local plan_finish = require("kernels.products.gemm_finish")
local plan_tasks = require("kernels.products.tasks")
local spell = require("kernels.text.spell")
local touched_rows = require("kernels.products.touched_rows")

local ceil_div, round_up = integers.ceil_div, integers.round_up

local strassen = {}

local PRODUCTS, QUARTERS, TILE_OVERHEAD, CANDIDATE_TILES = 7, 4, 36, 4
-- Cycles. The inputs come from afar, and a tile of few sums cannot catch up after a wait.
local SHORTEST_STEP = 5.1

---@class StrassenTiling
---@field tile RegisterTile
---@field short_rows integer? of the tiles that make up for an uneven count of pairs
---@field width integer the columns of a panel, which divide each half's
---@field length integer of a part of half the depth
---@field cycles number
---@field name string

---@param node Node
---@return integer in one sample
local function rows_of(node)
  return S.high(list.product(node.output.shape, 2, #node.output.shape - 1))
end

---@param node Node
---@param problem Contraction
---@param target Target
---@return StrassenTiling[] from the lowest estimate
function strassen.ranked(node, problem, target)
  local half_depth, half_columns = S.high(problem.depth) // 2, S.high(problem.columns) // 2
  local pairs, block, plans = ceil_div(rows_of(node), 2), node.strassen_pairs, {}
  for _, tile in ipairs(micro_kernel.kind(problem, target).tiles) do
    local width = tile.vectors * target.lanes
    local parts = ceil_div(half_depth * width * 4, target.l1_bytes * 3 // 4)
    local short = { rows = tile.rows - 1, vectors = tile.vectors }
    local is_uneven = pairs % tile.rows ~= 0 or block % tile.rows ~= 0
    local has_short = is_uneven and short.rows * short.vectors > gemm_tiling.BUSY_SUMS
    local padded = pairs // block * ceil_div(block, tile.rows) + ceil_div(pairs % block, tile.rows)
    -- Forming the weights takes half a tile's time.
    local tiles = (has_short and (padded + 3 * pairs / tile.rows) / 4 or padded) + ceil_div(pairs, block) / 2
    local step = math.max(gemm_tiling.step_cycles(tile), SHORTEST_STEP)
    local each = half_depth * step + parts * TILE_OVERHEAD
    if half_columns % width == 0 and Strips.allow(problem, width) then
      plans[#plans + 1] = {
        tile = tile,
        short_rows = has_short and short.rows or nil,
        width = width,
        length = round_up(ceil_div(half_depth, parts), 16),
        cycles = S.high(node.output.shape[1]) * PRODUCTS * half_columns / width * tiles * each,
        name = ("tile=%dx%d pairs=%d"):format(tile.rows, width, block),
      }
    end
  end
  return gemm_tiling.by_estimate(plans)
end

---@param kernel Kernel
---@param plan table
---@param problem Contraction
local function plan_staging(kernel, plan, problem)
  local input, half, step = kernel.node.input, S.high(problem.depth) // 2, S.high(problem.channel_stride)
  local function load(row, term)
    return spell.vector_load(index.at(row, term * step), "float32", step, nil, kernel.target)
  end
  local k, helper = index.variable("k"), "strassen_stage" .. (step == 1 and "" or "_every_" .. math.abs(step))
  helper = helper .. (step < 0 and "_backwards" or "")
  local values = {
    helper = helper,
    later = index.at("later_row", k * step),
    distances = loops.halves(kernel.target.lanes),
    loads = {
      any = load("row", k),
      a11 = load("upper", k),
      a12 = load("upper", k + index.variable("half")),
      a21 = load("lower", k),
      a22 = load("lower", k + index.variable("half")),
    },
  }
  kernel:define(helper .. "_unit", "products/strassen/unit", values)
  plan.stage = kernel:define(helper, "products/strassen/stage", values)
  local row = { variable = index.counter("row", problem.rows), axes = problem.row_axes }
  plan.row_start = index.at(kernel:pointer(input, "input"), Formula.offset(input, { row }))
  plan.depth, plan.loudness = problem.depth, kernel:pointer(kernel.node.loudness, "loudness")
  local parts = ceil_div(half, plan.length)
  plan.parts, plan.side_size = loops.over("part", 0, parts), plan.room * plan.length
  plan.first_k, plan.resumes = plan.parts.at * plan.length, index.less(0, plan.parts.at)
  plan.resumes = plan.resumes or code.format("false")
  plan.part_depth = half % plan.length == 0 and plan.length or index.least(plan.length, half - plan.first_k)
  plan.staged_part = index.at("staged", plan.parts.at * (PRODUCTS * plan.side_size))
  plan.scratch.staged = kernel:scratch(
    4 * parts * PRODUCTS * plan.side_size,
    "staged",
    ("float32 [%d parts][7 products][%d pairs][%d of the depth]"):format(parts, plan.room, plan.length)
  )
  plan.scratch.units = kernel:scratch(8 * plan.room, "units", "float32, a power of two for each row")
end

---@param kernel Kernel
---@param plan table
---@param problem Contraction
---@param tiling StrassenTiling
local function plan_products(kernel, plan, problem, tiling)
  local target, dtype, strips = kernel.target, problem.weights.dtype, Strips.of(problem, tiling.width)
  local use = { weights = "float32", save = true, resume = true, short_rows = tiling.short_rows }
  local micro = micro_kernel.define(kernel, micro_kernel.kind(problem, target), tiling.tile, use)
  local is_spread, runs = strips.spanned > 1, QUARTERS * strips.spanned
  plan.strip_argument = code.format(is_spread and ", strip_size" or "")
  plan.micro = list.changed(micro, {
    helper = ("%s_strassen_%s%s%s"):format(micro.tile, dtype, strips.suffix, micro.short and "_uneven" or ""),
    short = micro.short or false,
    weights_type = dtypes[dtype].c,
    strips = strips,
    strip_parameter = code.format(is_spread and ", ptrdiff_t strip_size" or ""),
    strip_argument = plan.strip_argument,
    runs = runs,
    row_bytes = touched_rows.lines(4 * tiling.width),
    fetched_strip = index.variable("turn") // QUARTERS % strips.spanned * index.variable("strip_size"),
    formed = list.map(list.range(0, tiling.tile.vectors - 1), function(v)
      local function load(quarter)
        return spell.vector_load(index.at(quarter, strips:place(v * target.lanes)), dtype, 1, nil, target)
      end
      local kept = index.at("panel", v * target.lanes)
      return { number = v, first = load("first"), second = load("second"), kept = kept }
    end),
  }) --[[@as table]]
  kernel:define(plan.micro.helper .. "_first", "products/strassen/first", plan.micro)
  plan.multiply = kernel:define(plan.micro.helper, "products/strassen/multiply", plan.micro)

  local half_depth, half_panels = S.high(problem.depth) // 2, plan.half_columns // tiling.width
  local pointer, panel = packing.operand(kernel, kernel.node, problem, strips), plan.panels.at
  local strip_size = index.stride(plan, "strip_size", problem.depth * strips.width)
  local function start(place)
    return strips:start(index.of(0), place, strip_size)
  end
  plan.quarters = list.map(list.range(0, QUARTERS - 1), function(quarter)
    local first_k = plan.first_k + quarter // 2 * half_depth
    return index.at(pointer, start(panel + quarter % 2 * half_panels) + first_k * strips.width)
  end)
  plan.goes_on = index.less(plan.parts.at + 1, ceil_div(half_depth, plan.length))
  plan.to_next = index.choose(
    plan.goes_on,
    plan.length * strips.width,
    start(panel + 1) - start(panel) - plan.first_k * strips.width
  )
  local turns = math.max(PRODUCTS * (plan.room // micro.rows - 1) // runs, 1)
  plan.fetch_step = ceil_div(strips.width * dtypes[dtype].bytes, turns)
  plan.product_size = plan.room * tiling.width
  plan.scratch.sums = kernel:scratch(
    4 * (PRODUCTS + 1) * plan.product_size,
    "sums",
    ("float32 [8 products][%d pairs][%d columns]"):format(plan.room, tiling.width)
  )
  plan.scratch.weights = kernel:scratch(
    4 * plan.length * tiling.width,
    "weights",
    ("float32 [%d of the depth][%d columns], a sum of two quarters"):format(plan.length, tiling.width)
  )
end

---@param kernel Kernel whose epilogue has named its operands
---@param plan table
local function plan_touched(kernel, plan)
  local node, at = kernel.node, plan.tasks.at
  local shape = { node.output.shape[1], rows_of(node), 2 * plan.half_columns }
  plan.touched = {}
  for _, each in ipairs(touched_rows.of(kernel, shape)) do
    local strides = each.rows.strides
    local row = at.batch * strides[1] + at.block * (2 * node.strassen_pairs * strides[2])
    for half = 0, 1 do
      local start = index.at(each.pointer, row + plan.column + half * plan.half_columns)
      table.insert(plan.touched, code.format("{%s, %d}", start, strides[2] * each.bytes))
    end
  end
  plan.touched_count = index.choose(plan.goes_on, 0, #plan.touched)
  plan.touched[1] = plan.touched[1] or code.format("{NULL, 0}")
end

---@param node Node
---@param choices Choices
---@param target Target
---@return Kernel
function strassen.kernel(node, choices, target)
  local kernel, problem = Kernel.new(target, node), contraction.of(node, choices)
  local candidates = list.slice(strassen.ranked(node, problem, target), 1, CANDIDATE_TILES)
  local tiling, rows, pairs =
    kernel:take_tiling(candidates, choices.tiling), rows_of(node), node.strassen_pairs
  local half_columns, tile_rows = S.high(problem.columns) // 2, 2 * tiling.tile.rows
  local tasks =
    plan_tasks(kernel, node.output.shape[1], ceil_div(rows, 2 * pairs), half_columns // tiling.width, true)
  local at = tasks.at
  ---@type table<string, any>
  local plan = {
    tasks = tasks,
    twice_mark = tasks.mark * 2,
    panels = loops.over("panel", at.first_panel, at.end_panel),
    first_row = at.batch * rows + at.block * (2 * pairs),
    row_count = index.least(2 * pairs, rows - at.block * (2 * pairs)),
    has_lower = rows % 2 == 0 or code.format("r + 1 < height"),
    room = round_up(pairs, tiling.tile.rows),
    length = tiling.length,
    tile_rows = tile_rows,
    half_columns = half_columns,
    scratch = {},
  }
  plan.column = plan.panels.at * tiling.width
  plan_staging(kernel, plan, problem)
  plan_products(kernel, plan, problem, tiling)
  plan.finish = plan_finish(kernel, node, {
    problem = problem,
    tiling = tiling,
    kind = micro_kernel.kind(problem, target),
    heights = { 1, tile_rows },
    at = {
      batch = index.of(0),
      first_row = index.counter("first_row", problem.rows),
      top = index.of(0),
      height = index.of(tile_rows),
      row_count = index.of(rows),
      panel = index.counter("panel", 2 * half_columns // tiling.width),
    },
  } --[[@as any]], true)
  plan_touched(kernel, plan)
  kernel:expand("products/strassen/driver", plan)

  kernel.macs = S.high(node.output:count()) * S.high(problem.depth)
  kernel.spared, kernel.cycles = kernel.macs // 8, tiling.cycles + contraction.epilogue_cycles(node, target)
  kernel.method = ("Strassen's %dx%d tiles, %d pairs of rows and %d of the depth at a time"):format(
    tiling.tile.rows,
    tiling.width,
    pairs,
    tiling.length
  )
  return kernel
end

return strassen
