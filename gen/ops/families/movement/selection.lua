-- Operators whose result has a shape that depends on an input's values. Where that input is a small constant,
-- as when an exporter computes shapes with them, the result is worked out here.
local E = require("ir.expr")
local S = require("ir.size")
local common = require("ops.common")
local cuts = require("ops.cuts")
local dtypes = require("ir.dtypes")
local limits = require("base.limits")
local list = require("base.list")
local positions = require("ops.positions")
local registry = require("ops.registry")

local define = registry.family("Indexing")

local NOTE = "Makes an extent, unless the %s is a constant of at most 65536 elements."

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

---@param b Builder
---@param mask View a small constant
---@return View [rank, found]
local function constant_coordinates(b, mask)
  local found, coordinates = nonzero_positions(common.values(mask, "input")), {}
  for axis, size in ipairs(mask.shape) do
    local stride = list.product(mask.shape, axis + 1)
    for _, position in ipairs(found) do
      coordinates[#coordinates + 1] = position // stride % size
    end
  end
  return b:constant("int64", { #mask.shape, #found }, coordinates)
end

---Exporters repeat NonZero for each use of a mask. The uses share one extent, and where they can one result.
---@param b Builder
---@param mask View of rank 1 or more
---@param natural integer the most elements that can be found without an error
---@return View [rank, found] the coordinates of the elements that are not 0, in row-major order
local function find(b, mask, natural)
  local cut = cuts.new(b, natural)
  local key = "found in " .. (mask:try_reshape({ mask:count() }) or mask):key()
  local earlier = b.facts[key] and S.high(b.facts[key].count) <= cut.bound and b.facts[key] or {}
  local count, found =
    earlier.count, earlier.count and list.equal(earlier.shape, mask.shape) and earlier.found or nil
  cut.bound = count and S.high(count) or cut.bound
  if not found then
    local flags = b:cast(mask, "bool")
    found = b:allocate("int64", { cut.bound + 1, #mask.shape })
    b:append({ kind = "find", input = flags:is_contiguous() and flags or b:copy(flags), output = found })
  end
  if not count then
    count = b:measure(found:select(1, cut.bound):select(1, 0), 0, mask:count())
    b:require(S.at_most(count, natural), "INDEX_OUT_OF_RANGE")
  end
  count = cuts.within(b, cut, count)
  b.facts[key] = { count = count, shape = mask.shape, found = found }
  return found:slice(1, 0, count):move_axis(1, 2)
end

---@param b Builder
---@param mask View
---@param natural Size
---@return View [rank, found]
local function coordinates_of(b, mask, natural)
  local single = mask:unbroadcast()
  if mask:count() == 0 then
    return b:fill("int64", { #mask.shape, 0 }, 0)
  elseif common.is_readable(mask) then
    return constant_coordinates(b, mask)
  elseif
    #mask.shape == 1
    and single.shape[1] == 1
    and single:is_constant()
    and common.value(single, "input") ~= 0
  then
    return b:map(E.coordinate(mask.shape, 1)):insert_axis(1) -- how old exporters write a Range
  end
  return find(b, #mask.shape == 0 and mask:insert_axis(1) or mask, S.high(natural)):slice(1, 0, #mask.shape)
end

define("NonZero", "selection", {
  inputs = "A",
  note = NOTE:format("input"),
  lower = function(b, _, x)
    return coordinates_of(b, x, x:count())
  end,
})

define("Compress", "movement", {
  inputs = "AB",
  attributes = { axis = registry.optional("int") },
  note = NOTE:format("condition"),
  scores = "unknown",
  lower = function(b, node, input, condition)
    common.check_rank(condition, "condition", 1, 1)
    local x, axis = along(b, input, node.axis)
    local size = x.shape[axis]
    local kept = coordinates_of(b, condition, S.least(condition.shape[1], size)):select(1, 0)
    local last = common.is_readable(kept) and common.values(kept, "condition")[kept.shape[1]]
    common.check(not last or S.less(last, size) ~= false, "its condition selects beyond a size of %d", size)
    return positions.take(b, x, axis, kept)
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
  local order, groups = list.range(0, S.high(slices.shape[1]) - 1), {}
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

---@param b Builder
---@param slices View a small constant
---@param is_sorted boolean
---@return View firsts the first position of each distinct slice
---@return View inverse which of them each slice is
---@return View counts
local function constant_groups(b, slices, is_sorted)
  local groups = equal_groups(slices)
  if not is_sorted then
    list.sort_by(groups, 1)
  end
  local firsts, counts, inverse = {}, {}, list.repeated(0, S.high(slices.shape[1]))
  for index, group in ipairs(groups) do
    firsts[index], counts[index] = group[1], #group
    for _, position in ipairs(group) do
      inverse[position + 1] = index - 1
    end
  end
  return vector(b, firsts), vector(b, inverse), vector(b, counts)
end

---The same at run time.
---@param b Builder
---@param slices View
---@param is_sorted boolean
---@return View firsts
---@return View inverse
---@return View counts
local function groups_of(b, slices, is_sorted)
  local length, width = slices.shape[1], list.product(slices.shape, 2)
  local cut, groups = cuts.new(b, S.high(length)), b:allocate("int64", { 5, S.high(length) })
  b:append({
    kind = "group",
    input = width ~= 0 and b:reshape(slices, { length, width }) or b:fill(slices.dtype, { length, 1 }, 0),
    sorted = is_sorted,
    output = groups,
  })
  local count = cuts.within(b, cut, b:measure(groups:select(1, 3):select(1, 0), 0, length))
  local function row(place, size)
    return groups:select(1, place):slice(1, 0, size)
  end
  return row(0, count), row(1, length), row(2, count)
end

define("Unique", "selection", {
  inputs = "A",
  attributes = { axis = registry.optional("int"), sorted = registry.choice(1, 0) },
  note = NOTE:format("input"),
  lower = function(b, node, input)
    local x, axis = along(b, input, node.axis)
    local slices = x.shape[axis] == 0 and b:fill(x.dtype, { 0 }, 0) or x:move_axis(axis, 1)
    local firsts, inverse, counts = (common.is_readable(slices) and constant_groups or groups_of)(
      b,
      slices,
      node.sorted == 1
    )
    return positions.take(b, x, axis, firsts), firsts, inverse, counts
  end,
})
