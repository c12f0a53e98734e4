-- Which work has a vector form. The answer is the same on every target.
--
-- Lanes hold float32, int32 or a mask. An integer of another width can be loaded, converted and stored, as
-- its low 32 bits, but has no arithmetic: optimise/through_int32.lua moves that to int32.
local E = require("ir.expr")
local S = require("ir.size")
local dtypes = require("ir.dtypes")
local graph = require("ir.graph")
local primitives = require("ir.expr.primitives")
local tensor = require("ir.tensor")

local tier = {}

---The subexpressions that differ between the lanes of a vector. The others are computed once, as scalars of
---any type.
---@param root Expr
---@param axis integer? along which the lanes lie
---@return table<Expr, boolean>
function tier.varying(root, axis)
  local varying = {}
  for _, expr in ipairs(E.walk(root)) do
    varying[expr] = expr.op == "result" or expr.view and axis and expr.view.strides[axis] ~= 0 or false
    for _, arg in ipairs(expr.args) do
      varying[expr] = varying[expr] or varying[arg]
    end
  end
  return varying
end

---@param lowest number|Size
---@param highest number|Size
---@return boolean
function tier.fits_int32(lowest, highest)
  return S.low(lowest) >= dtypes.int32.lowest and S.high(highest) <= dtypes.int32.highest
end

---@param dtype string
---@return boolean
function tier.is_short_integer(dtype)
  return dtypes[dtype].bytes < 4 and (dtypes[dtype].kind == "int" or dtypes[dtype].kind == "uint")
end

---@param expr Expr
---@return boolean whether it is an integer whose low 32 bits, read as int32, are plainly all of it
local function is_whole(expr)
  if expr.dtype ~= "int64" then
    return expr.dtype == "int32" or tier.is_short_integer(expr.dtype)
  elseif expr.value or expr.size then
    local value = assert(expr.value or expr.size)
    return tier.fits_int32(value, value)
  elseif expr.op == "load" and expr.view.tensor == tensor.index then
    return tier.fits_int32(expr.view:reach())
  end
  return expr.op == "saturate" or expr.op == "cast" and is_whole(expr.args[1])
end

---@param expr Expr a cast or a bitcast
---@return string?
local function conversion_form(expr)
  local from, to = dtypes[expr.from or expr.args[1].dtype], dtypes[expr.to or expr.dtype]
  if from.kind == "bool" or to.kind == "bool" then
    return nil
  elseif from.kind ~= "float" and to.kind ~= "float" then
    local wraps = to.bytes < 4 and (from.lowest < to.lowest or from.highest > to.highest)
    return wraps and ("vi_wrap($1, %d, %d)"):format(to.lowest, to.highest) or "$1"
  elseif expr.op == "bitcast" then
    return from.name == "float32" and "vi_bits($1)" or to.name == "float32" and "vf_from_bits($1)" or nil
  elseif to.kind == "float" then
    return is_whole(expr.args[1]) and "vf_from_int($1)" or nil
  elseif to.bytes < 4 then
    return ("vi_from_float_within($1, %d, %d)"):format(to.lowest, to.highest)
  end
  return to.name == "int32" and "vi_from_float($1)" or nil
end

---@param op string a primitive
---@param dtype string of its last operand
---@return string? its C form on vectors
function tier.primitive_form(op, dtype)
  local primitive = primitives[op]
  local ignores_sign = primitive.is_modular or op == "eq" or not primitive.forms.int
  return dtype == "float32" and primitive.vector
    or dtype == "bool" and primitive.mask
    or (dtype == "int32" or dtype == "uint32" and ignores_sign or dtypes[dtype].encoding) and primitive.ints
    or nil
end

---@param expr Expr an operation with operands
---@return string? its C form on vectors
function tier.vector_form(expr)
  if expr.op == "narrow" then
    return "vf_round_" .. expr.to .. "($1)"
  elseif expr.op == "cast" or expr.op == "bitcast" then
    return conversion_form(expr)
  elseif expr.op == "saturate" then
    return is_whole(expr.args[1]) and "$1" or nil
  end
  return tier.primitive_form(expr.op, expr.args[#expr.args].dtype)
end

---@param expr Expr
---@return boolean whether it is int64 from memory that the load itself brings into int32's range
function tier.is_saturating_load(expr)
  return expr.op == "saturate" and expr.args[1].op == "load" and expr.args[1].view.tensor ~= tensor.index
end

---@class Obstacle
---@field reason string
---@field advice string the change to the model that would remove it
---@field dtype string? that lacks the form
---@field rank integer? an expression reports its lowest, so that a rule is not blamed for what it cannot cure

local INHERENT, PER_LANE_INDEX, LONG_INTEGER, SHORT_TYPE = 1, 2, 3, 4

local USE_INT32 = "Cast to int32 first"

---@type table<string, string>
local advice_by_op = {
  pow = "write the power with Mul, or in floats with Exp and Log",
  rem = "write it with Div, Floor, Mul and Sub where their rounding is acceptable",
  bitcast = "use Cast, or a BitCast between 32-bit types",
}

---Why an operation on a type has no vector form.
---@param work string a primitive, a conversion, or words for other work
---@param dtype string
---@return Obstacle
function tier.missing_form(work, dtype)
  local primitive, rank, advice = primitives[work], INHERENT, nil
  if dtype == "float64" then
    advice = "compute in float32 where the values allow it"
  elseif dtypes[dtype].kind == "float" or work == "pow" or work == "bitcast" then
    advice = advice_by_op[work] or "express it with Exp, Log and arithmetic, or apply it to a constant"
  elseif dtype == "int64" then
    rank = primitive and LONG_INTEGER or rank
    advice = USE_INT32 .. ", or bound the values with Clip and leave the rewrite narrow_index on"
  elseif dtypes[dtype].bytes < 4 then
    rank, advice = SHORT_TYPE, USE_INT32 .. ", or leave the rewrite widen_dtype on"
  end
  return {
    reason = ("%s %s has no vector form"):format(work .. (work:find("ing$") and "" or " on"), dtype),
    advice = advice or USE_INT32 .. " where the values allow it",
    rank = rank,
    dtype = dtype,
  }
end

---@param dtype string
---@return Obstacle? for a type that lanes cannot even hold
function tier.dtype_obstacle(dtype)
  if not dtypes[dtype].is_scalar then
    return nil
  end
  return {
    reason = dtype .. " has no vector form",
    advice = ("compute in %s where the values allow it"):format(dtype == "float64" and "float32" or "int32"),
    rank = INHERENT,
  }
end

---@param expr Expr that differs between the lanes
---@param varying table<Expr, boolean>
---@return Obstacle?
local function operation_obstacle(expr, varying)
  local last = expr.args[#expr.args]
  if expr.op == "gather" then
    return varying[last]
        and last.dtype ~= "int32"
        and {
          reason = "each element has an index of its own",
          advice = "move whole rows along an outer axis; to read single elements, leave the rewrite "
            .. "narrow_index on",
          rank = PER_LANE_INDEX,
        }
      or nil
  elseif not last or tier.is_saturating_load(expr) or tier.vector_form(expr) then
    return nil
  elseif expr.op == "cast" and last.dtype == "float32" then
    return {
      reason = ("converting floats to %s has no vector form"):format(expr.dtype),
      advice = "Cast to int32 instead"
        .. (
          expr.dtype == "int64" and ", or Clip the floats first and leave the rewrite narrow_index on" or ""
        ),
      rank = INHERENT,
    }
  end
  return tier.missing_form(expr.op == "cast" and "converting" or expr.op, expr.from or last.dtype)
end

---What keeps an expression out of the vector tier, if anything.
---@param root Expr
---@param axis integer?
---@return Obstacle?
function tier.obstacle(root, axis)
  local varying, found = tier.varying(root, axis), nil
  local function consider(obstacle)
    found = obstacle and (not found or obstacle.rank < found.rank) and obstacle or found
  end
  for _, expr in ipairs(E.walk(root)) do
    if varying[expr] or expr == root then
      consider(tier.dtype_obstacle(expr.dtype))
      consider(varying[expr] and operation_obstacle(expr, varying))
    end
  end
  if root.dtype == "int64" and not is_whole(root) and (root.view or not found) then
    consider(tier.missing_form("storing", "int64"))
  end
  return found
end

---What keeps the combining of a reduction's terms out of the vector tier, if anything.
---@param node Node
---@return Obstacle?
function tier.reduction_obstacle(node)
  local dtype = node.expr.dtype
  if node.obstacle or dtype ~= "float32" and dtype ~= "int32" then
    return node.obstacle or tier.missing_form("reducing", dtype)
  end
  return S.high(graph.terms(node)) > dtypes.int32.highest
      and { reason = "its positions are beyond int32", advice = "search the axis in pieces" }
    or nil
end

return tier
