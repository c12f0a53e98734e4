-- Plans the staging of a product's input: the copy of a block's part into scratch, where it is padded,
-- widened, gated and has its channels last.
local E = require("ir.expr")
local Formula = require("kernels.text.formula")
local S = require("ir.size")
local Strides = require("kernels.text.strides")
local c = require("kernels.text.c")
local code = require("kernels.text.code")
local dtypes = require("ir.dtypes")
local index = require("kernels.text.index")
local list = require("base.list")
local loops = require("kernels.text.loops")
local spell = require("kernels.text.spell")
local tiling = require("kernels.products.gemm_tiling")

local staging = {}

local PLACES = { image = "images", z = "planes", y = "rows", x = "columns" }

---Plans a line of scratch, at `to`, that has inputs from `first` to before `limit`, and zeros around them.
---@param plan table
---@param first IndexLike
---@param limit IndexLike
---@param length Size
---@param unit IndexLike elements in one of those
---@return Index first
---@return Index limit
function staging.padded_line(plan, first, limit, length, unit)
  local ends = {}
  first = index.let(plan, "first", index.least(first, length))
  limit = index.let(ends, "end", index.most(index.least(limit, length), first))
  plan.limit, plan.has_inputs = ends["end"], index.less(first, limit)
  plan.zeros_before = first.high > 0 and first * unit
  plan.zeros_after = index.less(limit, length)
    and { to = index.at("to", limit * unit), count = (length - limit) * unit }
  return first, limit
end

---@param kernel Kernel
---@param node Node a conv with a gate
---@param source Index a pixel's ungated channels
---@param to Index
---@param image Index
---@return table
local function gating(kernel, node, source, to, image)
  local shape, target = node.gate.shape, kernel.target
  local rank, channels = #shape, shape[#shape]
  local vectors = loops.over("channel", 0, channels, target.lanes, "LANES")
  local left = channels % target.lanes ~= 0 and channels - vectors.at
  local gate = { vectors = vectors, image = image, to = to + vectors.at, lanes_left = left }
  gate.load = spell.vector_load(source + vectors.at, "float32", 1, left or nil, target)
  local lanes = index.let(gate, "lanes", channels - vectors.at)
  kernel.roles[node.gate.tensor] = "gate"
  local formula = Formula.new(kernel, {
    counters = {
      { variable = index.counter("image", shape[1]), axes = { 1 } },
      { variable = index.counter("batch", shape[rank - 1]), axes = { rank - 1 } },
      { variable = vectors.at, axes = { rank } },
    },
    axis = rank,
    vector = true,
    lanes = left and lanes or nil,
  })
  local product, dtype = E.result("float32") * node.gate, node.gated_dtype or "float32"
  local value =
    formula:value(E.cast(node.reads_low_half and product - E.cast(product, dtype) or product, dtype))
  gate.statements = formula:statements(code.format("return %s;", value))
  return gate
end

---Where a line of a block lies in the input.
---@param plan table
---@param problem Contraction
---@param blocks RowBlocks
---@return Index[] coordinates along each axis; along the last, that of the line's start
---@return Index[] strides
local function locate_line(plan, problem, blocks)
  local last, box = #problem.axes, assert(blocks.box)
  local counts = tiling.box_counts(problem, box)
  local origin = index.coordinates(index.counter("block", blocks.count), counts)
  local within = index.coordinates(plan.lines.at, list.with(plan.shape, last, 1))
  local coordinates, strides, names = {}, {}, Strides.new()
  for place, axis in ipairs(problem.axes) do
    local at = origin[place] * (box[place] * axis.step) + within[place] - axis.pad
    coordinates[place] = place == last and index.let(plan, "left", at)
      or loops.let(plan.coordinates, axis.name, at)
    strides[place] = names:along(axis)
  end
  plan.strides, plan.channel_stride =
    names.statements, names:named("input", "channel", problem.channel_stride)
  return coordinates, strides
end

---@param kernel Kernel
---@param node Node
---@param problem Contraction
---@param blocks RowBlocks
---@param dtype string of the micro-kernel's input
---@param zero Piece? what pads bytes
---@return table plan for gemm/stage.c.in, with the `shape` of a staged block and its `layout`
function staging.plan(kernel, node, problem, blocks, dtype, zero)
  local shape, source = tiling.staged_shape(problem, assert(blocks.box)), dtypes[problem.input.dtype]
  local last, x = #shape, problem.axes[#shape]
  local extents = list.map(problem.axes, function(axis, place)
    return { shape[place], PLACES[axis.name] or ("along " .. axis.name) }
  end)
  local plan = {
    shape = shape,
    layout = c.layout(list.join(extents, { { problem.channels, "channels" } })),
    copy = zero and "stage_bytes" or "stage_" .. source.name,
    fill = zero and "fill_bytes" or "stage_zeros",
    source_type = source.c,
    staged_type = dtypes[dtype].c,
    lines = loops.over("line", 0, list.product(shape, 1, last - 1)),
    coordinates = {},
  }
  local channels = index.stride(plan, "channels", problem.channels)
  plan.whole_line = index.stride(plan, "line_size", shape[last] * problem.channels)
  plan.to, plan.from = index.at("staged", plan.lines.at * plan.whole_line), index.variable("input")

  local coordinates, strides = locate_line(plan, problem, blocks)
  local outside = {}
  for place = 1, last - 1 do
    plan.from = plan.from + coordinates[place] * strides[place]
    outside[#outside + 1] = index.less(coordinates[place], 0) or nil
    outside[#outside + 1] = index.at_least(coordinates[place], problem.axes[place].size) or nil
  end
  local left, is_empty = coordinates[last], list.index_of(outside, true) ~= nil
  plan.is_padding = not is_empty and #outside > 0 and code.join(outside, " || ")
  local first, limit = staging.padded_line(
    plan,
    is_empty and 0 or index.most(0 - left, 0),
    is_empty and 0 or x.size - left,
    shape[last],
    channels
  )
  plan.padding, plan.zeros_before =
    { plan.whole_line, zero }, plan.zeros_before and { plan.zeros_before, zero }
  if plan.zeros_after then
    plan.zeros_after.count = { plan.zeros_after.count, zero }
  end

  ---@param at Index
  local function pixel_at(at)
    return { to = index.at("to", at * channels), from = index.at("from", (left + at) * strides[last]) }
  end
  plan.pixels = loops.over("x", first, limit)
  plan.pixel, plan.run = pixel_at(plan.pixels.at), pixel_at(first)
  plan.run.pixels, plan.run.count = limit - first, (limit - first) * channels
  local is_dense = problem.channel_stride == 1
  local gates_in_passing = node.gate and source.name == dtype and is_dense
  local are_planes = problem.channels == 3 and x.stride == 1 and source.name == "float32"
  plan.copies = not gates_in_passing
    and (is_dense and x.stride == problem.channels and "run" or are_planes and "planes" or "pixels")
  local ungated = gates_in_passing and plan.pixel.from or plan.pixel.to
  plan.gate = node.gate and gating(kernel, node, ungated, plan.pixel.to, coordinates[1]) or false
  plan.fetch = problem.choices.preset.fetches_inputs
      and {
        distance = (problem.axes[last - 1] or x).stride * source.bytes,
        bytes = shape[last] * S.most(x.stride, -x.stride) * source.bytes,
      }
    or false
  return plan
end

return staging
