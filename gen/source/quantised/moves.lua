-- An operator that only moves dequantised values moves their levels instead.
local Draft = require("source.rewriting.draft")
local E = require("ir.expr")
local groups = require("source.quantised.draft")
local list = require("base.list")
local registry = require("ops.registry")

local need = Draft.need

---@param draft GroupDraft
---@param node SourceNode
---@param x Levelled its first input
---@return string[] inputs that give its results' levels
local function on_levels(draft, node, x)
  if node.op == "Concat" then
    return list.map(node.inputs, function(name)
      local part = groups.dequantised(draft, name)
      return need(groups.are_alike(draft, x, part) and part.levels)
    end)
  elseif node.op == "Pad" then
    local value = draft:constant(node, 3)
    need(node.opset >= 11 and groups.is_uniform(draft, x) and groups.is_ordinary(draft, x.scale))
    need(draft:call(node).mode ~= "constant" or not value or draft.builder:always(E.eq(value, 0)))
    return { x.levels, node.inputs[2], x.zero, node.inputs[4] }
  end
  need(groups.picks(draft, node))
  need(
    registry.of(node).class ~= "pool" or groups.is_uniform(draft, x) and groups.is_ordinary(draft, x.scale)
  )
  return list.with(node.inputs, 1, x.levels)
end

---@param draft GroupDraft
---@param node SourceNode
return function(draft, node)
  local x = groups.dequantised(draft, node.inputs[1])
  local inputs = on_levels(draft, node, x)
  for _, name in ipairs(node.outputs) do
    need(draft:view(name).dtype == "float32")
  end
  local function twin(own, suffix)
    return draft:add(node, { inputs = own, rule = groups.RULE, level_type = x.dtype }, suffix)
  end
  -- A scale for each channel has the shape of the levels, and goes the same way.
  local function follow(name, suffix)
    return #draft:view(name).shape == 0 and list.repeated(name, #node.outputs)
      or twin(list.with(inputs, 1, name), suffix)
  end
  local scales, zeros, levels = follow(x.scale, "/scale"), follow(x.zero, "/zero"), twin(inputs, "/levels")
  local reals = list.map(node.outputs, function(name, index)
    local moved = list.changed(x, { levels = levels[index], scale = scales[index], zero = zeros[index] })
    draft.dequantised[draft.scope[name]] = moved
    return groups.stand_in("Real", { moved.levels, moved.scale, moved.zero }, {}, { outputs = { name } })
  end)
  -- Weights that end in a float product stay as the model has them, for the builder to keep packed.
  if draft:view(node.outputs[1]):is_constant() then
    draft.removable[node] = "float32"
  else
    groups.supersede(draft, node, reals)
  end
end
