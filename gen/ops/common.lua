-- What many operators need: ONNX's axes, operands that must be constants, and checks of shapes.
local Builder = require("ir.builder")
local S = require("ir.size")
local constants = require("ir.constants")
local cuts = require("ops.cuts")
local dtypes = require("ir.dtypes")
local errors = require("base.errors")
local limits = require("base.limits")
local list = require("base.list")
local tensor = require("ir.tensor")
local wording = require("base.wording")

local common = {}

---For what ONNX demands of a node. A test of sizes that the ranges leave open is checked by each run.
---@param condition any
---@param format string
function common.check(condition, format, ...)
  if not (S.is_symbolic(condition) and S.require(condition, (format:gsub("%%%a", "..."))) or condition) then
    errors.misfit(format .. "; correct the model", ...)
  end
end

---For what stops the build even in a branch that no run may take, such as a limit of ingot's own.
---@param condition any
---@param format string
function common.demand(condition, format, ...)
  if not condition then
    errors.input(format .. "; correct the model", ...)
  end
end

---ONNX's axis, which counts from 0 or from the end, as one that counts from 1.
---@param axis integer
---@param rank integer
---@return integer
function common.axis(axis, rank)
  common.check(axis >= -rank and axis < rank, "axis %d is out of range for rank %d", axis, rank)
  return axis % rank + 1
end

---@param axes integer[]
---@param rank integer
---@return integer[]
function common.axes(axes, rank)
  local converted = list.map(axes, function(axis)
    return common.axis(axis, rank)
  end)
  common.check(#list.unique(converted) == #axes, "the axes %s name one twice", axes)
  return converted
end

---@param x View
---@return boolean whether `common.values` can give its elements
function common.is_readable(x)
  return x:is_constant() and not x.is_symbolic and x:count() <= limits.shape_values
end

---The elements of an operand that decides a shape.
---@param x View
---@param what string its name in the operator's specification
---@return number[]
function common.values(x, what)
  if not x:is_constant() or x.is_symbolic then
    errors.blocker(
      "value",
      x.tensor.name,
      "its %s must be known at build time but depends on the model's inputs; "
        .. "freeze the input that it comes from with --const_input NAME=FILE",
      what
    )
  end
  -- Shapes, axes and scales are short, so anything longer is a weight, which Lua must not loop over.
  common.demand(
    x:count() <= limits.shape_values,
    "its %s has %d elements, above the limit of %d for a value that decides a shape; "
      .. "compute this node before the export",
    what,
    x:count(),
    limits.shape_values
  )
  return constants.values(x)
end

---The same for integers that a run may choose. Those from the data may have any value, so they pass through
---`common.shape` or `cuts.bounded` before they become the sizes of axes.
---@param b Builder
---@param x View
---@param what string
---@return Size[]
function common.sizes(b, x, what)
  local count = S.fixed(x:count(), "the length of its " .. what)
  return (x:is_constant() or count > limits.shape_values) and common.values(x, what) or b:sizes_in(x)
end

---Sizes that a model asks for as the shape of a result: none negative, and each with a bound.
---@param b Builder
---@param sizes Size[]
---@param operand View that they come from
---@param what string
---@return Size[]
function common.shape(b, sizes, operand, what)
  for _, size in ipairs(sizes) do
    common.check(S.at_most(0, size), "the shape %s has a negative size", sizes)
  end
  if S.are_fixed(sizes) then
    return sizes
  end
  local shape, failure = errors.attempt(cuts.bounded_shape, b, sizes)
  local is_given = failure
    and failure.kind == "bound"
    and list.find(S.symbols(sizes), function(symbol)
      return symbol.value and symbol.value:root().role == "input"
    end)
  -- A shape that is an input seldom changes, so freezing it is the better advice.
  if is_given then
    local format = "its %s must be known at build time but depends on the model's inputs, and no %s "
      .. "bounds it; freeze the input that it comes from with --const_input NAME=FILE"
    local flag = wording.command(wording.flag("--max_extent", wording.spelled(b:name(), ";") .. "=N"))
    errors.blocker("value", operand.tensor.name, format, what, flag)
  end
  return shape or error(failure, 0)
end

common.UNSPLIT = "a size of %d does not split into %s"

---@param b Builder
---@param x View
---@param axis integer
---@param lengths Size[] that must add up to its size
---@param each_fits boolean? that much is certain
---@return View[]
function common.pieces(b, x, axis, lengths, each_fits)
  local size, parts, start = x.shape[axis], {}, 0 ---@type Size, View[], Size
  for index, length in ipairs(lengths) do
    local fits = each_fits or S.all(S.at_most(0, length), S.at_most(length, S.high(size)))
    common.check(fits, common.UNSPLIT, size, lengths)
    length = cuts.bounded(b, length, size)
    parts[index], start = x:slice(axis, start, length), start + length
  end
  common.check(S.equal(start, size), common.UNSPLIT, size, lengths)
  return parts
end

---@param x View
---@param what string
---@return number
function common.value(x, what)
  return common.values(common.scalar(x, what), what)[1]
end

---@param attribute any
---@param input any
---@param what string
function common.check_given_once(attribute, input, what)
  common.check(not (attribute and input), "%s is given both as an attribute and as an input", what)
end

---A list that older opsets give as an attribute and newer ones as an input.
---@param attribute number[]?
---@param input View?
---@param what string
---@param b Builder? if a run may choose the values, as for `common.sizes`
---@return Size[]?
function common.attribute_or_input(attribute, input, what, b)
  common.check_given_once(attribute, input, what)
  return attribute or input and (b and common.sizes(b, input, what) or common.values(input, what))
end

---@param node Call of a reduction
---@param x View
---@param axes_input View?
---@return integer[]
function common.reduced_axes(node, x, axes_input)
  local axes = common.axes(common.attribute_or_input(node.axes, axes_input, "axes") or {}, #x.shape)
  return #axes == 0 and node.noop_with_empty_axes == 0 and list.range(1, #x.shape) or axes
end

---@param x View
---@param what string
---@return View of rank 0
function common.scalar(x, what)
  common.check(S.equal(x:count(), 1), "its %s has shape %s but must have one element", what, x.shape)
  return x:permute({})
end

---@param x View
---@param what string
---@param lowest integer
---@param highest integer?
function common.check_rank(x, what, lowest, highest)
  local wanted = not highest and lowest .. " or more"
    or lowest == highest and lowest
    or lowest .. " to " .. highest
  local fits = #x.shape >= lowest and #x.shape <= (highest or #x.shape)
  common.check(fits, "its %s has shape %s but must have rank %s", what, x.shape, wanted)
end

---@param x View? an optional input that is absent passes
---@param what string
---@param shape Size[]
---@return View x with those very sizes, where only a run can tell that they are its own
function common.check_shape(x, what, shape)
  local fitted = x and Builder.fitted(x, shape)
  common.check(fitted or not x, "its %s has shape %s but must have %s", what, x and x.shape, shape)
  return fitted --[[@as View]]
end

---A vector with one element for each channel of x, ready to broadcast against it.
---@param values View
---@param what string
---@param x View [N, C, ...]
---@return View
function common.per_channel(values, what, x)
  return common.check_shape(values, what, { x.shape[2] }):align(2, #x.shape)
end

---@param sums View [N, C, ...]
---@param bias View? one for each channel
---@return Operand
function common.biased(sums, bias)
  return bias and sums + common.per_channel(bias, "bias", sums) or sums
end

---@param b Builder
---@param value Operand
---@param axes integer[]
---@return Expr
function common.mean(b, value, axes)
  return b:reduce("add", value, axes) / list.product(list.pick(b.shape_of(value), axes))
end

---Multiplies as MatMul does, where a vector stands for a matrix of one row or column.
---@param left View
---@param right View
---@param multiply fun(left: View, right: View): View
---@return View
function common.as_matrices(left, right, multiply)
  common.check_rank(left, "first input", 1)
  common.check_rank(right, "second input", 1)
  local is_row, is_column = #left.shape == 1, #right.shape == 1
  local product =
    multiply(is_row and left:insert_axis(1) or left, is_column and right:insert_axis(2) or right)
  product = is_row and product:select(#product.shape - 1, 0) or product
  return is_column and product:select(#product.shape, 0) or product
end

---@param name string
---@param constant SourceTensor
---@return View
function common.constant(name, constant)
  if not constant.data then
    errors.input("%q has type %s, which is not supported", name, constant.dtype)
  end
  return tensor.hold(constants.new(name, constant.dtype, constant.shape, constant.data), name)
end

---@param code integer one of ONNX's type codes
---@return string
function common.dtype(code)
  local name = dtypes.from_onnx(code)
  if not rawget(dtypes, name) then
    errors.input("the type %s is not supported; ingot has bool, integer and float tensors", name)
  end
  return name
end

---@param code integer
---@param what string the attribute that holds it
---@return string
function common.float_dtype(code, what)
  local name = common.dtype(code)
  common.check(dtypes[name].kind == "float", "its %s is %s but must be a float type", what, name)
  return name
end

---@param x Operand
---@return boolean
function common.is_float(x)
  return dtypes[x.dtype].kind == "float"
end

return common
