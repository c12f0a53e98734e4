-- The arithmetic in a description's braces, as in "{in * expand // 4}". It can only compute a value.

local errors = require("base.errors")
local json = require("base.json")
local limits = require("base.limits")
local list = require("base.list")
local wording = require("base.wording")

local expression = {}

---A number is a float, so that nothing wraps round, unless it is an int64 too large for one. One that only
---uint64 holds is its JsonValue.
---@alias BlockValue number|string|boolean|table
---@alias BlockValues table<string, BlockValue>
---@alias Computation fun(parameters: BlockValues): BlockValue

local KINDS = { number = "a number", string = "text", boolean = "true or false", table = "a list" }

---@param value BlockValue
---@return integer? bits if it is a number that only uint64 holds
function expression.unsigned(value)
  return type(value) == "table" and value.unsigned or nil
end

---@param value BlockValue
---@param kind string
---@return any value
function expression.expect(value, kind)
  local found = expression.unsigned(value) and "number" or type(value)
  if found ~= kind then
    errors.input("%s is needed here, not %s; correct the value", KINDS[kind], KINDS[found])
  elseif expression.unsigned(value) then
    errors.input(
      "%u is beyond int64; use it only as an element of a uint64 or float constant",
      value.unsigned
    )
  end
  return value
end

---@param number number
---@return boolean whether it may stand for several whole numbers
local function is_rounded(number)
  return math.type(number) == "float" and math.abs(number) >= json.FIRST_INEXACT
end

---@param value BlockValue
---@return integer
function expression.whole(value)
  if is_rounded(expression.expect(value, "number")) then
    errors.input("%.17g is rounded or beyond int64; write a whole number that fits, in plain digits", value)
  end
  return math.tointeger(value)
    or errors.input("%g is not a whole number; correct it, or divide with //", value)
end

-- stylua: ignore
local ARITHMETIC = {
  ["+"] = function(a, b) return a + b end,
  ["-"] = function(a, b) return a - b end,
  ["*"] = function(a, b) return a * b end,
  ["/"] = function(a, b) return math.type(a) == "integer" and a % b == 0 and a // b or a / b end,
  ["//"] = function(a, b) return a // b end,
  ["%"] = function(a, b) return a % b end,
}

---@param operator string
---@param a number
---@param b number
---@return number|boolean
local function calculate(operator, a, b)
  if operator:find("^[<>]") then
    return a == b and #operator == 2
      or operator:find("<") ~= nil and a < b
      or operator:find(">") ~= nil and a > b
  end
  local result = ARITHMETIC[operator](a * 1.0, b * 1.0)
  if result - result ~= 0 then
    errors.input("%g %s %g has no finite value; correct the parameters", a, operator, b)
  elseif is_rounded(a) or is_rounded(b) then
    if not (is_rounded(result) or operator == "*" or operator == "/") then
      errors.input("%g %s %g loses digits; keep whole numbers within int64", a, operator, b)
    end
  elseif math.tointeger(a) and math.tointeger(b) then
    local exact = ARITHMETIC[operator](math.tointeger(a), math.tointeger(b))
    local has_wrapped = operator ~= "%" and math.abs(exact - result) >= 2.0 ^ 63
    if exact ~= result or is_rounded(result) then
      return has_wrapped and result or is_rounded(exact * 1.0) and exact or exact * 1.0
    end
  end
  return result
end

---@param operator string
---@param left Computation
---@param right Computation
---@return Computation
local function binary(operator, left, right)
  return function(parameters)
    local a = left(parameters)
    if operator == "and" or operator == "or" then
      local is_decided = expression.expect(a, "boolean") == (operator == "or")
      return is_decided and a or not is_decided and expression.expect(right(parameters), "boolean")
    elseif operator == "==" or operator == "!=" then
      if type(a) == "table" then
        expression.expect(a, "table")
        errors.input("lists cannot be compared; compare their items")
      end
      return (a == expression.expect(right(parameters), type(a))) == (operator == "==")
    end
    return calculate(operator, expression.expect(a, "number"), expression.expect(right(parameters), "number"))
  end
end

---@param choose fun(a: number, b: number): number
---@return fun(parameters: BlockValues, a: Computation, b: Computation): number
local function extreme(choose)
  return function(parameters, a, b)
    return choose(expression.expect(a(parameters), "number"), expression.expect(b(parameters), "number"))
  end
end

local FUNCTIONS = {
  min = { count = 2, apply = extreme(math.min) },
  max = { count = 2, apply = extreme(math.max) },
  len = {
    count = 1,
    apply = function(parameters, items)
      return #expression.expect(items(parameters), "table") + 0.0
    end,
  },
  ["if"] = {
    count = 3,
    apply = function(parameters, condition, yes, no)
      return (expression.expect(condition(parameters), "boolean") and yes or no)(parameters)
    end,
  },
}

-- stylua: ignore
local PRECEDENCE = {
  ["or"] = 1, ["and"] = 2, ["=="] = 4, ["!="] = 4, ["<"] = 4, ["<="] = 4, [">"] = 4, [">="] = 4,
  ["+"] = 5, ["-"] = 5, ["*"] = 6, ["/"] = 6, ["//"] = 6, ["%"] = 6,
}
local NOT, NEGATION = 3, 7
local TOKENS = { "^[%d.]+[eE][+-]?%d+", "^[%d.]+", "^[%a_][%w_]*", "^'[^']*'", "^[<>=!]=", "^//", "^." }
local TRUTH = { ["true"] = true, ["false"] = false }

---@class ExpressionParser
---@field text string
---@field at integer after the token
---@field token string? nil at the end
local Parser = {}
Parser.__index = Parser

---@return string? token the one that it leaves behind
function Parser:advance()
  local token, from = self.token, self.text:find("%S", self.at)
  self.token = nil
  for _, pattern in ipairs(from and TOKENS or {}) do
    self.token = self.token or self.text:match(pattern, from)
  end
  self.at = from and from + #self.token or self.at
  return token
end

---@param wanted string
---@return any never
function Parser:fail(wanted)
  local found = self.token and errors.quote(self.token) or "the end"
  return errors.input("%s is needed in place of %s; correct the expression", wanted, found)
end

---@param token string
function Parser:skip(token)
  if self.token ~= token then
    self:fail(errors.quote(token))
  end
  self:advance()
end

---@param name string
---@return Computation
function Parser:call(name)
  local called = FUNCTIONS[name]
    or errors.input("there is no function %s; use if, len, max or min", errors.quote(name))
  local arguments = {}
  for i = 1, called.count do
    self:skip(i == 1 and "(" or ",")
    arguments[i] = self:formula(0)
  end
  self:skip(")")
  return function(parameters)
    return called.apply(parameters, table.unpack(arguments))
  end
end

---@param name string
---@return Computation
local function parameter(name)
  return function(parameters)
    if parameters[name] == nil then
      local names = list.sorted_keys(parameters)
      local unknown = "there is no parameter %s%s; those here are: %s"
      errors.input(unknown, errors.quote(name), wording.suggestion(name, names), wording.names(names))
    end
    return parameters[name]
  end
end

---@param value BlockValue
---@return Computation
local function literal(value)
  return function()
    return value
  end
end

---@return Computation
function Parser:operand()
  local token = self.token or ""
  local number = tonumber(token)
  if not (number or token:find("^[%a_(-]") or token:find("^'.*'$")) or token == "and" or token == "or" then
    self:fail("a value")
  end
  self:advance()
  if token == "(" then
    local inner = self:formula(0)
    self:skip(")")
    return inner
  elseif token == "-" then
    return binary("-", literal(0.0), self:formula(NEGATION))
  elseif token == "not" then
    return binary("==", literal(false), self:formula(NOT))
  elseif number or token:find("^'") then
    return literal(number and json.number(token) or token:sub(2, -2))
  elseif TRUTH[token] ~= nil then
    return literal(TRUTH[token])
  end
  return self.token == "(" and self:call(token) or parameter(token)
end

---@param items Computation
---@param index Computation
---@return Computation
local function item_of(items, index)
  return function(parameters)
    local values, at = expression.expect(items(parameters), "table"), expression.whole(index(parameters))
    if at < 0 or at >= #values then
      errors.input("the list has %s, so none at index %d; count from 0", wording.count(#values, "item"), at)
    end
    return values[at + 1]
  end
end

---@param least integer takes the operators that bind more tightly than this
---@return Computation
function Parser:formula(least)
  local left = self:operand()
  while self.token == "[" do
    self:advance()
    left = item_of(left, self:formula(0))
    self:skip("]")
  end
  while (PRECEDENCE[self.token] or 0) > least do
    local operator = self:advance() --[[@as string]]
    left = binary(operator, left, self:formula(PRECEDENCE[operator]))
  end
  return left
end

---@param text string without its braces
---@return Computation
function expression.parse(text)
  if #text > limits.expression_bytes then
    errors.input("the expression is over the limit of %d bytes; split it", limits.expression_bytes)
  end
  local parser = setmetatable({ text = text, at = 1 }, Parser)
  parser:advance()
  local formula = parser:formula(0)
  return parser.token and parser:fail("an operator") or formula
end

return expression
