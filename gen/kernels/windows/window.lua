-- The kernel of depthwise convolutions and pools. Vectors run across the channels, and neighbouring outputs
-- along the last two spatial axes share the inputs that they load. A plane is a point of the other axes.
local E = require("ir.expr")
local Formula = require("kernels.text.formula")
local Kernel = require("kernels.kernel")
local S = require("ir.size")
local Strides = require("kernels.text.strides")
local c = require("kernels.text.c")
local code = require("kernels.text.code")
local dtypes = require("ir.dtypes")
local graph = require("ir.graph")
local index = require("kernels.text.index")
local integers = require("base.integers")
local list = require("base.list")
local loops = require("kernels.text.loops")
local reading = require("kernels.windows.reading")
local tiling = require("kernels.windows.window_tiling")

local LONGEST_INLINED_EPILOGUE, CACHE_LINE_BYTES = 10, 64

---@param node Node
---@return Node with at least two spatial axes
local function with_lines(node)
  local geometry = node.geometry
  if #geometry.kernel > 1 then
    return node
  end
  local result = graph.map_views(node, function(source, field)
    return field == "zero" and source or source:insert_axis(field == "weights" and 1 or 2)
  end)
  result.geometry = {
    kernel = { 1, geometry.kernel[1] },
    strides = { 1, geometry.strides[1] },
    dilations = { 1, geometry.dilations[1] },
    pads = { 0, geometry.pads[1] },
  }
  return result
end

---@param node Node
---@return WindowAxis[]
local function axes_of(node)
  local geometry = node.geometry
  return list.map(geometry.kernel, function(taps, place)
    local extent, pad = node.output.shape[place + 1], geometry.pads[place]
    local size, reach = node.input.shape[place + 1], graph.window_reach(geometry, place, extent) - pad
    return {
      extent = extent,
      size = S.less(reach, size) == true and S.most(reach, 1) or size,
      taps = taps,
      step = geometry.strides[place],
      dilation = geometry.dilations[place],
      pad = pad,
      stride = node.input.strides[place + 1],
    }
  end)
end

---What the parts of the plan are made from. The counters are the parameters of a tile's function.
---@class Window
---@field kernel Kernel
---@field node Node
---@field cut WindowTiling
---@field down WindowAxis
---@field along WindowAxis
---@field plane Index
---@field y Index
---@field x Index
---@field channels VectorLoop
---@field is_paired boolean a lane has two inputs of a convolution
---@field takes_bytes boolean a lane has four channels
---@field zero Code|false to take from the inputs
---@field inner Condition whether the tile is an inner one
---@field strides Strides

---A tile's columns, in groups that exist together.
---@param window Window
---@param is_inlined boolean in the tile's function, which knows whether the tile is an inner one
---@return { exists: Condition, columns: { number: integer, x: Index }[] }[]
local function column_groups(window, is_inlined)
  local extent, width, groups = window.along.extent, window.cut.width, { { exists = true, columns = {} } }
  for number = 0, width - 1 do
    if number > 0 and S.equal(extent % width, number) then
      local exists = index.less(window.x + number, extent)
      exists = is_inlined and reading.unless_inner(window, exists) or exists
      groups[#groups + 1] = { exists = exists, columns = {} }
    end
    table.insert(groups[#groups].columns, { number = number, x = window.x + number })
  end
  return groups
end

---A tile's accumulators, and which of them it stores. The last tile along an axis may have some to spare.
---@param window Window
---@param plan table takes them
local function plan_outputs(window, plan)
  local cut, down = window.cut, window.down
  plan.outputs, plan.lines = {}, {}
  for line = 0, cut.height - 1 do
    local is_beyond = line > 0
      and S.equal(down.extent % cut.height, line)
      and index.at_least(window.y + line, down.extent)
    plan.lines[line + 1] = { number = line, y = window.y + line, is_beyond = is_beyond }
    for column = 0, cut.width - 1 do
      table.insert(plan.outputs, ("out%d_%d"):format(line, column))
    end
  end
  plan.columns = column_groups(window, true)
  plan.apart = cut.height > 1
    and E.cost(window.node.epilogue) > LONGEST_INLINED_EPILOGUE
    and {
      lines = index.least(cut.height, down.extent - window.y),
      y = window.y + index.variable("line"),
      columns = column_groups(window, false),
    }
end

---A tile's stores would wait for a map beyond the second-level cache. So while it works on one vector of
---channels, it fetches that share of the next tile's lines.
---@param window Window
---@return table|false false unless the map is such, and a task writes whole pixels that lie side by side
local function fetching(window)
  local output, cut, target = window.node.output, window.cut, window.kernel.target
  local bytes, channels, strides = dtypes[output.dtype].bytes, output.shape[4], output.strides
  local is_far = output.tensor.role ~= "private" and S.high(output:count()) * bytes > target.l2_bytes
  local is_dense = #strides == 4 and strides[4] == 1 and strides[3] == channels
  if not (is_far and is_dense and S.at_most(channels, cut.channels)) or target.lanes == 1 then
    return false
  end
  local lines, pointer =
    loops.over("line", window.y, window.y + cut.height), window.kernel:pointer(output, "output")
  local distance = window.strides:offset(pointer, {
    { window.plane, strides[1], "plane" },
    { lines.at, strides[2], "y" },
    { window.x + cut.width, channels, "x" },
    { window.channels.at, cut.width },
  })
  return {
    lines = lines,
    pointer = pointer,
    distance = code.format("%d * (%s)", bytes, distance),
    places = list.map(
      list.range(0, (cut.width * target.lanes * bytes - 1) // CACHE_LINE_BYTES),
      function(number)
        return index.at("ahead", number * CACHE_LINE_BYTES)
      end
    ),
  }
end

---The tiles at the left edge, the inner ones and those at the right edge each get code of their own. A lone
---tile gets its position as a constant, which decides its tests at compile time.
---@param along WindowAxis
---@param width integer
---@param x Index a task's
---@return { head: Code|false, x: IndexLike, is_inner: string }[]
---@return Condition whether a tile is an inner one
local function cases_of(along, width, x)
  local tiles, cases = integers.ceil_div(along.extent, width), {}
  local first = S.least(S.high(tiles), integers.ceil_div(S.most(along.pad, 0), width * along.step))
  local limit = (along.size + along.pad - tiling.reach(along, width)) // (width * along.step) + 1
  local bounds = { 0, first, S.most(first, S.least(limit, along.extent // width)), tiles }
  for place = 1, 3 do
    local low, high = bounds[place], bounds[place + 1]
    if S.less(low, high) then
      cases[#cases + 1] = {
        head = code.format(cases[1] and "else if (%s < %s)" or "if (%s < %s)", x, index.of(high * width)),
        x = high - low == 1 and low * width or x,
        is_inner = tostring(place == 2),
      }
    end
  end
  cases[#cases].head = #cases > 1 and code.format("else")
  return cases, S.less(first, bounds[3]) and (#cases == 1 or code.format("inner"))
end

---@param node Node
---@param target Target
---@return boolean whether it is a maximum that is stored as it is, and whose channels fill a vector of bytes
local function takes_bytes(node, target)
  local rank = #node.output.shape
  return node.combine == "max"
    and node.epilogue == E.cast(E.result("int32"), "uint8")
    and node.output.strides[rank] == 1
    and S.low(node.output.shape[rank]) >= 4 * target.lanes
    and target.lanes > 1
end

---A part of a vector of bytes is slow to load, so the last one is moved back to end at the last channel. It
---belongs to the task of the vector that it then overlaps.
---@param node Node
---@param step integer channels in a vector
---@return Size? the channels in whole vectors, where that is done
local function whole_vectors(node, step)
  local channels = node.output.shape[#node.output.shape]
  local may_repeat = node.zero
    and not list.find(E.views(node.epilogue), function(source)
      return source:root() == node.output:root()
    end)
  return may_repeat and S.low(channels) >= step and channels - channels % step or nil
end

---@param window Window
---@param first Index of a task's channels
---@param step integer
---@param whole Size? as whole_vectors gives
---@return Loop over the task's vectors
local function vectors_of(window, first, step, whole)
  local channels, block = window.node.output.shape[#window.node.output.shape], window.cut.channels
  if not whole then
    return loops.vectors("channel", channels, step, first, block)
  end
  local limit = whole == channels and index.least(first + block, channels)
    or index.choose(index.less(first + block, whole), first + block, channels)
  local loop =
    loops.over("channel", first, limit, step, window.takes_bytes and code.format("4 * LANES") or "LANES")
  return { head = loop.head, at = whole == channels and loop.at or index.least(loop.at, channels - step) }
end

---@param node Node
---@param choices Choices
---@param target Target
---@return Kernel
return function(node, choices, target)
  node = with_lines(node)
  local kernel, output, axes = Kernel.new(target, node), node.output, axes_of(node)
  local rank, down, along = #output.shape, axes[#axes - 1], axes[#axes]
  local channels, cut = output.shape[rank], tiling.choose(node, choices, down, along, target)
  along.taps = integers.round_up(along.taps, cut.unrolled)
  local plane_count, is_bytes = list.product(output.shape, 1, rank - 3), takes_bytes(node, target)
  local step = (is_bytes and 4 or 1) * target.lanes
  local whole = whole_vectors(node, step)
  local zero = node.zero and node.combine ~= "max" and not choices.is_centred
  local tasks = loops.tasks(
    kernel,
    { "plane", plane_count },
    { "top", down.extent, cut.strip },
    { "x", along.extent, cut.width },
    { "first", whole or channels, cut.channels }
  )
  local cases, inner = cases_of(along, cut.width, tasks.at.x)
  ---@type Window
  local window = {
    kernel = kernel,
    node = node,
    cut = cut,
    down = down,
    along = along,
    plane = index.counter("plane", plane_count),
    y = loops.over("y", 0, down.extent, cut.height).at,
    x = loops.over("x", 0, along.extent, cut.width).at,
    channels = loops.vectors("channel", channels, step),
    is_paired = node.zero ~= nil and node.weights ~= nil,
    takes_bytes = is_bytes,
    zero = zero and code.format("%s[0]", kernel:pointer(node.zero, "zero_point")) or false,
    inner = inner,
    strides = Strides.new(),
  }
  if whole then
    window.channels.at, window.channels.lanes = index.variable("channel", 0, channels - step), nil
  end
  local planes = reading.planes(window, list.slice(axes, 1, #axes - 2))
  -- Pairing the inputs once repays a band if each row then serves two lines.
  local is_shared = window.is_paired and cut.strip * down.taps >= 2 * tiling.reach(down, cut.strip)
  local is_decoded = dtypes[node.input.dtype].is_dear_to_load and down.taps > down.step
  local band = (choices.stages_input or is_shared or is_decoded) and reading.band(window, planes) or false
  local top = tasks.at.top
  local lines = loops.over("y", top, index.least(top + cut.strip, down.extent), cut.height)
  lines = cut.strip > cut.height and lines or { head = false, at = top }
  local plan = {
    tasks = tasks,
    cases = cases,
    strip = {
      channels = vectors_of(window, tasks.at.first, step, whole),
      lines = lines,
      band = band and index.at("band", band.at((lines.at - top) * down.step, 0)),
    },
    channels = window.channels,
    planes = planes,
    band = band,
    has_edges = type(inner) == "table",
    is_staged = band ~= false,
    strides = window.strides.statements,
    width = cut.width,
    input_type = dtypes[band and (node.zero and "int32" or "float32") or node.input.dtype].c,
    vector = node.zero and "vi" or "vf",
    combine = is_bytes and "max_bytes" or node.combine,
    identity = node.zero and 0 or c.literal("float32", graph.identity(node.combine, dtypes.float32)),
    zero = window.zero or 0,
    zeros = window.zero and window.is_paired and code.format("%s * 0x10001", window.zero) or window.zero or 0,
    pairing = false,
    has_padding = false,
  }
  reading.taps(window, plan, node.weights and reading.weights(window, planes, choices))
  plan_outputs(window, plan)
  local counters = {
    { variable = "plane", axes = list.range(1, rank - 3) },
    { variable = "y", axes = { rank - 2 } },
    { variable = "x", axes = { rank - 1 } },
    { variable = window.channels.at, axes = { rank } },
  }
  local finish =
    Formula.new(kernel, { counters = counters, axis = rank, vector = true, lanes = window.channels.lanes })
  plan.finish = is_bytes
      and finish:statements(code.format("vi_store_bytes(%s, result);", finish:reach(output, "output")))
    or finish:store(output, node.epilogue):statements()
  plan.fetch = not is_bytes and fetching(window)

  local window_size, strips = list.product(node.geometry.kernel), integers.ceil_div(down.extent, cut.strip)
  kernel.macs = node.weights and S.high(output:count()) * window_size or 0
  kernel.cycles = S.high(output:count()) / step * (window_size + E.cost(node.epilogue) / 2)
  local tiles_across = integers.ceil_div(along.extent, cut.width)
  kernel.blocks = {
    count = S.high(plane_count * strips),
    tasks = S.high(tiles_across * integers.ceil_div(whole or channels, cut.channels)),
    lines = function(block)
      local start, first = block // strips * down.extent, block % strips * cut.strip
      return start + first, start + S.least(first + cut.strip, down.extent) - 1
    end,
  }
  kernel:name_sizes(strips, "strips", tiles_across, "tiles_across")
  kernel:name_sizes(integers.ceil_div(whole or channels, cut.channels), "channel_blocks")
  kernel:name_sizes(cut.channels // 16 - 1, "block_channels_div_16_minus_1")
  kernel:name_sizes(down.pad, "pad_top", along.pad, "pad_left")
  local source = band and "staged in a band" or "read in place"
  kernel.method = ("%d x %d outputs at a time, input %s"):format(cut.height, cut.width, source)
  return kernel:expand("windows/window", plan)
end
