-- The three transforms of Winograd's F(outputs, taps) along one axis, as C. They evaluate polynomials at 0,
-- at pairs of opposite points and at infinity. Each pair shares its even and its odd part, and all the
-- divisions are in the last transform, so that the weights' one, which runs most often, is the cheapest.
local c = require("kernels.text.c")
local list = require("base.list")

local transforms = {}

-- By their number. Points near 1 and its reciprocal lose the fewest bits, and these have exact squares.
local PAIRS = { { 1 }, { 0.625, 1.5 }, { 0.5, 1, 2 } }

---@alias Term { factor: number, name: string }

---@param factor number
---@return string
local function constant(factor)
  return ("vf_set(%s)"):format(c.literal("float32", (string.unpack("f", string.pack("f", factor)))))
end

---@param sum string
---@param factor number
---@param name string
---@return string
local function plus(sum, factor, name)
  if math.abs(factor) == 1 then
    return ("vf_%s(%s, %s)"):format(factor > 0 and "add" or "sub", sum, name)
  end
  return ("vf_fma(%s, %s, %s)"):format(constant(factor), name, sum)
end

---@param terms Term[]
---@return string
local function weighted_sum(terms)
  terms = list.filter(terms, function(term)
    return term.factor ~= 0
  end)
  local first = list.find(terms, function(term)
    return term.factor == 1
  end) or terms[1]
  local sum = first.factor == 1 and first.name
    or ("vf_mul(%s, %s)"):format(constant(first.factor), first.name)
  for _, term in ipairs(list.without(terms, { first })) do
    sum = plus(sum, term.factor, term.name)
  end
  return sum
end

---@param factors number[] of in[first], in[first + 1] and so on
---@param first integer
---@return string
local function of_inputs(factors, first)
  return weighted_sum(list.map(factors, function(factor, place)
    return { factor = factor, name = ("in[%d]"):format(first + place - 1) }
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

---@param lines string[]
---@param place integer of the pair's positive point
---@param point number
---@param even string
---@param odd string
local function add_pair(lines, place, point, even, odd)
  local even_name, odd_name = "even" .. place // 2, "odd" .. place // 2
  lines[#lines + 1] = ("const vf %s = %s, %s = %s;"):format(even_name, even, odd_name, odd)
  lines[#lines + 1] = ("out[%d] = %s;"):format(place - 1, plus(even_name, point, odd_name))
  lines[#lines + 1] = ("out[%d] = %s;"):format(place, plus(even_name, -point, odd_name))
end

---@param size integer
---@return string[] statements that take `size` inputs to as many
function transforms.input(size)
  local points, lines = points_of(size), {}
  for place, point in ipairs(points) do
    local others = polynomial(list.without(points, { point, -point }))
    if point > 0 then
      add_pair(lines, place, point, of_inputs(others, 1), of_inputs(others, 0))
    elseif point == 0 then
      lines[#lines + 1] = ("out[%d] = %s;"):format(place - 1, of_inputs(others, 0))
    end
  end
  return list.extend(lines, { ("out[%d] = %s;"):format(size - 1, of_inputs(polynomial(points), 0)) })
end

---@param size integer
---@param taps integer
---@return string[] statements that take the taps to `size` values
function transforms.weights(size, taps)
  local lines = {}
  for place, point in ipairs(points_of(size)) do
    local function even_powers(count)
      return list.map(list.range(0, count - 1), function(power)
        return power % 2 == 0 and point ^ power or 0
      end)
    end
    if point > 0 then
      add_pair(lines, place, point, of_inputs(even_powers(taps), 0), of_inputs(even_powers(taps - 1), 1))
    elseif point == 0 then
      lines[#lines + 1] = ("out[%d] = in[0];"):format(place - 1)
    end
  end
  return list.extend(lines, { ("out[%d] = in[%d];"):format(size - 1, taps - 1) })
end

---@param size integer
---@param outputs integer
---@return string[] statements that take `size` products to the outputs
function transforms.output(size, outputs)
  local points, lines = points_of(size), {}
  for place = 1, #points - 1, 2 do
    local pair = "const vf sum%d = vf_add(in[%d], in[%d]), difference%d = vf_sub(in[%d], in[%d]);"
    lines[#lines + 1] = pair:format(place // 2, place - 1, place, place // 2, place - 1, place)
  end
  for power = 0, outputs - 1 do
    local terms = { { factor = power == outputs - 1 and 1 or 0, name = ("in[%d]"):format(size - 1) } }
    for place, point in ipairs(points) do
      local factor = point ^ power
      for _, other in ipairs(list.without(points, { point })) do
        factor = factor / (point - other)
      end
      -- The opposite point has the same factor, or its negative.
      local shared = ((power + size) % 2 == 0 and "sum" or "difference") .. place // 2
      terms[#terms + 1] = point >= 0
          and { factor = factor, name = point == 0 and ("in[%d]"):format(place - 1) or shared }
        or nil
    end
    lines[#lines + 1] = ("out[%d] = %s;"):format(power, weighted_sum(terms))
  end
  return lines
end

return transforms
