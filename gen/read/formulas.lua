-- The formulas by which exporters name a dimension, such as "past + length", "2*n" and "floor(n/2 - 1/2)".
local S = require("ir.size")
local limits = require("base.limits")
local list = require("base.list")

local formulas = {}

---@alias Fraction { over: Size, under: integer }

local LEVELS = { { ["+"] = true, ["-"] = true }, { ["*"] = true, ["/"] = true, ["//"] = true } }

---@param over Size
---@param under Size?
---@return Fraction? nil if the next step could overflow
local function fraction(over, under)
  under = under or 1
  local is_small = type(under) == "number" and under > 0 and under <= limits.range_bound
  return is_small and S.magnitude(over) <= limits.range_bound and { over = over, under = under } or nil
end

---@type table<string, fun(a: Fraction, b: Fraction): Fraction?>
local OPERATORS = {
  ["+"] = function(a, b)
    return fraction(a.over * b.under + b.over * a.under, a.under * b.under)
  end,
  ["-"] = function(a, b)
    return fraction(a.over * b.under - b.over * a.under, a.under * b.under)
  end,
  ["*"] = function(a, b)
    return fraction(a.over * b.over, a.under * b.under)
  end,
  ["/"] = function(a, b)
    return fraction(a.over * b.under, a.under * b.over)
  end,
  ["//"] = function(a, b)
    return S.low(b.over) > 0 and fraction(a.over * b.under // (a.under * b.over)) or nil
  end,
}

local ROUNDINGS = { floor = 1, ceil = -1, ceiling = -1 }

---@param text string
---@return string[] the names in it that may be other dimensions
function formulas.parts(text)
  return list.without(list.matches(text, "%f[%w_][%a_][%w_]*"), list.sorted_keys(ROUNDINGS))
end

---@param text string
---@param known table<string, Size|false> by name
---@return Size? nil unless it is a formula in those, whose value is a whole number
function formulas.value(text, known)
  local rest = text
  local level ---@type fun(depth: integer): Fraction?
  local function take(pattern)
    local token, after = rest:match("^%s*(" .. pattern .. ")(.*)")
    rest = after or rest
    return token
  end
  local function operand()
    if take("%-") then
      local value = operand()
      return value and fraction(-value.over, value.under)
    end
    local word = take("[%w_]+")
    if not take("%(") then
      local size = word and (word:find("^%d+$") and math.tointeger(tonumber(word)) or known[word])
      return size and fraction(size) or nil
    end
    local inner, sign = level(1), ROUNDINGS[word]
    if not (inner and take("%)")) then
      return nil
    end
    return sign and fraction(sign * (sign * inner.over // inner.under)) or not word and inner or nil
  end
  function level(depth)
    if not LEVELS[depth] then
      return operand()
    end
    local value = level(depth + 1)
    while value and LEVELS[depth][rest:match("^%s*([-+*/]/?)")] do
      local apply, other = OPERATORS[take("[-+*/]/?")], level(depth + 1)
      value = other and apply(value, other)
    end
    return value
  end
  local value = #text <= limits.expression_bytes and formulas.parts(text)[1] and level(1)
  return value and not rest:find("%S") and S.quotient(value.over, value.under) or nil
end

return formulas
