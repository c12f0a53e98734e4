-- Writes expressions as C, for one vector or one element at a place that a kernel's loops give.
local E = require("ir.expr")
local Strides = require("kernels.text.strides")
local c = require("kernels.text.c")
local code = require("kernels.text.code")
local dtypes = require("ir.dtypes")
local index = require("kernels.text.index")
local list = require("base.list")
local name_roles = require("kernels.text.roles")
local quantised = require("ir.expr.quantised")
local spell = require("kernels.text.spell")
local tensor = require("ir.tensor")
local tier = require("ir.expr.tier")
local view = require("ir.view")

---A C variable that counts over some axes in row-major order.
---@alias Counter { variable: string|IndexLike, axes: integer[] }

---@class FormulaPlace
---@field counters Counter[]
---@field axis integer? along which the lanes lie, or the innermost loop runs
---@field vector boolean
---@field lanes (string|Index)? how many lanes are in use, unless all are
---@field given Expr? a part that is already computed, as `value`

---@class Formula
---@field kernel Kernel
---@field place FormulaPlace
---@field namer Namer
---@field strides Strides
---@field outer Code[] statements that do not depend on the position along the axis
---@field inner Code[]
local Formula = {}
Formula.__index = Formula

-- Longer operands get a name, so that a line stays readable.
local LONGEST_NESTED = 48

-- stylua: ignore
local nouns = {
  add = "sum", sub = "difference", mul = "product", div = "quotient", rem = "remainder_of", max = "larger",
  min = "smaller", eq = "equal", lt = "less", le = "not_more", where = "chosen", checked = "position",
  gather = "picked", cast = "converted", narrow = "rounded", const = "number", size = "count",
  saturate = "bounded", zipped = "zipped", tame = "tamed", nearest = "whole",
}

---@param kernel Kernel
---@param place FormulaPlace
---@return Formula
function Formula.new(kernel, place)
  local strides = Strides.new()
  local self = {
    kernel = kernel,
    place = place,
    namer = c.namer(),
    strides = strides,
    outer = strides.statements,
    inner = {},
  }
  return setmetatable(self, Formula)
end

---@param variable string|IndexLike
---@return Index
local function as_index(variable)
  return type(variable) == "string" and not tonumber(variable) and index.variable(variable)
    or index.of(variable --[[@as Index]])
end

---@param source View
---@param counters Counter[]
---@return Index the offset of its element at the counters, without the view's own offset
function Formula.offset(source, counters)
  local offset = index.of(0)
  for _, counter in ipairs(counters) do
    local part = source:permute(counter.axes)
    offset = offset + index.offset(as_index(counter.variable), part.shape, part.strides)
  end
  return offset
end

---@param source View
---@param role string?
---@param address Piece? a further offset
---@param as_element boolean?
---@return Piece a pointer to a view's element at the counters, or the element
function Formula:reach(source, role, address, as_element)
  local pointer, steps = self.kernel:pointer(source, role), {}
  for _, counter in ipairs(self.place.counters) do
    local part, name = source:permute(counter.axes), tostring(counter.variable):match("^%a[%w_]*$")
    part = assert(part:try_reshape(view.merged_shape({ part })))
    for axis, coordinate in ipairs(index.coordinates(as_index(counter.variable), part.shape)) do
      steps[#steps + 1] = { coordinate, part.strides[axis], name }
    end
  end
  local offset = self.strides:offset(pointer, steps)
  local sum = as_element and offset or index.at(pointer, offset)
  local whole = address and (sum.value == 0 and address or code.format("%s + %s", sum, address)) or sum
  return as_element and code.format("%s[%s]", pointer, whole) or whole
end

---@param pointer Piece
---@param source View
---@param positions (string|IndexLike)[] along its first axes
---@param as_stored boolean? and not widened
---@return Piece the value there
function Formula.element(pointer, source, positions, as_stored)
  local offset = index.of(0)
  for axis, position in ipairs(positions) do
    offset = offset + as_index(position --[[@as Index]]) * source.strides[axis]
  end
  local stored = code.format("%s[%s]", pointer, offset)
  return as_stored and stored or spell.widened(stored, source.dtype)
end

---@param source View
---@param address Piece? an element offset that the lanes share
---@param vector boolean
---@param saturates boolean?
---@return Piece
function Formula:load(source, address, vector, saturates)
  local place = self.place
  local stride = source.strides[place.axis]
  if source.tensor == tensor.index then
    local count = Formula.offset(source, place.counters) + source.offset
    return code.format(vector and "vi_ramp(%s, %d)" or "(int64_t)(%s)", count, stride)
  elseif not vector then
    return spell.widened(self:reach(source, nil, address, true), source.dtype)
  end
  local pointer = self:reach(source, nil, address)
  return spell.vector_load(pointer, source.dtype, stride, place.lanes, self.kernel.target, saturates)
end

---@param source View
---@param offsets Piece a vector
---@return Code
function Formula:gather(source, offsets)
  local place = self.place
  local class, suffix = spell.vector_names(source.dtype)
  if source.strides[place.axis] ~= 0 then
    offsets = code.format("vi_add(%s, vi_ramp(0, %d))", offsets, source.strides[place.axis])
  end
  -- The lanes beyond the end may hold any offset.
  if place.lanes then
    offsets = code.format("vi_masked(vm_first(%s), %s)", place.lanes, offsets)
  end
  return code.format("%s_gather%s(%s, %s)", class, suffix, self:reach(source), offsets)
end

---@param expr Expr
---@param operands Piece[]
---@param varying table<Expr, boolean>
---@return Piece
function Formula:operation(expr, operands, varying)
  local vector = self.place.vector and varying[expr]
  if expr.op == "checked" then
    operands[#operands + 1] = self.kernel:status()
  end
  if expr == self.place.given then
    return "value"
  elseif vector and expr.op == "gather" and varying[expr.args[1]] then
    return self:gather(expr.view, operands[1])
  elseif vector and tier.is_saturating_load(expr) then
    return self:load(expr.args[1].view, nil, true, true)
  elseif expr.view then
    return self:load(expr.view, operands[1], vector)
  elseif expr.op == "const" then
    return c.literal(expr.dtype, expr.value)
  elseif expr.op == "size" then
    return code.format("(int64_t)%s", expr.size)
  elseif expr.op == "result" then
    return "result"
  elseif vector then
    local bound = (expr.op == "max" or expr.op == "min") and expr.dtype == "float32" and expr.args[1].value
    local cheap = bound
      and bound == bound
      and (expr.op == "max" and "vf_at_least($1, $2)" or "vf_at_most($1, $2)")
    return spell.form(cheap or assert(tier.vector_form(expr)), operands, expr.dtype, self.place.lanes)
  elseif expr.op == "narrow" then
    return spell.widened(spell.narrowed(operands[1], expr.to), expr.to)
  elseif expr.op == "cast" or expr.op == "bitcast" then
    return spell.conversion(expr, operands[1])
  end
  return spell.primitive(expr.op, expr.args[#expr.args].dtype, operands, false)
end

---@param statements Code[]
---@param expr Expr|{ op: string, dtype: string }
---@param value Piece
---@param vector boolean
---@return string the new variable
function Formula:declare(statements, expr, value, vector)
  local noun = expr.op
  if expr.op == "load" then
    noun = expr.view.tensor == tensor.index and "index"
      or tostring(self.kernel:pointer(expr.view)):match("[%w_]+$")
  end
  local name = self.namer:fresh("", nouns[expr.op] or noun .. "_value")
  local type = vector and spell.vector_names(expr.dtype) or c.value_type(expr.dtype)
  statements[#statements + 1] = code.binding(type, name, value)
  return name
end

---Adds the statements that an expression needs.
---@param root Expr
---@param as_scalar boolean? for one that is the same in every lane
---@return Piece its value
function Formula:value(root, as_scalar)
  local vector, varying = self.place.vector, tier.varying(root, self.place.axis)
  assert(not (as_scalar and vector and varying[root]), "the lanes share a scalar")
  name_roles(root, self.kernel.roles)
  local order, users, texts, spread = E.walk(root), {}, {}, {}
  for _, expr in ipairs(order) do
    for _, arg in ipairs(expr.args) do
      users[arg] = (users[arg] or 0) + 1
    end
  end
  -- What the lanes share is computed once, outside the innermost loop.
  local function for_every_lane(expr)
    if not varying[expr] and not spread[expr] then
      local text = vector and spell.broadcast(texts[expr], expr.dtype) or texts[expr]
      local is_named = expr.op == "const" or tostring(text):find("^[%w_]+$")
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
    local is_plain = expr.op == "const" or expr == root or tostring(text):find("^[%w_]+$")
    if expr.op == "checked" or not is_plain and (users[expr] > 1 or #tostring(text) > LONGEST_NESTED) then
      text = self:declare(varying[expr] and self.inner or self.outer, expr, text, is_vector)
    end
    texts[expr] = text
  end
  return as_scalar and texts[root] or for_every_lane(root)
end

---@param expr Expr
---@param dtype string
---@return Piece the expression's value, as a store of that type takes it
function Formula:stored_value(expr, dtype)
  -- Some vector stores do their own rounding, and those of integers their own wrapping.
  local is_integer_cast = expr.op == "cast" and dtypes[expr.args[1].dtype].kind ~= "float"
  if self.place.vector and is_integer_cast and tier.is_short_integer(dtype) then
    expr = expr.args[1]
  elseif self.place.vector then
    expr = dtypes[dtype].store_rounds and E.unrounded(expr, dtype) or E.cast(expr, dtype)
  end
  return self:value(expr)
end

---Adds the statements that compute an expression and store it.
---@param output View
---@param expr Expr
---@param address Expr? an element offset to add to the output's
---@return Formula
function Formula:store(output, expr, address)
  local place, dtype = self.place, output.dtype
  local unclamped = place.vector and dtypes[dtype].bytes == 1 and quantised.unsaturated(expr) or nil
  local value = unclamped and self:value(unclamped) or self:stored_value(expr, dtype)
  local to = self:reach(output, "output", address and self:value(address, true), not place.vector)
  local stride = output.strides[place.axis] or 0
  self.inner[#self.inner + 1] = place.vector
      and spell.vector_store(to, dtype, stride, place.lanes, value, self.kernel.target, unclamped ~= nil)
    or code.format("%s = %s;", to, spell.narrowed(value, dtype))
  return self
end

---Adds the statements that compute vectors, and store their elements in turn, side by side.
---@param output View of the first expression's elements
---@param exprs Expr[] as many as its stride along the lanes, which is a power of two; of bytes, 2 or 4
---@return Formula
function Formula:store_interleaved(output, exprs)
  local place, count = self.place, #exprs
  local values = list.map(exprs, function(expr)
    return self:declare(self.inner, expr, self:stored_value(expr, output.dtype), true)
  end)
  if quantised.is_byte(output.dtype) then
    local packed = values[count] ---@type Piece
    for number = count - 1, 1, -1 do
      packed = code.format("vi_byte_before(%s, %s)", values[number], packed)
    end
    local to, lanes = self:reach(output, "output"), place.lanes or "LANES"
    self.inner[#self.inner + 1] = code.format("vi_store_low_bytes(%s, %d, %s, %s);", to, count, lanes, packed)
    return self
  end
  -- Each round is a perfect shuffle of all the elements.
  for _ = 1, math.floor(math.log(count, 2) + 0.5) do
    local earlier = values
    values = list.map(earlier, function(_, number)
      local first, half = (number + 1) // 2, number % 2 == 1 and "low" or "high"
      local zipped = code.format("vf_zip_%s(%s, %s)", half, earlier[first], earlier[first + count // 2])
      return self:declare(self.inner, { op = "zipped", dtype = "float32" }, zipped, true)
    end)
  end
  for number, value in ipairs(values) do
    local skipped = (number - 1) * self.kernel.target.lanes
    local lanes = place.lanes and as_index(place.lanes) * count - skipped
    local to = self:reach(output, "output") + skipped
    local statement = spell.vector_store(to, output.dtype, 1, lanes, value, self.kernel.target)
    self.inner[#self.inner + 1] = (not lanes or lanes.low > 0) and statement
      or lanes and lanes.high > 0 and code.format("if (%s > 0) %s", lanes, statement)
      or nil
  end
  return self
end

---@param last Piece? one more statement
---@return Piece[] all the statements, for a place that is in no loop
function Formula:statements(last)
  return list.join(self.outer, self.inner, { last })
end

return Formula
