-- The float nodes that are part of a quantised group, which no mode narrows: those between levels and
-- levels, and those that scale integer sums.
local list = require("base.list")
local registry = require("ops.registry")
local roles = require("source.precision.roles")

---@param facts NodeFacts?
---@return boolean?
local function is_quantisation(facts)
  return facts and registry.of(facts.node).class == "quantisation"
end

---@param value ValueFacts?
---@return boolean? whether it is a cast of a product's integer sums, perhaps with their bias
local function casts_sums(value)
  local cast = value and value.producer
  local maker = cast and registry.of(cast.node).class == "cast" and cast.inputs[1].producer
  maker = maker and registry.of(maker.node).arithmetic == "sum" and maker.inputs[1].producer or maker
  return maker and registry.of(maker.node).sums_levels ~= nil
end

---@param nodes NodeFacts[] producers before consumers
---@return table<NodeFacts, any> as a set
return function(nodes)
  local is_fed, members = {}, {}
  for _, facts in ipairs(nodes) do
    local makers = {}
    for _, input in pairs(facts.inputs) do
      makers[#makers + 1] = roles.is_float(input.dtype) and not input.is_constant and { input.producer }
        or nil
    end
    is_fed[facts] = makers[1]
      and not registry.of(facts.node).has_products
      and list.all(makers, function(maker)
        return is_quantisation(maker[1]) or is_fed[maker[1]]
      end)
  end
  for _, facts in ipairs(list.reversed(nodes)) do
    local readers = {}
    for _, output in pairs(facts.outputs) do
      list.extend(readers, output.consumers)
    end
    local ends_in_levels = readers[1]
      and list.all(readers, function(reader)
        return is_quantisation(reader) or members[reader]
      end)
    local scales_sums = casts_sums(facts.inputs[1]) or casts_sums(facts.inputs[2])
    members[facts] = is_fed[facts] and ends_in_levels or scales_sums
  end
  return members
end
