-- The arithmetic between real values and the integer levels of a quantised tensor.
local E = require("ir.expr")
local S = require("ir.size")
local common = require("ops.common")
local dtypes = require("ir.dtypes")
local list = require("base.list")

local levels = {}

---The float32 tensor that a quantised one was cast from. Reading it instead keeps a quantise and dequantise
---pair in the vector tier, where it fuses, and the integers are pruned if nothing else needs them.
---@type table<Tensor, Tensor>
local float_twins = setmetatable({}, { __mode = "k" })

---@param dtype string
---@param what string
---@param allowed string[]
function levels.check_type(dtype, what, allowed)
  local is_allowed = list.index_of(allowed, dtype)
  common.check(is_allowed, "its %s is %s but must be one of %s", what, dtype, table.concat(allowed, ", "))
end

---@param b Builder
---@param steps Operand the value divided by its scale
---@param zero_point View?
---@param dtype string
---@return View
function levels.quantise(b, steps, zero_point, dtype)
  local working = dtypes[dtype].bytes > 2 and "float64" or steps.dtype
  local rounded = E.where(E.is_nan(steps), 0, E.round(steps))
  local shifted = E.cast(rounded, working) + (zero_point and b:cast(zero_point, working) or 0)
  local whole = b:map(E.clamp(shifted, dtypes[dtype].lowest, dtypes[dtype].highest))
  local quantised = b:cast(whole, dtype)
  if working == "float32" and list.equal(whole.strides, quantised.strides) then
    float_twins[quantised.tensor] = whole.tensor
  end
  return quantised
end

---@param b Builder
---@param x View
---@param zero_point View?
---@return Operand x less its zero point, as float32
function levels.centred(b, x, zero_point)
  if zero_point and x.dtype == "int32" then
    return E.cast(E.cast(x, "int64") - E.cast(zero_point, "int64"), "float32")
  end
  local twin = float_twins[x.tensor]
  local whole = twin and x:over(twin) or b:cast(x, "float32")
  return zero_point and whole - b:cast(zero_point, "float32") or whole
end

---A scale or zero point for the whole of x or for each position of one axis, ready to broadcast against x.
---@param values View?
---@param what string
---@param x View
---@param axis integer as ONNX counts
---@return View?
function levels.along_axis(values, what, x, axis)
  if not values or values:count() == 1 then
    return values and common.scalar(values, what)
  end
  axis = common.axis(axis, #x.shape)
  if #values.shape == 1 and S.equal(values:count(), 1) then -- in some runs, one for the whole tensor
    values = values:broadcast({ x.shape[axis] })
  end
  return common.check_shape(values, what, { x.shape[axis] }):align(axis, #x.shape)
end

return levels
