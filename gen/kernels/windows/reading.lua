-- Plans how a window's tile reads its inputs and weights, and which of them may fall in the padding.
local S = require("ir.size")
local Strips = require("kernels.products.strips")
local c = require("kernels.text.c")
local code = require("kernels.text.code")
local dtypes = require("ir.dtypes")
local index = require("kernels.text.index")
local list = require("base.list")
local loops = require("kernels.text.loops")
local packing = require("kernels.products.packing")
local paired = require("kernels.windows.pairs")
local spell = require("kernels.text.spell")
local tiling = require("kernels.windows.window_tiling")
local view = require("ir.view")

local reading = {}

-- A band of more vectors would not fit in scratch, so its input is read in place.
local MOST_STAGED_VECTORS = 1 << 13

---@param position Index of an input, which may lie in the padding
---@param axis WindowAxis
---@return Condition
local function is_inside(position, axis)
  local form = (tostring(position):find(" ") and "(size_t)(%s) < " or "(size_t)%s < ")
    .. (S.is_symbolic(axis.size) and "(size_t)%d" or "%d")
  local is_before_end = index.less(position, axis.size)
  return position.low < 0 and is_before_end ~= true and code.format(form, position, axis.size)
    or index.all({ index.at_least(position, 0), is_before_end })
end

---@param window Window
---@param test Condition that every inner tile passes
---@return Condition
function reading.unless_inner(window, test)
  local is_open = type(test) == "table" and type(window.inner) == "table"
  return is_open and code.format("inner || %s", test --[[@as Code]]) or test
end

---@class WindowPlanes: Loop over the taps along the axes before the last two
---@field positions Code[]
---@field is_inside Condition
---@field taps Index[] along each of those axes
---@field input Index points to one vector of channels at the start of the plane that they meet

---@param window Window
---@param outer WindowAxis[]
---@return WindowPlanes
function reading.planes(window, outer)
  local input, counts = window.node.input, list.slice(window.node.geometry.kernel, 1, #outer)
  local planes = loops.over("tap_z", 0, list.product(counts)) --[[@as WindowPlanes]]
  local origin = index.coordinates(window.plane, list.slice(window.node.output.shape, 1, #outer + 1))
  local steps, tests = { { origin[1], input.strides[1], "image" } }, {}
  planes.positions, planes.taps = {}, index.coordinates(planes.at, counts)
  for place, axis in ipairs(outer) do
    local name = place == #outer and "z" or "w" .. place
    local position = origin[place + 1] * axis.step + planes.taps[place] * axis.dilation - axis.pad
    position = loops.let(planes.positions, name, position)
    steps[place + 1], tests[place] = { position, axis.stride, name }, is_inside(position, axis)
  end
  steps[#steps + 1] = { window.channels.at, input.strides[#input.shape], "channel" }
  planes.input, planes.is_inside =
    window.strides:at(window.kernel:pointer(input, "input"), steps), index.all(tests)
  return planes
end

---@param window Window
---@param row Index points to its start
---@param column Index
---@return Index points to a vector of channels in the input itself
local function input_at(window, row, column)
  return row + window.strides:offset("input", { { column, window.along.stride, "column" } })
end

---@param window Window
---@param pointer Index into the input
---@return Code a vector of channels
local function vector_at(window, pointer)
  local input = window.node.input
  local stride = input.shape[#input.shape] == 1 and 1 or input.strides[#input.shape]
  local value = window.takes_bytes and code.format("vi_load_bytes(%s)", pointer)
    or spell.vector_load(pointer, input.dtype, stride, window.channels.lanes, window.kernel.target)
  return window.zero and code.format("vi_sub(%s, zeros)", value) or value
end

---@param window Window
---@param planes WindowPlanes gets a binding
---@param choices Choices
---@return fun(row: Index, column: Index): Code a vector of weights
function reading.weights(window, planes, choices)
  local target, weights, lanes = window.kernel.target, window.node.weights, window.channels.lanes
  local last, layout, to_vector = #weights.shape, nil, index.of(0)
  local channel_stride, lane_stride = weights.strides[last], weights.strides[last]
  if choices.packs_taps and weights.tensor.role == "constant" then
    -- Bytes take no more room than in the model, and their last vector may start anywhere.
    local width = window.node.zero and S.high(weights.shape[last]) or choices.tap_lanes or target.lanes
    local strips, kernel = Strips.new(width, weights.shape[last]), window.node.geometry.kernel
    local packed = packing.strips(weights, 0, strips)
    lanes = window.node.zero and lanes
    layout = c.layout({
      { packed.shape[1], "vectors of channels" },
      { list.product(weights.shape, 1, last - 3), "kernel planes" },
      { window.down.taps, "kernel rows" },
      { kernel[#kernel], "kernel columns" },
      { width, "channels" },
    }) .. (weights.shape[last] % width ~= 0 and "; the last vector ends in zeros" or "")
    local taps = window.node.zero and 1 or list.product(kernel)
    local within = (window.node.zero or width == target.lanes) and 0 or window.channels.at % width
    to_vector = (window.channels.at - within) * window.strides:constant("taps_per_channel", taps) + within
    channel_stride, lane_stride = 0, 1
    weights = view.new(packed.tensor, list.slice(packed.shape, 2), list.slice(packed.strides, 2), 0)
  end
  local steps = list.map(planes.taps, function(tap, place)
    return { tap, weights.strides[place], "plane" }
  end)
  table.insert(steps, 1, { window.channels.at, channel_stride, "channel" })
  local start = window.strides:at(window.kernel:pointer(weights, "weights", layout), steps) + to_vector
  table.insert(
    planes.positions,
    code.binding(code.format("%s *const", dtypes[weights.dtype].c), "taps", start)
  )
  return function(row, column)
    local tap = { { row, weights.strides[last - 2], "row" }, { column, weights.strides[last - 1], "column" } }
    return spell.vector_load(window.strides:at("taps", tap), weights.dtype, lane_stride, lanes, target)
  end
end

---@class WindowBand in scratch: for each tap across the planes, the padded inputs of one strip
---@field at fun(row: IndexLike, column: IndexLike): Index an offset within a plane
---@field plane Index points to the one at hand

---@param window Window
---@param planes WindowPlanes
---@return WindowBand? nil if it would be too large
function reading.band(window, planes)
  local down, along, strides, lanes = window.down, window.along, window.strides, window.kernel.target.lanes
  local rows, columns = tiling.reach(down, window.cut.strip), tiling.reach(along, window.cut.width)
  columns = window.is_paired and #paired.inputs(window) * along.taps // window.cut.unrolled or columns
  local count = planes.at.high + 1
  if count * rows * columns > MOST_STAGED_VECTORS then
    return nil
  end
  local across = { columns, window.is_paired and "pairs" or "columns" }
  local layout = c.layout({ { count, "planes" }, { rows, "rows" }, across, { lanes, "channels" } })
  local contents = window.is_paired and "int16 %s[2 columns], the inputs of a strip less the zero point"
    or "float32 %s, the padded inputs of a strip"
  local band = {
    scratch = window.kernel:scratch(4 * lanes * count * rows * columns, "band", contents:format(layout)),
    plane = strides:at("band", { { planes.at, rows * columns * lanes, "plane" } }),
    rows = loops.over("line", 0, rows),
  }
  function band.at(row, column)
    return strides:offset("band", { { row, columns * lanes, "row" }, { column, lanes, "column" } })
  end
  local top, column = loops.over("y", 0, down.extent, window.cut.strip).at, index.variable("column")
  local row = index.let(band, "row", top * down.step + band.rows.at - down.pad)
  local left = index.let(band, "left", window.x * along.step - along.pad)
  band.first, band.limit = index.most(left, 0), index.least(left + columns, along.size)
  band.is_inside, band.place = is_inside(row, down), band.plane + band.at(band.rows.at, column - left)
  band.inputs = planes.input + strides:offset("input", { { row, down.stride, "row" } })
  band.load = vector_at(window, input_at(window, band.inputs, column))
  return band
end

---The loops that fill a tile's accumulators: over runs of rows, and in each over the inputs along the row.
---@param window Window
---@param plan table takes them
---@param weight (fun(row: Index, column: Index): Code)?
function reading.taps(window, plan, weight)
  local down, along, cut, band = window.down, window.along, window.cut, plan.band
  plan.taps = loops.over("tap_x", 0, along.taps, cut.unrolled)
  local origin, shift = window.x * along.step - along.pad, plan.taps.at * along.dilation
  local start = index.let(plan, "start", index.choose(window.inner, origin, 0))
  local left = index.let(plan, "left", origin + shift)
  local function pointer(place)
    return input_at(
      window,
      index.variable("inputs"),
      (window.inner == true and shift or left - start) + place
    )
  end
  local function exists(place)
    return reading.unless_inner(window, is_inside(left + place, along))
  end
  local function weights_at(row, column)
    return list.map(list.range(0, weight and cut.unrolled - 1 or -1), function(tap)
      return assert(weight)(row, column + tap)
    end)
  end
  if window.is_paired then
    weights_at = paired.taps(window, plan, assert(weight))
    paired.read(window, plan, pointer, exists)
  else
    plan.inputs = tiling.inputs(along, cut.width, cut.unrolled) --[[@as table[] ]]
    for _, input in ipairs(plan.inputs) do
      input.is_inside = exists(input.place)
      input.load = band and code.format("vf_load(%s)", index.at("inputs", band.at(0, shift + input.place)))
        or vector_at(window, pointer(input.place))
    end
  end
  if band then
    band.inputs = input_at(window, band.inputs, start)
  end
  plan.runs = list.map(tiling.runs(down, cut.height), function(rows)
    local run = loops.over("tap_y", 0, rows.count) --[[@as table]]
    local below = run.at * down.dilation + rows.place
    local row = index.let(run, "row", window.y * down.step + below - down.pad)
    run.uses, run.is_inside, run.weights = rows.uses, is_inside(row, down), {}
    run.inputs = band and band.plane + band.at(below, 0)
      or plan.planes.input
        + window.strides:offset("input", { { row, down.stride, "row" }, { start, along.stride, "column" } })
    for _, line in ipairs(rows.uses) do
      for number, value in ipairs(weights_at(run.at + line.tap, plan.taps.at)) do
        local name = ("weight%d_%d"):format(line.output, number - 1)
        table.insert(run.weights, code.binding(plan.vector, name, value))
      end
    end
    return run
  end)
  plan.runs = list.filter(plan.runs, function(run)
    return run.is_inside ~= false
  end)
end

return reading
