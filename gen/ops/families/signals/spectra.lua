-- Fourier transforms, and the windows and filter banks that go with them.
local E = require("ir.expr")
local S = require("ir.size")
local common = require("ops.common")
local cuts = require("ops.cuts")
local fourier = require("ops.families.signals.fourier")
local list = require("base.list")
local registry = require("ops.registry")
local view = require("ir.view")

local define = registry.family("Signals")

local FLOAT32_CODE = 1
-- Keeps the products of positions in an angle far from overflow.
local LONGEST = 1 << 28
local LENGTH_NOTE = ("No prime factor of the length, and no ranged length, may be above %d."):format(
  fourier.largest_prime
)

---@param b Builder
---@param value Size
---@param what string
---@param lowest integer
---@return Size
local function checked_length(b, value, what, lowest)
  local message = "its %s is %d but must be from %d to %d"
  common.check(S.at_most(lowest, value), message, what, value, lowest, LONGEST)
  value = cuts.bounded(b, value)
  common.check(S.high(value) <= LONGEST, message, what, S.high(value), lowest, LONGEST)
  return value
end

---@param b Builder
---@param x View
---@param what string
---@return Size a constant, unless it follows from sizes or the graph bounds it
local function length_in(b, x, what)
  local value = common.sizes(b, common.scalar(x, what), what)[1]
  return S.high(value) < LONGEST and value or common.value(x, what)
end

---@param b Builder
---@param x View
---@param what string
---@param lowest integer
---@return Size
local function length_input(b, x, what, lowest)
  return checked_length(b, length_in(b, x, what), what, lowest)
end

---@param x View
local function check_parts(x)
  local parts = S.fixed(x.shape[#x.shape], "its input's last axis")
  common.check(
    parts == 1 or parts == 2,
    "its input's last axis has size %d but must have 1 (real) or 2 (complex)",
    parts
  )
end

---@param length Size
---@param onesided integer
---@return Transform
local function forward(length, onesided)
  return { length = length, sign = -1, bins = onesided == 1 and length // 2 + 1 or length, parts = 2 }
end

---The inverse of a one-sided transform, not scaled.
---@param b Builder
---@param x View [..., bins, parts]
---@param length Size
---@return View
local function real_inverse(b, x, length)
  -- A bin stands for its mirror image too, unless it is its own.
  local is_single = E.eq(E.rem(2 * E.coordinate(x.shape, #x.shape - 1), length), 0)
  local weighted = b:map(x * b:map(E.where(is_single, E.const(x.dtype, 1), 2)))
  return fourier.transform(b, weighted, { length = length, sign = 1, bins = length, parts = 1 })
end

define("DFT", "mixing", {
  inputs = "Fii",
  attributes = {
    axis = registry.optional("int"),
    inverse = registry.choice(0, 1),
    onesided = registry.choice(0, 1),
  },
  note = LENGTH_NOTE,
  lower = function(b, node, x, dft_length, axis_input)
    common.check_rank(x, "input", 2)
    check_parts(x)
    common.check_given_once(node.axis, axis_input, "axis")
    local given_axis = node.axis
      or axis_input and common.value(axis_input, "axis")
      or node.opset >= 20 and -2
      or 1
    local axis, last = common.axis(given_axis, #x.shape), #x.shape - 1
    common.check(axis <= last, "axis %d holds the real and imaginary parts", given_axis)
    local size, gives_real = x.shape[axis], node.inverse == 1 and node.onesided == 1
    local length = dft_length and length_in(b, dft_length, "dft_length")
      or gives_real and 2 * (size - 1)
      or size
    length = checked_length(b, length, "length", 1)
    x = x:move_axis(axis, last):slice(last, 0, S.least(size, gives_real and length // 2 + 1 or length))
    if node.inverse == 0 then
      return fourier.transform(b, x, forward(length, node.onesided)):move_axis(last, axis)
    end
    local sums = gives_real and real_inverse(b, x, length)
      or fourier.transform(b, x, { length = length, sign = 1, bins = length, parts = 2 })
    return sums:move_axis(last, axis) / length
  end,
})

define("STFT", "mixing", {
  inputs = "FIfi",
  attributes = { onesided = registry.choice(1, 0) },
  note = LENGTH_NOTE,
  lower = function(b, node, signal, frame_step, window, frame_length)
    common.check_rank(signal, "signal", 2, 3)
    -- PyTorch leaves out the last axis of a real signal.
    signal = signal:align(1, 3)
    check_parts(signal)
    local batch, samples, parts = table.unpack(signal.shape)
    local step = length_input(b, frame_step, "frame_step", 1)
    local length = frame_length and length_in(b, frame_length, "frame_length")
      or window and window:count()
      or samples
    length = checked_length(b, length, "frame length", 1)
    common.check(S.at_most(length, samples), "a frame of %d does not fit a signal of %d", length, samples)
    local strides = list.join({ signal.strides[1], step * signal.strides[2] }, list.slice(signal.strides, 2))
    local shape = { batch, S.most(samples - length, 0) // step + 1, length, parts }
    local frames = view.new(signal.tensor, shape, strides, signal.offset)
    if window then
      frames = b:map(frames * common.check_shape(window, "window", { length }):insert_axis(2))
    end
    return fourier.transform(b, frames, forward(length, node.onesided))
  end,
})

---@param name string
---@param weights_of fun(node: Call): number[] the weights of cos(0 x), cos(1 x) and so on
---@param attributes table<string, any>? beside those that every window has
local function cosine_window(name, weights_of, attributes)
  attributes = attributes or {}
  attributes.output_datatype, attributes.periodic = FLOAT32_CODE, registry.choice(1, 0)
  define(name, "generator", {
    inputs = "I",
    attributes = attributes,
    note = "A symmetric window of one point is 1, as in NumPy.",
    lower = function(b, node, size_input)
      local shape, dtype = { length_input(b, size_input, "size", 0) }, common.dtype(node.output_datatype)
      local period, weights = shape[1] - 1 + node.periodic, weights_of(node)
      if S.high(period) <= 0 then
        return b:fill(dtype, shape, 1)
      end
      local sum = E.const("float64", 0)
      for index = #weights, 1, -1 do
        sum = sum + weights[index] * fourier.cosine((index - 1) * E.coordinate(shape, 1), S.most(period, 1))
      end
      return E.cast(E.choose(S.less(0, period), sum, 1), dtype)
    end,
  })
end

cosine_window("HannWindow", function()
  return { 0.5, -0.5 }
end)

cosine_window("BlackmanWindow", function()
  return { 0.42, -0.5, 0.08 }
end)

cosine_window("HammingWindow", function(node)
  local is_older = node.opset < 29
  return { node.alpha or is_older and 25 / 46 or 0.54, -(node.beta or is_older and 21 / 46 or 0.46) }
end, { alpha = registry.optional("float"), beta = registry.optional("float") })

---@param hertz View
---@return Expr
local function to_mel(hertz)
  return E.log(1 + E.cast(hertz, "float64") / 700) * (2595 / math.log(10))
end

define("MelWeightMatrix", "generator", {
  inputs = "IIIFF",
  attributes = { output_datatype = FLOAT32_CODE },
  sets_types = true,
  note = "Bands are cut off at the ends of the spectrum.",
  lower = function(b, node, num_mel_bins, dft_length, sample_rate, lower_edge, upper_edge)
    local bands, length =
      length_input(b, num_mel_bins, "num_mel_bins", 0), length_input(b, dft_length, "dft_length", 1)
    local rate = E.cast(common.scalar(sample_rate, "sample_rate"), "float64")
    local lowest = to_mel(common.scalar(lower_edge, "lower_edge_hertz"))
    local spacing = (to_mel(common.scalar(upper_edge, "upper_edge_hertz")) - lowest) / (bands + 2)
    local mels = E.cast(E.coordinate({ bands + 2 }, 1), "float64") * spacing + lowest
    local corners = b:map(E.floor(700 * (E.pow(10, mels / 2595) - 1) * (length + 1) / rate))
    local left, peak, right =
      corners:slice(1, 0, bands), corners:slice(1, 1, bands), corners:slice(1, 2, bands)
    local bin = E.cast(E.coordinate({ length // 2 + 1, bands }, 1), "float64")
    -- A side without width divides to minus infinity.
    local slope = E.where(E.lt(bin, peak), (bin - left) / (peak - left), (right - bin) / (right - peak))
    return E.cast(E.where(E.eq(bin, peak), 1, E.max(slope, 0)), common.dtype(node.output_datatype))
  end,
})
