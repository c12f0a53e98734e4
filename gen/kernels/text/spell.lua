-- The C of single operations, on a scalar or a vector: loads, stores, conversions and primitives.
local c = require("kernels.text.c")
local code = require("kernels.text.code")
local dtypes = require("ir.dtypes")
local list = require("base.list")
local primitives = require("ir.expr.primitives")
local tier = require("ir.expr.tier")

local spell = {}

---@param dtype string
---@return string class the vector type, which starts the names of its loads and stores
---@return string suffix which ends them
function spell.vector_names(dtype)
  local class = dtype == "bool" and "vm" or dtypes[dtype].kind == "float" and "vf" or "vi"
  return class, (class == "vm" or dtype == "float32" or dtype == "int32") and "" or "_" .. dtypes[dtype].plain
end

---@param pointer Piece
---@param dtype string
---@param stride Size
---@param lanes Piece?
---@param target Target
---@param saturates boolean? int64 is clamped to int32's range, and not cut to its low bits
---@return Code a vector from memory
function spell.vector_load(pointer, dtype, stride, lanes, target, saturates)
  local class, suffix = spell.vector_names(dtype)
  suffix = saturates and "_saturated" or suffix
  if target.lanes == 1 or stride == 1 and not lanes then
    return code.format("%s_load%s(%s)", class, suffix, pointer)
  elseif dtype == "float32" and stride == 1 then
    return code.format("vf_load_part(%s, %s)", pointer, lanes)
  elseif dtype == "int32" and stride == 1 then
    return code.format("vi_load_some_bytes(%s, %s)", pointer, lanes)
  elseif dtype == "float32" and not lanes and math.type(stride) then
    return code.format("vf_load_strided(%s, %d)", pointer, stride)
  end
  return code.format("%s_collect%s(%s, %d, %s)", class, suffix, pointer, stride, lanes or "LANES")
end

---@param to Piece
---@param dtype string
---@param stride Size
---@param lanes Piece?
---@param value Piece
---@param target Target
---@param clamps boolean? a byte is the nearest to the value, and not its low bits
---@return Code a statement
function spell.vector_store(to, dtype, stride, lanes, value, target, clamps)
  local class, suffix = spell.vector_names(dtype)
  suffix = clamps and "_clamped" .. suffix or suffix
  if target.lanes == 1 or stride == 1 and not lanes then
    return code.format("%s_store%s(%s, %s);", class, suffix, to, value)
  elseif dtype == "float32" and (stride == 1 or stride == 0) then
    return code.format("vf_store_part(%s, %s, %s);", to, lanes, value)
  end
  return code.format("%s_spread%s(%s, %d, %s, %s);", class, suffix, to, stride, lanes or "LANES", value)
end

---@param stored Piece
---@param dtype string
---@return Piece
function spell.widened(stored, dtype)
  if dtype == "bool" then
    return code.format("(%s != 0)", stored)
  end
  return dtypes[dtype].compute == dtype and stored or code.format("%s_widen(%s)", dtype, stored)
end

---@param value Piece
---@param dtype string
---@return Piece
function spell.narrowed(value, dtype)
  return dtypes[dtype].compute == dtype and value or code.format("%s_narrow(%s)", dtype, value)
end

---@param form string a primitive's
---@param operands Piece[]
---@param dtype string
---@param lanes Piece?
---@return Code
function spell.form(form, operands, dtype, lanes)
  local unsigned = dtypes[dtype].bytes == 8 and "uint64_t" or "uint32_t"
  local named = { T = c.value_type(dtype), U = unsigned, L = "$" .. #operands + 1 }
  return code.fill((form:gsub("%$(%a)", named)), list.join(operands, { lanes or "LANES" }))
end

---@param op string
---@param dtype string of the last operand
---@param operands Piece[]
---@param vector boolean
---@return Code
function spell.primitive(op, dtype, operands, vector)
  local primitive = primitives[op]
  local form = primitive.forms[dtype] or primitive.forms[dtypes[dtype].kind]
  return spell.form(vector and assert(tier.primitive_form(op, dtype)) or form, operands, dtype)
end

---@param expr Expr a cast or a bitcast
---@param operand Piece
---@return Piece
function spell.conversion(expr, operand)
  local from, to = dtypes[expr.from or expr.args[1].dtype], dtypes[expr.to or expr.dtype]
  if expr.op == "bitcast" then
    local bits = from.kind == "float"
        and from.bytes > 2
        and code.format("f%d_bits(%s)", 8 * from.bytes, operand)
      or code.format("(uint%d_t)%s", 8 * from.bytes, spell.narrowed(operand, from.name))
    return to.kind == "float" and to.bytes > 2 and code.format("f%d_from_bits(%s)", 8 * to.bytes, bits)
      or spell.widened(code.format("(%s)%s", to.c, bits), to.name)
  elseif from.kind == "float" and to.kind ~= "float" then
    return code.format("(%s)%s_from_float(%s, %s_MAX)", to.c, to.kind, operand, to.name:upper())
  end
  return code.format("(%s)%s", to.c, operand)
end

---@param scalar Piece
---@param dtype string
---@return Code a vector with it in every lane
function spell.broadcast(scalar, dtype)
  local class = spell.vector_names(dtype)
  local is_cut = class == "vi" and dtype ~= "int32" and dtypes[dtype].bytes >= 4
  return code.format(is_cut and "%s_set((int32_t)%s)" or "%s_set(%s)", class, scalar)
end

return spell
