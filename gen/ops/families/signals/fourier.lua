-- Fourier transforms as matrix products with a constant basis, so that they run on the tuned kernel.
-- Complex numbers have their real and imaginary parts on a last axis, whose size is 1 for real ones.
local E = require("ir.expr")
local S = require("ir.size")
local dtypes = require("ir.dtypes")
local errors = require("base.errors")
local integers = require("base.integers")
local list = require("base.list")
local tensor = require("ir.tensor")

local fourier = {}

-- A larger basis, in elements, is slower than two small ones and the copies between them.
local LARGEST_BASIS = 1 << 19

fourier.largest_prime = 2048

---The cosine of `numerator / denominator` turns, in float64. The angle is reduced in integers, so quarter
---turns give exactly 0 and 1.
---@param numerator Expr int64
---@param denominator Size
---@return Expr
function fourier.cosine(numerator, denominator)
  local rest = E.rem(E.abs(numerator), denominator)
  local complement = denominator - 4 * E.min(rest, denominator - rest)
  return E.sin(E.cast(complement, "float64") / denominator * (math.pi / 2))
end

---@class Transform
---@field length Size samples beyond the input's are 0
---@field sign integer of the exponent
---@field bins Size how many results, from the first
---@field parts integer 1 keeps only their real parts

---@param b Builder
---@param dtype string
---@param shape Size[] [j, p, k, q]
---@param transform Transform
---@return View part q of i^p exp(sign 2 pi i j k / length)
local function rotations(b, dtype, shape, transform)
  local j, p, k, q =
    E.coordinate(shape, 1), E.coordinate(shape, 2), E.coordinate(shape, 3), E.coordinate(shape, 4)
  local angle = 4 * transform.sign * j * k + (p - q) * transform.length
  return b:map(E.cast(fourier.cosine(angle, 4 * transform.length), dtypes[dtype].compute), { shape = shape })
end

---@param length integer
---@return integer? its largest divisor up to its square root, unless it is prime
local function balanced_factor(length)
  for factor = math.floor(math.sqrt(length)), 2, -1 do
    if length % factor == 0 then
      return factor
    end
  end
  return nil
end

---One step of Cooley and Tukey's algorithm: transforms down the columns of the samples, then along the rows.
---@param b Builder
---@param x View [signals, samples, parts]
---@param transform Transform
---@param width integer a factor of the length
---@return View [signals, bins, parts]
local function factorised(b, x, transform, width)
  local length, sign, signals = transform.length, transform.sign, x.shape[1]
  local height = length // width
  local grid = b:pad(x, { 0, 0, 0 }, { 0, length - x.shape[2], 0 }, 0):split_axis(2, { height, width })
  local columns =
    fourier.transform(b, grid:move_axis(2, 3), { length = height, sign = sign, bins = height, parts = 2 })
  local twiddles = rotations(b, x.dtype, { width, 2, height, 2 }, transform)
  local turned =
    b:map(columns:slice(4, 0, 1) * twiddles:select(2, 0) + columns:slice(4, 1, 1) * twiddles:select(2, 1))
  local bins = integers.ceil_div(transform.bins, height)
  local along_rows = { length = width, sign = sign, bins = bins, parts = transform.parts }
  local rows = fourier.transform(b, turned:move_axis(2, 3), along_rows)
  return b:reshape(rows:move_axis(2, 3), { signals, bins * height, transform.parts })
    :slice(2, 0, transform.bins)
end

---@param b Builder
---@param x View [..., samples, parts] with no more samples than the length
---@param transform Transform
---@return View [..., bins, parts], not scaled; narrow floats give float32
function fourier.transform(b, x, transform)
  local rank = #x.shape
  local outer, samples, parts = list.slice(x.shape, 1, rank - 2), x.shape[rank - 1], x.shape[rank]
  local shape, signals = list.join(outer, { transform.bins, transform.parts }), list.product(outer)
  tensor.checked_size(x.dtype, shape)
  if x:count() == 0 then
    return b:fill(dtypes[x.dtype].compute, shape, 0)
  end
  local length = transform.length
  if S.is_symbolic(samples) and not S.is_symbolic(length) then -- which keeps the basis a constant
    local none = list.repeated(0, rank)
    x, samples = b:pad(x, none, list.with(none, rank - 1, length - samples), 0), length
  end
  local depth, columns = samples * parts, transform.bins * transform.parts
  if S.is_symbolic(length) then
    local message = "a length that a run chooses may be at most %d, but its bound is %d; narrow its range"
    if S.high(length) > fourier.largest_prime then
      errors.input(message, fourier.largest_prime, S.high(length))
    end
  elseif depth * 1.0 * columns > LARGEST_BASIS then
    local factor = balanced_factor(S.high(length))
    if factor then
      return b:reshape(factorised(b, b:reshape(x, { signals, samples, parts }), transform, factor), shape)
    elseif transform.length > fourier.largest_prime then
      errors.input(
        "its length has the prime factor %d, above the limit of %d; pad the signal to another length",
        transform.length,
        fourier.largest_prime
      )
    end
  end
  local basis = rotations(b, x.dtype, { samples, parts, transform.bins, transform.parts }, transform)
  return b:reshape(b:matmul(b:reshape(x, { signals, depth }), b:reshape(basis, { depth, columns })), shape)
end

return fourier
