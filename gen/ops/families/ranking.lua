-- The largest or smallest elements, in order.
local E = require("ir.expr")
local common = require("ops.common")
local list = require("base.list")
local registry = require("ops.registry")

local define = registry.family("Ordering")

define("TopK", "search", {
  inputs = "Ni",
  attributes = { axis = -1, k = registry.optional("int"), largest = 1, sorted = 1 },
  note = "The result is always sorted, with NaN as the largest value.",
  lower = function(b, node, x, k_input)
    local axis = common.axis(node.axis, #x.shape)
    common.check((node.k == nil) ~= (k_input == nil), "k must be given once, as an attribute or as an input")
    local k = node.k or common.value(k_input, "k") --[[@as integer]]
    common.check(
      k >= 0 and k <= x.shape[axis],
      "k is %d but axis %d has %d elements",
      k,
      node.axis,
      x.shape[axis]
    )
    local places = b:argsort(x, axis, k, node.largest ~= 0)
    local positions = list.map(x.shape, function(_, other)
      return other == axis and places or E.coordinate(places.shape, other)
    end)
    return b:map(E.element(x, positions), { shape = places.shape }), places
  end,
})
