-- Plans the lines of an integer product: a block's rows in scratch, each with its whole depth in one run and
-- in the form that the micro-kernel reads.
local S = require("ir.size")
local c = require("kernels.text.c")
local code = require("kernels.text.code")
local index = require("kernels.text.index")
local integers = require("base.integers")
local list = require("base.list")
local loops = require("kernels.text.loops")
local walks = require("kernels.products.walks")

---Takes over the reading of the input, and points the micro-kernel at the lines.
---@param kernel Kernel
---@param plan GemmPlan with its rows
---@return table plan for gemm/lines.c.in
return function(kernel, plan)
  local dot, windows, height, vector =
    assert(plan.dot), plan.gathered, plan.tiling.tile.rows, 4 * kernel.target.lanes
  local length = integers.round_up(plan.problem.depth, vector)
  local size, rows = dot.has_planes and 2 * length + vector or length, S.high(plan.tile_count) * height
  local lines = { reading = plan.reading, encoder = dot.encoder or false, height = height }
  lines.arguments = { length, not dot.origin and dot.name ~= "pairs" and plan.zero or nil }
  local line_size, each = index.stride(plan, "line_size", size), loops.unrolled("r", height)
  local layout = c.layout({ { rows, plan.words.rows }, { size, "bytes" } })
  plan.scratch.lines = kernel:scratch(
    rows * S.high(size),
    "lines",
    ("%s, a block's input from %s"):format(layout, dot.encoder or "its windows")
  )
  lines.to, lines.gather = index.at("lines", plan.at.slot * line_size), false
  if windows.runs > 1 or not S.quotient(windows.run, vector) then
    local runs, copies = loops.over("run", 0, windows.runs), loops.over("r", 0, height)
    local contents = c.layout({ { height, plan.words.rows }, { length, "of the depth" } })
    if dot.encoder then
      plan.scratch.gathered =
        kernel:scratch(height * S.high(length), "gathered", ("uint8 %s, a tile's input"):format(contents))
    end
    local gather = { rows = copies, runs = runs, run = windows.run, taps = {}, size = height * length }
    gather.from = code.format(
      windows.runs > 1 and "rows[%s] + %s" or "rows[%s]",
      copies.at,
      walks.offset(runs.at, windows.taps, gather.taps)
    )
    gather.tile = dot.encoder and index.at("gathered", 0) or lines.to
    gather.row = gather.tile + copies.at * length
    gather.to, gather.has_tail = gather.row + runs.at * windows.run, length ~= plan.problem.depth
    lines.gather = gather
  end
  plan.reading = list.changed(plan.reading, {
    rows = each,
    coordinates = {},
    taps = {},
    start = index.at("lines", (plan.at.slot + each.at) * line_size),
  })
  return lines
end
