-- Plans a depthwise convolution, pixel by pixel and four channels at a time. It needs no scratch.
local Place = require("kernels.pixels.place")
local c = require("kernels.text.c")
local index = require("kernels.text.index")
local list = require("base.list")
local loops = require("kernels.text.loops")
local pixel_layer = require("ir.pixel_layer")
local plan_finish = require("kernels.pixels.finish")
local weights = require("kernels.pixels.weights")

local QUAD, MOST_UNROLLED_TAPS = pixel_layer.QUAD, 9

---@param kernel Kernel
---@param problem Contraction
---@param zero integer
---@return string path
---@return table plan
---@return integer pixels in a task
return function(kernel, problem, zero)
  local node, tasks = kernel.node, loops.tasks(kernel, { "pixel", problem.rows })
  local place = Place.of(problem, tasks.at.pixel)
  local height, width = place.y.kernel, place.x.kernel
  local input = kernel:pointer(node.input, "input")
  local packed = weights.packed(node.weights, { height * width }, { QUAD }, { 2, 1, 3 })
  local layout = c.layout({ { packed.shape[1], "quads" }, { height * width, "taps" }, { QUAD, "channels" } })
  local plan = { tasks = tasks, place = place.bindings, zero = zero, step = height * width * QUAD }
  plan.weights = kernel:pointer(packed, "weights", layout)
  plan.finish = plan_finish(kernel, problem, QUAD, { { at = tasks.at.pixel, exists = true } }, {})
  plan.inputs = index.at(input, plan.finish.columns.at)
  local rows = height * width > MOST_UNROLLED_TAPS and { loops.over("tap_y", 0, height) }
    or list.map(list.range(0, height - 1), function(row)
      return { head = false, at = index.of(row) }
    end)
  plan.rows = list.map(rows, function(row)
    local taps = list.map(list.range(0, width - 1), function(column)
      return {
        exists = place:has_column(column),
        input = index.at("inputs", place.start + place:tap(row.at, column)),
        weights = index.at("weights", (row.at * width + column) * QUAD),
      }
    end)
    return { head = row.head, exists = place:has_row(row.at), taps = taps }
  end)
  kernel.method = "4 channels at a time, pixel by pixel, input read in place"
  return "pixels/depthwise", plan, 1
end
