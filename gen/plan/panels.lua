-- Makes the entries pack each product's weights in one way, so that those are stored once. Left alone, each
-- would take the width of panel that suits its own shape, and so would the two forms of a Winograd layer. No
-- bit depends on the choice. In a build of several targets, strips.lua sees to that.
local contraction = require("ir.contraction")
local conv = require("kernels.products.conv")
local graph = require("ir.graph")
local list = require("base.list")

---@class PanelReader
---@field node Node
---@field cycles table<integer, number> by width
---@field entry { cycles: number }

---@param node Node
---@param problem Contraction
---@param target Target
---@return table<integer, number> cycles by width
---@return number least
local function estimates(node, problem, target)
  local plans, cycles = conv.ranked(node, problem, target), {}
  for _, plan in ipairs(plans) do
    cycles[plan.width] = cycles[plan.width] or plan.cycles
  end
  return cycles, plans[1].cycles
end

---@param readers PanelReader[]
---@return integer width that costs the entries the least, each in proportion to its own time
local function best_width(readers)
  local best, least = nil, math.huge
  for _, width in ipairs(list.sorted_keys(readers[1].cycles)) do
    local cost = 0
    for _, reader in ipairs(readers) do
      local cycles = reader.cycles[width] or math.huge
      cost = cost
        + (reader.node.is_for_small_maps and cycles < math.huge and 0 or cycles) / reader.entry.cycles
    end
    best, least = cost < least and width or best, math.min(cost, least)
  end
  return assert(best, "every kind of tile has a width of one vector")
end

---@param program Program
return function(program)
  local module, choices, readers_of = program.module, program.schedule.choices, {}
  local function is_second_form(node)
    return node.is_for_small_maps
  end
  if program.schedules[2] or not (module.shares or list.find(module:nodes(), is_second_form)) then
    return
  end
  for _, entry in ipairs(module.entries) do
    local total = { cycles = 1 }
    for _, node in ipairs(graph.flatten(entry.nodes)) do
      local problem = (node.kind == "conv" or node.kind == "matmul") and contraction.of(node, choices[node])
      if problem and problem.is_packed then
        local key, cycles, least = problem.weights:key(), estimates(node, problem, program.schedule.target)
        total.cycles = total.cycles + least
        list.append_at(readers_of, key, { node = node, cycles = cycles, entry = total })
      end
    end
  end
  for _, readers in pairs(readers_of) do
    local width = best_width(readers)
    local direct = list.find(readers, function(reader)
      return not reader.node.winograd
    end)
    for _, reader in ipairs((module.shares or readers[2]) and readers or {}) do
      choices[reader.node].panel_width, choices[reader.node].packs_by_tap =
        width, direct ~= nil or reader.node.coding ~= nil
    end
  end
end
