-- A second term needs a bfloat16 layer, and only the precision plan knows whether there is one.
local errors = require("base.errors")
local knobs = require("options.knobs")
local list = require("base.list")
local needs = require("options.knobs.needs")
local registry = require("ops.registry")

---@param program Program
---@param items Request[] those that one value led to
---@return boolean
local function is_served(program, items)
  local layers = list.filter(program.source_nodes, function(node)
    return registry.of(node).weights
      and list.find(items, function(item)
        return knobs.concerns(item, node.name)
      end)
  end)
  local narrow = list.find(layers, function(node)
    return (program.plans[node].planned_dtype or program.plans[node].dtype) == "bfloat16"
  end)
  local were_cut_off = #layers == 0 and #program.settings.cut_at > 0
  return narrow ~= nil or were_cut_off
end

---@param program Program
return function(program)
  local asking = list.filter(program.settings.knobs.assignments, function(item)
    return item.spelling.declaration.needs_bfloat16 and not needs.is_off(item)
  end)
  for _, asked in ipairs(asking) do
    local siblings = list.filter(asking, function(item)
      return item.name == asked.name and item.place == asked.place
    end)
    if asked == siblings[1] and not is_served(program, siblings) then
      if not needs.follows(asked, program.settings.precision) then
        local unmet = "%s: %s=%s needs a bfloat16 layer, and none of those that it covers is one; "
          .. "add --precision mixed_bfloat16, or drop the knob"
        errors.input(unmet, asked.place, asked.spelling.name, asked.value)
      end
      errors.notice("%s goes off, because none of the layers that it covers is bfloat16", asked.spelling.name)
    end
  end
end
