-- Convolutions. A transposed one becomes ordinary ones, so that it runs on the same tuned kernels.
local Builder = require("ir.builder")
local S = require("ir.size")
local common = require("ops.common")
local integers = require("base.integers")
local layout = require("ir.builder.layout")
local list = require("base.list")
local registry = require("ops.registry")
local sliding = require("ops.sliding")
local view = require("ir.view")

local define = registry.family("Convolution")

-- Each phase is a kernel of its own, so more than this share kernels.
local MOST_PHASES = 64
local FEW_PHASES, WIDE_PHASE = 8, 16

define("Conv", "product", {
  inputs = "FTt",
  attributes = sliding.attributes({ group = 1 }),
  image_axes = "channels first",
  weights = { 2 },
  fan_in = function(shape, place)
    return place == 2 and list.product(shape, 2) or nil
  end,
  filters = function(_, _, weights)
    return weights
  end,
  lower = function(b, node, x, weights, bias)
    local geometry, sizes, input = sliding.conv_geometry(node, x, weights)
    return common.biased(b.multiplier:conv(input, weights, node.group, geometry, sizes), bias)
  end,
})

---Element i of the input reaches element i * stride + tap * dilation - pad of the output.
---@class TransposedConv
---@field x View
---@field dtype string of the result
---@field weights View [M, C / groups, kernel...], as for an ordinary convolution
---@field bias View? ready to broadcast
---@field groups integer
---@field geometry Geometry
---@field sizes Size[]

---The outputs along one axis that lie a stride apart, and the ordinary convolution that gives them.
---@class Phase
---@field first integer output
---@field count Size
---@field last_tap integer
---@field tap_step integer
---@field taps integer
---@field dilation integer
---@field pad integer

---@param geometry Geometry
---@param axis integer
---@return integer the distance between the taps of one phase
local function tap_step(geometry, axis)
  return geometry.strides[axis] // integers.common_divisor(geometry.strides[axis], geometry.dilations[axis])
end

---@param conv TransposedConv
---@param axis integer
---@return Phase[] those that have taps and may have outputs
local function phases_along(conv, axis)
  local geometry, phases = conv.geometry, {}
  local kernel, stride, dilation = geometry.kernel[axis], geometry.strides[axis], geometry.dilations[axis]
  local step = tap_step(geometry, axis)
  for last_tap = math.max(kernel - step, 0), kernel - 1 do
    local reach = last_tap * dilation - geometry.pads[axis]
    local first = reach % stride
    if first < S.high(conv.sizes[axis]) then
      phases[#phases + 1] = {
        first = first,
        count = integers.ceil_div(conv.sizes[axis] - first, stride),
        last_tap = last_tap,
        tap_step = step,
        taps = last_tap // step + 1,
        dilation = dilation * step // stride,
        pad = reach // stride,
      }
    end
  end
  return phases
end

---@param conv TransposedConv
---@return Phase[][] each way to pick one phase for every axis
local function every_phase(conv)
  local choices = { {} }
  for axis = 1, #conv.sizes do
    choices = list.flat_map(phases_along(conv, axis), function(phase)
      return list.map(choices, function(choice)
        return list.with(choice, axis, phase)
      end)
    end)
  end
  return choices
end

---One convolution for each phase of the stride, written straight into its places in the result.
---@param b Builder
---@param conv TransposedConv
---@return View
local function phase_by_phase(b, conv)
  local x, count = conv.x, #conv.sizes
  local result = layout.channels_first(
    b:allocate(conv.dtype, list.join({ x.shape[1] }, conv.sizes, { conv.weights.shape[1] }))
  )
  local pieces, with_outputs = {}, 1
  for axis, stride in ipairs(conv.geometry.strides) do
    with_outputs = with_outputs * math.min(stride, S.high(conv.sizes[axis]))
  end
  for _, phases in ipairs(every_phase(conv)) do
    local geometry, sizes = { kernel = {}, strides = list.repeated(1, count), dilations = {}, pads = {} }, {}
    local places, weights = result, conv.weights
    for axis, phase in ipairs(phases) do
      geometry.kernel[axis], geometry.dilations[axis], geometry.pads[axis] =
        phase.taps, phase.dilation, phase.pad
      sizes[axis] = phase.count
      places = places:slice(axis + 2, phase.first, phase.count, conv.geometry.strides[axis])
      weights = weights:slice(axis + 2, phase.last_tap, phase.taps, -phase.tap_step)
    end
    local sums = b.multiplier:conv(x, weights, conv.groups, geometry, sizes)
    pieces[#pieces + 1] = Builder.assignment(places, conv.bias and sums + conv.bias or sums)
  end
  if #pieces < with_outputs then
    table.insert(pieces, 1, Builder.assignment(result, conv.bias or 0))
  end
  return b:commit(result, pieces)
end

---Neighbouring phases along one axis that have equally many taps.
---@class PhaseRun
---@field first integer
---@field count integer
---@field taps integer

---@param geometry Geometry without dilations
---@return PhaseRun[][] for each axis
local function runs_of_phases(geometry)
  return list.map(geometry.strides, function(stride, axis)
    local taps, longer = geometry.kernel[axis] // stride, geometry.kernel[axis] % stride
    local runs = {
      { first = 0, count = longer, taps = taps + 1 },
      { first = longer, count = stride - longer, taps = taps },
    }
    return list.slice(runs, longer == 0 and 2 or 1)
  end)
end

---One convolution whose channels hold some phases. Each has only its own taps: a zero would pass NaN on.
---@param b Builder
---@param conv TransposedConv
---@param runs PhaseRun[] one for each axis
---@param sizes Size[] in whole strides
---@return View [N, sizes..., groups, phases..., M / groups]
local function some_phases(b, conv, runs, sizes)
  local geometry, ones, filters = conv.geometry, list.repeated(1, #runs), conv.weights.shape[1] // conv.groups
  local inner, counts = { kernel = {}, strides = ones, dilations = ones, pads = {} }, {}
  local weights = conv.weights:split_axis(1, { conv.groups, filters })
  for axis, run in ipairs(runs) do
    local place, stride = 2 * axis + 2, geometry.strides[axis]
    inner.kernel[axis], counts[axis] = run.taps, run.count
    inner.pads[axis] = run.taps - 1 - geometry.pads[axis] // stride
    local last_taps =
      weights:slice(place, (run.taps - 1) * stride + run.first, run.count):insert_axis(place + 1, run.taps)
    local strides = list.with(last_taps.strides, place + 1, -stride * weights.strides[place])
    weights = view.new(weights.tensor, last_taps.shape, strides, last_taps.offset):move_axis(place, axis + 1)
  end
  local channels = list.join({ conv.groups }, counts, { filters })
  if list.product(inner.kernel) == 0 then
    return b:fill(conv.dtype, list.join({ conv.x.shape[1] }, sizes, channels), 0)
  end
  weights = b:reshape(weights, list.join({ list.product(channels), conv.weights.shape[2] }, inner.kernel))
  return layout
    .channels_last(b.multiplier:conv(conv.x, weights, conv.groups, inner, sizes))
    :split_axis(#runs + 2, channels)
end

---Convolutions whose channels hold many phases, which are then interleaved. When the kernel equals the
---stride, there is one, and it is a plain matrix product.
---@param b Builder
---@param conv TransposedConv without dilations
---@return Operand
local function all_phases_at_once(b, conv)
  local geometry, count, sizes, whole = conv.geometry, #conv.sizes, {}, {}
  for axis, stride in ipairs(geometry.strides) do
    local pad = geometry.pads[axis]
    sizes[axis] = (pad + conv.sizes[axis] - 1) // stride - pad // stride + 1
    whole[axis] = sizes[axis] * stride
  end
  local runs = runs_of_phases(geometry)
  local function joined(chosen)
    if #chosen == count then
      return some_phases(b, conv, chosen, sizes)
    end
    local parts = list.map(runs[#chosen + 1], function(run)
      return joined(list.join(chosen, { run }))
    end)
    return b:concat(parts, count + 3 + #chosen)
  end
  local sums = joined({})
  for axis = 1, count do
    sums = sums:move_axis(count + 2 + axis, 2 * axis + 1)
  end
  sums =
    layout.channels_first(b:reshape(sums, list.join({ conv.x.shape[1] }, whole, { conv.weights.shape[1] })))
  for axis, stride in ipairs(geometry.strides) do
    sums = sums:slice(axis + 2, geometry.pads[axis] % stride, conv.sizes[axis])
  end
  return conv.bias and sums + conv.bias or sums
end

---@param b Builder
---@param node Call
---@param weights View [C, M / groups, kernel...]
---@return View [M, C / groups, kernel...]
local function transposed_filters(b, node, weights)
  local channels = weights.shape[1] // node.group
  return b:reshape(
    weights:split_axis(1, { node.group, channels }):move_axis(3, 2),
    list.join({ weights.shape[2] * node.group, channels }, list.slice(weights.shape, 3))
  )
end

define("ConvTranspose", "product", {
  inputs = "FTt",
  attributes = sliding.attributes({
    group = 1,
    output_padding = registry.optional("ints"),
    output_shape = registry.optional("ints"),
  }),
  image_axes = "channels first",
  weights = { 2 },
  fan_in = function(shape, place, attribute)
    local sharing = list.product(attribute("strides", {})) * attribute("group", 1)
    return place == 2 and (shape[1] or 1) * list.product(shape, 3) / math.max(sharing, 1) or nil
  end,
  filters = transposed_filters,
  lower = function(b, node, input, weights, bias)
    local groups = node.group
    local x, kernel = sliding.operands(node, input, weights, function()
      local channels = weights.shape[1]
      return groups <= math.max(channels, 1) and channels % groups == 0 and channels or nil
    end)
    local geometry, sizes = sliding.transposed_geometry(node, x, kernel)
    local channels, filters = weights.shape[1] // groups, weights.shape[2] * groups
    local shape = list.join({ x.shape[1], filters }, sizes)
    local dtype = b.multiplier.sum_type or x.dtype
    local zeros = b:fill(dtype, shape, 0)
    bias = bias and common.per_channel(bias, "bias", zeros)
    if x:count() == 0 or zeros:count() == 0 then
      return bias and bias:broadcast(shape) or zeros
    end
    weights = transposed_filters(b, node, weights)
    -- The phases follow from the pads, so those that a run chooses are cropped afterwards.
    local cropped = list.map(geometry.pads, function(pad, axis)
      geometry.pads[axis] = S.is_symbolic(pad) and 0 or pad
      sizes[axis] = sizes[axis] + pad - geometry.pads[axis]
      return pad - geometry.pads[axis]
    end)
    local conv = {
      x = x,
      dtype = dtype,
      weights = weights,
      bias = bias,
      groups = groups,
      geometry = geometry,
      sizes = sizes,
    }
    local phases, tiles, is_dilated = 1, true, false
    for axis, length in ipairs(kernel) do
      phases = phases * math.min(length, tap_step(geometry, axis))
      tiles = tiles and length == geometry.strides[axis] and geometry.dilations[axis] == 1
      is_dilated = is_dilated or length > 1 and geometry.dilations[axis] > 1
    end
    -- Single-channel groups are faster phase by phase, where each is a window with its lanes across groups.
    -- So are a few wide phases of integers, whose sums are then never stored.
    local stores_bytes = dtype ~= x.dtype
      and phases <= FEW_PHASES
      and weights.shape[1] // groups >= WIDE_PHASE
    local is_at_once = tiles and channels > 1 and not stores_bytes or phases > MOST_PHASES and not is_dilated
    local result = (is_at_once and all_phases_at_once or phase_by_phase)(b, conv)
    for axis, start in ipairs(cropped) do
      result = start ~= 0 and b:map(result):slice(axis + 2, start, shape[axis + 2]) or result
    end
    return result
  end,
})
