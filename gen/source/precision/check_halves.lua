-- A second half needs a bfloat16 layer, and only the precision plan knows whether there is one.
local errors = require("base.errors")
local knobs = require("options.knobs")
local list = require("base.list")
local needs = require("options.knobs.needs")
local registry = require("ops.registry")

---@param typed TypedGraph
---@param items Request[] those that one value led to
---@return boolean
local function is_served(typed, items)
  local layers = list.filter(typed.users, function(node)
    return registry.of(node).weights
      and list.find(items, function(item)
        return knobs.concerns(item, node.name)
      end)
  end)
  local narrow = list.find(layers, function(node)
    return (typed.plans[node].planned_dtype or typed.plans[node].dtype) == "bfloat16"
  end)
  local were_cut_off = #layers == 0 and #typed.settings.cut_at > 0
  return narrow ~= nil or were_cut_off
end

---@param typed TypedGraph with its precision plan
---@return TypedGraph the same one
return function(typed)
  local asking = list.filter(typed.settings.knobs.assignments, function(item)
    return item.spelling.declaration.needs_bfloat16 and not needs.is_off(item)
  end)
  local function given_as(item)
    return item.name .. " " .. item.place
  end
  for _, items in ipairs((list.grouped(asking, given_as))) do
    local asked = items[1]
    if not is_served(typed, items) then
      if not needs.follows(asked, typed.settings.precision) then
        local unmet = "%s: %s=%s needs a bfloat16 layer, and none of those that it covers is one; "
          .. "add --precision mixed_bfloat16, or drop the knob"
        errors.input(unmet, asked.place, asked.spelling.name, asked.value)
      end
      errors.notice("%s goes off, because none of the layers that it covers is bfloat16", asked.spelling.name)
    end
  end
  return typed
end
