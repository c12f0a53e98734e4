-- Gives the main graph's inputs their shapes: --input_shape, --dim, and a batch of one by default.
-- A range becomes a symbol.

local S = require("ir.size")
local errors = require("base.errors")
local formulas = require("read.formulas")
local list = require("base.list")
local parsers = require("options.parsers")
local wording = require("base.wording")

local shapes = {}

---@class UnsizedInput one with a size that the user has not chosen
---@field name string
---@field shape (Size|string)[]?
---@field is_open boolean
---@field symbols string[] for each axis, the name by which --dim can size it, or ""
---@field is_default table<integer, true> the axes that are taken as 1

---@class Sizing how the inputs came by their shapes
---@field is_open boolean some have none yet
---@field unsized UnsizedInput[]
---@field known table<string, Size> the named sizes that are settled
---@field flexible string[] the inputs that the model declares with open sizes
---@field totals Total[]?
---@field grows table<string, true>? the dimensions along which a state does

---@class ShapeFixer
---@field private chosen table<string, Size> by --dim
---@field private implied table<string, Size|false> by whole shapes; false where they disagree
---@field private is_default table<string, true> the names of the first dimensions that are taken as 1
local ShapeFixer = {}
ShapeFixer.__index = ShapeFixer

---@param size Size
---@return string as a flag gives it
function shapes.typed(size)
  return S.is_symbolic(size) and S.low(size) .. ".." .. S.high(size) or tostring(size)
end

---@param name string
---@param given GivenSize|Size
---@return Size
local function size_of(name, given)
  return type(given) == "string" and S.symbol(name, parsers.ends(given)) or given --[[@as Size]]
end

---@param input {name: string}
---@param axis integer
---@return string the name of a symbol for an axis that has none
function shapes.axis_name(input, axis)
  return ("%s_%d"):format(input.name, axis - 1)
end

---@param inputs SourceValue[] all that the model declares
---@param dims {name: string, size: GivenSize}[] --dim
---@return ShapeFixer
function shapes.fixer(inputs, dims)
  local symbols, is_symbol, chosen = {}, { [""] = false }, {}
  local ones = setmetatable({}, {
    __index = function()
      return 1
    end,
  })
  for _, input in ipairs(inputs) do
    for _, size in ipairs(input.shape or {}) do
      if type(size) == "string" and is_symbol[size] == nil then
        symbols[#symbols + 1], is_symbol[size] = size, true
        list.merge(is_symbol, list.inverse(formulas.value(size, ones) and formulas.parts(size) or {}))
      end
    end
  end
  for _, dim in ipairs(dims) do
    local name = is_symbol[dim.name] and dim.name or wording.unspelled(dim.name)
    if not is_symbol[name] and name:find("=%d[%d.~]*%s*[,; ]") then
      errors.input("--dim: %q holds several dimensions; give each its own --dim", name .. "=" .. dim.size)
    elseif not is_symbol[name] then
      local unknown = "--dim: no input has a dimension %s%s; the model's named dimensions are: %s"
      errors.input(
        unknown,
        errors.quote(dim.name),
        wording.suggestion(dim.name, symbols),
        wording.names(symbols)
      )
    end
    chosen[name] = size_of(name, dim.size)
  end
  return setmetatable({ chosen = chosen, implied = {}, is_default = {} }, ShapeFixer)
end

---Gives an input a whole shape, which also sizes its named dimensions in other inputs.
---@param input SourceValue
---@param shape (GivenSize|Size)[]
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
  local names = input.shape or {}
  input.shape = list.map(shape, function(given, axis)
    local name = type(names[axis]) == "string" and names[axis] ~= "" and tostring(names[axis]) or nil
    local earlier = self.chosen[name] or self.implied[name]
    local size = earlier and shapes.typed(earlier) == given and earlier
      or size_of(earlier == nil and name or shapes.axis_name(input, axis), given)
    if (self.chosen[name] or size) ~= size then
      local conflict = "the shape %s makes the dimension %q %s, but --dim makes it %s; drop one of the two"
      errors.input(conflict, wording.shape(shape), name, shapes.typed(size), shapes.typed(self.chosen[name]))
    elseif name then
      -- Exporters reuse names for sizes that differ, so two shapes may disagree; a third then learns nothing.
      self.implied[name] = (self.implied[name] == nil or self.implied[name] == size) and size
    end
    return size
  end)
end

---@private
---@return table<string, Size>
function ShapeFixer:known()
  local known = {}
  for name, size in pairs(list.changed(self.implied, self.chosen)) do
    known[name] = size or nil
  end
  return known
end

---A total that has a range of its own would hide that the state only grows.
---@param totals Total[]
---@param inputs SourceValue[] changed in place
function ShapeFixer:follow_totals(totals, inputs)
  local known = self:known()
  for _, total in ipairs(totals) do
    local past, given = known[total.past], known[total.name]
    local new = type(total.new) == "string" and known[total.new] or math.type(total.new) and total.new
    local named = not given and formulas.value(total.name, known)
    local is_settled = math.type(given) or given and total.is_guess or named and not total.is_misnamed
    if S.is_symbolic(past) and new and not is_settled then
      self.chosen[total.name] = past + new
      for _, input in ipairs(given and inputs or {}) do
        input.shape = input.shape
          and list.map(input.shape, function(size)
            return size == given and past + new or size
          end)
      end
      if given then
        errors.notice("with --state, the dimension %q is %s, and needs no range", total.name, past + new)
      elseif total.is_guess or named and named ~= past + new then
        errors.notice("with --state, the dimension %q is taken as %s", total.name, past + new)
      end
    end
  end
end

---Gives the axes that are named by formulas the sizes that follow from their parts.
---@private
---@param inputs SourceValue[]
function ShapeFixer:follow_formulas(inputs)
  local known, is_axis = self:known(), {}
  for _, input in ipairs(inputs) do
    for _, size in ipairs(input.shape or {}) do
      is_axis[known[size] or size] = true
    end
  end
  for _, input in ipairs(inputs) do
    for _, name in ipairs(input.shape or {}) do
      local size = type(name) == "string" and not self.chosen[name] and self.implied[name] == nil
      size = size and formulas.value(name --[[@as string]], known)
      if size and S.low(size) < 0 then
        local negative =
          "the dimension %q of input %q would be as low as %d; choose other sizes for its parts"
        errors.input(negative, name, input.name, S.low(size))
      elseif size then
        -- A run reads each symbol from an axis that has nothing else.
        local are_shown = list.all(S.symbols({ size }), function(symbol)
          return is_axis[S.of(symbol)]
        end)
        self.implied[name] = are_shown and size or S.symbol(name --[[@as string]], S.low(size), S.high(size))
      end
    end
  end
end

---@private
---@param input SourceValue
---@param inputs SourceValue[] all of them
function ShapeFixer:default_leading(input, inputs)
  local symbol = input.shape and input.shape[1]
  if symbol == "" then
    local unnamed = "the first dimension of input %s is taken as 1; choose another size with --input_shape"
    errors.notice(unnamed, errors.quote(input.name))
  elseif type(symbol) == "string" and not self.chosen[symbol] and self.implied[symbol] == nil then
    local named = "the dimension %s of input %s is taken as 1; choose another size with %s"
    local flag = wording.command(wording.flag("--dim", wording.spelled(symbol) .. "=SIZE"))
    errors.notice(named, errors.quote(symbol), errors.quote(input.name), flag)
    self.implied[symbol], self.is_default[symbol] = 1, true
    self:follow_formulas(inputs)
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
    for axis, size in ipairs(input.ranges and input.shape or {}) do
      input.shape[axis] = size == ""
          and input.ranges[axis]
          and size_of(shapes.axis_name(input, axis), input.ranges[axis])
        or size
    end
  end
  self:follow_formulas(inputs)
  for _, input in ipairs(inputs) do
    self:default_leading(input, inputs)
  end
  local open, unsized = {}, {}
  for _, input in ipairs(inputs) do
    local rest = self:settle(input)
    unsized[#unsized + 1], open[#open + 1] = rest, rest and rest.is_open and input.name or nil
  end
  return open, { is_open = #open > 0, unsized = unsized, known = self:known(), flexible = {} }
end

return shapes
