-- Bounds on the values of expressions, followed through the tensors between nodes. A float's bounds hold
-- unless it is NaN.
local Builder = require("ir.builder")
local E = require("ir.expr")
local S = require("ir.size")
local constants = require("ir.constants")
local dtypes = require("ir.dtypes")
local graph = require("ir.graph")
local list = require("base.list")
local searches = require("ir.expr.searches")
local tensor = require("ir.tensor")
local view = require("ir.view")

---The lowest and the highest value, as Lua floats, which cannot wrap.
---@alias Range [number, number]

---@class Ranges
---@field writers table<Tensor, Node[]>
---@field known table<Expr|Tensor, Range>
local Ranges = {}
Ranges.__index = Ranges

local UNBOUNDED = { -math.huge, math.huge }

-- Lua's floats hold every integer up to this exactly.
local LARGEST_EXACT = 2.0 ^ 52

-- Larger constants are not worth reading at build time.
local LARGEST_SURVEYED = 1 << 22

---@param nodes Node[]
---@return Ranges
function Ranges.new(nodes)
  return setmetatable({ writers = graph.writers(nodes), known = {} }, Ranges)
end

---@param b Builder
---@param assumed table<Tensor, Range>?
---@return Ranges of the nodes that it has made. A variable may yet take other values
function Ranges.so_far(b, assumed)
  local ranges = Ranges.new(list.join(b.nodes, table.unpack(b.enclosing)))
  setmetatable(ranges.known, { __index = assumed })
  for owner in pairs(ranges.writers) do
    ranges.writers[owner] = not owner.is_variable and ranges.writers[owner] or nil
  end
  return ranges
end

---@param dtype string
---@return Range
local function of_dtype(dtype)
  local type = dtypes[dtype]
  return (type.kind == "float" or type.bytes == 8) and UNBOUNDED or { type.lowest + 0.0, type.highest + 0.0 }
end

---@param ... number
---@return Range
local function spanning(...)
  return { math.min(...) + 0.0, math.max(...) + 0.0 }
end

---@param a Range
---@param b Range
---@return Range
local function union(a, b)
  return spanning(a[1], a[2], b[1], b[2])
end

---@param range Range
---@return number
local function magnitude(range)
  return math.max(-range[1], range[2])
end

---What is known of exact results once they are rounded or wrapped to a type.
---@param range Range
---@param dtype string
---@return Range
local function stored(range, dtype)
  local whole = of_dtype(dtype)
  if
    not (range[1] >= math.max(whole[1], -LARGEST_EXACT) and range[2] <= math.min(whole[2], LARGEST_EXACT))
  then
    return whole
  elseif dtype == "float32" then
    return { E.const(dtype, range[1]).value, E.const(dtype, range[2]).value }
  end
  return (dtypes[dtype].kind == "float" or dtype == "uint64") and whole or range
end

-- These choose among their operands, so a bound on one side alone survives them.
---@type table<string, fun(...: Range): Range>
local choices = {
  max = function(a, b)
    return { math.max(a[1], b[1]), math.max(a[2], b[2]) }
  end,
  min = function(a, b)
    return { math.min(a[1], b[1]), math.min(a[2], b[2]) }
  end,
  where = function(_, a, b)
    return union(a, b)
  end,
  keep = function(_, a)
    return union(a, { 0, 0 })
  end,
}

---@param a Range
---@return Range
local function to_whole_numbers(a)
  return { a[1] // 1, -(-a[2] // 1) }
end

-- The exact results, for operands that are all bounded.
---@type table<string, fun(...: Range): Range>
local arithmetic = {
  add = function(a, b)
    return { a[1] + b[1], a[2] + b[2] }
  end,
  sub = function(a, b)
    return { a[1] - b[2], a[2] - b[1] }
  end,
  mul = function(a, b)
    return spanning(a[1] * b[1], a[1] * b[2], a[2] * b[1], a[2] * b[2])
  end,
  neg = function(a)
    return { -a[2], -a[1] }
  end,
  abs = function(a)
    return { 0, magnitude(a) }
  end,
  bnot = function(a)
    return { -a[2] - 1, -a[1] - 1 }
  end,
  floor = to_whole_numbers,
  ceil = to_whole_numbers,
  round = to_whole_numbers,
}

---@param a Range
---@param b Range
---@return Range the values with no more bits than these
local function same_width(a, b)
  local limit = 1.0
  while limit <= math.max(magnitude(a), magnitude(b)) and limit <= LARGEST_EXACT do
    limit = 2 * limit
  end
  return { math.min(a[1], b[1]) < 0 and -limit or 0, limit - 1 }
end

-- On signed integers, where one bounded operand may be enough.
---@type table<string, fun(...: Range): Range>
local on_integers = {
  div = function(a, b)
    local most = magnitude(a) < math.huge and magnitude(a) // math.max(b[1], 1) or math.huge
    return { math.min(a[1], b[1]) < 0 and -most or 0, most }
  end,
  rem = function(a, b)
    local most = math.max(math.min(magnitude(a), magnitude(b) - 1), 0)
    return { a[1] < 0 and -most or 0, most }
  end,
  band = function(a, b)
    local most = math.min(a[1] >= 0 and a[2] or math.huge, b[1] >= 0 and b[2] or math.huge)
    return most < math.huge and { 0, most } or same_width(a, b)
  end,
  bor = same_width,
  bxor = same_width,
  sticky = function(a)
    local lowest, highest = dtypes.int32.lowest + 0.0, dtypes.int32.highest + 0.0
    return a[1] >= lowest and a[2] <= highest and { lowest, highest } or UNBOUNDED
  end,
  checked = function(_, size)
    return { 0, math.max(size[2] - 1, 0) }
  end,
}

---@param expr Expr an operation with operands
---@param operands Range[]
---@return Range
local function of_operation(expr, operands)
  local op, dtype = expr.op, expr.dtype
  local is_bounded = not list.find(operands, function(range)
    return magnitude(range) == math.huge
  end)
  if choices[op] then
    return choices[op](table.unpack(operands))
  elseif on_integers[op] and dtypes[dtype].kind == "int" then
    return stored(on_integers[op](table.unpack(operands)), dtype)
  elseif is_bounded and arithmetic[op] then
    return stored(arithmetic[op](table.unpack(operands)), dtype)
  elseif is_bounded and op == "cast" then
    local is_real = dtypes[expr.args[1].dtype].kind == "float"
    -- NaN becomes 0.
    return stored(is_real and union(to_whole_numbers(operands[1]), { 0, 0 }) or operands[1], dtype)
  end
  return of_dtype(dtype)
end

---@param subject Tensor
---@return Range
local function of_constant(subject)
  if not subject.data or subject.size > LARGEST_SURVEYED then
    return UNBOUNDED
  end
  return list.map({ "min", "max" }, function(extreme)
    return constants.values(Builder.new():reduce(extreme, view.dense(subject, { subject.size }), { 1 }))[1]
      + 0.0
  end)
end

---What a reduce or a scan makes of its terms.
---@param node Node
---@return Range
function Ranges:of_combination(node)
  local terms = node.shape and graph.terms(node) or node.output.shape[#node.output.shape]
  local count, dtype = S.high(terms), node.expr.dtype
  local is_never_empty = node.kind == "scan" or S.low(terms) > 0
  if searches[node.combine] then
    return spanning(0, count - 1)
  elseif node.combine == "max" or node.combine == "min" then
    return is_never_empty and self:of(node.expr) or of_dtype(dtype)
  elseif node.combine == "add" and dtypes[dtype].kind ~= "float" then
    local term = self:of(node.expr)
    return stored(union(is_never_empty and term or spanning(0), { term[1] * count, term[2] * count }), dtype)
  end
  return of_dtype(dtype)
end

---@param node Node
---@return Range
function Ranges:of_writer(node)
  if node.kind == "map" or node.kind == "scatter" and not node.combine then
    return self:of(node.expr)
  elseif node.kind == "sort" then
    return spanning(0, S.high(node.input.shape[#node.input.shape]) - 1)
  elseif node.kind == "scan" or node.kind == "reduce" and node.epilogue.op == "result" then
    return self:of_combination(node)
  elseif node.kind == "reduce" and node.epilogue.op == "cast" and node.epilogue.args[1].op == "result" then
    return of_operation(node.epilogue, { self:of_combination(node) })
  end
  return of_dtype(node.output.dtype)
end

---@param subject Tensor that owns its storage
---@return Range
function Ranges:of_tensor(subject)
  local dtype, writers = subject.dtype, self.writers[subject]
  if self.known[subject] then
    return self.known[subject]
  end
  -- A loop's variable depends on itself, and then finds this.
  self.known[subject] = of_dtype(dtype)
  if subject.role == "constant" then
    self.known[subject] = stored(of_constant(subject), dtype)
  elseif writers and dtypes[dtype].compute == dtype then
    local range
    for _, node in ipairs(writers) do
      local written = self:of_writer(node)
      range = range and union(range, written) or written
    end
    self.known[subject] = range
  end
  return self.known[subject]
end

---@param expr Expr
---@return Range
function Ranges:of(expr)
  local range, dtype = self.known[expr], expr.dtype
  if range then
    return range
  elseif dtype == "bool" or dtype == "uint64" or dtype == "float64" then
    range = of_dtype(dtype)
  elseif expr.op == "const" then
    range = stored(spanning(expr.value), dtype)
  elseif expr.op == "load" and expr.view.tensor == tensor.index then
    local lowest, highest = expr.view:reach()
    range = stored(spanning(S.low(lowest), S.high(highest)), dtype)
  elseif expr.size then
    range = stored(spanning(S.low(expr.size), S.high(expr.size)), dtype)
  elseif expr.view then
    range = self:of_tensor(expr.view:root())
  else
    local operands = list.map(expr.args, function(arg)
      return self:of(arg)
    end)
    range = of_operation(expr, operands)
  end
  self.known[expr] = range
  return range
end

return Ranges
