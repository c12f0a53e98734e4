-- Plans where a product's micro-kernel finds a part of a panel, and how the next part is fetched meanwhile.
local S = require("ir.size")
local c = require("kernels.text.c")
local code = require("kernels.text.code")
local dots = require("kernels.products.dots")
local dtypes = require("ir.dtypes")
local index = require("kernels.text.index")
local integers = require("base.integers")
local list = require("base.list")
local loops = require("kernels.text.loops")
local packing = require("kernels.products.packing")
local spell = require("kernels.text.spell")

---@param kernel Kernel
---@param plan GemmPlan
---@param strip_size Index
---@return table plan for gemm/panel.c.in to widen a part that is not one run in memory
local function plan_strip_rows(kernel, plan, strip_size)
  local rows, lanes = loops.over("k", 0, plan.at.part_depth), kernel.target.lanes
  return {
    head = rows.head,
    vectors = list.map(list.range(0, plan.tiling.tile.vectors - 1), function(v)
      local from = index.at("packed", rows.at * plan.strips.width + plan.strips:place(v * lanes, strip_size))
      return {
        to = index.at("weights", rows.at * plan.tiling.width + v * lanes),
        load = spell.vector_load(from, plan.weights.dtype, 1, nil, kernel.target),
      }
    end),
  }
end

---Each tile fetches a share of the next part. Where that has a run in each of several strips, the tiles take
---those in turn.
---@param kernel Kernel
---@param plan GemmPlan
---@param panel_size Index
---@param strip_size Index
---@return IndexLike[] the micro-kernel's arguments for that
local function plan_fetching(kernel, plan, panel_size, strip_size)
  local weights, at, cut, width = plan.weights, plan.at, plan.cut, plan.strips.width
  local turns, bytes = cut.count == 1 and 1 or plan.strips.spanned, dtypes[weights.dtype].bytes
  local shares = turns == 1 and plan.tile_count or S.most(plan.tile_count // turns, 1)
  local step = integers.ceil_div(bytes * plan.tiling.width // turns, shares)
  kernel.size_names[step] = "fetch_step"
  local ends_early = plan.tasks.is_sliced or plan.groups.head
  local has_more = ends_early and index.less(at.panel, plan.tiling.panels - 1)
  local to_next_group =
    index.let(weights, "to_next_group", index.choose(has_more, panel_size - at.first_k * width, 0))
  local next_part = at.part_depth * width - (at.panel - at.group) * panel_size
  local distance =
    index.let(weights, "to_next_part", index.choose(plan.depth.goes_on, next_part, to_next_group))
  distance = index.choose(index.less(at.panel + 1, at.group_end), panel_size, distance)
  weights.ahead = index.at("packed", cut.count == 1 and has_more and to_next_group or distance)
  local tile = at.slot // plan.tiling.tile.rows
  local runs_done = tile // turns * cut.runs + plan.depth.runs.at
  local done = tile % turns * strip_size * bytes + runs_done * (cut.length * step) + plan.depth.idle * step
  return { index.at("ahead", done), step }
end

---@param kernel Kernel
---@param node Node
---@param plan GemmPlan
return function(kernel, node, plan)
  local problem, weights, at, cut, strips = plan.problem, plan.weights, plan.at, plan.cut, plan.strips
  local width, run = plan.tiling.width, plan.depth.runs.at
  local layout = c.layout({ { cut.runs * cut.length, "of the depth" }, { width, plan.words.columns } })
  if weights.is_copied then
    local bytes = dtypes[plan.kind.weights].bytes * cut.runs * S.high(cut.length) * width
    plan.scratch.weights =
      kernel:scratch(bytes, "weights", ("%s %s, a part of a panel"):format(plan.kind.weights, layout))
  end
  local depth = plan.dot and dots.padded(problem.depth) or problem.depth
  local panel_size = index.stride(weights, "panel_size", depth * width)
  local strip_size = strips.are_panels and panel_size
    or index.stride(weights, "strip_size", depth * strips.width)
  weights.panel, weights.widened = at.panel, weights.is_packed and weights.is_copied and at.part_depth * width
  weights.strip_rows = weights.widened and not strips.are_panels and plan_strip_rows(kernel, plan, strip_size)
  weights.distance = not weights.is_copied and strips.spanned > 1 and strip_size or nil
  local source, row = weights.is_copied and "weights" or "packed", weights.is_copied and width or strips.width
  plan.packing = not weights.is_packed and packing.at_run_time(kernel, problem, plan.tiling, at, layout)
  if weights.offsets then
    local zero = plan.dot.origin == 0 and plan.zero or code.format("%s ^ %d", plan.zero, plan.dot.origin)
    weights.offsets = { source, at.part_depth, zero, weights.distance }
  end
  if weights.is_packed then
    local pointer = packing.operand(kernel, node, problem, strips)
    function weights.start_of(panel)
      return index.at(pointer, strips:start(at.batch, panel, strip_size, plan.dot and dots.QUAD))
    end
    weights.packed = weights.start_of(at.panel) + at.first_k * strips.width
  end
  weights.ahead = false
  weights.arguments = list.join(
    { index.at(source, run * (cut.length * row) + plan.depth.idle * row) },
    weights.fetching and plan_fetching(kernel, plan, panel_size, strip_size) or {},
    { weights.distance }
  )
end
