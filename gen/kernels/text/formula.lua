-- Writes expressions as C, for one vector or one element at a place that a kernel's loops give.
local E = require("ir.expr")
local c = require("kernels.text.c")
local dtypes = require("ir.dtypes")
local list = require("base.list")
local primitives = require("ir.expr.primitives")
local tensor = require("ir.tensor")
local tier = require("ir.expr.tier")
local view = require("ir.view")

---A C variable that counts over some axes in row-major order.
---@alias Counter { variable: string, axes: integer[] }

---@class FormulaPlace
---@field counters Counter[]
---@field axis integer? along which the lanes lie, or the innermost loop runs
---@field vector boolean
---@field lanes string? how many lanes are in use, unless all are

---@class Formula
---@field kernel Kernel
---@field place FormulaPlace
---@field namer Namer
---@field outer string[] statements that do not depend on the position along the axis
---@field inner string[]
local Formula = {}
Formula.__index = Formula

-- Longer operands get a name, so that a line stays readable.
local LONGEST_NESTED = 48

-- stylua: ignore
local nouns = {
  add = "sum", sub = "difference", mul = "product", div = "quotient", rem = "remainder_of", max = "larger",
  min = "smaller", eq = "equal", lt = "less", le = "not_more", where = "chosen", checked = "position",
  load = "loaded", gather = "picked", cast = "converted", narrow = "rounded", const = "number",
  saturate = "bounded", zipped = "zipped",
}

---@param kernel Kernel
---@param place FormulaPlace
---@return Formula
function Formula.new(kernel, place)
  return setmetatable({ kernel = kernel, place = place, namer = c.namer(), outer = {}, inner = {} }, Formula)
end

---The element offset of a view at the counters, without the view's own offset.
---@param source View
---@param counters Counter[]
---@return string
function Formula.offset(source, counters)
  local terms = {}
  for _, counter in ipairs(counters) do
    local part = source:permute(counter.axes)
    part = assert(part:try_reshape(view.merged_shape({ part })))
    for axis, stride in ipairs(part.strides) do
      terms[#terms + 1] = c.times(c.coordinate(counter.variable, part.shape, axis), stride)
    end
  end
  return c.sum(terms)
end

---@param dtype string
---@return string class the vector type, which starts the names of its loads and stores
---@return string suffix which ends them
function Formula.vector_names(dtype)
  local class = dtype == "bool" and "vm" or dtypes[dtype].kind == "float" and "vf" or "vi"
  return class, (class == "vm" or dtype == "float32" or dtype == "int32") and "" or "_" .. dtype
end

---@param pointer string
---@param dtype string
---@param stride integer
---@param lanes string?
---@param target Target
---@param saturates boolean? int64 is clamped to int32's range, and not cut to its low bits
---@return string a vector from memory
function Formula.vector_load(pointer, dtype, stride, lanes, target, saturates)
  local class, suffix = Formula.vector_names(dtype)
  suffix = saturates and "_saturated" or suffix
  if target.lanes == 1 or stride == 1 and not lanes then
    return ("%s_load%s(%s)"):format(class, suffix, pointer)
  elseif dtype == "float32" and stride == 1 then
    return ("vf_load_part(%s, %s)"):format(pointer, lanes)
  elseif dtype == "float32" and not lanes then
    return ("vf_load_strided(%s, %d)"):format(pointer, stride)
  end
  return ("%s_collect%s(%s, %d, %s)"):format(class, suffix, pointer, stride, lanes or "LANES")
end

---@param text string
---@param dtype string
---@return string
function Formula.widened(text, dtype)
  if dtype == "bool" then
    return ("(%s != 0)"):format(text)
  end
  return dtypes[dtype].compute == dtype and text or ("%s_widen(%s)"):format(dtype, text)
end

---@param text string
---@param dtype string
---@return string
function Formula.narrowed(text, dtype)
  return dtypes[dtype].compute == dtype and text or ("%s_narrow(%s)"):format(dtype, text)
end

---@param form string
---@param operands string[]
---@param dtype string
---@param lanes string?
---@return string
local function fill(form, operands, dtype, lanes)
  local unsigned = dtypes[dtype].bytes == 8 and "uint64_t" or "uint32_t"
  local named = { T = c.value_type(dtype), U = unsigned, L = lanes or "LANES" }
  return (form:gsub("%$(%w)", function(key)
    return named[key] or operands[tonumber(key)]
  end))
end

---@param op string
---@param dtype string of the last operand
---@param operands string[]
---@param vector boolean
---@return string
function Formula.primitive(op, dtype, operands, vector)
  local primitive = primitives[op]
  local form = primitive.forms[dtype] or primitive.forms[dtypes[dtype].kind]
  return fill(vector and assert(tier.primitive_form(op, dtype)) or form, operands, dtype)
end

---@param expr Expr a cast or a bitcast
---@param operand string
---@return string
local function conversion(expr, operand)
  local from, to = dtypes[expr.from or expr.args[1].dtype], dtypes[expr.to or expr.dtype]
  if expr.op == "bitcast" then
    local bits = from.kind == "float" and from.bytes > 2 and ("f%d_bits(%s)"):format(8 * from.bytes, operand)
      or ("(uint%d_t)%s"):format(8 * from.bytes, Formula.narrowed(operand, from.name))
    return to.kind == "float" and to.bytes > 2 and ("f%d_from_bits(%s)"):format(8 * to.bytes, bits)
      or Formula.widened(("(%s)%s"):format(to.c, bits), to.name)
  elseif from.kind == "float" and to.kind ~= "float" then
    return ("(%s)%s_from_float(%s, %s_MAX)"):format(to.c, to.kind, operand, to.name:upper())
  end
  return ("(%s)%s"):format(to.c, operand)
end

---@param text string a scalar
---@param dtype string
---@return string a vector with it in every lane
function Formula.broadcast(text, dtype)
  local class = Formula.vector_names(dtype)
  local is_cut = class == "vi" and dtype ~= "int32" and dtypes[dtype].bytes >= 4
  return ("%s_set(%s%s)"):format(class, is_cut and "(int32_t)" or "", text)
end

---@param source View
---@param address string? an element offset that the lanes share
---@param vector boolean
---@param saturates boolean?
---@return string
function Formula:load(source, address, vector, saturates)
  local place = self.place
  local offset, stride = Formula.offset(source, place.counters), source.strides[place.axis]
  if source.tensor == tensor.index then
    offset = c.sum({ offset, source.offset })
    return vector and ("vi_ramp(%s, %d)"):format(offset, stride) or ("(int64_t)(%s)"):format(offset)
  end
  local pointer = self.kernel:pointer(source)
  offset = c.sum({ offset, address })
  if not vector then
    return Formula.widened(("%s[%s]"):format(pointer, offset), source.dtype)
  end
  pointer = c.sum({ pointer, offset })
  return Formula.vector_load(pointer, source.dtype, stride, place.lanes, self.kernel.target, saturates)
end

---@param source View
---@param offsets string a vector
---@return string
function Formula:gather(source, offsets)
  local place = self.place
  local class, suffix = Formula.vector_names(source.dtype)
  if source.strides[place.axis] ~= 0 then
    offsets = ("vi_add(%s, vi_ramp(0, %d))"):format(offsets, source.strides[place.axis])
  end
  -- The lanes beyond the end may hold any offset.
  if place.lanes then
    offsets = ("vi_masked(vm_first(%s), %s)"):format(place.lanes, offsets)
  end
  local pointer = c.sum({ self.kernel:pointer(source), Formula.offset(source, place.counters) })
  return ("%s_gather%s(%s, %s)"):format(class, suffix, pointer, offsets)
end

---@param expr Expr
---@param operands string[]
---@param varying table<Expr, boolean>
---@return string
function Formula:operation(expr, operands, varying)
  local vector = self.place.vector and varying[expr]
  if expr.op == "checked" then
    operands[#operands + 1] = self.kernel:status()
  end
  if vector and expr.op == "gather" and varying[expr.args[1]] then
    return self:gather(expr.view, operands[1])
  elseif vector and tier.is_saturating_load(expr) then
    return self:load(expr.args[1].view, nil, true, true)
  elseif expr.view then
    return self:load(expr.view, operands[1], vector)
  elseif expr.op == "const" then
    return c.literal(expr.dtype, expr.value)
  elseif expr.op == "result" then
    return "result"
  elseif vector then
    local bound = (expr.op == "max" or expr.op == "min") and expr.dtype == "float32" and expr.args[1].value
    local cheap = bound
      and bound == bound
      and (expr.op == "max" and "vf_at_least($1, $2)" or "vf_at_most($1, $2)")
    return fill(cheap or assert(tier.vector_form(expr)), operands, expr.dtype, self.place.lanes)
  elseif expr.op == "narrow" then
    return Formula.widened(Formula.narrowed(operands[1], expr.to), expr.to)
  elseif expr.op == "cast" or expr.op == "bitcast" then
    return conversion(expr, operands[1])
  end
  return Formula.primitive(expr.op, expr.args[#expr.args].dtype, operands, false)
end

---@param statements string[]
---@param expr Expr|{ op: string, dtype: string }
---@param text string
---@param vector boolean
---@return string the new variable
function Formula:declare(statements, expr, text, vector)
  local name = self.namer:fresh("", nouns[expr.op] or expr.op .. "_value")
  local type = vector and Formula.vector_names(expr.dtype) or c.value_type(expr.dtype)
  statements[#statements + 1] = ("const %s %s = %s;"):format(type, name, text)
  return name
end

---Adds the statements that an expression needs.
---@param root Expr
---@param as_scalar boolean? for one that is the same in every lane
---@return string its value
function Formula:value(root, as_scalar)
  local vector, varying = self.place.vector, tier.varying(root, self.place.axis)
  assert(not (as_scalar and vector and varying[root]), "the lanes share a scalar")
  local order, users, texts, spread = E.walk(root), {}, {}, {}
  for _, expr in ipairs(order) do
    for _, arg in ipairs(expr.args) do
      users[arg] = (users[arg] or 0) + 1
    end
  end
  -- What the lanes share is computed once, outside the innermost loop.
  local function for_every_lane(expr)
    if not varying[expr] and not spread[expr] then
      local text = vector and Formula.broadcast(texts[expr], expr.dtype) or texts[expr]
      local is_named = expr.op == "const" or text:find("^[%w_]+$")
      spread[expr] = is_named and text or self:declare(self.outer, expr, text, vector)
    end
    return spread[expr] or texts[expr]
  end
  for _, expr in ipairs(order) do
    local operands = list.map(expr.args, function(arg)
      return varying[expr] and not (vector and expr.view) and for_every_lane(arg) or texts[arg]
    end)
    local is_vector = vector and varying[expr]
    local text = self:operation(expr, operands, varying)
    local is_plain = expr.op == "const" or expr == root or text:find("^[%w_]+$")
    if expr.op == "checked" or not is_plain and (users[expr] > 1 or #text > LONGEST_NESTED) then
      text = self:declare(varying[expr] and self.inner or self.outer, expr, text, is_vector)
    end
    texts[expr] = text
  end
  return as_scalar and texts[root] or for_every_lane(root)
end

---@param expr Expr
---@param dtype string
---@return string the expression's value, as a store of that type takes it
function Formula:stored_value(expr, dtype)
  -- Some vector stores do their own rounding, and those of integers their own wrapping.
  local is_integer_cast = expr.op == "cast" and dtypes[expr.args[1].dtype].kind ~= "float"
  if self.place.vector and is_integer_cast and tier.is_short_integer(dtype) then
    expr = expr.args[1]
  elseif self.place.vector and not dtypes[dtype].store_rounds then
    expr = E.cast(expr, dtype)
  end
  return self:value(expr)
end

---@param to string
---@param dtype string
---@param stride integer
---@param lanes string?
---@param value string
---@return string a statement
function Formula:vector_store(to, dtype, stride, lanes, value)
  local class, suffix = Formula.vector_names(dtype)
  if self.kernel.target.lanes == 1 or stride == 1 and not lanes then
    return ("%s_store%s(%s, %s);"):format(class, suffix, to, value)
  elseif dtype == "float32" and stride <= 1 and stride >= 0 then
    return ("vf_store_part(%s, %s, %s);"):format(to, lanes, value)
  end
  return ("%s_spread%s(%s, %d, %s, %s);"):format(class, suffix, to, stride, lanes or "LANES", value)
end

---Readers know what an epilogue adds as a bias, if it is constant and comes first, or else as a residual.
---@param kernel Kernel
---@param epilogue Expr
local function name_addends(kernel, epilogue)
  local follows_result = {}
  for _, expr in ipairs(E.walk(epilogue)) do
    follows_result[expr] = expr.op == "result"
      or list.find(expr.args, function(argument)
        return follows_result[argument]
      end) ~= nil
    for place, term in ipairs(expr.op == "add" and expr.args or {}) do
      local subject, other = term.op == "load" and term.view.tensor, expr.args[3 - place]
      if subject and subject.role == "constant" then
        kernel.roles[subject] = other.op == "result" and "bias" or kernel.roles[subject]
      elseif subject and follows_result[other] and not subject.purpose then
        kernel.roles[subject] = "residual"
      end
    end
  end
end

---Adds the statements that compute an expression and store it.
---@param output View
---@param expr Expr
---@param address Expr? an element offset to add to the output's
---@return Formula
function Formula:store(output, expr, address)
  local place, dtype = self.place, output.dtype
  name_addends(self.kernel, expr)
  local value = self:stored_value(expr, dtype)
  local pointer, offset = self.kernel:pointer(output, "output"), Formula.offset(output, place.counters)
  offset = c.sum({ offset, address and self:value(address, true) })
  local stride = place.axis and output.strides[place.axis] or 0
  self.inner[#self.inner + 1] = place.vector
      and self:vector_store(c.sum({ pointer, offset }), dtype, stride, place.lanes, value)
    or ("%s[%s] = %s;"):format(pointer, offset, Formula.narrowed(value, dtype))
  return self
end

---Adds the statements that compute vectors of floats, and store their elements in turn, side by side.
---@param output View of the first expression's elements
---@param exprs Expr[] as many as its stride along the lanes, which is a power of two
---@return Formula
function Formula:store_interleaved(output, exprs)
  local place, count = self.place, #exprs
  local values = list.map(exprs, function(expr)
    return self:declare(self.inner, expr, self:stored_value(expr, output.dtype), true)
  end)
  -- Each round is a perfect shuffle of all the elements.
  for _ = 1, math.floor(math.log(count, 2) + 0.5) do
    local earlier = values
    values = list.map(earlier, function(_, index)
      local first, half = (index + 1) // 2, index % 2 == 1 and "low" or "high"
      local text = ("vf_zip_%s(%s, %s)"):format(half, earlier[first], earlier[first + count // 2])
      return self:declare(self.inner, { op = "zipped", dtype = "float32" }, text, true)
    end)
  end
  local start = c.sum({ self.kernel:pointer(output, "output"), Formula.offset(output, place.counters) })
  for index, value in ipairs(values) do
    local skipped = (index - 1) * self.kernel.target.lanes
    local lanes = place.lanes and c.sum({ c.times(place.lanes, count), -skipped })
    local statement = self:vector_store(c.sum({ start, skipped }), output.dtype, 1, lanes, value)
    self.inner[#self.inner + 1] = lanes and index > 1 and ("if (%s > 0) %s"):format(lanes, statement)
      or statement
  end
  return self
end

---@param last string? one more statement
---@return string all the statements, for a place that is in no loop
function Formula:statements(last)
  return table.concat(list.join(self.outer, self.inner, { last }), "\n")
end

return Formula
