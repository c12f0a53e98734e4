-- Follows a state's elements through the copies that take them from its input to its output.
local graph = require("ir.graph")
local list = require("base.list")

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
  local carries = { [state.input.view.tensor] = true }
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

return copies
