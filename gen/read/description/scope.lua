-- What a description's values mean in one use of a block: its parameters, its path and its tensors.

local errors = require("base.errors")
local expression = require("read.description.expression")
local limits = require("base.limits")

---@class Expansion what all scopes share
---@field file UserFile
---@field formulas table<string, Computation> by their text
---@field work integer

---@class BlockScope
---@field expansion Expansion
---@field path string "" in the graph itself
---@field parameters BlockValues
---@field labels table<string, Wire> the tensors that its nodes can name
local Scope = {}
Scope.__index = Scope

---@param file UserFile
---@return BlockScope
function Scope.of_graph(file)
  local expansion = { file = file, formulas = {}, work = 0 }
  return setmetatable({ expansion = expansion, path = "", parameters = {}, labels = {} }, Scope)
end

---@param path string
---@param parameters BlockValues
---@return BlockScope
function Scope:enter(path, parameters)
  return setmetatable(
    { expansion = self.expansion, path = path, parameters = parameters, labels = {} },
    Scope
  )
end

---@param name string
---@param value BlockValue
---@return BlockScope scope with one more parameter, and the same tensors
function Scope:with(name, value)
  local scope = self:enter(self.path, {})
  for key, item in pairs(self.parameters) do
    scope.parameters[key], self.expansion.work = item, self.expansion.work + 1
  end
  scope.parameters[name], scope.labels = value, self.labels
  return scope
end

---@param name string
---@return string
function Scope:qualify(name)
  self.expansion.work = self.expansion.work + #self.path
  return self.path .. (self.path ~= "" and name ~= "" and "." or "") .. name
end

---Calls `action`, and puts the line and the block's use in front of its error.
---@param line integer
---@param action function
---@return any ...
function Scope:at(line, action, ...)
  local succeeded, result = xpcall(action, errors.trace, ...)
  if not succeeded then -- the place is worded only now, because this runs for every value
    local use = self.path ~= "" and ": in " .. errors.quote(self.path) or ""
    errors.within(self.expansion.file:at(line):place() .. use, error, result, 0)
  end
  return result
end

---@param line integer
---@param format string
---@return any never
function Scope:fail(line, format, ...)
  return self:at(line, errors.input, format, ...)
end

---Blocks can multiply a small file's texts and lists, so everything that is made is counted.
---@param amount integer
function Scope:spend(amount)
  self.expansion.work = self.expansion.work + amount
  if self.expansion.work > limits.expansion_work then
    local large = "written out, the graph's values and names are over the limit of %d bytes; use an ONNX file"
    errors.input(large, limits.expansion_work)
  end
end

---@param text string without its braces
---@return BlockValue
function Scope:compute(text)
  local formulas = self.expansion.formulas
  formulas[text] = formulas[text] or errors.within(errors.quote(text), expression.parse, text)
  return formulas[text](self.parameters)
end

---@param value BlockValue
---@return string
local function as_text(value)
  local is_number = type(value) == "number" or expression.unsigned(value)
  return is_number and tostring(expression.whole(value)) or expression.expect(value, "string")
end

-- What a value costs besides its text, so that the limit on work bounds the time too.
local VALUE_WORK = 8

---@param value JsonValue
---@return BlockValue
function Scope:evaluate(value)
  self:spend(VALUE_WORK + (value.kind == "string" and #value.value or 0))
  if value.kind == "list" then
    local items = {}
    for i, item in ipairs(value) do
      items[i] = self:evaluate(item)
    end
    return items
  elseif value.value == nil then
    errors.input("%s has no meaning here; write a number, a text, true, false or a list", value.kind)
  elseif value.unsigned then
    return value
  elseif value.kind ~= "string" or not value.value:find("[{}]") then
    return value.value
  elseif value.value:find("^{[^{}]*}$") then
    return self:compute(value.value:sub(2, -2))
  elseif value.value:gsub("{[^{}]*}", ""):find("[{}]") then
    errors.input("the braces in %s do not pair up; correct them", errors.quote(value.value))
  end
  return (
    value.value:gsub("{([^{}]*)}", function(text)
      local part = as_text(self:compute(text))
      self:spend(#part)
      return part
    end)
  )
end

---@generic T
---@param value JsonValue
---@param convert? fun(value: BlockValue, scope: BlockScope): T
---@return T
function Scope:read(value, convert)
  return self:at(value.line, function()
    local result = self:evaluate(value)
    self:spend(type(result) == "table" and VALUE_WORK * #result or type(result) == "string" and #result or 0)
    if convert then
      return convert(result, self)
    end
    return result
  end)
end

---@param value JsonValue
---@return string
function Scope:text(value)
  if value.kind == "string" and not value.value:find("[{}]") then -- the next value checks the work
    self.expansion.work = self.expansion.work + VALUE_WORK + 2 * #value.value
    return value.value
  end
  return self:read(value, as_text)
end

return Scope
