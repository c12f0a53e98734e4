-- Reductions along axes, and running sums and products.
local E = require("ir.expr")
local S = require("ir.size")
local common = require("ops.common")
local dtypes = require("ir.dtypes")
local elementwise = require("ops.elementwise")
local list = require("base.list")
local registry = require("ops.registry")

local define = registry.family("Reductions")

---@alias Reduction fun(b: Builder, x: Operand, axes: integer[], node: Call): Operand with the axes kept

---@param name string
---@param input string the letter of its type
---@param operator table<string, any> its own traits
---@param formula Reduction? by default it only combines
local function reduction(name, input, operator, formula)
  operator.inputs = input .. "i"
  operator.attributes = { axes = registry.optional("ints"), keepdims = 1, noop_with_empty_axes = 0 }
  function operator.lower(b, node, x, axes_input)
    local axes = common.reduced_axes(node, x, axes_input)
    local result = b:map(formula and formula(b, x, axes, node) or b:reduce(operator.combine, x, axes))
    return node.keepdims ~= 0 and result or result:permute(list.without(list.range(1, #x.shape), axes))
  end
  define(name, "reduction", operator)
end

---@param name string
---@param last_bits LastBits
---@param formula Reduction which needs floats
local function real_reduction(name, last_bits, formula)
  reduction(name, "N", { last_bits = last_bits, scores = "unknown" }, function(b, x, axes, node)
    return elementwise.on_reals(x, function(real)
      return formula(b, real, axes, node)
    end)
  end)
end

reduction("ReduceSum", "N", { combine = "add", precision = "black" })
reduction("ReduceProd", "N", { combine = "mul", precision = "black", last_bits = "passed" })
reduction("ReduceMax", "A", { combine = "max", last_bits = "passed" })
reduction("ReduceMin", "A", { combine = "min", last_bits = "passed" })

---An exported EmbeddingBag takes the mean of gathered rows in a loop, and needs 0 where there are none.
---@param b Builder
---@param node Call
---@param axes integer[]
---@return boolean
local function is_bag(b, node, axes)
  local input = node.declared[1] --[[@as Known]]
  local is_gathered = input.maker ~= nil and input.maker.op == "Gather"
  return is_gathered and b.enclosing[1] ~= nil and list.equal(axes, { 1 })
end

reduction("ReduceMean", "N", { combine = "add", precision = "black" }, function(b, x, axes, node)
  if common.is_float(x) and is_bag(b, node, axes) then
    return b:reduce("add", x, axes) / S.most(b.shape_of(x)[1], 1)
  elseif common.is_float(x) then
    return common.mean(b, x, axes)
  end
  -- The mean fits the type even where the sum does not.
  return E.cast(common.mean(b, E.cast(x, dtypes[x.dtype].kind .. "64"), axes), x.dtype)
end)

reduction("ReduceL1", "N", {}, function(b, x, axes)
  return b:reduce("add", E.abs(x), axes)
end)

reduction("ReduceSumSquare", "N", { scores = "unknown" }, function(b, x, axes)
  return b:reduce("add", x * x, axes)
end)

real_reduction("ReduceL2", "blurred", function(b, x, axes)
  return E.sqrt(b:reduce("add", x * x, axes))
end)

real_reduction("ReduceLogSum", "magnified", function(b, x, axes)
  return E.log(b:reduce("add", x, axes))
end)

real_reduction("ReduceLogSumExp", "blurred", function(b, x, axes)
  local largest = b:reduce("max", x, axes)
  -- Subtracting an infinity from itself would give NaN.
  local shift = b:map(E.where(E.lt(E.abs(largest), math.huge), largest, 0))
  return E.log(b:reduce("add", E.exp(x - shift), axes)) + shift
end)

for name, combine in pairs({ CumSum = "add", CumProd = "mul" }) do
  define(name, "mixing", {
    inputs = "NI",
    attributes = { exclusive = registry.choice(0, 1), reverse = registry.choice(0, 1) },
    lower = function(b, node, x, axis_input)
      local axis = common.axis(common.value(axis_input, "axis") --[[@as integer]], #x.shape)
      if x:count() == 0 then
        return x
      end
      local terms = node.reverse == 1 and x:reverse(axis) or x
      local skipped = S.least(x.shape[axis], node.exclusive)
      local running = b:scan(combine, terms:slice(axis, 0, x.shape[axis] - skipped), axis)
      local none = list.repeated(0, #x.shape)
      running = b:pad(running, list.with(none, axis, skipped), none, combine == "mul" and 1 or 0)
      return node.reverse == 1 and running:reverse(axis) or running
    end,
  })
end
