-- Gives the main graph's inputs fixed shapes: --input_shape, --dim, and a batch of one by default.

local errors = require("errors")
local list = require("ir.list")
local wording = require("wording")

local shapes = {}

---@class ShapeFixer
---@field private chosen table<string, integer> by --dim
---@field private implied table<string, integer|false> by whole shapes; false where they disagree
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
    if not is_symbol[dim.name] then
      local unknown = "--dim: no input has a dimension %s%s; the model's named dimensions are: %s"
      errors.input(
        unknown,
        errors.quote(dim.name),
        wording.suggestion(dim.name, symbols),
        wording.names(symbols)
      )
    end
    chosen[dim.name] = dim.size
  end
  return setmetatable({ chosen = chosen, implied = {} }, ShapeFixer)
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

---@param input SourceValue
---@return string? problem if its shape is still open
local function explain_open(input)
  local name = errors.quote(input.name)
  if not input.shape then
    return ('input %s has no declared shape; give it one with --input_shape "%s:SIZE,..."'):format(
      name,
      errors.plain(input.name)
    )
  end
  local sizes, dims, open_count = {}, {}, 0
  for axis, size in ipairs(input.shape) do
    local is_open = type(size) == "string"
    sizes[axis], open_count = is_open and "SIZE" or size, open_count + (is_open and 1 or 0)
    dims[#dims + 1] = is_open and size ~= "" and ("--dim %s=SIZE"):format(errors.plain(tostring(size))) or nil
  end
  if open_count > 0 then
    return ('input %s has the open shape %s; fix it with --input_shape "%s:%s"%s'):format(
      name,
      wording.shape(input.shape),
      errors.plain(input.name),
      table.concat(sizes, ","),
      #dims == open_count and " or " .. table.concat(dims, " ") or ""
    )
  end
end

---@private
---@param input SourceValue
function ShapeFixer:default_leading(input)
  local symbol = input.shape and input.shape[1]
  if symbol == "" then
    local unnamed = "the first dimension of input %s is taken as 1; choose another size with --input_shape"
    errors.notice(unnamed, errors.quote(input.name))
    input.shape[1] = 1
  elseif type(symbol) == "string" and not self.chosen[symbol] and self.implied[symbol] == nil then
    local named = "the dimension %s of input %s is taken as 1; choose another size with --dim %s=SIZE"
    errors.notice(named, errors.quote(symbol), errors.quote(input.name), errors.plain(symbol))
    self.implied[symbol] = 1
  end
end

---@param inputs SourceValue[] tensors; changed in place
---@return string[] problems one for each input whose shape stays open
function ShapeFixer:finish(inputs)
  for _, input in ipairs(inputs) do
    self:default_leading(input)
  end
  local problems = {}
  for _, input in ipairs(inputs) do
    for axis, size in ipairs(input.shape or {}) do
      input.shape[axis] = self.chosen[size] or self.implied[size] or size
    end
    problems[#problems + 1] = explain_open(input)
  end
  return problems
end

return shapes
