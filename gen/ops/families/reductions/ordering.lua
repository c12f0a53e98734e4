-- The largest and smallest elements, and their places.
local E = require("ir.expr")
local S = require("ir.size")
local common = require("ops.common")
local cuts = require("ops.cuts")
local dtypes = require("ir.dtypes")
local layout = require("ir.builder.layout")
local list = require("base.list")
local positions = require("ops.positions")
local registry = require("ops.registry")
local softmax = require("ops.softmax")

local define = registry.family("Ordering")

---The evaluator has no search, so a constant's takes two reductions.
---@param b Builder
---@param x View
---@param axis integer
---@param extreme "max"|"min"
---@param prefers_last boolean
---@return View
local function constant_place_of(b, x, axis, extreme, prefers_last)
  local wins = E.eq(x, b:reduce(extreme, x, { axis }))
  wins = common.is_float(x) and E.bor(wins, E.is_nan(x)) or wins
  local candidates = E.where(wins, E.coordinate(x.shape, axis), prefers_last and 0 or x.shape[axis])
  return b:reduce(prefers_last and "max" or "min", candidates, { axis })
end

---@param b Builder
---@param x View
---@param axis integer
---@param extreme "max"|"min"
---@param prefers_last boolean among equals
---@return View places int64 and with the axis kept
local function place_of(b, x, axis, extreme, prefers_last)
  local shape = list.with(x.shape, axis, 1)
  if x.shape[axis] == 1 then
    return b:fill("int64", shape, 0)
  elseif x:is_constant() then
    return constant_place_of(b, x, axis, extreme, prefers_last)
  end
  local memory_order = layout.follow({ x }, #shape)
  local result, kept = b:allocate("int64", shape, memory_order), list.without(memory_order, { axis })
  local terms = x:permute(list.join(kept, { axis }))
  local node = {
    kind = "reduce",
    combine = (prefers_last and "last_" or "first_") .. extreme,
    shape = terms.shape,
    output = result:permute(kept),
    expr = E.load(terms),
    epilogue = E.cast(
      E.result(S.high(x.shape[axis]) <= dtypes.int32.highest and "int32" or "int64"),
      "int64"
    ),
  }
  return b:commit(result, { node })
end

for name, extreme in pairs({ ArgMax = "max", ArgMin = "min" }) do
  define(name, "search", {
    inputs = "N",
    attributes = { axis = 0, keepdims = 1, select_last_index = 0 },
    note = "A NaN wins, as in NumPy.",
    lower = function(b, node, x)
      local axis = common.axis(node.axis, #x.shape)
      common.check(S.less(0, x.shape[axis]), "axis %d is empty, so there is no element to choose", node.axis)
      local place = place_of(b, x, axis, extreme, node.select_last_index ~= 0)
      return node.keepdims ~= 0 and place or place:select(axis, 0)
    end,
  })
end

define("Hardmax", "search", {
  inputs = "F",
  attributes = { axis = registry.optional("int") },
  scores = "made",
  lower = function(b, node, x)
    local axis = softmax.axes(node, #x.shape)[1]
    if x:count() == 0 then
      return x
    end
    local rows = node.opset < 13
        and b:reshape(x, list.join(list.slice(x.shape, 1, axis - 1), { list.product(x.shape, axis) }))
      or x
    local place, own = place_of(b, rows, axis, "max", false), E.coordinate(rows.shape, axis)
    return b:reshape(b:map(E.cast(E.eq(place, own), x.dtype), { like = rows }), x.shape)
  end,
})

define("TopK", "search", {
  inputs = "Ni",
  attributes = { axis = -1, k = registry.optional("int"), largest = 1, sorted = 1 },
  note = "The result is always sorted, with NaN as the largest value.",
  lower = function(b, node, x, k_input)
    local axis = common.axis(node.axis, #x.shape)
    common.check((node.k == nil) ~= (k_input == nil), "k must be given once, as an attribute or as an input")
    local k, size = node.k or common.sizes(b, common.scalar(k_input, "k"), "k")[1], x.shape[axis]
    local fits = S.all(S.at_most(0, k), S.at_most(k, size))
    common.check(fits, "k is %d but axis %d has %d elements", k, node.axis, size)
    k = cuts.bounded(b, k, size)
    local places = b:argsort(x, axis, k, node.largest ~= 0)
    local own = list.with(positions.own(places.shape), axis, places)
    return b:map(E.element(x, own), { shape = places.shape }), places
  end,
})
