-- x sigmoid(x) becomes one function, which takes about half the time. It comes before fusion, whose settings
-- then change no bit.
local E = require("ir.expr")
local graph = require("ir.graph")
local list = require("base.list")
local rewrite = require("optimise.rewrite")

local RULE = { name = "swish", exact = false, kinds = { "map" } }

---@type Rewrite
local function joined(node, uses, entry)
  for _, product in ipairs(E.walk(node.expr)) do
    for place, factor in ipairs(product.op == "mul" and product.dtype == "float32" and product.args or {}) do
      local x = product.args[3 - place]
      local step = factor.op == "load" and uses:private_producer(factor.view.tensor, node)
      local is_step = step
        and step.kind == "map"
        and step.output.dtype == "float32"
        and E.load(step.output) == factor
      if step and is_step and product == node.expr and step.expr == E.sigmoid(x) then
        if step.origin and step.origin ~= node.origin then
          entry.joined_steps[step.origin] = "Swish"
        end
        return list.changed(node, { expr = E.swish(x) }), step
      elseif factor.op == "sigmoid" and factor.args[1] == x then
        return list.changed(node, { expr = E.replace(node.expr, product, E.swish(x)) })
      end
    end
  end
  return nil
end

---@param entry Entry
return function(entry)
  local has_sigmoid = list.find(graph.flatten(entry.nodes), function(node)
    return node.kind == "map" and list.find_by(E.walk(node.expr), "op", "sigmoid") ~= nil
  end)
  if has_sigmoid then
    rewrite.pass(RULE, joined)(entry)
  end
end
