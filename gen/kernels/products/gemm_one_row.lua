-- Plans the runs in which a product of floats has a single row, which then meets several panels at once.
local S = require("ir.size")
local gemm_tiling = require("kernels.products.gemm_tiling")
local index = require("kernels.text.index")
local integers = require("base.integers")
local loops = require("kernels.text.loops")
local micro_kernel = require("kernels.products.micro_kernel")

local one_row = {}

---@param plan GemmPlan
---@return integer|false how many panels a run with a single row takes at once, where that is worth its code
function one_row.panels(plan)
  local rows, tile = plan.problem.rows, plan.tiling.tile
  local count =
    math.min(integers.ceil_div(gemm_tiling.BUSY_SUMS, tile.vectors), tile.rows, S.high(plan.tiling.panels))
  local is_plain = plan.windows.runs == 1 and not plan.weights.is_copied and not plan.dot
  return is_plain and S.low(rows) <= 1 and S.high(rows) > 1 and count > 1 and count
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
  return {
    holds = index.less(plan.problem.rows, 2),
    count = count,
    groups = groups,
    each = each,
    vectors = vectors,
    input = plan.staging and "staged" or plan.input,
    packed = plan.weights.start_of(index.least(groups.at + each.at, at.end_panel - 1)),
    arguments = { "panels", plan.weights.distance },
    multiply = micro_kernel.define_across(kernel, plan.micro, plan.weights.dtype, count),
    column = groups.at * width + vectors.at,
  }
end

return one_row
