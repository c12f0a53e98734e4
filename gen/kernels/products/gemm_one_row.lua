-- Plans the runs in which a product has a single row. The panels are dealt into equal shares, and the row
-- meets a panel of each at once: no sum then waits for its last product, and each share is a long stream.
local S = require("ir.size")
local block_steps = require("kernels.products.block_steps")
local code = require("kernels.text.code")
local dtypes = require("ir.dtypes")
local gemm_tiling = require("kernels.products.gemm_tiling")
local index = require("kernels.text.index")
local integers = require("base.integers")
local list = require("base.list")
local loops = require("kernels.text.loops")
local micro_kernel = require("kernels.products.micro_kernel")
local plan_blocks = require("kernels.products.blocks")
local streams = require("kernels.products.streams")

local one_row = {}

-- A step along the depth takes the latency of a multiply-add, in which memory delivers fewer bytes than this.
local STEP_BYTES = 48

---@param plan GemmPlan of floats
---@param target Target
---@return integer|false the panels that keep the multipliers busy, or else the memory
local function busy_panels(plan, target)
  local tile, is_streamed = plan.tiling.tile, streams.are_needed(plan.problem, target)
  local row_bytes = dtypes[plan.weights.dtype].bytes * plan.tiling.width
  local count = math.min(
    is_streamed and integers.ceil_div(STEP_BYTES, row_bytes) or tile.rows,
    integers.ceil_div(gemm_tiling.BUSY_SUMS, tile.vectors),
    tile.rows,
    S.high(plan.tiling.panels)
  )
  return (count > 1 or is_streamed) and count
end

---@param plan GemmPlan
---@param target Target
---@return integer|false how many panels a run with a single row takes at once, where that is worth its code
function one_row.panels(plan, target)
  local rows, count = plan.problem.rows, streams.count(plan.problem, plan.tiling.tile, target)
  local is_plain = plan.windows.runs == 1 and not plan.weights.is_copied
  if plan.problem.coding then
    is_plain = plan_blocks.can_read_in_place(plan)
  elseif plan.dot then
    is_plain = is_plain and count > 1 and plan.dot.has_planes == true -- whose lines have room for words
  end
  if not is_plain or S.low(rows) > 1 then
    return false
  elseif S.high(rows) <= 1 then
    return rows == 1 and count > 1 and not plan.weights.is_copied and count
  end
  return (count > 1 or plan.problem.coding ~= nil) and count or busy_panels(plan, target)
end

---Every `count`th task takes a group, so neighbouring tasks continue each other's streams.
---@param plan GemmPlan
---@param count integer of shares
---@param share integer panels
---@return Loop over the first share's panels
local function groups(plan, count, share)
  local at = plan.at
  if count == 1 or not plan.tasks.is_sliced then
    return loops.over("panel", at.first_panel, count == 1 and at.end_panel or share)
  end
  local first, limit = (at.first_panel + count - 1) // count, (at.end_panel + count - 1) // count
  local head = code.format("for (ptrdiff_t panel = %s; panel < %s; panel++)", first, limit)
  return { head = head, at = index.counter("panel", share) }
end

---@param kernel Kernel
---@param plan GemmPlan
---@param row table gets the call
---@param panel Index of the share at hand
local function plan_plain(kernel, plan, row, panel)
  local target, problem, strips = kernel.target, plan.problem, plan.strips
  local step = streams.are_needed(problem, target)
    and dtypes[plan.weights.dtype].bytes * math.max(plan.tiling.width, strips.width)
  -- Strips that are read side by side would each be a short stream, so the next panel is fetched as one.
  local distance = step
    and math.max(
      strips.spanned > 1 and step * problem.depth or 0,
      target.streams and row.count > 1 and streams.NEAR or streams.FAR
    )
  row.line = plan.dot and { input = row.input, zero = plan.zero } or false
  row.input = plan.dot and "lines" or row.input
  row.packed = plan.weights.start_of(panel)
  row.arguments = list.join({ "panels" }, { distance or nil }, { plan.weights.distance })
  row.multiply = micro_kernel.define_across(kernel, plan.micro, plan.weights.dtype, row.count, step or nil)
end

---@param kernel Kernel
---@param node Node
---@param plan GemmPlan
---@param row table gets the call
---@param panel Index of the share at hand
local function plan_levels(kernel, node, plan, row, panel)
  local tile = { rows = 1, vectors = row.count * plan.tiling.tile.vectors }
  local wide = micro_kernel.define(kernel, plan.kind, tile, {
    weights = plan.kind.weights,
    save = true,
    resume = false,
    is_bare = true,
  })
  row.tile, row.length = wide.tile, plan.windows.run
  row.apart = row.count > 1 and (panel - row.groups.at) * plan.strips.spanned
  row.arguments = list.join(plan.weights.starts_of(plan.at.batch, row.groups.at, row.count > 1), {
    row.apart and "apart" or nil,
  })
  row.multiply = block_steps.multiply(kernel, node, wide, plan.strips, 1)
end

---@param kernel Kernel
---@param node Node
---@param plan GemmPlan
---@param most integer panels at once
---@return table plan for gemm/one_row.c.in
function one_row.plan(kernel, node, plan, most)
  local width, panels = plan.tiling.width, S.high(plan.tiling.panels)
  local share = integers.ceil_div(panels, most)
  local count = integers.ceil_div(panels, share)
  local row = {
    holds = index.less(plan.problem.rows, 2),
    count = count,
    share = share,
    size = count * width,
    is_several = count > 1,
    line = false,
    input = plan.staging and "staged" or plan.input,
    groups = groups(plan, count, share),
    each = loops.over("r", 0, count),
    vectors = loops.over("at", 0, width, kernel.target.lanes, "LANES"),
  }
  local panel = row.groups.at + row.each.at * share
  row.exists = index.less(panel, panels)
  row.column = panel * width + row.vectors.at
  row.result = index.at("results", row.each.at * width + row.vectors.at)
  if node.coding then
    plan_levels(kernel, node, plan, row, index.least(panel, panels - 1))
  else
    plan_plain(kernel, plan, row, index.least(panel, panels - 1))
  end
  return row
end

return one_row
