-- The exact sums of products of quantised tensors. The builder multiplies uint8 by int8 in 32 bits, so other
-- factors are taken apart into those, and so is a depth whose sum might not fit.
local E = require("ir.expr")
local S = require("ir.size")
local common = require("ops.common")
local constants = require("ir.constants")
local dtypes = require("ir.dtypes")
local integers = require("base.integers")
local layout = require("ir.builder.layout")
local levels = require("ops.levels")
local list = require("base.list")
local view = require("ir.view")

local exact = {}

local LARGEST_SUM, MOST_PIECES = dtypes.int32.highest, 64
local LOW_BITS = (1 << 12) - 1
local MOST_TERMS = LARGEST_SUM // (255 * 128)

---Integers of up to 16 bits, and the zero point to take from them.
---@class Levels
---@field levels View
---@field zero View? broadcasts against them, and is the same along the depth

---What a convolution and a matrix product do differently.
---@class ProductForm
---@field multiply fun(x: View, weights: View, zero: View?): View as the builder does
---@field slice fun(x: View, first: integer, count: Size): View a part of the input's depth
---@field axes integer[] of the weights, those that are summed; the first is the depth
---@field ones integer[] the shape of the weights that sum each row of the input
---@field laid_out fun(weights: View): View a copy that several products can share
---@field spread fun(row_sums: View): View those sums, ready to broadcast against the result
---@field align fun(values: View): View likewise for what broadcasts against the weights
---@field takes_words boolean? the weights may be int16

---@param b Builder
---@param value Operand
---@param otherwise number
---@return number the greatest magnitude of its elements, if it is a constant
local function largest(b, value, otherwise)
  local shape = b.shape_of(value)
  local is_known = view.are_constant(E.views(E.of(value))) and S.are_fixed(shape)
  local most = is_known and b:reduce("max", E.abs(E.cast(value, "float64")), list.range(1, #shape))
  return most and most:is_constant() and math.max(constants.values(most)[1], 0) or otherwise
end

---@param factor Levels
---@param dtype string
---@return Expr
local function centred(factor, dtype)
  return E.cast(factor.levels, dtype) - E.cast(factor.zero or 0, dtype)
end

---@param b Builder
---@param factor Levels
---@return number how far its type lets a level lie from the zero point
local function reach(b, factor)
  local dtype, zero = dtypes[factor.levels.dtype], E.cast(factor.zero or 0, "int32")
  return largest(b, E.max(zero - dtype.lowest, dtype.highest - zero), dtype.highest - dtype.lowest * 1.0)
end

---@param b Builder
---@param x Levels
---@param weights Levels
---@param axes integer[]
---@return number that no sum's magnitude passes. The weights are read only if their type leaves little room
function exact.bound(b, x, weights, axes)
  local depth, x_reach = S.high(list.product(list.pick(weights.levels.shape, axes))), reach(b, x)
  local mass, differences = reach(b, weights) * depth, centred(weights, "int64")
  if x_reach * mass > LARGEST_SUM // 2 and view.are_constant(E.views(differences)) then
    mass = largest(b, b:reduce("add", E.abs(differences), axes), mass)
  end
  return x_reach * mass
end

---@param bound number
---@return string the narrower type that holds such sums
function exact.sum_type(bound)
  return bound <= LARGEST_SUM and "int32" or "int64"
end

---@type table<Tensor, number>
local bounds = setmetatable({}, { __mode = "k" })

---Notes how much room sums leave for a bias.
---@param sums View
---@param bound number
---@return View sums
function exact.within(sums, bound)
  bounds[sums.tensor] = bound
  return sums
end

---@param b Builder
---@param sums View
---@param bias View? integers
---@return Expr their exact total, rounded to float32
function exact.as_float(b, sums, bias)
  if not bias then
    return E.cast(sums, "float32")
  end
  local bound, size = bounds[sums.tensor] or math.huge, largest(b, bias, math.huge)
  if bound + size <= LARGEST_SUM then
    return E.cast(sums + b:cast(bias, "int32"), "float32")
  elseif sums.dtype == "int64" or size > 1 << 32 then
    return E.cast(E.cast(sums, "int64") + E.cast(bias, "int64"), "float32")
  end
  -- Channels that have all but died get biases near the end of int32. Lanes have no 64 bits, but the high
  -- and the low parts are each exact in float32, so only their sum rounds.
  local low_bias = E.band(E.cast(bias, "int64"), LOW_BITS)
  local high = b:map(E.cast(E.cast(bias, "int64") - low_bias, "float32")) ---@type Operand
  local low = sums ---@type Operand
  if bound + LOW_BITS > 1 << 24 then
    low = E.band(sums, LOW_BITS)
    high = E.cast(sums - low, "float32") + high
  end
  return E.cast(low + b:map(E.cast(low_bias, "int32")), "float32") + high
end

---@param b Builder
---@param x View
---@param dtype "uint8"|"int8" whose lowest value stands for a byte of 0
---@return View[] the bytes of each element's distance from the lowest of its type, the least first
local function bytes_of(b, x, dtype)
  local whole = dtypes[x.dtype]
  return x.dtype == dtype and { x }
    or x.dtype == "int8" and { levels.unsigned(b, x) }
    or list.map(list.range(1, whole.bytes), function(place)
      local distance = E.cast(x, "int32") - whole.lowest
      distance = place == 1 and distance or E.cast(E.shr(E.cast(distance, "uint32"), 8), "int32")
      return b:map(E.cast(dtype == "int8" and distance - 128 or distance, dtype))
    end)
end

---@param b Builder
---@param weights Levels
---@param takes_words boolean?
---@return View[] bytes the least first
---@return View? offset int32, to add to what they stand for
local function weight_bytes(b, weights, takes_words)
  local dtype, zero = dtypes[weights.levels.dtype], E.cast(weights.zero or 0, "int32")
  local middle, difference = dtype.lowest + (dtype.bytes == 1 and 0x80 or 0x8080), centred(weights, "int32")
  if b:always(E.eq(zero, middle)) then
    return bytes_of(b, weights.levels, "int8")
  elseif b:always(E.band(E.le(-128, difference), E.le(difference, 127))) then
    return { b:map(E.cast(difference, "int8")) }
  elseif takes_words and dtype.bytes == 1 then
    return { b:map(E.cast(difference, "int16")) }
  end
  return bytes_of(b, weights.levels, "int8"), b:map(middle - zero)
end

---@param b Builder
---@param form ProductForm
---@param x View uint8
---@param zero View
---@param weights View
---@param dtype string of the sums. What fits int32 in the end may wrap around on the way
---@return View
local function product_of_bytes(b, form, x, zero, weights, dtype)
  local depth = weights.shape[form.axes[1]]
  local taps = S.high(list.product(list.pick(weights.shape, list.slice(form.axes, 2))))
  local length = MOST_TERMS // math.max(taps, 1)
  if dtype == "int32" or S.high(depth) <= length then
    return b:cast(form.multiply(x, weights, zero), dtype)
  elseif length == 0 or integers.ceil_div(S.high(depth), length) > MOST_PIECES then
    return form.multiply(b:map(centred({ levels = x, zero = zero }, dtype)), b:cast(weights, dtype))
  end
  local total
  for first = 0, S.high(depth) - 1, length do
    local count = S.clamp(depth - first, 0, length)
    local piece = form.multiply(form.slice(x, first, count), weights:slice(form.axes[1], first, count), zero)
    total = b:map(total and total + E.cast(piece, dtype) or E.cast(piece, dtype))
  end
  return total
end

---@param bytes View[] one or two, the least first
---@param term_of fun(byte: View, place: integer): Operand
---@return Operand
local function in_base_256(bytes, term_of)
  local terms = list.map(bytes, term_of)
  return terms[2] and terms[1] + terms[2] * 256 or terms[1]
end

---@param b Builder
---@param form ProductForm
---@param x Levels
---@param weights Levels
---@return View
local function multiply(b, form, x, weights)
  local bound = exact.bound(b, x, weights, form.axes)
  local dtype = exact.sum_type(bound)
  local parts, offset = weight_bytes(b, weights, form.takes_words and dtype == "int32")
  local ones = offset and form.laid_out(b:fill("int8", form.ones, 1))
  parts = dtypes[x.levels.dtype].bytes > 1 and list.map(parts, form.laid_out) or parts
  -- The builder takes one zero point, so those of the rows come off afterwards.
  local row_zeros = x.zero and x.zero:count() ~= 1 and x.zero
  local zero = x.zero and not row_zeros and x.zero:permute({}) or b:fill(x.levels.dtype, {}, 0)
  local zeros = bytes_of(b, zero, "uint8")
  local sums = in_base_256(bytes_of(b, x.levels, "uint8"), function(bytes, place)
    local function times(part)
      return product_of_bytes(b, form, bytes, zeros[place], part, dtype)
    end
    local own = in_base_256(parts, times)
    return offset and own + form.spread(times(ones)) * E.cast(form.align(offset), dtype) or own
  end)
  if row_zeros then
    sums = sums - E.cast(row_zeros, dtype) * b:reduce("add", centred(weights, dtype), form.axes)
  end
  return exact.within(b:map(sums), bound)
end

---As Builder:conv.
---@param b Builder
---@param x Levels with one zero point
---@param weights Levels
---@param groups integer
---@param geometry Geometry
---@param counts Size[]
---@return View sums of int32, or of int64 if that might not hold the sums
function exact.conv(b, x, weights, groups, geometry, counts)
  local shape = weights.levels.shape
  local filters, channels, rank = shape[1], shape[2], #shape
  return multiply(b, {
    multiply = function(input, part, zero)
      return b:conv(input, part, groups, geometry, counts, zero)
    end,
    slice = function(input, first, count)
      local part = input:split_axis(2, { groups, channels }):slice(3, first, count)
      return b:reshape(part, list.with(input.shape, 2, groups * count))
    end,
    axes = list.range(2, rank),
    ones = list.with(shape, 1, groups),
    laid_out = function(part)
      return layout.channels_first(b:copy(layout.channels_last(part)))
    end,
    spread = function(row_sums)
      return b:reshape(row_sums:insert_axis(3, filters // groups), list.with(row_sums.shape, 2, filters))
    end,
    align = function(values)
      return #values.shape == 0 and values or values:move_axis(1, 2)
    end,
    takes_words = channels == 1 and filters == groups and groups > 1,
  }, x, weights)
end

---@param matrix View?
---@return View
local function transposed(matrix)
  local rank = matrix and #matrix.shape or 0
  return rank > 1 and assert(matrix):move_axis(rank, rank - 1) or matrix --[[@as View]]
end

---As Builder:matmul.
---@param b Builder
---@param left Levels whose zero point has its rank, or none; like the next
---@param right Levels
---@return View
function exact.matmul(b, left, right)
  local rows, columns = left.levels, right.levels
  local depth_axis = #columns.shape - 1
  local depth = S.agreed(rows.shape[#rows.shape], columns.shape[depth_axis], "the inner sizes differ")
  common.check(depth ~= nil, "the inner sizes of %s and %s differ", rows.shape, columns.shape)
  if rows:is_constant() and not columns:is_constant() then -- only the right side is packed ahead
    local x = { levels = transposed(columns), zero = transposed(right.zero) }
    return transposed(exact.matmul(b, x, { levels = transposed(rows), zero = transposed(left.zero) }))
  end
  local function as_it_is(values)
    return values
  end
  return multiply(b, {
    multiply = function(input, part, zero)
      return b:matmul(input, part, zero)
    end,
    slice = function(input, first, count)
      return input:slice(#input.shape, first, count)
    end,
    axes = { depth_axis },
    ones = list.with(list.repeated(1, #columns.shape), depth_axis, columns.shape[depth_axis]),
    laid_out = function(part)
      return b:copy(part)
    end,
    spread = as_it_is,
    align = as_it_is,
  }, left, right)
end

return exact
