-- Lets nodes read a narrow tensor itself instead of a float32 copy of it, since every load widens.
local Uses = require("optimise.uses")
local dtypes = require("ir.dtypes")
local graph = require("ir.graph")
local list = require("base.list")

---@param node Node
---@param uses Uses
---@return Tensor? the tensor that the node widens, element for element, if neither changes later
local function widened_by(node, uses)
  local source = graph.copied(node)
  if not source or node.output.dtype ~= "float32" or dtypes[source.dtype].compute == source.dtype then
    return nil
  end
  local function is_settled(subject)
    return subject.role == "input" or subject.role == "temporary" and uses.writers[subject].count == 1
  end
  local is_alike = source:covers_tensor()
    and node.output:covers_tensor()
    and list.equal(source.strides, node.output.strides)
  return is_alike and is_settled(source.tensor) and is_settled(node.output.tensor) and source.tensor or nil
end

---@param entry Entry
return function(entry)
  local uses, narrow = Uses.of(entry), {}
  for _, node in ipairs(graph.flatten(entry.nodes)) do
    local source = widened_by(node, uses)
    if source then
      narrow[node.output.tensor] = source
    end
  end
  if next(narrow) then
    entry.nodes = graph.rebuild_backwards(entry.nodes, function(node)
      return graph.map_views(node, function(source, field)
        return source:over(field ~= "output" and narrow[source.tensor] or source.tensor)
      end)
    end)
  end
end
