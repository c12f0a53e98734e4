-- The tasks of a reduction whose vectors run across its outputs: each takes a block of one row.
local S = require("ir.size")
local index = require("kernels.text.index")
local integers = require("base.integers")
local loops = require("kernels.text.loops")

---Adds `tasks`, the `room` that a block's vectors need, and the loop `used` over them, with its `column`.
---@param kernel Kernel
---@param plan ReductionPlan
---@param widest integer
---@return integer the outputs in a block
return function(kernel, plan, widest)
  local step, extent = plan.step, plan.extent
  -- Two blocks at least, where a cache line each allows it, so that two threads can share one row.
  local block =
    math.min(widest, integers.round_up(integers.ceil_div(S.high(extent), 2), kernel.obstacle and 1 or 16))
  plan.tasks = loops.tasks(kernel, { "row", plan.rows }, { "first", extent, block })
  plan.room = integers.ceil_div(math.min(block, S.high(extent)), step)
  local first = plan.tasks.at.first
  local count = index.let(plan, "count", index.least(plan.room, (extent + step - 1 - first) // step))
  plan.used = loops.over("v", 0, count)
  plan.column = first + plan.used.at * step
  return block
end
