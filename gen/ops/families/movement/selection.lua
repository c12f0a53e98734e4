-- Operators whose result has a shape that depends on an input's values. Here that input is a small constant,
-- as where an exporter computes shapes with them. ops/extents/rules/selection.lua has the other cases.
local common = require("ops.common")
local dtypes = require("ir.dtypes")
local limits = require("base.limits")
local list = require("base.list")
local positions = require("ops.positions")
local registry = require("ops.registry")

local define = registry.family("Indexing")

local NOTE = "Needs run-time extents, unless the %s is a constant of at most 65536 elements."

---@param values number[]
---@return integer[] from 0
local function nonzero_positions(values)
  return list.filter(list.range(0, #values - 1), function(position)
    return values[position + 1] ~= 0
  end)
end

---@param b Builder
---@param values integer[]
---@return View
local function vector(b, values)
  return b:constant("int64", { #values }, values)
end

---@param b Builder
---@param x View
---@param axis integer? ONNX's; without one, x is flattened
---@return View x
---@return integer axis
local function along(b, x, axis)
  if axis then
    return x, common.axis(axis, #x.shape)
  end
  return b:reshape(x, { x:count() }), 1
end

define("NonZero", "selection", {
  inputs = "A",
  note = NOTE:format("input"),
  lower = function(b, _, x)
    local found, coordinates = nonzero_positions(common.values(x, "input")), {}
    for axis, size in ipairs(x.shape) do
      local stride = list.product(x.shape, axis + 1)
      for _, position in ipairs(found) do
        coordinates[#coordinates + 1] = position // stride % size
      end
    end
    return b:constant("int64", { #x.shape, #found }, coordinates)
  end,
})

define("Compress", "movement", {
  inputs = "AB",
  attributes = { axis = registry.optional("int") },
  note = NOTE:format("condition"),
  scores = "unknown",
  lower = function(b, node, input, condition)
    common.check_rank(condition, "condition", 1, 1)
    local kept = nonzero_positions(common.values(condition, "condition"))
    local x, axis = along(b, input, node.axis)
    local stays_inside = (kept[#kept] or -1) < x.shape[axis]
    common.check(stays_inside, "its condition selects beyond a size of %d", x.shape[axis])
    return positions.take(b, x, axis, vector(b, kept))
  end,
})

---A lexicographic order, in which NaN is above every number and equal to itself.
---@param slices View a constant, with one slice at each position of its first axis
---@return fun(first: integer, second: integer): integer compare negative, 0 or positive for two positions
local function slice_order(slices)
  local values, length = common.values(slices, "input"), list.product(slices.shape, 2)
  local is_unsigned = dtypes[slices.dtype].kind == "uint"
  local function is_below(left, right)
    if is_unsigned then
      return math.ult(left, right)
    end
    return left < right or left == left and right ~= right
  end
  return function(first, second)
    for index = 1, length do
      local left, right = values[first * length + index], values[second * length + index]
      if is_below(left, right) then
        return -1
      elseif is_below(right, left) then
        return 1
      end
    end
    return 0
  end
end

---@param slices View
---@return integer[][] the ascending positions of each distinct slice, from the lowest slice to the highest
local function equal_groups(slices)
  local compare = slice_order(slices)
  common.demand(
    slices.shape[1] <= limits.shape_values,
    "it has %d slices, above the limit of %d; compute this node before the export",
    slices.shape[1],
    limits.shape_values
  )
  local order, groups = list.range(0, slices.shape[1] - 1), {}
  table.sort(order, function(first, second)
    local difference = compare(first, second)
    return difference < 0 or difference == 0 and first < second
  end)
  for index, position in ipairs(order) do
    if index == 1 or compare(order[index - 1], position) ~= 0 then
      groups[#groups + 1] = {}
    end
    table.insert(groups[#groups], position)
  end
  return groups
end

define("Unique", "selection", {
  inputs = "A",
  attributes = { axis = registry.optional("int"), sorted = registry.choice(1, 0) },
  note = NOTE:format("input"),
  lower = function(b, node, input)
    local x, axis = along(b, input, node.axis)
    local groups = equal_groups(x:move_axis(axis, 1))
    if node.sorted == 0 then
      list.sort_by(groups, 1)
    end
    local firsts, counts, inverse = {}, {}, list.repeated(0, x.shape[axis])
    for index, group in ipairs(groups) do
      firsts[index], counts[index] = group[1], #group
      for _, position in ipairs(group) do
        inverse[position + 1] = index - 1
      end
    end
    local indices = vector(b, firsts)
    return positions.take(b, x, axis, indices), indices, vector(b, inverse), vector(b, counts)
  end,
})
