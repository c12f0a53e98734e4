-- The real Fourier transform of int16, with the roundings of KISS FFT, which TFLite Micro uses. It gives the
-- spectrum divided by the length. A complex value is a pair of int32 expressions.
local E = require("ir.expr")
local fixed = require("ops.tflite.fixed_point")
local list = require("base.list")

local ONE = 1 << 15

---@param x Value
---@return Expr its low 16 bits
local function wrapped(x)
  return E.cast(E.cast(x, "int16"), "int32")
end

---@param x Expr with 15 more fractional bits
---@return Expr
local function rounded(x)
  return wrapped(fixed.floored(x + ONE // 2, 15))
end

---@param x View
---@param divisor integer
---@return Expr
local function divided(x, divisor)
  return rounded(E.cast(x, "int32") * ((ONE - 1) // divisor))
end

---@param b Builder
---@param turns Expr float64, clockwise
---@param radius integer
---@return Expr[] that point of the circle
local function on_circle(b, turns, radius)
  return list.map({ E.cos, E.sin }, function(part)
    return E.cast(b:map(E.cast(E.floor(part(turns * (-2 * math.pi)) * radius + 0.5), "int16")), "int32")
  end)
end

---@param x Expr[]
---@param y Expr[]
---@return Expr[]
local function times(x, y)
  return { x[1] * y[1] - x[2] * y[2], x[1] * y[2] + x[2] * y[1] }
end

---@param shape integer[]
---@param axis integer
---@return Expr
local function place(shape, axis)
  return E.cast(E.coordinate(shape, axis), "float64")
end

---Joins transforms into fewer and longer ones.
---@param b Builder
---@param parts View[] [rows, transforms, length]
---@param radix integer
---@return View[] [rows, transforms / radix, radix x length]
local function joined(b, parts, radix)
  local rows, count, length = parts[1].shape[1], parts[1].shape[2] // radix, parts[1].shape[3]
  local shape = { rows, radix, count, radix, length } -- the second axis is summed
  local terms = list.map(parts, function(part)
    return divided(part:split_axis(2, { radix, count }):insert_axis(4), radix)
  end)
  local twiddles = on_circle(b, place(shape, 2) * place(shape, 5) / (radix * length), ONE - 1)
  local turned = list.map(times(terms, twiddles), function(product, index)
    local term = E.where(E.eq(E.coordinate(shape, 2), 0), terms[index], rounded(product))
    return E.cast(b:map(E.cast(term, "int16")), "int32")
  end)
  return list.map(times(turned, on_circle(b, place(shape, 2) * place(shape, 4) / radix, 1)), function(term)
    return b:reshape(b:cast(b:reduce("add", term, { 2 }), "int16"), { rows, count, radix * length })
  end)
end

---@param b Builder
---@param x View [rows, length], which is a power of two from 4 up
---@return View [rows, length / 2 + 1, 2]
return function(b, x)
  local half = x.shape[2] // 2 --[[@as integer]]
  local samples = x:split_axis(2, { half, 2 })
  local parts = { samples:slice(3, 0, 1), samples:slice(3, 1, 1) }
  parts = half & 0x55555555 == 0 and joined(b, parts, 2) or parts
  while parts[1].shape[2] > 1 do
    parts = joined(b, parts, 4)
  end
  -- Each bin of the first quarter gives its own and its mirror image.
  local quarter, first, low, high = half // 2, {}, {}, {}
  for index, part in ipairs(parts) do
    local bins = part:select(2, 0):insert_axis(3)
    first[index], low[index] = divided(bins:slice(2, 0, 1), 2), divided(bins:slice(2, 1, quarter), 2)
    local mirrored = bins:reverse(2):slice(2, 0, quarter)
    high[index] = divided(index == 1 and mirrored or b:map(E.neg(mirrored)), 2)
  end
  local twiddles = on_circle(b, (place({ quarter, 1 }, 1) + 1) / (2 * half) + 0.25, ONE - 1)
  local even = { wrapped(low[1] + high[1]), wrapped(low[2] + high[2]) }
  local odd = list.map(times({ wrapped(low[1] - high[1]), wrapped(low[2] - high[2]) }, twiddles), rounded)
  local function complex(real, imaginary)
    local is_real = E.eq(E.coordinate({ 2 }, 1), 0)
    return b:map(E.cast(E.where(is_real, real, imaginary), "int16"))
  end
  local function halved(real, imaginary)
    return complex(fixed.floored(real, 1), fixed.floored(imaginary, 1))
  end
  return b:concat({
    complex(first[1] + first[2], 0),
    halved(even[1] + odd[1], even[2] + odd[2]):slice(2, 0, quarter - 1),
    halved(even[1] - odd[1], odd[2] - even[2]):reverse(2),
    complex(first[1] - first[2], 0),
  }, 2)
end
