-- Rewrites expressions so that their integer work is on int32, with every value the same. That is the rule
-- widen_dtype for bool and the 8- and 16-bit types, and narrow_index for int64. What the lanes share is left
-- as it is, because it is computed once, as scalars.
local E = require("ir.expr")
local S = require("ir.size")
local dtypes = require("ir.dtypes")
local list = require("base.list")
local primitives = require("ir.expr.primitives")
local tier = require("ir.expr.tier")

---@class Translation
---@field ranges Ranges
---@field allowed table<string, boolean> by rule
---@field used table<string, boolean>
---@field varying table<Expr, boolean>
---@field done table<function, table<Expr, Expr>>
local Translation = {}
Translation.__index = Translation

local WIDEN, NARROW = "widen_dtype", "narrow_index"

---@type table<string, fun(a: Expr, b: Expr): Expr>
local on_masks = {
  max = E.bor,
  min = E.band,
  eq = function(a, b)
    return E.bnot(E.bxor(a, b))
  end,
}

---@param root Expr
---@param axes integer[] along which the lanes may come to lie
---@param ranges Ranges
---@param allowed table<string, boolean>
---@return Translation
function Translation.new(root, axes, ranges, allowed)
  local varying = {}
  for _, axis in ipairs(axes) do
    for expr, varies in pairs(tier.varying(root, axis)) do
      varying[expr] = varying[expr] or varies
    end
  end
  local fields = { ranges = ranges, allowed = allowed, used = {}, varying = varying, done = {} }
  return setmetatable(fields, Translation)
end

---@param rule string
---@return boolean whether it is on; if so, it counts as applied
function Translation:use(rule)
  self.used[rule] = self.allowed[rule]
  return self.allowed[rule]
end

---Expressions share their operands, so without this the work would be exponential.
---@param translate fun(self: Translation, expr: Expr): Expr
---@return fun(self: Translation, expr: Expr): Expr
local function remembered(translate)
  return function(self, expr)
    local done = self.done[translate] or {}
    self.done[translate] = done
    done[expr] = done[expr] or translate(self, expr)
    return done[expr]
  end
end

---@param expr Expr an integer
---@param dtype "int32"|"uint32"
---@return Expr
local function low_bits(expr, dtype)
  if expr.op ~= "const" then
    return E.cast(expr, dtype)
  end
  local lowest = dtypes[dtype].lowest
  return E.const(dtype, (expr.value - lowest & 0xffffffff) + lowest)
end

---@param expr Expr
---@param margin integer? how far its values must stay from int32's ends
---@return boolean
function Translation:fits(expr, margin)
  local range = self.ranges:of(expr)
  return tier.fits_int32(range[1] - (margin or 0), range[2] + (margin or 0))
end

---@param expr Expr a primitive
---@param translate fun(self: Translation, expr: Expr): Expr for its integer operands
---@return Expr
function Translation:apply(expr, translate)
  return E[expr.op](table.unpack(list.map(expr.args, function(arg)
    return arg.dtype == "bool" and self:same(arg) or translate(self, arg)
  end)))
end

---@param expr Expr
---@return Expr the same operation on translated operands
function Translation:rebuilt(expr)
  local address = expr.op == "gather" and expr.args[1]
  -- An address stays inside its tensor.
  local is_short = address and self.varying[address] and tier.fits_int32(0, S.high(expr.view:root().size))
  if address and is_short and address.dtype == "int64" and self:use(NARROW) then
    return E.with_args(expr, { self:low(address) })
  end
  local args = list.map(expr.args, function(arg)
    return self:same(arg)
  end)
  return E.with_args(expr, args)
end

---The low 32 bits of an int64, as int32.
Translation.low = remembered(function(self, expr)
  local op, first, last = expr.op, expr.args[1], expr.args[#expr.args]
  if not self.varying[expr] then
    return low_bits(expr, "int32")
  elseif primitives[op] and primitives[op].is_modular then
    return self:apply(expr, self.low)
  elseif (op == "max" or op == "min") and self:fits(expr) or op == "checked" and self:fits(last, 1) then
    return self:apply(expr, self.saturated)
  elseif list.index_of({ "abs", "div", "rem", "sticky" }, op) and self:fits(first) and self:fits(last) then
    return self:apply(expr, self.low)
  elseif op == "cast" and (dtypes[first.dtype].kind ~= "float" or self:fits(expr)) then
    return E.cast(self:same(first), "int32")
  end
  return E.cast(self:rebuilt(expr), "int32")
end)

---The int32 that is nearest to an int64.
Translation.saturated = remembered(function(self, expr)
  local op = expr.op
  if self:fits(expr) then
    return self:low(expr)
  elseif op == "const" then
    return E.const("int32", math.max(dtypes.int32.lowest, math.min(expr.value, dtypes.int32.highest)))
  elseif self.varying[expr] and list.index_of({ "max", "min", "where", "keep" }, op) then
    return self:apply(expr, self.saturated)
  elseif op == "cast" and expr.args[1].dtype == "float32" then
    return E.cast(self:same(expr.args[1]), "int32")
  end
  return E.cast(E.saturate(self:same(expr)), "int32")
end)

---@param expr Expr a primitive on a short integer type
---@return Expr
function Translation:widened(expr)
  local wide = primitives[expr.op].forms.int and "int32" or "uint32"
  local result = self:apply(expr, function(_, arg)
    return low_bits(self:same(arg), wide)
  end)
  return E.cast(result, expr.dtype)
end

---@param expr Expr with int64 operands and a result of another type
---@return Expr?
function Translation:from_int64(expr)
  local first, last = expr.args[1], expr.args[#expr.args]
  if primitives[expr.op] then
    -- Saturating one side changes no comparison with a value that lies strictly inside.
    local is_exact = self:fits(first, 1) or self:fits(last, 1) or self:fits(first) and self:fits(last)
    return is_exact and self:use(NARROW) and self:apply(expr, self.saturated) or nil
  end
  local wraps = dtypes[expr.dtype].kind ~= "float" and dtypes[expr.dtype].bytes <= 4
  local is_needed = expr.op == "cast" and (first.op ~= "load" or not tier.vector_form(expr))
  return is_needed
      and (wraps or self:fits(first))
      and self:use(NARROW)
      and E.cast(self:low(first), expr.dtype)
    or nil
end

---An expression of the same type and value.
Translation.same = remembered(function(self, expr)
  local op, last = expr.op, expr.args[#expr.args]
  if not self.varying[expr] or not last then
    return expr
  elseif last.dtype == "bool" and on_masks[op] and self:use(WIDEN) then
    return on_masks[op](self:same(expr.args[1]), self:same(last))
  elseif tier.is_short_integer(last.dtype) and primitives[op] and primitives[op].ints and self:use(WIDEN) then
    return self:widened(expr)
  end
  return last.dtype == "int64" and expr.dtype ~= "int64" and op ~= "gather" and self:from_int64(expr)
    or self:rebuilt(expr)
end)

---@param root Expr
---@return Expr the same, in a form that lanes can store
function Translation:value(root)
  local is_narrowed = root.dtype == "int64" and self:fits(root) and self:use(NARROW)
  return is_narrowed and E.cast(self:low(root), "int64") or self:same(root)
end

return Translation
