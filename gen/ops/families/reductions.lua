-- Reductions along axes, and running sums and products.
local E = require("ir.expr")
local common = require("ops.common")
local dtypes = require("ir.dtypes")
local elementwise = require("ops.elementwise")
local list = require("base.list")
local registry = require("ops.registry")

local define = registry.family("Reductions")

---@alias Reduction fun(b: Builder, x: Operand, axes: integer[]): Operand with the axes kept

---@param name string
---@param input string the letter of its type
---@param formula Reduction
local function reduction(name, input, formula)
  define(name, {
    inputs = input .. "i",
    attributes = { axes = registry.optional("ints"), keepdims = 1, noop_with_empty_axes = 0 },
    lower = function(b, node, x, axes_input)
      local all = list.range(1, #x.shape)
      local axes = common.axes(common.attribute_or_input(node.axes, axes_input, "axes") or {}, #x.shape)
      if #axes == 0 and node.noop_with_empty_axes == 0 then
        axes = all
      end
      local result = b:map(formula(b, x, axes))
      return node.keepdims ~= 0 and result or result:permute(list.without(all, axes))
    end,
  })
end

---@param name string
---@param formula Reduction which needs floats
local function real_reduction(name, formula)
  reduction(name, "N", function(b, x, axes)
    return elementwise.on_reals(x, function(real)
      return formula(b, real, axes)
    end)
  end)
end

for name, combine in pairs({ ReduceSum = "add", ReduceProd = "mul", ReduceMax = "max", ReduceMin = "min" }) do
  reduction(name, (combine == "max" or combine == "min") and "A" or "N", function(b, x, axes)
    return b:reduce(combine, x, axes)
  end)
end

reduction("ReduceMean", "N", function(b, x, axes)
  local count = list.product(list.pick(b.shape_of(x), axes))
  if common.is_float(x) then
    return b:reduce("add", x, axes) / count
  end
  -- The mean fits the type even where the sum does not.
  return E.cast(b:reduce("add", E.cast(x, dtypes[x.dtype].kind .. "64"), axes) / count, x.dtype)
end)

reduction("ReduceL1", "N", function(b, x, axes)
  return b:reduce("add", E.abs(x), axes)
end)

reduction("ReduceSumSquare", "N", function(b, x, axes)
  return b:reduce("add", x * x, axes)
end)

real_reduction("ReduceL2", function(b, x, axes)
  return E.sqrt(b:reduce("add", x * x, axes))
end)

real_reduction("ReduceLogSum", function(b, x, axes)
  return E.log(b:reduce("add", x, axes))
end)

real_reduction("ReduceLogSumExp", function(b, x, axes)
  local largest = b:reduce("max", x, axes)
  -- Subtracting an infinity from itself would give NaN.
  local shift = b:map(E.where(E.lt(E.abs(largest), math.huge), largest, 0))
  return E.log(b:reduce("add", E.exp(x - shift), axes)) + shift
end)

for name, combine in pairs({ CumSum = "add", CumProd = "mul" }) do
  define(name, {
    inputs = "NI",
    attributes = { exclusive = registry.choice(0, 1), reverse = registry.choice(0, 1) },
    lower = function(b, node, x, axis_input)
      local axis = common.axis(common.value(axis_input, "axis") --[[@as integer]], #x.shape)
      if x:count() == 0 then
        return x
      end
      local terms = node.reverse == 1 and x:reverse(axis) or x
      local running = b:scan(combine, terms:slice(axis, 0, x.shape[axis] - node.exclusive), axis)
      local none = list.repeated(0, #x.shape)
      running = b:pad(running, list.with(none, axis, node.exclusive), none, combine == "mul" and 1 or 0)
      return node.reverse == 1 and running:reverse(axis) or running
    end,
  })
end
