-- The kernel that lists the coordinates of the true elements. Each waits for the count so far, so it is one
-- task.
local Kernel = require("kernels.kernel")
local S = require("ir.size")
local code = require("kernels.text.code")
local index = require("kernels.text.index")
local list = require("base.list")
local loops = require("kernels.text.loops")

---@param node Node
---@param _ Choices
---@param target Target
---@return Kernel
return function(node, _, target)
  local kernel, shape = Kernel.new(target, node), node.input.shape
  kernel.obstacle = {
    reason = "each element's place depends on how many were found before it",
    advice = "keep the full shape and use Where",
  }
  kernel.tasks, kernel.cycles = 1, S.high(node.input:count()) * 2
  local rank, extent, room = #shape, shape[#shape], node.output.shape[1] - 1
  local rows, eights =
    loops.over("row", 0, list.product(shape, 1, rank - 1)), loops.over("first", 0, extent, 8)
  local columns = loops.over("column", eights.at, index.least(eights.at + 8, extent))
  local coordinates = list.join(index.coordinates(rows.at, list.slice(shape, 1, rank - 1)), { columns.at })
  local flags, found = kernel:pointer(node.input, "input"), kernel:pointer(node.output, "output")
  local are_false = code.format("are_all_false(%s)", index.at("flags", eights.at))
  return kernel:expand("selection/find", {
    flags = index.at(flags, rows.at * extent),
    place = index.at(found, index.least(index.variable("count"), room) * rank),
    total = code.format("%s[%d]", found, room * rank),
    rows = rows,
    eights = eights,
    columns = columns,
    may_skip = (rows.head or eights.head) and index.all({ index.less(eights.at + 7, extent), are_false }),
    coordinates = list.map(coordinates, function(value, axis)
      return { axis = axis - 1, value = value }
    end),
  })
end
