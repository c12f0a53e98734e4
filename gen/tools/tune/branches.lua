-- Lowers a node once for each form of its weights, and lets switches choose among those at run time.

local layout = require("ir.builder.layout")
local list = require("base.list")

---@param b Builder
---@param weights View the form for when no switch is on
---@param choices { is_on: View, weights: View }[] of which the last that is on wins
---@param lower fun(weights: View): table<integer, View>
---@return table<integer, View>
return function(b, weights, choices, lower)
  local results = {}
  local function arm(form)
    return b:block(function()
      local made = lower(form)
      for _, place in
        ipairs(list.sorted_keys(made --[[@as table]]))
      do
        local x = made[place]
        results[place] = results[place] or b:allocate(x.dtype, x.shape, layout.follow({ x }, #x.shape))
        b:assign(results[place], x)
      end
    end)
  end
  local nodes = arm(weights)
  for _, choice in ipairs(choices) do
    local narrow, otherwise = arm(choice.weights), nodes
    nodes = b:block(function()
      b:branch(choice.is_on, narrow, otherwise)
    end)
  end
  list.extend(b.nodes, nodes)
  return results
end
