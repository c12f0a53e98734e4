-- Results of the right type and shape for refused operators, so that what lies behind them can be checked.
-- Nothing computes them, and a model that has one never builds.
local common = require("ops.common")
local extents = require("ops.partitioning.extents")
local list = require("base.list")

local placeholders = {}

---@param node SourceNode
---@param name string
---@param type string
---@return any
local function attribute(node, name, type)
  local given = node.attributes[name]
  return given and given.type == type and given.value or nil
end

---@alias Outline fun(node: SourceNode, x: View?): Size[]?, string? the sizes, and the type by default

---@type Outline
local function like_input(_, x)
  return x and extents.of(x), x and x.dtype
end

---@type Outline
local function as_declared(node)
  local shape = attribute(node, "shape", "ints")
  return shape and list.map(shape, extents.fixed), "float32"
end

---@type table<string, Outline>
local OUTLINES = {
  Bernoulli = like_input,
  RandomNormal = as_declared,
  RandomNormalLike = like_input,
  RandomUniform = as_declared,
  RandomUniformLike = like_input,
  Multinomial = function(node, x)
    local samples = extents.fixed(attribute(node, "sample_size", "int") or 1)
    return x and #x.shape == 2 and { extents.of(x)[1], samples } or nil, "int32"
  end,
}

---@param b Builder
---@param node SourceNode
---@param x View? its first input
---@return View? nil if the result's shape is unknown
function placeholders.of(b, node, x)
  local outline = node.domain == "" and OUTLINES[node.op]
  if not outline then
    return nil
  end
  local sizes, dtype = outline(node, x)
  local is_negative = list.find(sizes or {}, function(size)
    return size.high < 0
  end)
  if not sizes or is_negative then
    return nil
  end
  local code = attribute(node, "dtype", "int")
  return extents.attach(b, b:allocate(code and common.dtype(code) or dtype, extents.bounds(sizes)), sizes)
end

return placeholders
