-- The arithmetic between real values and the integer levels of a quantised tensor.
local E = require("ir.expr")
local S = require("ir.size")
local codes = require("ir.expr.codes")
local common = require("ops.common")
local constants = require("ir.constants")
local dtypes = require("ir.dtypes")
local errors = require("base.errors")
local list = require("base.list")
local quantised = require("ir.expr.quantised")
local view = require("ir.view")

local levels = {}

---The uint8 tensor that an int8 one was shifted from. Products take uint8, so each reader that can takes that
---one instead, and the int8 one is pruned if nothing else needs it.
---@type table<Tensor, Tensor>
local unsigned_twins = setmetatable({}, { __mode = "k" })

---@param dtype string
---@param what string
---@param allowed string[]
function levels.check_type(dtype, what, allowed)
  local is_allowed = list.index_of(allowed, dtype)
  common.check(is_allowed, "its %s is %s but must be one of %s", what, dtype, table.concat(allowed, ", "))
end

---@param ... View
function levels.check_scales(...)
  for _, scale in ipairs({ ... }) do
    local is_known = scale.tensor.role == "constant" and common.is_float(scale) and not scale.is_symbolic
    local floats = is_known and (scale.dtype == "float32" and scale or constants.converted(scale, "float32"))
    if floats and select(2, constants.magnitudes(floats)) == math.huge then
      errors.bad_constant(
        "its scale %q holds NaN or an infinity; quantise the model again",
        scale.tensor.name
      )
    end
  end
end

---@param b Builder
---@param x View int8 or uint8
---@return View uint8 that is 128 higher than an int8
function levels.unsigned(b, x)
  local twin = unsigned_twins[x.tensor]
  return x.dtype == "uint8" and x or twin and x:over(twin) or b:map(quantised.shifted(x))
end

---@param x View
---@return boolean whether `unsigned` has it at no cost
function levels.has_twin(x)
  return unsigned_twins[x.tensor] ~= nil
end

---@param b Builder
---@param x View uint8
---@return View int8 that is 128 lower
function levels.signed(b, x)
  local signed = b:map(quantised.shifted(x))
  if x:covers_tensor() and not x.tensor.is_variable and list.equal(x.strides, signed.strides) then
    unsigned_twins[signed.tensor] = x.tensor
  end
  return signed
end

---@param b Builder
---@param zero_point View
---@param dtype string
---@return Expr a literal where it is one constant
local function zero_as(b, zero_point, dtype)
  local wide = zero_point:is_constant() and b:cast(zero_point, dtype) or codes.cast(zero_point, dtype)
  return b.spread(wide, zero_point.shape)
end

---@param b Builder
---@param steps Operand
---@param zero_point View?
---@param encoding Encoding
---@return Operand what a cast to the storage type makes a level of
local function storable(b, steps, zero_point, encoding)
  local zero = zero_point and zero_as(b, zero_point, steps.dtype)
  zero = zero and zero.value ~= 0 and zero or nil
  if encoding.kind == "float" then
    return zero and steps - (0 - zero) or steps -- adding 0 would lose the sign of -0
  end
  local whole = E.where(E.is_nan(steps), 0, E.round(steps))
  return E.cast(E.clamp(zero and whole + zero or whole, encoding.lowest, encoding.highest), "int32")
end

---@param b Builder
---@param steps Operand the value divided by its scale
---@param zero_point View?
---@param dtype string
---@param rounding CastOptions? of a small float
---@return View
function levels.quantise(b, steps, zero_point, dtype, rounding)
  local shape = view.common_shape({ b.shape_of(steps), zero_point and zero_point.shape })
  local encoding = dtypes[dtype].encoding
  if encoding then
    return b:map(codes.cast(storable(b, steps, zero_point, encoding), dtype, rounding), { shape = shape })
  elseif dtypes[dtype].bytes > 2 or steps.dtype == "float64" then
    local rounded = E.cast(E.where(E.is_nan(steps), 0, E.round(steps)), "float64")
    return b:map(E.cast(zero_point and rounded + b:cast(zero_point, "float64") or rounded, dtype))
  elseif dtype == "int8" and not view.are_constant(E.views(E.of(steps))) then
    local zero = levels.unsigned(b, zero_point or b:constant("int8", {}, { 0 }))
    return levels.signed(b, levels.quantise(b, steps, zero, "uint8"))
  end
  local zero = zero_point and zero_as(b, zero_point, "int32") or 0
  return b:map(quantised.level(E.tame(steps), zero, dtype), { shape = shape })
end

---@param b Builder
---@param x View
---@param zero_point View?
---@return Operand x less its zero point, as float32
function levels.centred(b, x, zero_point)
  if zero_point and x.dtype == "int32" then
    return E.cast(E.cast(x, "int64") - E.cast(zero_point, "int64"), "float32")
  elseif unsigned_twins[x.tensor] then
    x, zero_point = levels.unsigned(b, x), levels.unsigned(b, zero_point or b:constant("int8", {}, { 0 }))
  end
  local whole = codes.cast(x, "float32")
  local is_centred = not zero_point
    or zero_point:count() == 1 and zero_as(b, zero_point, "float32").value == 0
  return is_centred and whole or whole - zero_as(b, zero_point --[[@as View]], "float32")
end

---A scale or zero point for the whole of x or for each position of one axis, ready to broadcast against x.
---@param values View?
---@param what string
---@param x View
---@param axis integer as ONNX counts
---@return View?
function levels.along_axis(values, what, x, axis)
  -- Where x lacks the axis, a length that varies can only be 1.
  if not values or values:count() == 1 or axis >= #x.shape and S.is_symbolic(values:count()) then
    return values and common.scalar(values, what)
  end
  axis = common.axis(axis, #x.shape)
  if #values.shape == 1 and S.equal(values:count(), 1) then -- in some runs, one for the whole tensor
    values = values:broadcast({ x.shape[axis] })
  end
  return common.check_shape(values, what, { x.shape[axis] }):align(axis, #x.shape)
end

return levels
