-- Plans a convolution or a matrix product, pixel by pixel.
local Place = require("kernels.pixels.place")
local S = require("ir.size")
local c = require("kernels.text.c")
local contraction = require("ir.contraction")
local index = require("kernels.text.index")
local integers = require("base.integers")
local list = require("base.list")
local loops = require("kernels.text.loops")
local plan_finish = require("kernels.pixels.finish")
local weights = require("kernels.pixels.weights")

local WORD_BYTES = 4

---@param problem Contraction
---@return boolean whether each window is whole words that lie side by side
local function is_in_place(problem)
  local run = problem.channels
  for _, axis in ipairs(list.reversed(problem.axes)) do
    local has_gaps = axis.kernel > 1 and axis.stride * axis.dilation ~= run
    if has_gaps or axis.pad ~= 0 or contraction.is_padded(axis) then
      return false
    end
    run = run * axis.kernel
  end
  return problem.channel_stride == 1 and run % WORD_BYTES == 0
end

---@param problem Contraction
---@return table plan for pixels/gather.c.in
local function plan_gather(problem)
  local place, channels = Place.of(problem, index.counter("pixel", problem.rows)), problem.channels
  local x = place.x
  local rows, columns = loops.over("tap_y", 0, place.y.kernel), loops.over("tap_x", 0, x.kernel)
  local has_row, has_column = place:has_row(rows.at), place:has_column(columns.at)
  local is_run = problem.channel_stride == 1 and x.stride * x.dilation == channels and x.kernel > 1
  local has_run = is_run and index.all({ has_row, place:has_column(0), place:has_column(x.kernel - 1) })
  local is_inside = index.all({ has_row, has_column })
  return {
    place = place.bindings,
    rows = rows,
    columns = columns,
    row = index.at("gathered", rows.at * (x.kernel * channels)),
    run = has_run and { exists = has_run, from = index.at("input", place.start + place:tap(rows.at, 0)) },
    run_length = x.kernel * channels,
    by_tap = has_run ~= true and { otherwise = has_run and "else" },
    tap = index.at("to", columns.at * channels),
    from = index.at("input", place.start + place:tap(rows.at, columns.at)),
    is_inside = is_inside,
    is_padded = is_inside ~= true,
    otherwise = is_inside and "else",
    channels = channels,
    channel_stride = problem.channel_stride,
  }
end

---@param kernel Kernel
---@param problem Contraction
---@param zero integer
---@return string path
---@return table plan
---@return integer pixels in a task
return function(kernel, problem, zero)
  local form, pixels, depth = assert(kernel.target.pixel_tiles), problem.rows, problem.depth
  local is_row = pixels == 1
  local tile = is_row and form.single or form.several
  local length, columns = S.high(integers.round_up(depth, tile.turn)), tile.columns
  local is_signed = kernel.node.input.dtype == "int8"
  local tasks = loops.tasks(kernel, { "first", pixels, tile.rows })
  -- With an odd count, a band's last block may overhang by whole tiles.
  local is_even = pixels % tile.rows == 0
  local first = is_even and tasks.at.first or index.variable("first")
  local function pixel(r)
    return is_even and first + r or index.least(first + r, pixels - 1)
  end
  local outputs = list.map(list.range(0, tile.rows - 1), function(r)
    return { at = first + r, exists = is_even or index.less(first, pixels - r) }
  end)
  local each, plan = loops.over("r", 0, tile.rows), { tasks = tasks, depth = depth, length = length }
  plan.input = kernel:pointer(problem.input, "input")
  local size = S.high(integers.round_up(depth, WORD_BYTES))
  local steps = list.map(problem.axes, function(axis)
    return axis.stride * axis.step
  end)
  local lines = c.layout({ { length, "of the depth" }, { tile.rows, "pixels" } })
  plan.lines = not is_row
    and kernel:scratch(length * tile.rows * form.ways, "lines", lines .. ", as the multiplier reads them")
  plan.gather = not is_in_place(problem) and plan_gather(problem)
  if plan.gather then
    local contents = ("bytes %s, their windows"):format(
      c.layout({ { tile.rows, "pixels" }, { size, "inputs" } })
    )
    plan.gathered = kernel:scratch(tile.rows * size, "gathered", contents)
    plan.each, plan.pixel, plan.window = each, pixel(each.at), index.at("gathered", each.at * size)
  end
  plan.rows = list.map(list.range(0, tile.rows - 1), function(r)
    return plan.gather and index.at("gathered", r * size)
      or index.at("input", index.offset(pixel(r), list.field(problem.axes, "extent"), steps))
  end)
  plan.padding, plan.size, plan.is_signed = is_signed and zero ~ 128 or zero, size, tostring(is_signed)
  plan.zero, plan.shape = is_signed and zero - 128 or zero, ("%dx%d"):format(tile.rows, columns)

  local ways, run = form.ways, form.run
  local packed = weights.packed(
    problem.weights,
    { length // run // ways, run, ways },
    { columns // ways, ways },
    { 4, 1, 5, 3, 2, 6 }
  )
  local layout =
    c.layout({ { packed.shape[1], "panels" }, { length, "of the depth" }, { columns, "columns" } })
  local multiply = "multiply_" .. (is_row and "row" or plan.shape)
  plan.weights = kernel:pointer(packed, "weights", layout .. ", mingled for " .. multiply)
  local origin = form.origin or is_row and (is_signed and 128 or 0) or zero
  local offsets = origin ~= zero
    and list.map(weights.sums(problem.weights), function(sum)
      return sum * (origin - zero)
    end)
  plan.finish = plan_finish(kernel, problem, columns, outputs, offsets or {})
  kernel.method = ("%s tiles, pixel by pixel, input %s"):format(
    plan.shape,
    plan.gather and "gathered in scratch" or is_row and "read in place" or "lined up in scratch"
  )
  return "pixels/dense", plan, tile.rows
end
