-- Results of the right type and shape for refused operators, so that what lies behind them can be checked.
-- Nothing computes them, and a model that has one never builds.
local S = require("ir.size")
local common = require("ops.common")
local list = require("base.list")
local registry = require("ops.registry")

---@param b Builder
---@param node SourceNode
---@param x View? its first input
---@return View? nil if the result's shape is unknown
return function(b, node, x)
  local domain = registry.domains[node.domain]
  local outline = domain and (domain.refused[node.op] or {}).outline
  if not outline then
    return nil
  end
  local function attribute(name, type)
    local given = node.attributes[name]
    return given and given.type == type and given.value or nil
  end
  local sizes, dtype = outline(x, attribute)
  local is_negative = list.find(sizes or {}, function(size)
    return S.high(size) < 0
  end)
  if not sizes or is_negative then
    return nil
  end
  local code = attribute("dtype", "int")
  return b:allocate(code and common.dtype(code) or dtype, sizes)
end
