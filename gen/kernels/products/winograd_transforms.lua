-- The three transforms of Winograd's F(outputs, taps) along one axis, as C. They evaluate polynomials at 0,
-- at pairs of opposite points and at infinity. Each pair shares its even and its odd part, and all the
-- divisions are in the last transform, so that the weights' one, which runs most often, is the cheapest.
-- In integers the first two work on int16, and the last gives a multiple of the outputs, modulo 2^32.
local c = require("kernels.text.c")
local code = require("kernels.text.code")
local list = require("base.list")
local winograd_points = require("ir.winograd_points")

local transforms = {}

---@alias Summand { factor: number, name: Piece }
---@alias Arithmetic { vector: string, suffix: string } which start and end the names of its primitives

---@param axis WinogradAxis
---@param suffix string for integers
---@return Arithmetic
---@return number[] its finite points
local function arithmetic_of(axis, suffix)
  local arithmetic = axis.is_whole and { vector = "vi", suffix = suffix } or { vector = "vf", suffix = "" }
  return arithmetic, winograd_points.of(axis.size, axis.is_whole)
end

---@param how Arithmetic
---@param op string
---@param ... Piece
---@return Code
local function apply(how, op, ...)
  return code.format(("%s_%s%s(%%s)"):format(how.vector, op, how.suffix), { ... })
end

---@param how Arithmetic
---@param factor number
---@return Piece
local function constant(how, factor)
  if how.vector == "vi" then
    return code.format(how.suffix == "" and "vi_set(%d)" or "%d", math.tointeger(factor))
  end
  return code.format("vf_set(%s)", c.literal("float32", (string.unpack("f", string.pack("f", factor)))))
end

---@param how Arithmetic
---@param factor number
---@param name Piece
---@return Piece
local function times(how, factor, name)
  return factor == 1 and name or apply(how, "mul", constant(how, factor), name)
end

---@param how Arithmetic
---@param sum Piece
---@param factor number
---@param name Piece
---@return Piece
local function plus(how, sum, factor, name)
  if math.abs(factor) == 1 or how.vector == "vi" then
    return apply(how, factor > 0 and "add" or "sub", sum, times(how, math.abs(factor), name))
  end
  return apply(how, "fma", constant(how, factor), name, sum)
end

---@param how Arithmetic
---@param terms Summand[]
---@return Piece
local function weighted_sum(how, terms)
  terms = list.filter(terms, function(term)
    return term.factor ~= 0
  end)
  local first = list.find(terms, function(term)
    return term.factor == 1
  end) or terms[1]
  local sum = times(how, first.factor, first.name)
  for _, term in ipairs(list.without(terms, { first })) do
    sum = plus(how, sum, term.factor, term.name)
  end
  return sum
end

---@param how Arithmetic
---@param factors number[] of in[first], in[first + 1] and so on
---@param first integer
---@return Piece
local function of_inputs(how, factors, first)
  local terms = list.map(factors, function(factor, place)
    return { factor = factor, name = code.format("in[%d]", first + place - 1) }
  end)
  return weighted_sum(how, terms)
end

---@param roots number[]
---@return number[] the coefficients of the monic polynomial, from the constant one up
local function polynomial(roots)
  local coefficients = { 1 }
  for _, root in ipairs(roots) do
    coefficients = list.map(list.join({ 0 }, coefficients), function(raised, place)
      return raised - root * (coefficients[place] or 0)
    end)
  end
  return coefficients
end

---@param axis WinogradAxis
---@return string in the order of the transformed values
function transforms.points(axis)
  return table.concat(list.join(winograd_points.of(axis.size, axis.is_whole), { "infinity" }), ", ")
end

---@param how Arithmetic
---@param lines Code[]
---@param place integer of the pair's positive point
---@param point number
---@param even Piece
---@param odd Piece
local function add_pair(how, lines, place, point, even, odd)
  local even_name, odd_name = "even" .. place // 2, "odd" .. place // 2
  list.extend(lines, { code.binding(how.vector, even_name, even), code.binding(how.vector, odd_name, odd) })
  lines[#lines + 1] = code.format("out[%d] = %s;", place - 1, plus(how, even_name, point, odd_name))
  lines[#lines + 1] = code.format("out[%d] = %s;", place, plus(how, even_name, -point, odd_name))
end

---@param axis WinogradAxis
---@return Code[] statements that take `size` inputs to as many
function transforms.input(axis)
  local lines, how, points = {}, arithmetic_of(axis, "_words")
  for place, point in ipairs(points) do
    local others = polynomial(list.without(points, { point, -point }))
    if point > 0 then
      add_pair(how, lines, place, point, of_inputs(how, others, 1), of_inputs(how, others, 0))
    elseif point == 0 then
      lines[#lines + 1] = code.format("out[%d] = %s;", place - 1, of_inputs(how, others, 0))
    end
  end
  return list.extend(
    lines,
    { code.format("out[%d] = %s;", axis.size - 1, of_inputs(how, polynomial(points), 0)) }
  )
end

---@param axis WinogradAxis
---@return Code[] statements that take the taps to `size` values
function transforms.weights(axis)
  local size, taps, lines = axis.size, axis.taps, {}
  local how, points = arithmetic_of(axis, "_words")
  for place, point in ipairs(points) do
    local function even_powers(count)
      return list.map(list.range(0, count - 1), function(power)
        return power % 2 == 0 and point ^ power or 0
      end)
    end
    if point > 0 then
      local even, odd = of_inputs(how, even_powers(taps), 0), of_inputs(how, even_powers(taps - 1), 1)
      add_pair(how, lines, place, point, even, odd)
    elseif point == 0 then
      lines[#lines + 1] = code.format("out[%d] = in[0];", place - 1)
    end
  end
  return list.extend(lines, { code.format("out[%d] = in[%d];", size - 1, taps - 1) })
end

---@param axis WinogradAxis
---@return Code[] statements that take `size` products to the outputs
function transforms.output(axis)
  local size, outputs = axis.size, axis.outputs
  local lines, how, points = {}, arithmetic_of(axis, "")
  local scale = axis.is_whole and winograd_points.scale(size) or 1
  for place = 1, #points - 1, 2 do
    for _, way in ipairs({ { "sum", "add" }, { "difference", "sub" } }) do
      local value = apply(how, way[2], code.format("in[%d]", place - 1), code.format("in[%d]", place))
      lines[#lines + 1] = code.binding(how.vector, way[1] .. place // 2, value)
    end
  end
  for power = 0, outputs - 1 do
    local terms = { { factor = power == outputs - 1 and scale or 0, name = code.format("in[%d]", size - 1) } }
    for place, point in ipairs(points) do
      local factor = scale * point ^ power
      for _, other in ipairs(list.without(points, { point })) do
        factor = factor / (point - other)
      end
      -- The opposite point has the same factor, or its negative.
      local shared = ((power + size) % 2 == 0 and "sum" or "difference") .. place // 2
      terms[#terms + 1] = point >= 0
          and { factor = factor, name = point == 0 and code.format("in[%d]", place - 1) or shared }
        or nil
    end
    lines[#lines + 1] = code.format("out[%d] = %s;", power, weighted_sum(how, terms))
  end
  return lines
end

return transforms
