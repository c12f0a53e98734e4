-- The operators that choose elements by their values: NonZero, Compress, Unique and TopK.
local E = require("ir.expr")
local common = require("ops.common")
local cuts = require("ops.extents.cuts")
local elements = require("ops.extents.elements")
local extents = require("ops.extents")
local list = require("base.list")
local positions = require("ops.positions")
local reshape = require("ops.extents.reshape")
local rules = require("ops.extents.rules")
local take = require("ops.extents.take")

---@param x View
---@return boolean whether the ordinary lowering cannot find the answer at build time
local function is_undecided(x)
  return not common.is_readable(x)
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
  return reshape.to(b, x, { extents.product(b, extents.of(x)) }, true), 1
end

-- Exporters repeat NonZero for each use of a mask. One result for all gives the uses one extent too.
---@type table<Node[], table<string, View>> by the block that has computed them
local earlier = setmetatable({}, { __mode = "k" })

---@param b Builder
---@param x View of rank 1 or more
---@param natural integer the most elements that can be found without an error
---@return View [found, rank] the coordinates of the elements that are not 0, in row-major order
local function nonzero(b, x, natural)
  local bound, rank = cuts.bound(b, natural), #x.shape
  if x:count() == 0 then
    return b:fill("int64", { 0, rank }, 0)
  end
  local limits = list.map(extents.of(x), function(size)
    return size.value and size.value:key() or ""
  end)
  local key, known = table.concat(list.join({ x:key(), natural, bound }, limits), " "), earlier[b.nodes] or {}
  if known[key] then
    return known[key]
  end
  local flags, inside = b:cast(x, "bool"), extents.inside(x)
  flags = inside and b:map(E.band(flags, inside), { shape = x.shape }) or extents.plain(flags)
  local found = b:allocate("int64", { bound + 1, rank })
  b:append({ kind = "find", input = flags:is_contiguous() and flags or b:copy(flags), output = found })
  local count = found:select(1, bound):select(1, 0)
  if natural < x:count() then
    b:check(b:map(E.le(count, natural)), "INDEX_OUT_OF_RANGE")
  end
  known[key] = extents.attach(b, found, { cuts.within(b, count, bound, natural), extents.fixed(rank) })
  earlier[b.nodes] = known
  return known[key]
end

rules.define("NonZero", {
  also = is_undecided,
  lower = function(b, _, _, x)
    local found = nonzero(b, #x.shape == 0 and x:insert_axis(1) or x, x:count())
    return extents.attach(b, found:move_axis(1, 2), { extents.fixed(#x.shape), extents.of(found)[1] })
  end,
})

rules.define("Compress", {
  also = function(_, condition)
    return is_undecided(condition)
  end,
  lower = function(b, node, _, input, condition)
    common.check_rank(condition, "condition", 1, 1)
    local x, axis = along(b, input, node.axis)
    local found = nonzero(b, condition, math.min(condition.shape[1], x.shape[axis]))
    return take.slices(b, x, axis, extents.attach(b, found:select(2, 0), { extents.of(found)[1] }))
  end,
})

rules.define("Unique", {
  also = is_undecided,
  lower = function(b, node, ordinary, input)
    local x, axis = along(b, input, node.axis)
    local length, others = extents.of(x)[axis], list.without(list.range(1, #x.shape), { axis })
    if length.high == 0 then
      local values, firsts, inverse, counts = ordinary(x)
      return extents.attach(b, values, extents.of(x)), firsts, inverse, counts
    end
    local slices = extents.masked(b, x, others, 0):move_axis(axis, 1)
    local width = list.product(slices.shape, 2)
    local groups = b:allocate("int64", { 5, length.high })
    b:append({
      kind = "group",
      input = width > 0 and b:reshape(slices, { length.high, width })
        or b:fill(x.dtype, { length.high, 1 }, 0),
      sizes = extents.vector(b, { length }),
      sorted = node.sorted == 1,
      output = groups,
    })
    local count = cuts.extent(b, groups:select(1, 3):select(1, 0), length.high)
    local firsts = extents.attach(b, groups:select(1, 0), { count })
    return take.slices(b, x, axis, firsts),
      firsts,
      extents.attach(b, groups:select(1, 1), { length }),
      extents.attach(b, groups:select(1, 2), { count })
  end,
})

rules.define("TopK", {
  takes = { 1 },
  also = function(_, k)
    return k and not k:is_constant()
  end,
  lower = function(b, node, _, x, k_input)
    local axis, last = common.axis(node.axis, #x.shape), #x.shape
    common.check((node.k == nil) ~= (k_input == nil), "k must be given once, as an attribute or as an input")
    local length = extents.of(x)[axis]
    local k = node.k and extents.fixed(node.k) or common.scalar(k_input, "k") and elements.of(k_input)[1]
    local may_fit = k.high >= 0 and k.low <= length.high
    common.check(may_fit, "k is %d but axis %d has at most %d elements", k.low, node.axis, length.high)
    local wanted = extents.value(k)
    if not extents.same(k, length) then
      extents.require(b, E.band(E.le(0, wanted), E.le(wanted, extents.value(length))))
    end
    if k.value then
      local natural = math.min(k.high, length.high)
      local bound = cuts.bound(b, natural)
      k = bound == natural and k.low >= 0 and extents.at_most(k, bound)
        or cuts.within(b, E.max(wanted, 0), bound, natural)
    end
    local sizes = list.with(extents.of(x), axis, k)
    local shape = extents.bounds(sizes)
    if list.product(shape) == 0 then
      return extents.attach(b, b:fill(x.dtype, shape, 0), sizes),
        extents.attach(b, b:fill("int64", shape, 0), sizes)
    end
    local places = b:allocate("int64", shape)
    b:append({
      kind = "sort",
      descending = node.largest ~= 0,
      input = x:move_axis(axis, last),
      sizes = (length.value or k.value) and extents.vector(b, { length, k }) or nil,
      output = places:move_axis(axis, last),
    })
    places = extents.attach(b, places, sizes)
    local own = list.with(positions.own(shape), axis, E.load(extents.masked(b, places, { axis }, 0)))
    return extents.attach(b, positions.read(b, x, own, shape), sizes), places
  end,
})
