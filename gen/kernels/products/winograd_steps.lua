-- Plans the steps of a Winograd convolution, which layers share. Each is named by all that its text
-- depends on. A plane holds one position of every tile's transform, and so is one plain matrix product.
local c = require("kernels.text.c")
local code = require("kernels.text.code")
local dots = require("kernels.products.dots")
local dtypes = require("ir.dtypes")
local index = require("kernels.text.index")
local list = require("base.list")
local loops = require("kernels.text.loops")
local phases = require("kernels.products.winograd_phases")
local spell = require("kernels.text.spell")
local winograd_points = require("ir.winograd_points")
local transforms = require("kernels.products.winograd_transforms")

-- How much larger than anything in an output's own window a value in its tile may be.
local MOST_CONTRAST = 64

---@param plan WinogradPlan
---@param target Target
---@return boolean whether the last vector of a pixel's channels is not full
local function is_ragged(plan, target)
  return plan.problem.channels % (target.lanes * (plan.zero and 4 or 1)) ~= 0
end

---@param plan WinogradPlan
---@param target Target
---@return table<string, string>
local function names_of(plan, target)
  local problem, tiling = plan.problem, plan.tiling
  local stem = ("winograd_%dx%d_%dx%d_"):format(plan.y.outputs, plan.x.outputs, plan.y.taps, plan.x.taps)
  stem = stem .. (plan.y.step * plan.x.step > 1 and ("by_%dx%d_"):format(plan.y.step, plan.x.step) or "")
  local input = problem.input.dtype .. (is_ragged(plan, target) and "_ragged" or "")
  local panel, by_tap = tiling.channels .. "x" .. tiling.width, plan.zero or problem.choices.packs_by_tap
  local whole = plan.zero and "_whole" or ""
  local faint = plan.staging.faint and "_unless_faint" or ""
  local manner = (plan.streams_weights and "_few" or "") .. (plan.parts.head and "" or "_at_once")
  manner = plan.weights.turns > 1 and manner .. "_fetching_" .. plan.weights.turns or manner
  manner = plan.is_late and "_late" or manner
  local heights = table.concat(list.field(plan.micros, "rows"), "_or_")
  return {
    pixels = stem .. "pixels_" .. problem.input.dtype,
    input = stem .. "input_" .. input .. (plan.zero and "" or "_" .. tiling.channels),
    any_exceeds = "exceeds_" .. input,
    exceeds = "exceeds_" .. input .. faint,
    find = stem .. "find_" .. input .. faint,
    is_balanced = stem .. "is_balanced_" .. input .. faint,
    direct = ("%sdirect_%s_by_%s"):format(stem, input, problem.weights.dtype),
    output = stem .. "output" .. whole,
    weights = ("%sweights_%s_%s%s%s"):format(
      stem,
      problem.weights.dtype,
      panel,
      by_tap and "_of_" .. problem.channels or "",
      plan.is_late and "_late" or plan.weights.strips.suffix
    ),
    multiply = ("%smultiply_%sx%s%s%s"):format(stem, heights, panel, whole, manner),
  }
end

---@param axis WinogradAxis
---@param part string
---@return string
local function transform_name(axis, part)
  local step = axis.step > 1 and ("by_%d_"):format(axis.step) or ""
  return ("winograd_%d_%d_%s%s%s"):format(
    axis.outputs,
    axis.taps,
    step,
    part,
    axis.is_whole and "_whole" or ""
  )
end

---@param kernel Kernel
---@param axis WinogradAxis
---@param part string "input", "weights" or "output"
---@return string its name
local function define_transform(kernel, axis, part)
  local name = transform_name(axis, part)
  if axis.step > 1 then
    local statements = phases.transform(axis, part, function(phase)
      return define_transform(kernel, phase, part)
    end)
    return kernel:define(
      name,
      "products/winograd/steps/phases",
      { own = name, axis = axis, statements = statements }
    )
  end
  return kernel:define(name, "products/winograd/steps/axis", function()
    return {
      own = name,
      step = part,
      axis = axis,
      vector = axis.is_whole and "vi" or "vf",
      scale = axis.is_whole and winograd_points.scale(axis.size),
      points = transforms.points(axis),
      statements = transforms[part](axis),
    }
  end)
end

---@param plan WinogradPlan
---@param part "input"|"weights"|"output"
---@param from "size"|"taps" how many values go in along an axis
---@param to "size"|"outputs"
---@return table transform for both_axes.c.in, which has yet to get its `load` and `store`
---@return Index read the place of the value that is loaded, in row-major order
---@return Index written
local function both_axes(plan, part, from, to)
  local function along(axis, counter)
    return {
      transform = transform_name(axis, part),
      from = axis[from],
      to = axis[to],
      read = loops.unrolled(counter, axis[from]),
      written = loops.unrolled(counter, axis[to]),
    }
  end
  local y, x = along(plan.y, "i"), along(plan.x, "j")
  return { y = y, x = x }, y.read.at * x.from + x.read.at, y.written.at * x.to + x.written.at
end

---@param name string
---@param count integer
---@return Loop
local function descending(name, count)
  local head = count > 1 and code.fill("for (ptrdiff_t $1 = $2; $1 >= 0; $1--)", { name, count - 1 })
  return { at = index.counter(name, count), head = head }
end

---@param pointer Index a pixel's channels, of which there are `end`
---@param plan WinogradPlan
---@param target Target
---@return Code
local function load_channels(pointer, plan, target)
  local channel = index.variable("channel")
  local lanes = is_ragged(plan, target) and index.variable("end") - channel or nil
  if plan.zero then
    local form = lanes and "vi_load_some_bytes(%s, (%s) / 4)" or "vi_load_bytes(%s)"
    return code.format("vi_unsigned_half(%s, half)", code.format(form, pointer + channel, lanes))
  end
  return spell.vector_load(pointer + channel, plan.problem.input.dtype, 1, lanes, target)
end

---@param pointer Index
---@param plan WinogradPlan
---@param target Target
---@return Code
local function load_weights(pointer, plan, target)
  return plan.zero and code.format("vi_signed_half(vi_load_bytes(%s), half)", pointer)
    or spell.vector_load(pointer, plan.problem.weights.dtype, 1, nil, target)
end

---Each gives what its template needs beyond the kernel's plan.
---@type table<string, fun(plan: WinogradPlan, target: Target): table>
local steps = {}

function steps.pixels(plan)
  local down, across = loops.over("i", 0, plan.y.size), loops.over("j", 0, plan.x.size)
  return {
    down = down,
    across = across,
    unrolled = loops.unrolled("j", plan.x.size),
    row = index.variable("top") + down.at,
    column = index.variable("left") + across.at,
    place = down.at * plan.x.size + across.at,
  }
end

function steps.input(plan, target)
  local transform, read = both_axes(plan, "input", "size", "size")
  if plan.zero then
    transform.load = load_channels(index.variable(("pixels[%s]"):format(read)), plan, target)
    transform.store = code.format("vi_store(to, value[%s]), to += plane", transform.x.written.at)
    local gain = winograd_points.divisor(plan.y.size, 1) * winograd_points.divisor(plan.x.size, 1)
    return { transform = transform, gain = gain }
  end
  local down = transform.y.read
  return {
    transform = transform,
    room = plan.tiling.channels,
    columns = loops.over("j", 0, plan.x.size),
    rows = loops.over("i", 0, plan.y.size),
    down = down,
    across = transform.x.read,
    place = read,
    load = load_channels(index.variable(("own[%s]"):format(down.at)), plan, target),
  }
end

function steps.exceeds(plan, target)
  return { own = plan.steps.exceeds, load = load_channels(index.variable("pixel"), plan, target) }
end

function steps.find(plan)
  local down, across = descending("i", plan.y.taps), descending("j", plan.x.taps)
  return { down = down, across = across, place = down.at * plan.x.size + across.at }
end

function steps.is_balanced(plan)
  local down, across = loops.unrolled("i", plan.y.outputs), loops.unrolled("j", plan.x.outputs)
  local window, extents, outside = 0, {}, {}
  for row = 0, plan.y.taps - 1 do
    window = window | ((1 << plan.x.taps) - 1) << row * plan.x.size
  end
  for _, axis in ipairs({ { down, "height" }, { across, "width" } }) do
    extents[#extents + 1] = axis[1].head and code.format("ptrdiff_t %s", axis[2]) or nil
    outside[#outside + 1] = index.at_least(axis[1].at, index.variable(axis[2], 1)) or nil
  end
  return {
    down = down,
    across = across,
    corner = down.at * (plan.y.step * plan.x.size) + across.at * plan.x.step,
    extents = extents,
    is_outside = code.join(outside, " || "),
    window = ("0x%x"):format(window),
    last_place = plan.positions - 1,
    most_contrast = MOST_CONTRAST,
  }
end

function steps.direct(plan, target)
  local y, x = plan.y, plan.x
  local step = { outputs = y.outputs * x.outputs, taps = y.taps * x.taps }
  local place, tap = index.counter("place", plan.positions), index.counter("tap", step.taps)
  local i = index.let(step, "i", place // x.size - tap // x.taps)
  local j = index.let(step, "j", place % x.size - tap % x.taps)
  step.is_output = index.all({
    index.at_least(i, 0),
    index.less(i, y.outputs * y.step),
    y.step == 1 or code.format("%s %% %d == 0", i, y.step),
    index.at_least(j, 0),
    index.less(j, x.outputs * x.step),
    x.step == 1 or code.format("%s %% %d == 0", j, x.step),
  })
  local down, across = index.counter("i", y.size) // y.step, index.counter("j", x.size) // x.step
  step.result = (y.step == 1 and i or down) * x.outputs + (x.step == 1 and j or across)
  step.input = spell.widened(code.format("pixels[place][channel]"), plan.problem.input.dtype)
  local offset = index.variable("channel") * index.variable("channel_stride")
    + tap * index.variable("tap_stride")
  step.load = load_weights(index.at("weights", offset), plan, target)
  return step
end

---@param odd integer
---@return integer the int32 whose product with it is 1, modulo 2^32
local function inverse_of(odd)
  local inverse = odd
  -- Each of Newton's steps doubles the bits that are right.
  while inverse * odd & 0xffffffff ~= 1 do
    inverse = inverse * (2 - odd * inverse)
  end
  return (inverse + (1 << 31)) % (1 << 32) - (1 << 31)
end

function steps.output(plan)
  local transform, read, written = both_axes(plan, "output", "size", "outputs")
  transform.load = code.format(plan.vector .. "_load(%s)", index.at("planes", read * index.variable("plane")))
  local step, value = { transform = transform }, code.format("value[%s]", transform.x.written.at)
  if plan.zero then
    step.scale = winograd_points.scale(plan.y.size) * winograd_points.scale(plan.x.size)
    local shift = math.tointeger(math.log(step.scale & -step.scale, 2))
    step.inverse, step.sum_bits = inverse_of(step.scale >> shift), 31 - shift
    value = step.inverse == 1 and value or code.format("vi_mul(%s, vi_set(%d))", value, step.inverse)
    value = code.format("vi_shift_right_signed(%s, %d)", value, shift)
  end
  transform.store = code.format("results[%s] = %s", written, value)
  return step
end

function steps.weights(plan, target)
  local transform, read, written = both_axes(plan, "weights", "taps", "size")
  local step, at = { transform = transform, width = plan.tiling.width }, index.variable("at")
  local channel_stride = index.stride(step, "channel_stride", plan.weights.channel_stride)
  local strips, channel, filter =
    plan.weights.strips, index.variable("channel"), index.counter("filter", step.width)
  local unit, quad = plan.zero and dots.QUAD or 1, index.variable("quad")
  local is_one_run = strips.are_panels and (plan.zero or plan.problem.choices.packs_by_tap)
  local offset = (plan.zero and channel * (unit * strips.width) or channel * channel_stride)
    + strips:place(filter, nil, unit)
  step.taps = is_one_run and (plan.zero and code.format("packed + 4 * %s", quad) or index.at("packed", at))
    or index.at("packed", offset)
  step.strip_parameter = code.format(strips.spanned > 1 and ", ptrdiff_t strip_size" or "")
  step.fetched = code.format("at / LANES * ahead_step")
  if plan.weights.turns > 1 then
    local bytes = index.variable("strip_size") * dtypes[plan.problem.weights.dtype].bytes
    local own = channel * strips.width + filter % strips.width
    step.fetched = filter // strips.width * bytes + own // target.lanes * index.variable("ahead_step")
  end
  local taps = index.at("taps", read * index.stride(step, "tap_stride", plan.weights.tap_stride))
  transform.load = load_weights(taps, plan, target)
  local to = index.at("planes", written * index.variable("plane") + at)
  transform.store = code.format(plan.vector .. "_store(%s, value[%s])", to, transform.x.written.at)
  return step
end

function steps.multiply(plan)
  local lower = plan.micros[2]
  return {
    turns = plan.weights.turns > 1 and plan.weights.turns,
    strip_parameter = code.format(plan.weights.turns > 1 and ", ptrdiff_t strip_bytes" or ""),
    tile_rows = plan.tiling.tile.rows,
    cases = list.map(plan.micros, function(micro)
      local rows = loops.unrolled("r", micro.rows)
      return {
        head = lower and code.format(micro == lower and "else" or "if (tiles - top > %d)", lower.rows)
          or false,
        micro = micro,
        rows = rows,
        row = index.at("first_row", rows.at * index.variable("row_size")),
      }
    end),
    resumes = plan.parts.head ~= false,
    part_channels = plan.tiling.channels // plan.paired,
    width = plan.tiling.width,
  }
end

---@param axis WinogradAxis
---@return string[] the literals of its points that come in pairs
local function paired_points(axis)
  return list.map(list.without(winograd_points.of(axis.size, false), { 0 }), function(point)
    return c.literal("float32", point)
  end)
end

function steps.late_weights(plan)
  return {
    row_size = plan.x.taps * plan.tiling.width,
    taps = loops.unrolled("i", plan.y.taps),
    points = loops.unrolled("i", #paired_points(plan.y)),
    transform = transform_name(plan.y, "weights"),
  }
end

function steps.late_multiply(plan)
  return {
    micro = plan.micros[1],
    width = plan.tiling.width,
    row_size = plan.x.taps * plan.tiling.width,
    part_channels = plan.tiling.channels,
    points_across = paired_points(plan.x),
    count_down = #paired_points(plan.y),
    count_across = #paired_points(plan.x),
  }
end

local CALLEES_FIRST =
  { "pixels", "input", "exceeds", "find", "is_balanced", "direct", "output", "weights", "multiply" }
-- Integers lose nothing, and so need no test.
local WHOLE_STEPS = { "pixels", "input", "output", "weights", "multiply" }
local WHOLE_TEMPLATES = { input = "input_words", weights = "weight_words" }
local LATE_STEPS = { weights = "late_weights", multiply = "late_multiply" }

---Gives the kernel its steps, and the plan their names.
---@param kernel Kernel
---@param plan WinogradPlan
return function(kernel, plan)
  plan.steps, plan.faint = names_of(plan, kernel.target), plan.staging.faint
  plan.channel_parameters =
    code.format(plan.faint and "ptrdiff_t channels, const uint8_t *is_faint" or "ptrdiff_t channels")
  plan.channel_arguments = code.format(plan.faint and "channels, is_faint" or "channels")
  if not plan.zero then
    kernel:define(plan.steps.any_exceeds, "products/winograd/steps/exceeds", function()
      local step = steps.exceeds(plan, kernel.target)
      step.own, step.faint, step.input_type = plan.steps.any_exceeds, false, plan.input_type
      return step
    end)
  end
  for _, step in ipairs(plan.zero and WHOLE_STEPS or CALLEES_FIRST) do
    local axes = plan.is_late and LATE_STEPS[step] and { plan.y } or { plan.y, plan.x }
    for _, axis in ipairs(transforms[step] and axes or {}) do
      define_transform(kernel, axis, step)
    end
    local form = plan.is_late and LATE_STEPS[step] or step
    local path = "products/winograd/steps/" .. (plan.zero and WHOLE_TEMPLATES[step] or form)
    kernel:define(plan.steps[step], path, function()
      return setmetatable(steps[form](plan, kernel.target), { __index = plan })
    end)
  end
end
