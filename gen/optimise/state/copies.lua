-- Follows a state's elements through the copies that take them from its input to its output.
local graph = require("ir.graph")
local list = require("base.list")
local tensor = require("ir.tensor")

local copies = {}

---@param uses Uses
---@param subject Tensor
---@return Node[] in running order
function copies.writers(uses, subject)
  local nodes = {}
  for node in pairs((uses.writers[subject] or {}).nodes or {}) do
    nodes[#nodes + 1] = node
  end
  return list.reversed(uses:latest_first(nodes))
end

---@param uses Uses
---@param state State
---@return table<Tensor, boolean> true for the input, the output and the temporaries on the way between them
function copies.carriers(uses, state)
  local carries = state.input and { [state.input.view.tensor] = true } or {}
  if not state.output then
    return carries
  end
  local function visit(subject)
    carries[subject] = false
    for _, writer in ipairs(copies.writers(uses, subject)) do
      local source = graph.copied(writer) and writer.expr.view:root()
      if source and carries[source] == nil and source.role == "temporary" then
        visit(source)
      end
      carries[subject] = carries[subject] or source and carries[source] or false
    end
  end
  visit(state.output.view.tensor)
  carries[state.output.view.tensor] = true
  return carries
end

---@param nodes Node[]
---@param homes table<Tensor, Tensor> for some tensors, another with the same layout. It gains the moving ones
---@return Node[] that work on those instead
function copies.rehoused(nodes, homes)
  local function home_of(subject)
    if subject.base and not homes[subject] and homes[tensor.root(subject)] then
      homes[subject] = tensor.moving(home_of(subject.base), subject.loop, subject.steps)
    end
    return homes[subject] or subject
  end
  return graph.rebuild_backwards(nodes, function(node)
    local is_changed = list.find(graph.views(node), function(source)
      return homes[source:root()]
    end)
    return is_changed
        and graph.map_views(node, function(source)
          return source:over(home_of(source.tensor))
        end)
      or node
  end)
end

return copies
