-- A second term needs a bfloat16 layer, and only the precision plan knows whether there is one.
local errors = require("base.errors")
local knobs = require("options.knobs")
local list = require("base.list")
local needs = require("options.knobs.needs")
local registry = require("ops.registry")
local values = require("options.knobs.values")

---@param program Program
---@param items KnobAssignment[] those that one value led to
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
  local resolved = program.settings.knobs
  local asking = list.filter(resolved.assignments, function(item)
    local knob = values.knobs[item.name]
    return knob.needs_bfloat16 and item.value ~= values.off(knob)
  end)
  for _, asked in ipairs(asking) do
    local siblings = list.filter(asking, function(item)
      return item.name == asked.name and item.place == asked.place
    end)
    if asked == siblings[1] and not is_served(program, siblings) then
      if not needs.follows(asked, { source = resolved.precision_source }) then
        local unmet = "%s: %s=%s needs a bfloat16 layer, and none of those that it covers is one; "
          .. "add --precision_mode_v2 mixed_bfloat16, or drop the knob"
        errors.input(unmet, asked.place, asked.name, asked.value)
      end
      errors.notice("%s goes off, because none of the layers that it covers is bfloat16", asked.name)
    end
  end
end
