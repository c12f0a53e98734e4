-- Explains the scalar kernels that only keep track of run-time extents. Their int64 is ingot's own, so the
-- usual advice, to cast it, could not be followed.
local list = require("base.list")

local obstacles = {}

local BOOKKEEPING = {
  reason = "it computes a run-time extent, or indices that follow one",
  advice = "keep the full shape and use Where",
}

---@param values table<integer, ValueFacts>
---@return boolean
local function has_extent(values)
  for _, value in pairs(values) do
    if next(value.dynamic or {}) then
      return true
    end
  end
  return false
end

---@param entry Entry
---@param node Node
---@return boolean
local function keeps_books(entry, node)
  local plan = entry.plans[node.origin]
  if not plan then
    return entry.shapes ~= nil and node.output ~= nil and node.output.tensor == entry.shapes.view.tensor
  end
  local facts = plan.facts
  -- The facts of a gather that was put off are those of its full form.
  local is_put_off = node.origin.op:find("^Gather") and list.index_of(node.rules or {}, "defer_extract")
  return (has_extent(facts.inputs) or has_extent(facts.outputs) or is_put_off ~= nil)
    and (facts.inputs[1] or {}).dtype ~= "int64"
end

---@param entry Entry
---@param node Node
---@param obstacle Obstacle? its kernel's
---@return Obstacle?
function obstacles.explained(entry, node, obstacle)
  local is_ours = obstacle and obstacle.dtype == "int64" and keeps_books(entry, node)
  return is_ours and BOOKKEEPING or obstacle
end

return obstacles
