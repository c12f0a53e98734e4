-- Expressions: what a node computes for one element. They are immutable and shared, so equal ones are the
-- same table. Views, sizes and numbers may stand for operands, and + - * / build expressions from either.
--
-- The narrow floats never appear as an expression's type: loads widen them to float32, and "narrow" is the
-- explicit rounding to one of them.
local S = require("ir.size")
local dtypes = require("ir.dtypes")
local errors = require("base.errors")
local list = require("base.list")
local primitives = require("ir.expr.primitives")
local tensor = require("ir.tensor")
local view = require("ir.view")

---@class Operand
---@operator add(Value): Expr
---@operator sub(Value): Expr
---@operator mul(Value): Expr
---@operator div(Value): Expr
---@operator unm: Expr
---@field dtype string

---@class Expr: Operand
---@field id string tells expressions apart in keys; never part of the output
---@field op string a primitive, or "const", "size", "load", "gather", "result", "cast", "bitcast" or "narrow"
---@field args Expr[] a gather's only one is the element offset that it adds to its view's
---@field view View? of a load or a gather
---@field value number? of a const
---@field size Symbolic? that a "size" has in the run, as an int64
---@field from string? the stored type whose bits "bitcast" takes
---@field to string? the stored type that "narrow" and "bitcast" give
---@field package walk Expr[]?
---@field package views View[]?
local Expr = {}

---@alias Value Operand|Symbolic|number

---@class Expressions
---@field [string] fun(...: Value): Expr one constructor for each primitive
local E = {}

local known, last_id = setmetatable({}, { __mode = "v" }), 0

local NOTHING = {}

---@param op string
---@param dtype string
---@param args Expr[]
---@param fields { view: View?, value: number?, size: Symbolic?, from: string?, to: string? }?
---@return Expr
local function make(op, dtype, args, fields)
  fields = fields or NOTHING
  local detail = fields.view and fields.view:key()
    or fields.value and ("%q"):format(fields.value)
    or fields.size and fields.size.id
  local key = op .. " " .. dtype .. " " .. (detail or (fields.from or "") .. (fields.to or ""))
  for index = 1, #args do
    key = key .. args[index].id
  end
  local expr = known[key]
  if not expr then
    last_id = last_id + 1
    expr = {
      id = " " .. last_id,
      op = op,
      dtype = dtype,
      args = args,
      view = fields.view,
      value = fields.value,
      size = fields.size,
      from = fields.from,
      to = fields.to,
    }
    known[key] = setmetatable(expr, Expr)
  end
  return expr
end

---@param dtype string
---@param value number
---@return Expr
function E.const(dtype, value)
  dtype = dtypes[dtype].compute
  if dtype == "float32" then
    value = string.unpack("f", string.pack("f", value))
  elseif dtype == "float64" then
    value = value * 1.0
  else
    value = math.tointeger(value) or errors.input("%s is not a value of %s", value, dtype)
  end
  return make("const", dtype, {}, { value = value })
end

---@param source View
---@return Expr
function E.load(source)
  return make("load", dtypes[source.dtype].compute, {}, { view = source })
end

---@param source View
---@param address Expr an element offset to add to the view's own
---@return Expr
function E.gather(source, address)
  return make("gather", dtypes[source.dtype].compute, { address }, { view = source })
end

---What a matmul, conv, window or reduce node has computed, as its epilogue sees it.
---@param dtype string
---@return Expr
function E.result(dtype)
  return make("result", dtypes[dtype].compute, {})
end

---@param value Value
---@param dtype string? the type of a plain number or a size
---@return Expr
function E.of(value, dtype)
  if type(value) == "number" then
    return E.const(dtype or (math.type(value) == "integer" and "int64" or "float32"), value)
  elseif S.is_symbolic(value) then
    ---@cast value Symbolic
    local size = make("size", "int64", {}, { size = value })
    return dtype and E.cast(size, dtypes[dtype].compute) or size
  elseif getmetatable(value) == view.class then
    return E.load(value --[[@as View]])
  end
  assert(getmetatable(value) == Expr, "an operand is a view, an expression, a size or a number")
  return value --[[@as Expr]]
end

---@param op string
---@param values Value[]
---@return Expr
local function apply(op, values)
  local first = (op == "where" or op == "keep") and 2 or 1
  local typed = list.find(list.slice(values, first), function(value)
    return type(value) ~= "number" and not S.is_symbolic(value)
  end)
  local dtype = E.of(typed or values[first]).dtype
  local args = list.map(values, function(value, index)
    local wanted = index < first and "bool" or dtype
    local arg = E.of(value, S.is_symbolic(value) and wanted or dtype)
    if arg.dtype ~= wanted then
      errors.input("an operand is %s where %s is needed; add a Cast to the model", arg.dtype, wanted)
    end
    return arg
  end)
  local primitive = primitives[op]
  if not (primitive.forms[dtype] or primitive.forms[dtypes[dtype].kind]) then
    errors.input("it is not defined on %s; add a Cast to the model", dtype)
  end
  -- With the constant first, a bound costs one instruction and still passes NaN on.
  if (op == "max" or op == "min") and args[2].op == "const" then
    args = { args[2], args[1] }
  end
  return make(op, primitive.gives or dtype, args)
end

for op in pairs(primitives) do
  E[op] = function(...)
    return apply(op, { ... })
  end
end

for _, class in ipairs({ Expr, view.class } --[[@as table[] ]]) do
  class.__add, class.__sub, class.__mul, class.__div = E.add, E.sub, E.mul, E.div
  class.__unm = function(operand)
    return E.neg(operand)
  end
end

---@param x Value
---@return Expr
function E.is_nan(x)
  return E.bnot(E.eq(x, x))
end

---@param x Value
---@param lowest Value
---@param highest Value
---@return Expr
function E.clamp(x, lowest, highest)
  return E.min(E.max(x, lowest), highest)
end

---@param test Test
---@param a Value
---@param b Value
---@return any chosen a where the test holds, and b elsewhere
function E.choose(test, a, b)
  return type(test) == "table" and E.where(test, a, b) or test and a or b
end

---Every float type has the small whole numbers that bound Relu and Relu6, so such a bound adds no rounding.
---@param expr Expr
---@return boolean
local function is_plain_bound(expr)
  local bound = (expr.op == "max" or expr.op == "min") and expr.dtype == "float32" and expr.args[1].value
  return bound and bound % 1 == 0 and math.abs(bound) <= 8 and 1 / bound ~= -math.huge or false
end

---The narrowest type that is known to hold the expression's values, which is the type to store it in.
---@param expr Expr
---@return string
function E.stored_dtype(expr)
  if is_plain_bound(expr) then
    return E.stored_dtype(expr.args[2])
  end
  return expr.to or expr.view and expr.view.dtype or expr.dtype
end

---@param expr Expr
---@param dtype string
---@return Expr without the roundings that one more to that type makes needless
function E.unrounded(expr, dtype)
  if expr.op == "narrow" and expr.to == dtype then
    return E.unrounded(expr.args[1], dtype)
  elseif dtypes[dtype].has_one_zero and is_plain_bound(expr) then
    return E.with_args(expr, { expr.args[1], E.unrounded(expr.args[2], dtype) })
  end
  return expr
end

---Floats saturate into integers, with NaN as 0; integers wrap; anything but 0 is true.
---@param x Value
---@param dtype string
---@return Expr
function E.cast(x, dtype)
  local expr, compute = E.of(x, dtype), dtypes[dtype].compute
  if E.stored_dtype(expr) == dtype then
    return expr
  elseif dtypes[dtype].encoding or dtypes[expr.dtype].encoding then
    errors.input(
      "it is not defined on %s; add a Cast to the model",
      dtypes[dtype].encoding and dtype or expr.dtype
    )
  elseif compute ~= dtype then
    -- The integers that float32 rounds overflow a type of short range anyway.
    local rounds_twice = expr.dtype == "float64"
      or dtypes[dtype].highest > 1 << 24 and expr.dtype ~= "float32" and dtypes[expr.dtype].bytes >= 4
    return make(
      "narrow",
      compute,
      { E.cast(rounds_twice and E.sticky(expr) or expr, compute) },
      { to = dtype }
    )
  elseif expr.dtype == dtype then
    return expr
  elseif dtype == "bool" then
    return E.bnot(E.eq(expr, 0))
  elseif expr.dtype == "bool" then
    return E.where(expr, E.const(dtype, 1), 0)
  end
  return make("cast", dtype, { expr })
end

---The same bits as another type of the same size.
---@param x Value
---@param from string the type that x is stored in
---@param to string
---@return Expr
function E.bitcast(x, from, to)
  assert(dtypes[from].bytes == dtypes[to].bytes, "a bitcast keeps the size")
  return make("bitcast", dtypes[to].compute, { E.of(x) }, { from = from, to = to })
end

---Each element's position along one axis of a shape, as int64.
---@param shape Size[]
---@param axis integer
---@return Expr
function E.coordinate(shape, axis)
  local sizes = list.with(list.repeated(1, #shape), axis, shape[axis])
  return E.load(view.dense(tensor.index, sizes))
end

---The element of `source` at one int64 position for each of its axes. Positions must be in range: clamp
---them, or pass those from the model's data through E.checked.
---@param source View
---@param positions Value[]
---@return Expr
function E.element(source, positions)
  assert(#positions == #source.shape, "one position for each axis")
  local affine, offset, indirect = view.new(source.tensor, {}, {}, 0), source.offset, nil
  for axis, position in ipairs(positions) do
    local expr, stride = E.of(position, "int64"), source.strides[axis]
    if expr.value or expr.size then
      offset = offset + (expr.value or expr.size) * stride
    elseif expr.op == "load" and expr.view.tensor == tensor.index then
      local shape = view.common_shape({ affine.shape, expr.view.shape })
      local before, added = affine:broadcast(shape).strides, expr.view:broadcast(shape).strides
      local strides = list.map(before, function(old, place)
        return old + added[place] * stride
      end)
      affine, offset = view.new(source.tensor, shape, strides, 0), offset + expr.view.offset * stride
    else
      local term = stride == 1 and expr or expr * stride
      indirect = indirect and indirect + term or term
    end
  end
  affine = view.new(source.tensor, affine.shape, affine.strides, offset)
  return indirect and E.gather(affine, indirect) or E.load(affine)
end

---@param expr Expr
---@param order Expr[]
---@param seen table<Expr, true>
---@return Expr[] order
local function visit(expr, order, seen)
  seen[expr] = true
  local args = expr.args
  for index = 1, #args do
    if not seen[args[index]] then
      visit(args[index], order, seen)
    end
  end
  order[#order + 1] = expr
  return order
end

---Every distinct subexpression, operands before their users. Callers share the list and must not change it.
---@param root Expr
---@return Expr[]
function E.walk(root)
  root.walk = root.walk or visit(root, {}, {})
  return root.walk
end

---Callers share this list too.
---@param root Expr
---@return View[]
function E.views(root)
  if not root.views then
    root.views = {}
    for _, expr in ipairs(E.walk(root)) do
      root.views[#root.views + 1] = expr.view
    end
  end
  return root.views
end

---@param root Expr
---@return Symbolic[] the sizes that it takes as values
function E.sizes(root)
  return list.collect(E.walk(root), function(expr)
    return expr.size
  end)
end

---@param expr Expr
---@param args Expr[] of the same types as its own, but for a gather's address, which may be int32
---@return Expr
function E.with_args(expr, args)
  return make(expr.op, expr.dtype, args, expr --[[@as table]])
end

---@param expr Expr
---@param rebuilt table<Expr, Expr>
---@return Expr[] the new operands; the expression's own list if none has changed
local function rebuilt_args(expr, rebuilt)
  local args = expr.args
  for index = 1, #args do
    if rebuilt[args[index]] ~= args[index] then
      return list.pick(rebuilt, args)
    end
  end
  return args
end

---@param root Expr
---@param replace fun(expr: Expr, args: Expr[]): Expr? sees each original subexpression, and its new operands
---@return Expr
function E.substitute(root, replace)
  local rebuilt = {}
  for _, expr in ipairs(E.walk(root)) do
    local args = rebuilt_args(expr, rebuilt)
    rebuilt[expr] = replace(expr, args) or args == expr.args and expr or E.with_args(expr, args)
  end
  return rebuilt[root]
end

---@param root Expr
---@param part Expr
---@param value Expr to take the part's place
---@return Expr
function E.replace(root, part, value)
  return E.substitute(root, function(expr)
    return expr == part and value or nil
  end)
end

---@param root Expr
---@param change fun(source: View, expr: Expr): View
---@return Expr
function E.map_views(root, change)
  return E.substitute(root, function(expr, args)
    local source = expr.view and change(expr.view, expr) or expr.view
    return source ~= expr.view and make(expr.op, expr.dtype, args, { view = source }) or nil
  end)
end

---@param root Expr
---@return integer about the vector instructions for one element
function E.cost(root)
  local cost = 0
  for _, expr in ipairs(E.walk(root)) do
    local primitive = primitives[expr.op]
    cost = cost
      + (
        primitive and primitive.cost
        or (expr.value or expr.size) and 0
        or dtypes[E.stored_dtype(expr)].conversion_cost
        or 1
      )
  end
  return cost
end

return E
