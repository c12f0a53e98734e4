-- The kernel of depthwise convolutions and pools. Vectors run across the channels, and neighbouring outputs
-- along the last two spatial axes share the inputs that they load. A plane is a point of the other axes.
local E = require("ir.expr")
local Formula = require("kernels.text.formula")
local Kernel = require("kernels.kernel")
local c = require("kernels.text.c")
local dtypes = require("ir.dtypes")
local graph = require("ir.graph")
local integers = require("base.integers")
local list = require("base.list")
local packing = require("kernels.products.packing")
local tiling = require("kernels.windows.window_tiling")
local view = require("ir.view")

-- A band of more vectors would not fit in scratch, so its input is read in place.
local MOST_STAGED_VECTORS = 1 << 13
local LONGEST_INLINED_EPILOGUE = 10

---@param node Node
---@return Node with at least two spatial axes
local function with_lines(node)
  local geometry = node.geometry
  if #geometry.kernel > 1 then
    return node
  end
  local result = graph.map_views(node, function(source, field)
    return source:insert_axis(field == "weights" and 1 or 2)
  end)
  result.geometry = {
    kernel = { 1, geometry.kernel[1] },
    strides = { 1, geometry.strides[1] },
    dilations = { 1, geometry.dilations[1] },
    pads = { 0, geometry.pads[1] },
  }
  return result
end

---@class WindowAxis
---@field stride integer of the input
---@field is_padded boolean
---@field reach fun(outputs: integer): integer how many inputs that many outputs span
---@field name string? of an axis of the planes, like the next
---@field position string? in C, of the input that a tap meets

---@param node Node
---@return WindowAxis[]
local function axes_of(node)
  local geometry, count = node.geometry, #node.geometry.kernel
  local planes = list.slice(node.output.shape, 1, count - 1)
  return list.map(geometry.kernel, function(taps, place)
    local function reach(outputs)
      return graph.window_reach(geometry, place, outputs)
    end
    local extent, size, pad = node.output.shape[place + 1], node.input.shape[place + 1], geometry.pads[place]
    local axis = {
      extent = extent,
      size = math.max(1, math.min(size, reach(extent) - pad)),
      taps = taps,
      step = geometry.strides[place],
      dilation = geometry.dilations[place],
      pad = pad,
      stride = node.input.strides[place + 1],
      is_padded = pad > 0 or reach(extent) - pad > size,
      reach = reach,
    }
    if place < count - 1 then
      local origin = c.times(c.coordinate("plane", planes, place + 1), axis.step)
      axis.name = place == count - 2 and "z" or "w" .. place
      axis.position = c.sum({ origin, c.times("tap_" .. axis.name, axis.dilation), -pad })
    end
    return axis
  end)
end

---@param kernel Kernel
---@param node Node
---@param choices Choices
---@param outer WindowAxis[]
---@param lanes string?
---@return fun(row: integer, column: integer, counters: string[]): string a vector of weights; the counters,
---where there are any, are added to the tap's row and column
local function weight_reader(kernel, node, choices, outer, lanes)
  local target, weights, last = kernel.target, node.weights, #node.weights.shape
  local channel_step, lane_stride = weights.strides[last], weights.strides[last]
  if choices.packs_taps and weights.tensor.role == "constant" then
    local packed = packing.panels(weights, 0, target.lanes)
    channel_step, lane_stride, lanes = packed.strides[1] // target.lanes, 1, nil
    weights = view.new(packed.tensor, list.slice(packed.shape, 2), list.slice(packed.strides, 2), 0)
  end
  local terms = { kernel:pointer(weights, "weights"), c.times("channel", channel_step) }
  for place, axis in ipairs(outer) do
    terms[#terms + 1] = c.times("tap_" .. axis.name, weights.strides[place])
  end
  local down, across = weights.strides[last - 2], weights.strides[last - 1]
  return function(row, column, counters)
    local offsets = { c.times(counters[1], down), c.times(counters[2], across), row * down + column * across }
    return Formula.vector_load(c.sum(list.join(terms, offsets)), weights.dtype, lane_stride, lanes, target)
  end
end

---@param kernel Kernel
---@param outer WindowAxis[]
---@param rows integer
---@param columns integer
---@return table? the band in scratch: for each tap across the planes, the padded inputs of one strip
local function band_for(kernel, outer, rows, columns)
  local lanes, vectors, offsets = kernel.target.lanes, rows * columns, {}
  for _, axis in ipairs(outer) do
    offsets[#offsets + 1], vectors = c.times("tap_" .. axis.name, vectors * lanes), vectors * axis.taps
  end
  if vectors > MOST_STAGED_VECTORS then
    return nil
  end
  return {
    scratch = kernel:scratch(4 * lanes * vectors, "band"),
    plane = c.sum(list.join({ "band" }, offsets)),
    rows = rows,
    columns = columns,
  }
end

---A tile's stores would wait for a map beyond the second-level cache. So while it works on one vector of
---channels, it fetches that share of the next tile's lines.
---@param kernel Kernel
---@param output View
---@param plan WindowTiling
---@return table? nil unless the map is such, and a task writes whole pixels that lie side by side
local function fetching(kernel, output, plan)
  local target, bytes, channels, strides =
    kernel.target, dtypes[output.dtype].bytes, output.shape[4], output.strides
  local is_far = output.tensor.role ~= "private" and output:count() * bytes > target.l2_bytes
  local is_dense = #strides == 4 and strides[4] == 1 and strides[3] == channels and plan.channels >= channels
  if not (is_far and is_dense) or target.lanes == 1 then
    return nil
  end
  return {
    pointer = kernel:pointer(output, "output"),
    distance = c.sum({
      c.times("plane", strides[1] * bytes),
      c.times("line", strides[2] * bytes),
      c.times(("(x + %d)"):format(plan.width), channels * bytes),
      c.times("channel", plan.width * bytes),
    }),
    bytes = plan.width * target.lanes * bytes,
  }
end

---@param node Node
---@param choices Choices
---@param target Target
---@return Kernel
return function(node, choices, target)
  node = with_lines(node)
  local kernel, input, output, axes = Kernel.new(target), node.input, node.output, axes_of(node)
  local rank, outer, y, x = #output.shape, list.slice(axes, 1, #axes - 2), axes[#axes - 1], axes[#axes]
  local channels, plan = output.shape[rank], tiling.choose(node, choices, y, x, target)
  local planes = list.slice(output.shape, 1, rank - 3)
  local strips, tiles = integers.ceil_div(y.extent, plan.strip), integers.ceil_div(x.extent, plan.width)
  local groups = integers.ceil_div(channels, plan.channels)
  local lanes = channels % target.lanes ~= 0 and "lanes" or nil
  local band = choices.stages_input and band_for(kernel, outer, y.reach(plan.strip), x.reach(plan.width))

  local plane = {
    kernel:pointer(input, "input"),
    c.times(c.coordinate("plane", planes, 1), input.strides[1]),
    c.times("channel", input.strides[rank]),
  }
  for _, axis in ipairs(outer) do
    plane[#plane + 1] = c.times(axis.name, axis.stride)
  end
  -- The tiles from first_inner up to end_inner touch no padding and have all their outputs.
  local first_inner = math.min(tiles, integers.ceil_div(math.max(x.pad, 0), plan.width * x.step))
  local end_inner = (x.size + x.pad - x.reach(plan.width)) // (plan.width * x.step) + 1
  end_inner = math.max(first_inner, math.min(end_inner, x.extent // plan.width))

  local window_size = list.product(node.geometry.kernel)
  kernel.tasks = list.product(planes) * strips * tiles * groups
  kernel.macs = node.weights and output:count() * window_size or 0
  kernel.cycles = output:count() / target.lanes * (window_size + E.cost(node.epilogue) / 2)
  kernel.blocks = {
    count = list.product(planes) * strips,
    tasks = tiles * groups,
    lines = function(block)
      local top, first = block // strips * y.extent, block % strips * plan.strip
      return top + first, top + math.min(first + plan.strip, y.extent) - 1
    end,
  }
  kernel.method = ("%d x %d outputs at a time, input %s"):format(
    plan.height,
    plan.width,
    band and "staged in a band" or "read in place"
  )
  return kernel:expand("windows/window", {
    input_row = c.sum(list.join(plane, { c.times("row", y.stride) })),
    input_type = dtypes[input.dtype].c,
    load = function(place)
      local pointer, stride = c.sum({ "inputs", c.times(place, x.stride) }), input.strides[rank]
      return Formula.vector_load(pointer, input.dtype, channels == 1 and 1 or stride, lanes, target)
    end,
    weight = node.weights and weight_reader(kernel, node, choices, outer, lanes) or false,
    combine = node.combine,
    identity = c.literal("float32", graph.identity(node.combine, dtypes.float32)),
    finish = Formula.new(kernel, {
      counters = {
        { variable = "plane", axes = list.range(1, rank - 3) },
        { variable = "y", axes = { rank - 2 } },
        { variable = "x", axes = { rank - 1 } },
        { variable = "channel", axes = { rank } },
      },
      axis = rank,
      vector = true,
      lanes = lanes,
    })
      :store(output, node.epilogue)
      :statements(),
    runs = tiling.runs(y, plan.height),
    inputs = tiling.inputs(x, plan.width, plan.unrolled),
    fetch = fetching(kernel, output, plan) or false,
    long_epilogue = plan.height > 1 and E.cost(node.epilogue) > LONGEST_INLINED_EPILOGUE,
    outer = outer,
    down = y,
    along = x,
    plan = plan,
    band = band or false,
    channels = channels,
    tasks = { list.product(planes), strips, tiles, groups },
    first_inner = first_inner,
    end_inner = end_inner,
  })
end
