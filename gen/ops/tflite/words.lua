-- TFLite Micro's functions of 16-bit values, which interpolate in tables. Operands and results are int32.
local E = require("ir.expr")
local fixed = require("ops.tflite.fixed_point")
local list = require("base.list")
local tensor = require("ir.tensor")

local words = {}

local single, round = fixed.single, fixed.round

---@param b Builder
---@param dtype string
---@param purpose string
---@param entries integer[]
---@param x Expr not negative, and before the last entry
---@param bits integer of x that lie between two entries
---@return Expr entry the one at or below x
---@return Expr rise towards the next, times those bits
local function bracket(b, dtype, purpose, entries, x, bits)
  local whole = tensor.for_purpose(b:constant(dtype, { #entries }, entries), purpose)
  local function entry(offset)
    return E.cast(
      E.gather(whole:select(1, offset):broadcast(b.shape_of(x)), fixed.shifted_right(x, bits)),
      "int32"
    )
  end
  return entry(0), (entry(1) - entry(0)) * E.band(x, (1 << bits) - 1)
end

---@param step number in 24ths
---@return number
local function curve(step)
  return 65536 / (1 + math.exp(-step / 24))
end

---Each entry makes up for half of the chord's miss. The last stands for 1.
---@param b Builder
---@param x Expr
---@param bits integer
---@param beyond integer what it is from the last entry on
---@return Expr the logistic function of |x| / (24 * 2^bits), times 2^(16 + bits)
local function upper_half(b, x, bits, beyond)
  local entries = list.map(list.range(0, 255), function(step)
    return step == 255 and 0xffff
      or round(curve(step) + (curve(step + 0.5) - (curve(step) + curve(step + 1)) / 2) / 2)
  end)
  local entry, rise = bracket(b, "uint16", "logistic", entries, E.min(E.abs(x), (255 << bits) - 1), bits)
  return E.where(E.lt(E.abs(x), 255 << bits), entry * (1 << bits) + rise, beyond)
end

---@param b Builder
---@param x Expr in steps of 1 / (3 * 4096), like the next
---@return Expr in steps of 2^-15
function words.logistic(b, x)
  local upper = upper_half(b, x, 9, 0x7fff << 10)
  return fixed.shifted_right(E.where(E.le(0, x), upper + 512, (1 << 25) + 511 - upper), 10)
end

---@param b Builder
---@param x Expr
---@return Expr
function words.tanh(b, x)
  local size = upper_half(b, x, 8, 0xffff << 8) - (1 << 23)
  return fixed.floored(E.where(E.le(0, x), size + 128, 127 - size), 8)
end

---@param x Expr
---@param scale number of x
---@return Expr in the steps that those two take
function words.in_table_steps(x, scale)
  local multiplier, places = scale * 3 * 4096, 0
  while multiplier <= 32767 / 2 and places <= 30 do
    multiplier, places = multiplier * 2, places + 1
  end
  multiplier = math.floor(math.min(multiplier, 0xffff))
  while multiplier % 2 == 0 and places > 0 do -- which changes no result
    multiplier, places = multiplier // 2, places - 1
  end
  return places == 0 and x * multiplier or fixed.floored(x * multiplier + (1 << places - 1), places)
end

---A table of 512 steps, worked out in float32.
---@param b Builder
---@param purpose string
---@param x Expr an int16, whose ends stand for the next two
---@param first number
---@param last number
---@param real fun(x: number): number from 0 to 1
---@return Expr in steps of 2^-15
local function sampled(b, purpose, x, first, last, real)
  local step, unit = single(last - first) / 512, single(2 / 65535)
  local gain = single(65536 / single(single(unit * 32767) + unit * 32768))
  local function at(place, more)
    return single(single(real(single(single(first + single(place * step)) + more))) * gain)
  end
  local entries = list.map(list.range(0, 512), function(place)
    local own = round(at(place, 0))
    local miss = round(single(at(place + 1, 0) + own) / 2) - round(at(place, step / 2))
    return math.min(place < 512 and own - round(miss / 2) or own, 32767)
  end)
  local entry, rise = bracket(b, "int16", purpose, entries, x + 32768, 7)
  return entry + fixed.floored(rise + 64, 7)
end

---@param b Builder
---@param x Expr from -10 to 0
---@return Expr
function words.exp(b, x)
  return sampled(b, "exponentials", x, single(single(10 / 65535) * -65535), 0, math.exp)
end

---@param b Builder
---@param x Expr from 0 to 1
---@return Expr 1 / (1 + x)
function words.reciprocal(b, x)
  return sampled(b, "reciprocals", x, 0, single(single(1 / 65535) * 65535), function(real)
    return 1 / single(1 + real)
  end)
end

return words
