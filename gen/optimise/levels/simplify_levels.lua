-- Takes out of fused expressions the steps of quantising that can change no value there, and the divisions.
local Builder = require("ir.builder")
local E = require("ir.expr")
local Ranges = require("ir.expr.ranges")
local dtypes = require("ir.dtypes")
local graph = require("ir.graph")
local list = require("base.list")
local quantised = require("ir.expr.quantised")

-- What `tame` lets through, less a margin for the roundings that the bounds below leave out.
local LARGEST_TAME = 0.99 * 2 ^ 30
-- The ties on one side of 0 that a byte can reach, and how many floats on either side of each are tried.
local TIES, BESIDE = 256, 4

---@type table<string, fun(a: number, b: number): number>
local bounds = { max = math.max, min = math.max, neg = math.abs, abs = math.abs }

function bounds.add(a, b)
  return a + b
end
bounds.sub = bounds.add

function bounds.mul(a, b)
  return a * b
end

---@param root Expr
---@param ranges Ranges
---@param depth integer how many more tensors of floats it may follow back
---@return table<Expr, number> no value of each part is larger in size; infinite if one may be NaN
local function magnitudes(root, ranges, depth)
  local of = {}
  for _, expr in ipairs(E.walk(root)) do
    local first, second, bound = expr.args[1], expr.args[2], math.huge
    if dtypes[expr.dtype].kind ~= "float" or expr.value or expr.view and expr.view:is_constant() then
      local range = ranges:of(expr)
      bound = math.max(-range[1], range[2])
    elseif expr.view and expr.view.dtype == "float32" and depth > 0 then
      local writers = expr.view.tensor.role == "temporary" and ranges.writers[expr.view.tensor] or {}
      local is_plain = #writers == 1 and (writers[1].kind == "map" or writers[1].epilogue)
      local value = is_plain and graph.stored_value(writers[1])
      bound = value and magnitudes(value, ranges, depth - 1)[value] or bound
    elseif expr.op == "cast" or expr.op == "tame" then
      bound = math.min(of[first], expr.op == "tame" and 2 ^ 30 or math.huge)
    elseif expr.op == "div" then
      bound = of[first] / math.abs(second.value or 0)
    elseif bounds[expr.op] then
      bound = bounds[expr.op](of[first], of[second])
    end
    of[expr] = bound < dtypes.float32.highest / 2 and bound or math.huge
  end
  return of
end

---@param level Expr
---@param origin number a whole one
---@return Expr? the level less that, as float32, if it comes from floats and its zero point is known
local function as_float(level, origin)
  local steps, zero = quantised.parts(level)
  if not (steps and zero.value) then
    return nil
  end
  local type = dtypes[level.dtype]
  local within = E.clamp(steps, type.lowest - zero.value, type.highest - zero.value)
  return within + quantised.ROUNDER - (quantised.ROUNDER + origin - zero.value)
end

---Two products with the parts of a reciprocal are within a last bit of the quotient. So they can give another
---byte only beside a tie, and all those places are tried. Both parts are positive, which keeps infinity.
---@param x Expr
---@param divisor number
---@return Expr? quicker than x / divisor, and with the same bytes for its levels
local function without_division(x, divisor)
  if not (divisor > 2 ^ -60 and divisor < 2 ^ 60) then
    return nil
  end
  local high = E.const("float32", 1 / divisor).value
  high = high * divisor > 1 and E.const("float32", high * (1 - 2 ^ -24)).value or high
  local low = (1 - high * divisor) / divisor
  local function quotient(dividend)
    return low == 0 and dividend * high or quantised.quotient(dividend, assert(high), low)
  end
  local tie = (E.cast(E.coordinate({ TIES, 1 }, 1), "float32") + 0.5) * divisor
  local step = E.cast(E.coordinate({ 2 * BESIDE + 1 }, 1), "int32") - BESIDE
  local near = E.bitcast(E.bitcast(tie, "float32", "int32") + step, "int32", "float32")
  return Builder.new():always(E.eq(E.round(quotient(near)), E.round(near / divisor))) and quotient(x) or nil
end

---@param level Expr
---@param shift integer
---@param dtype string
---@return Expr? that level in the other type of byte, if it comes from a fixed-point product
local function rescaled_as(level, shift, dtype)
  local whole, zero = quantised.unsaturated(level), 0
  if whole and whole.op == "add" and whole.args[2].value then
    whole, zero = whole.args[1], whole.args[2].value --[[@as integer]]
  end
  return whole and whole.op == "rescale" and quantised.saturated(whole + (zero + shift), dtype) or nil
end

---@param expr Expr whose operands are simplified
---@return Expr?
local function simplified(expr)
  local unshifted = quantised.unshifted(expr)
  local steps, zero = quantised.parts(unshifted or expr)
  if unshifted then
    local shift = expr.dtype == "uint8" and 128 or -128
    return steps and quantised.level(steps, (zero.value or zero) + shift, expr.dtype)
      or rescaled_as(unshifted, shift, expr.dtype)
      or quantised.unshifted(unshifted)
  elseif steps and quantised.is_byte(expr.dtype) then
    local quotient = steps.op == "tame" and steps.args[1] or steps
    local divisor = quotient.op == "div" and quotient.args[2].value
    local product = divisor and without_division(quotient.args[1], divisor)
    return product and quantised.level(steps == quotient and product or E.tame(product), zero, expr.dtype)
      or nil
  end
  return expr.op == "cast" and expr.dtype == "float32" and as_float(expr.args[1], 0) or nil
end

---@param root Expr
---@param ranges Ranges
---@return Expr
local function simplify(root, ranges)
  local rebuilt, sizes = {}, magnitudes(root, ranges, 1)
  return E.substitute(root, function(expr, args)
    local first, origin = expr.args[1], expr.op == "sub" and expr.dtype == "float32" and args[2].value
    local is_centring = origin and first.op == "cast" and origin % 1 == 0 and math.abs(origin) <= 1 << 16
    local own = E.with_args(expr, args)
    rebuilt[expr] = origin and is_centring and as_float(rebuilt[first.args[1]], origin)
      or expr.op == "tame" and sizes[first] <= LARGEST_TAME and args[1]
      or simplified(own)
      or own
    return rebuilt[expr]
  end)
end

---@param entry Entry
return function(entry)
  local ranges
  entry.nodes = graph.rebuild_backwards(entry.nodes, function(node)
    for _, field in ipairs(graph.kinds[node.kind].exprs) do
      local has_levels = list.find(E.walk(node[field]), function(expr)
        return expr.op == "tame" or quantised.unshifted(expr)
      end)
      if has_levels then
        ranges = ranges or Ranges.new(entry.nodes)
        node = list.changed(node, { [field] = simplify(node[field], ranges) })
      end
    end
    return node
  end)
end
