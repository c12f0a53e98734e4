-- Operators that combine elements along axes see a neutral value beyond the extents of those axes.
local E = require("ir.expr")
local bands = require("ops.extents.bands")
local common = require("ops.common")
local dtypes = require("ir.dtypes")
local extents = require("ops.extents")
local graph = require("ir.graph")
local list = require("base.list")
local registry = require("ops.registry")
local rules = require("ops.extents.rules")
local softmax = require("ops.softmax")

---@param b Builder
---@param x View
---@param axes integer[]
---@param combine string
---@return View
local function neutral_beyond(b, x, axes, combine)
  return extents.masked(b, x, axes, graph.identity(combine, dtypes[x.dtype]))
end

---Lowers in bands along an axis that has a run-time extent and is not combined, if there is one.
---@param b Builder
---@param x View
---@param axes integer[] those that are combined
---@param keeps_axes boolean
---@param lower fun(part: View): View
---@return View
local function by_rows(b, x, axes, keeps_axes, lower)
  local axis, kept =
    list.without(extents.varying(x.extents), axes)[1], list.without(list.range(1, #x.shape), axes)
  local result_axis = keeps_axes and axis or list.index_of(kept, axis)
  return bands.run(b, { inputs = { x }, axis = axis, result_axis = result_axis, lower = lower })
end

---Like `neutral_beyond`, but where the bound is large it gives one partial result for each actual band.
---@param b Builder
---@param x View
---@param axes integer[]
---@param combine "add"|"mul"|"max"|"min"
---@return View
local function partly_combined(b, x, axes, combine)
  local axis = list.common(extents.varying(x.extents), axes)[1]
  local work = {
    inputs = { x },
    axis = axis,
    lower = function(part)
      return b:reduce(combine, neutral_beyond(b, part, axes, combine), axes)
    end,
  }
  local rows = bands.rows(work)
  if not rows then
    return neutral_beyond(b, x, axes, combine)
  end
  local partials = bands.run(b, work)
  local count = extents.computed(b, (extents.value(x.extents[axis]) + rows - 1) / rows, partials.shape[axis])
  partials = extents.attach(b, partials, list.with(extents.of(partials), axis, count))
  return neutral_beyond(b, partials, axes, combine)
end

---@param node Call
---@param x View
---@param axes integer[]
---@return Size[]
local function reduced_sizes(node, x, axes)
  local sizes = list.map(extents.of(x), function(size, axis)
    return list.index_of(axes, axis) and extents.fixed(1) or size
  end)
  return node.keepdims ~= 0 and sizes or list.pick(sizes, list.without(list.range(1, #sizes), axes))
end

for names, combine in pairs({
  ["ReduceL1, ReduceL2, ReduceLogSum, ReduceSum, ReduceSumSquare"] = "add",
  ["ReduceLogSumExp, ReduceMax"] = "max",
  ReduceMin = "min",
  ReduceProd = "mul",
}) do
  rules.define(names, {
    takes = { 1 },
    lower = function(b, node, ordinary, x, axes_input)
      local axes = common.reduced_axes(node, x, axes_input)
      if b.source.op == "ReduceLogSumExp" and not common.is_float(x) then
        rules.need_static(x, "integer input", axes) -- no integer's exponential is 0
      end
      local prepared = registry.of(b.source).combine and partly_combined or neutral_beyond
      local result = by_rows(b, x, axes, node.keepdims ~= 0, function(part)
        return ordinary(prepared(b, part, axes, combine), axes_input)
      end)
      return extents.attach(b, result, reduced_sizes(node, x, axes))
    end,
  })
end

rules.define("ReduceMean", {
  takes = { 1 },
  lower = function(b, node, _, x, axes_input)
    local axes = common.reduced_axes(node, x, axes_input)
    local sum = by_rows(b, x, axes, true, function(part)
      -- The mean fits an integer type even where the sum does not.
      local wide = common.is_float(x) and part
        or extents.like(b:cast(part, dtypes[x.dtype].kind .. "64"), part)
      return b:reduce("add", partly_combined(b, wide, axes, "add"), axes)
    end)
    local count = extents.value(extents.product(b, list.pick(extents.of(x), axes)))
    local mean = b:map(E.cast(sum / E.cast(count, sum.dtype), dtypes[x.dtype].compute))
    mean = node.keepdims ~= 0 and mean or mean:permute(list.without(list.range(1, #x.shape), axes))
    return extents.attach(b, mean, reduced_sizes(node, x, axes))
  end,
})

for name, combine in pairs({ ArgMax = "max", ArgMin = "min" }) do
  rules.define(name, {
    lower = function(b, node, ordinary, x)
      local axis = common.axis(node.axis, #x.shape)
      local size = x.extents[axis]
      local place = by_rows(b, x, { axis }, node.keepdims ~= 0, function(part)
        return ordinary(neutral_beyond(b, part, { axis }, combine))
      end)
      if size.value then
        extents.require(b, E.lt(0, extents.value(size)))
        -- The filler can win only a tie for the last place, and then the last real element ties too.
        place = node.select_last_index ~= 0 and b:map(E.min(place, extents.value(size) - 1)) or place
      end
      return extents.attach(b, place, reduced_sizes(node, x, { axis }))
    end,
  })
end

rules.define("Hardmax, LogSoftmax, Softmax", {
  lower = function(b, node, ordinary, x)
    local axes = softmax.axes(node, #x.shape)
    local result = by_rows(b, x, axes, true, function(part)
      return ordinary(neutral_beyond(b, part, axes, "max"))
    end)
    return extents.attach(b, result, x.extents)
  end,
})

rules.define("LpNormalization", {
  lower = function(b, node, ordinary, x)
    local masked = extents.masked(b, x, { common.axis(node.axis, #x.shape) }, 0)
    return extents.attach(b, ordinary(masked), x.extents)
  end,
})

for name, combine in pairs({ CumSum = "add", CumProd = "mul" }) do
  rules.define(name, {
    takes = { 1 },
    lower = function(b, node, ordinary, x, axis_input)
      local axis = common.axis(common.value(axis_input, "axis") --[[@as integer]], #x.shape)
      local terms = node.reverse == 1 and neutral_beyond(b, x, { axis }, combine) or x
      return extents.attach(b, ordinary(terms, axis_input), x.extents)
    end,
  })
end
