-- Plans the runs in which a product of floats has a single row, which then meets several panels at once.
local S = require("ir.size")
local dtypes = require("ir.dtypes")
local gemm_tiling = require("kernels.products.gemm_tiling")
local index = require("kernels.text.index")
local integers = require("base.integers")
local list = require("base.list")
local loops = require("kernels.text.loops")
local micro_kernel = require("kernels.products.micro_kernel")

local one_row = {}

-- Memory is fastest when it is read in order, this many bytes ahead. A step along the depth takes the latency
-- of a multiply-add, in which it delivers fewer bytes than the second number.
local FETCH_DISTANCE, STEP_BYTES = 8192, 48

---@param plan GemmPlan
---@param target Target
---@return integer? the bytes in a row of a panel, if the weights are too many to stay in the cache
local function streamed_bytes(plan, target)
  local problem, bytes = plan.problem, dtypes[plan.weights.dtype].bytes
  local is_large = problem.is_packed and problem.depth * problem.columns * 4 > target.l2_bytes
  return is_large and target.lanes > 1 and bytes * plan.tiling.width or nil
end

---@param plan GemmPlan
---@param target Target
---@return integer|false how many panels a run with a single row takes at once, where that is worth its code
function one_row.panels(plan, target)
  local rows, tile = plan.problem.rows, plan.tiling.tile
  local streamed, busy = streamed_bytes(plan, target), integers.ceil_div(gemm_tiling.BUSY_SUMS, tile.vectors)
  local count = math.min(
    streamed and integers.ceil_div(STEP_BYTES, streamed) or busy,
    busy,
    tile.rows,
    S.high(plan.tiling.panels)
  )
  local is_plain = plan.windows.runs == 1 and not plan.weights.is_copied and not plan.dot
  return is_plain and S.low(rows) <= 1 and S.high(rows) > 1 and (count > 1 or streamed ~= nil) and count
end

---@param kernel Kernel
---@param plan GemmPlan
---@param count integer of panels
---@return table plan for gemm/one_row.c.in
function one_row.plan(kernel, plan, count)
  local at, width, each = plan.at, plan.tiling.width, loops.over("r", 0, count)
  local groups = loops.over("panel", at.first_panel, at.end_panel, count)
  local limit = index.least(count, at.end_panel - groups.at) * width
  local vectors = loops.over("at", 0, limit, kernel.target.lanes, "LANES")
  local streamed, strips = streamed_bytes(plan, kernel.target), plan.strips
  -- Several runs are read side by side, so the next group of them is fetched as one.
  local is_one_run = count == 1 and strips.spanned == 1 or strips.width > width
  local step = streamed and streamed * count
  return {
    holds = index.less(plan.problem.rows, 2),
    count = count,
    is_several = count > 1,
    groups = groups,
    each = each,
    vectors = vectors,
    input = plan.staging and "staged" or plan.input,
    packed = plan.weights.start_of(index.least(groups.at + each.at, at.end_panel - 1)),
    arguments = list.join(
      { "panels" },
      { step and math.max(is_one_run and 0 or step * plan.problem.depth, FETCH_DISTANCE) },
      { plan.weights.distance }
    ),
    multiply = micro_kernel.define_across(kernel, plan.micro, plan.weights.dtype, count, step),
    column = groups.at * width + vectors.at,
  }
end

return one_row
