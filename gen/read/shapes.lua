-- Gives the main graph's inputs fixed shapes: --input_shape, --dim, and a batch of one by default.

local errors = require("base.errors")
local list = require("base.list")
local wording = require("base.wording")

local shapes = {}

---@class UnsizedInput one with a size that the user has not chosen
---@field name string
---@field shape (integer|string)[]?
---@field is_open boolean
---@field symbols string[] for each axis, the name by which --dim can size it, or ""
---@field is_default table<integer, true> the axes that are taken as 1

---@class Sizing how the inputs came by their shapes
---@field is_open boolean some have none yet
---@field unsized UnsizedInput[]
---@field known table<string, integer> the named sizes that are settled
---@field flexible string[] the inputs that the model declares with open sizes

---@class ShapeFixer
---@field private chosen table<string, integer> by --dim
---@field private implied table<string, integer|false> by whole shapes; false where they disagree
---@field private is_default table<string, true> the names of the first dimensions that are taken as 1
local ShapeFixer = {}
ShapeFixer.__index = ShapeFixer

---@param inputs SourceValue[] all that the model declares
---@param dims {name: string, size: integer}[] --dim
---@return ShapeFixer
function shapes.fixer(inputs, dims)
  local symbols, is_symbol, chosen = {}, { [""] = false }, {}
  for _, input in ipairs(inputs) do
    for _, size in ipairs(input.shape or {}) do
      if type(size) == "string" and is_symbol[size] == nil then
        symbols[#symbols + 1], is_symbol[size] = size, true
      end
    end
  end
  for _, dim in ipairs(dims) do
    local name = is_symbol[dim.name] and dim.name or wording.unspelled(dim.name)
    if not is_symbol[name] then
      local unknown = "--dim: no input has a dimension %s%s; the model's named dimensions are: %s"
      errors.input(
        unknown,
        errors.quote(dim.name),
        wording.suggestion(dim.name, symbols),
        wording.names(symbols)
      )
    end
    chosen[name] = dim.size
  end
  return setmetatable({ chosen = chosen, implied = {}, is_default = {} }, ShapeFixer)
end

---Gives an input a whole shape, which also sizes its named dimensions in other inputs.
---@param input SourceValue
---@param shape integer[]
function ShapeFixer:assign(input, shape)
  local declared = input.shape or shape
  local fits = #declared == #shape
  for axis, size in ipairs(declared) do
    fits = fits and (type(size) == "string" or size == shape[axis])
  end
  if not fits then
    local misfit = "the shape %s does not fit the input's %s; only its open dimensions can be chosen"
    errors.input(misfit, wording.shape(shape), wording.shape(declared))
  end
  for axis, symbol in ipairs(declared) do
    local size = shape[axis]
    if (self.chosen[symbol] or size) ~= size then
      local conflict = "the shape %s makes the dimension %s %d, but --dim makes it %d; drop one of the two"
      errors.input(conflict, wording.shape(shape), errors.quote(tostring(symbol)), size, self.chosen[symbol])
    elseif type(symbol) == "string" and symbol ~= "" then
      -- Exporters reuse names for sizes that differ, so two shapes may disagree; a third then learns nothing.
      self.implied[symbol] = (self.implied[symbol] == nil or self.implied[symbol] == size) and size
    end
  end
  input.shape = list.slice(shape)
end

---@private
---@param input SourceValue
function ShapeFixer:default_leading(input)
  local symbol = input.shape and input.shape[1]
  if symbol == "" then
    local unnamed = "the first dimension of input %s is taken as 1; choose another size with --input_shape"
    errors.notice(unnamed, errors.quote(input.name))
  elseif type(symbol) == "string" and not self.chosen[symbol] and self.implied[symbol] == nil then
    local named = "the dimension %s of input %s is taken as 1; choose another size with %s"
    local flag = wording.command(wording.flag("--dim", wording.spelled(symbol) .. "=SIZE"))
    errors.notice(named, errors.quote(symbol), errors.quote(input.name), flag)
    self.implied[symbol], self.is_default[symbol] = 1, true
  end
end

---@private
---@param input SourceValue changed in place
---@return UnsizedInput?
function ShapeFixer:settle(input)
  local is_open, symbols, is_default = not input.shape, {}, {}
  for axis, declared in ipairs(input.shape or {}) do
    local is_unnamed_first = axis == 1 and declared == ""
    local size = is_unnamed_first and 1 or self.chosen[declared] or self.implied[declared] or declared
    symbols[axis] = type(declared) == "string" and self.implied[declared] ~= false and declared or ""
    input.shape[axis], is_default[axis] = size, is_unnamed_first or self.is_default[declared]
    is_open = is_open or type(size) == "string"
  end
  local unsized =
    { name = input.name, shape = input.shape, is_open = is_open, symbols = symbols, is_default = is_default }
  return (is_open or next(is_default)) and unsized or nil
end

---@param inputs SourceValue[] tensors; changed in place
---@return string[] open the inputs whose shapes stay so
---@return Sizing without `flexible`
function ShapeFixer:finish(inputs)
  for _, input in ipairs(inputs) do
    self:default_leading(input)
  end
  local open, unsized, known = {}, {}, {}
  for _, input in ipairs(inputs) do
    local rest = self:settle(input)
    unsized[#unsized + 1], open[#open + 1] = rest, rest and rest.is_open and input.name or nil
  end
  for _, sizes in ipairs({ self.implied, self.chosen }) do
    for symbol, size in pairs(sizes) do
      known[symbol] = size or nil
    end
  end
  return open, { is_open = #open > 0, unsized = unsized, known = known, flexible = {} }
end

return shapes
