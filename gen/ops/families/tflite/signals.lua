-- The operators of TFLite Micro's signal library that turn a window of sound into features.
local E = require("ir.expr")
local S = require("ir.size")
local common = require("ops.common")
local dtypes = require("ir.dtypes")
local fixed = require("ops.tflite.fixed_point")
local list = require("base.list")
local operators = require("ops.tflite.operators")
local short_fft = require("ops.tflite.short_fft")

local define = operators.define

local LONGEST_TRANSFORM = 1 << 16
-- The fractional bits of a ratio of signal to noise, before and after it is shrunk.
local RATIO_BITS, SHRUNK_BITS = 12, 6

---@param x View
---@param what string
---@param dtype string
---@param length Size? by default any
---@return View
local function vector(x, what, dtype, length)
  common.check(x.dtype == dtype, "its %s is %s but must be %s", what, x.dtype, dtype)
  common.check(x:count() ~= 0, "its %s is empty", what)
  return common.check_shape(x, what, { length or x:count() })
end

---@param node TfliteCall
---@param name string
---@return integer that option, a number of bits
local function bits(node, name)
  common.check(node[name] >= 0 and node[name] < 32, "its %s is %d", name, node[name])
  return node[name]
end

---@param x Value
---@return Expr
local function wide(x)
  return E.cast(x, "uint64")
end

---@param entries View
---@param places Expr inside them
---@return Expr int32
local function entry(entries, places)
  return E.cast(E.element(entries, { E.cast(places, "int64") }), "int32")
end

---@param b Builder
---@param x Operand uint32
---@return View top the place of its highest bit, or 0
---@return Expr fraction the 31 bits after that
local function normalised(b, x)
  local top = b:map(fixed.powers_reached(E.cast(E.shr(x, 1), "int32"), 0, 30))
  return top, E.band(fixed.shifted_left(x, 31 - top), dtypes.int32.highest)
end

define("SignalWindow", "mixing", {
  inputs = "IT",
  options = "custom shift:int",
  types = "int16",
  lower = function(_, node, x, weights)
    local product = E.cast(x, "int32") * E.cast(vector(weights, "window", "int16"), "int32")
    local sample = fixed.floored(product, bits(node, "shift"))
    return E.cast(E.clamp(sample, dtypes.int16.lowest, dtypes.int16.highest), "int16")
  end,
})

define("SignalFftAutoScale", "mixing", {
  inputs = "I",
  options = "custom",
  types = "int16",
  lower = function(b, _, x)
    local samples = E.cast(vector(x, "input", "int16"), "int32")
    local peak = b:reduce("max", E.abs(samples), { 1 })
    local spare = b:map(E.where(E.eq(peak, 0), 0, 15 - fixed.powers_reached(peak, 0, 14)))
    return E.cast(fixed.shifted_left(samples, spare), "int16"), spare:permute({})
  end,
})

define("SignalRfft", "mixing", {
  inputs = "I",
  options = "custom fft_length:int",
  types = "int16",
  lower = function(b, node, x)
    common.check_rank(x, "input", 1)
    local length, given = node.fft_length, S.fixed(x.shape[#x.shape], "the length of its input")
    local fits = length >= math.max(given, 4) and length <= LONGEST_TRANSFORM and length & length - 1 == 0
    common.demand(fits and x:count() ~= 0, "it cannot transform %s with a length of %d", x.shape, length)
    local rows = b:pad(b:reshape(x, { x:count() // given, given }), { 0, 0 }, { 0, length - given }, 0)
    return b:reshape(short_fft(b, rows), list.with(x.shape, #x.shape, length + 2))
  end,
})

define("SignalEnergy", "mixing", {
  inputs = "I",
  options = "custom start_index:int end_index:int",
  types = "int16",
  lower = function(b, node, x)
    local count, first, last = vector(x, "input", "int16"):count() // 2, node.start_index, node.end_index
    common.check(first >= 0 and first <= last and last <= count, "it has no bins %d to %d", first, last)
    local real, imaginary =
      E.cast(x:slice(1, 2 * first, last - first, 2), "int32"),
      E.cast(x:slice(1, 2 * first + 1, last - first, 2), "int32")
    return b:pad(b:map(E.cast(real * real + imaginary * imaginary, "uint32")), { first }, { count - last }, 0)
  end,
})

define("SignalFilterBank", "mixing", {
  inputs = "IIIIII",
  options = "custom num_channels:int",
  types = "uint32",
  lower = function(b, node, x, falling, rising, first_bins, first_weights, widths)
    local channels = node.num_channels
    common.check(channels > 0 and channels < 1 << 15, "it has %d channels", channels)
    local function of_bands(given, what)
      local values = common.values(vector(given, what, "int16", channels + 1), what)
      common.check(math.min(table.unpack(values)) >= 0, "its %s has a negative element", what)
      return E.cast(given:insert_axis(2), "int32"), math.max(1, table.unpack(values))
    end
    local width, widest = of_bands(widths, "list of widths")
    local step = E.cast(E.coordinate({ widest }, 1), "int32")
    -- Bands are padded with weights of 0, which may reach past the last bin.
    local bins = E.min(of_bands(first_bins, "list of bins") + step, vector(x, "input", "uint32"):count() - 1)
    local function sums(weights)
      local places = of_bands(first_weights, "list of starts") + step
      local weight = entry(weights, E.min(places, vector(weights, "weight", "int16"):count() - 1))
      local term = wide(E.where(E.lt(step, width), weight, 0)) * wide(E.element(x, { E.cast(bins, "int64") }))
      return b:reduce("add", term, { 2 }):select(2, 0)
    end
    return sums(falling):slice(1, 1, channels) + sums(rising):slice(1, 0, channels)
  end,
})

define("SignalFilterBankSquareRoot", "mixing", {
  inputs = "II",
  options = "custom",
  types = "uint64",
  lower = function(b, _, x, places)
    local rest, root = b:variable(x), b:variable(b:fill("uint64", x.shape, 0))
    local powers = b:map(E.shl(E.const("uint64", 1), wide(62 - E.coordinate({ 32 }, 1) * 2)))
    b:loop(32, function(at)
      local trial = root + at(powers, 1)
      local fits, half = E.le(trial, rest), E.shr(root, 1)
      b:update(
        { rest, root },
        { b:map(E.where(fits, rest - trial, rest)), b:map(E.where(fits, half + at(powers, 1), half)) }
      )
    end)
    -- The root is rounded, but stays in half of the bits of the narrowest word that holds the input.
    local most = E.where(E.lt(x, 1 << 32), E.const("uint64", 0xffff), 0xffffffff)
    local nearest = E.cast(E.min(root + wide(E.lt(root, rest)), most), "uint32")
    return E.shr(nearest, E.cast(common.scalar(places, "shift"), "uint32"))
  end,
})

define("SignalFilterBankSpectralSubtraction", "recurrent", {
  inputs = "IT",
  options = "custom num_channels:int smoothing:int one_minus_smoothing:int alternate_smoothing:int "
    .. "alternate_one_minus_smoothing:int smoothing_bits:int spectral_subtraction_bits:int "
    .. "min_signal_remaining:int clamping:int",
  types = "uint32",
  has_memory = true,
  lower = function(b, node, x, noise)
    vector(x, "input", "uint32", node.num_channels)
    local fine, point = bits(node, "smoothing_bits"), bits(node, "spectral_subtraction_bits")
    local function share(name)
      local is_even = E.eq(E.band(E.coordinate(x.shape, 1), 1), 0)
      return E.where(is_even, E.const("uint64", node[name]), node["alternate_" .. name])
    end
    local function whole(product)
      return E.cast(E.shr(product, point), "uint32")
    end
    local signal, past = E.shl(x, fine), wide(vector(noise, "result", "uint32", node.num_channels))
    local smooth = b:map(whole(wide(signal) * share("smoothing") + past * share("one_minus_smoothing")))
    local below = E.min(smooth, signal)
    noise = node.clamping ~= 0 and b:map(below) or smooth
    return E.max(E.shr(signal - below, fine), whole(wide(x) * node.min_signal_remaining)), noise, noise
  end,
})

define("SignalPCAN", "mixing", {
  inputs = "ITI",
  options = "custom snr_shift:int",
  types = "uint32",
  lower = function(b, node, x, noise, gains)
    -- The table has the gains of 0 and 1, and then a parabola for each octave, in four entries.
    local top, fraction =
      normalised(b, vector(noise, "noise", "uint32", vector(x, "input", "uint32"):count()))
    local count, part = vector(gains, "table", "int16"):count(), fixed.shifted_right(fraction, 21)
    common.check(count >= 4 * 31 + 1, "its table has only %d entries", count)
    local function coefficient(power)
      return entry(gains, E.max(top, 1) * 4 + (power - 2))
    end
    local slope = fixed.floored(coefficient(2) * part, 5) + coefficient(1) * 32
    local curve = coefficient(0) + fixed.floored(slope * part + (1 << 14), 15)
    local gain = E.cast(E.where(E.le(noise, 2), entry(gains, E.min(noise, 2)), curve), "int16")
    local ratio =
      b:map(E.cast(E.shr(wide(x) * wide(E.cast(gain, "uint32")), bits(node, "snr_shift")), "uint32"))
    return E.where(
      E.lt(ratio, 2 << RATIO_BITS),
      E.shr(ratio * ratio, 2 + 2 * RATIO_BITS - SHRUNK_BITS),
      E.shr(ratio, RATIO_BITS - SHRUNK_BITS) - (1 << SHRUNK_BITS)
    )
  end,
})

define("SignalFilterBankLog", "mixing", {
  inputs = "I",
  options = "custom input_correction_bits:int output_scale:int",
  types = "uint32",
  lower = function(b, node, x)
    local one, segments = 1 << 16, 128
    local bulges = list.map(list.range(0, segments), function(index)
      return fixed.round(one * (math.log(1 + index / segments, 2) - index / segments))
    end)
    bulges = b:constant("uint16", { #bulges }, bulges)
    local scaled = E.shl(x, bits(node, "input_correction_bits"))
    local top, fraction = normalised(b, scaled)
    local part = fixed.shifted_right(fraction, 15)
    local segment = fixed.shifted_right(part, 9)
    local bulge = entry(bulges, segment)
    local rise = fixed.floored((entry(bulges, segment + 1) - bulge) * E.band(part, one // segments - 1), 16)
    local natural =
      E.shr(wide(top * one + part + bulge + rise) * fixed.round(one * math.log(2)) + one // 2, 16)
    local level = E.shr(E.cast(natural * node.output_scale + one // 2, "uint32"), 16)
    return E.cast(E.where(E.lt(1, scaled), E.min(level, dtypes.int16.highest), 0), "int16")
  end,
})
