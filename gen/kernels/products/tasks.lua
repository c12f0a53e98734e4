-- Plans a product's loop over its tasks. A task is one block of rows of one batch or, where there are too few
-- blocks to share among threads, one panel of such a block.
local S = require("ir.size")
local code = require("kernels.text.code")
local index = require("kernels.text.index")

---@class ProductTasks
---@field head Code|false
---@field slices Size tasks in a block
---@field is_sliced boolean
---@field is_new Condition whether the block's input is yet to be staged
---@field mark Index what job->kept is while it stays staged
---@field at table<string, Index> the driver's variables, at first batch, block, first_panel and end_panel

---@param kernel Kernel takes the number of tasks
---@param batches Size
---@param blocks Size
---@param panels Size
---@param may_slice boolean
---@return ProductTasks
return function(kernel, batches, blocks, panels, may_slice)
  -- A convolution's groups lie side by side in each pixel, so they take a block in turn.
  local by_block = kernel.node.kind == "conv"
  local units, slices = batches * blocks, may_slice and panels or 1
  local is_sliced, repeats = S.high(slices) > 1, S.high(units) > 1
  local unit = index.counter(is_sliced and "unit" or "task", units)
  local tasks = {
    head = repeats and code.format("for (ptrdiff_t task = job->begin; task < job->end; task++)"),
    slices = slices,
    is_sliced = is_sliced,
    is_new = not is_sliced or code.format("job->kept != %s", unit + 1),
    mark = unit + 1,
    first_panel = 0,
    end_panel = panels,
  }
  tasks.at = {
    batch = index.let(tasks, "batch", by_block and unit % batches or unit // blocks),
    block = index.let(tasks, "block", by_block and unit // batches or unit % blocks),
    first_panel = index.counter("first_panel", S.high(slices)),
    end_panel = is_sliced and index.variable("end_panel", 1, S.high(panels)) or index.of(panels),
  }
  if is_sliced then
    local form = "for (ptrdiff_t unit = job->begin / $1; unit * $1 < job->end; unit++)"
    tasks.head = repeats and code.fill(form, { slices })
    tasks.first_panel = index.most(index.counter("job->begin", units * slices) - unit * slices, 0)
    tasks.end_panel = index.least(index.variable("job->end", 1, units * slices) - unit * slices, slices)
  end
  kernel.tasks = units * slices
  return tasks
end
