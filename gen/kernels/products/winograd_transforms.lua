-- The three transforms of Winograd's F(outputs, taps) along one axis, as C. They evaluate polynomials at 0,
-- at pairs of opposite points and at infinity. Each pair shares its even and its odd part, and all the
-- divisions are in the last transform, so that the weights' one, which runs most often, is the cheapest.
local c = require("kernels.text.c")
local code = require("kernels.text.code")
local list = require("base.list")

local transforms = {}

-- By their number. Points near 1 and its reciprocal lose the fewest bits, and these have exact squares.
local PAIRS = { { 1 }, { 0.625, 1.5 }, { 0.5, 1, 2 } }

---@alias Summand { factor: number, name: Piece }

---@param factor number
---@return Piece
local function constant(factor)
  return code.format("vf_set(%s)", c.literal("float32", (string.unpack("f", string.pack("f", factor)))))
end

---@param sum Piece
---@param factor number
---@param name Piece
---@return Piece
local function plus(sum, factor, name)
  if math.abs(factor) == 1 then
    return code.format("vf_%s(%s, %s)", factor > 0 and "add" or "sub", sum, name)
  end
  return code.format("vf_fma(%s, %s, %s)", constant(factor), name, sum)
end

---@param terms Summand[]
---@return Piece
local function weighted_sum(terms)
  terms = list.filter(terms, function(term)
    return term.factor ~= 0
  end)
  local first = list.find(terms, function(term)
    return term.factor == 1
  end) or terms[1]
  local sum = first.factor == 1 and first.name
    or code.format("vf_mul(%s, %s)", constant(first.factor), first.name)
  for _, term in ipairs(list.without(terms, { first })) do
    sum = plus(sum, term.factor, term.name)
  end
  return sum
end

---@param factors number[] of in[first], in[first + 1] and so on
---@param first integer
---@return Piece
local function of_inputs(factors, first)
  return weighted_sum(list.map(factors, function(factor, place)
    return { factor = factor, name = code.format("in[%d]", first + place - 1) }
  end))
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

---@param size integer
---@return number[] the finite points: each positive one before its opposite, then 0 if the size is even
local function points_of(size)
  local points = {}
  for _, point in ipairs(PAIRS[(size - 1) // 2] or {}) do
    list.extend(points, { point, -point })
  end
  return list.extend(points, { size % 2 == 0 and 0 or nil })
end

---@param axis WinogradAxis
---@return string in the order of the transformed values
function transforms.points(axis)
  return table.concat(list.join(points_of(axis.size), { "infinity" }), ", ")
end

---@param lines Code[]
---@param place integer of the pair's positive point
---@param point number
---@param even Piece
---@param odd Piece
local function add_pair(lines, place, point, even, odd)
  local even_name, odd_name = "even" .. place // 2, "odd" .. place // 2
  list.extend(lines, { code.binding("vf", even_name, even), code.binding("vf", odd_name, odd) })
  lines[#lines + 1] = code.format("out[%d] = %s;", place - 1, plus(even_name, point, odd_name))
  lines[#lines + 1] = code.format("out[%d] = %s;", place, plus(even_name, -point, odd_name))
end

---@param axis WinogradAxis
---@return Code[] statements that take `size` inputs to as many
function transforms.input(axis)
  local points, lines = points_of(axis.size), {}
  for place, point in ipairs(points) do
    local others = polynomial(list.without(points, { point, -point }))
    if point > 0 then
      add_pair(lines, place, point, of_inputs(others, 1), of_inputs(others, 0))
    elseif point == 0 then
      lines[#lines + 1] = code.format("out[%d] = %s;", place - 1, of_inputs(others, 0))
    end
  end
  return list.extend(lines, { code.format("out[%d] = %s;", axis.size - 1, of_inputs(polynomial(points), 0)) })
end

---@param axis WinogradAxis
---@return Code[] statements that take the taps to `size` values
function transforms.weights(axis)
  local size, taps, lines = axis.size, axis.taps, {}
  for place, point in ipairs(points_of(size)) do
    local function even_powers(count)
      return list.map(list.range(0, count - 1), function(power)
        return power % 2 == 0 and point ^ power or 0
      end)
    end
    if point > 0 then
      add_pair(lines, place, point, of_inputs(even_powers(taps), 0), of_inputs(even_powers(taps - 1), 1))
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
  local points, lines = points_of(size), {}
  for place = 1, #points - 1, 2 do
    for _, way in ipairs({ { "sum", "add" }, { "difference", "sub" } }) do
      local value = code.format("vf_%s(in[%d], in[%d])", way[2], place - 1, place)
      lines[#lines + 1] = code.binding("vf", way[1] .. place // 2, value)
    end
  end
  for power = 0, outputs - 1 do
    local terms = { { factor = power == outputs - 1 and 1 or 0, name = code.format("in[%d]", size - 1) } }
    for place, point in ipairs(points) do
      local factor = point ^ power
      for _, other in ipairs(list.without(points, { point })) do
        factor = factor / (point - other)
      end
      -- The opposite point has the same factor, or its negative.
      local shared = ((power + size) % 2 == 0 and "sum" or "difference") .. place // 2
      terms[#terms + 1] = point >= 0
          and { factor = factor, name = point == 0 and code.format("in[%d]", place - 1) or shared }
        or nil
    end
    lines[#lines + 1] = code.format("out[%d] = %s;", power, weighted_sum(terms))
  end
  return lines
end

return transforms
