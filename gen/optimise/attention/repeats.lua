-- Computes once what every layer computes again from the same tensors: masks, positions and rotary angles.
local E = require("ir.expr")
local S = require("ir.size")
local dtypes = require("ir.dtypes")
local graph = require("ir.graph")
local list = require("base.list")

---@param entry Entry
return function(entry)
  local writers, earlier, twins = graph.writers(entry.nodes), {}, {}
  local function is_settled(source)
    local owner = source.tensor
    return not (owner.base or owner.is_variable) and #(writers[owner] or {}) <= 1
  end
  local function with_twins(node)
    for _, field in ipairs(graph.kinds[node.kind].blocks) do
      node[field] = list.map(node[field], with_twins)
    end
    local changes = list.find(graph.reads(node), function(source)
      return twins[source.tensor]
    end)
    return changes
        and graph.map_views(node, function(source)
          return source:over(twins[source.tensor] or source.tensor)
        end)
      or node
  end
  -- A loop steps through these by their own names.
  local is_base = {}
  for _, node in ipairs(graph.flatten(entry.nodes)) do
    for _, source in ipairs(graph.reads(node)) do
      is_base[source:root()] = is_base[source:root()] or source.tensor.base ~= nil
    end
  end
  entry.nodes = list.collect(entry.nodes, function(node)
    node = with_twins(node)
    local output = node.kind == "map" and node.output
    -- Whether a narrow float is rounded depends on its readers.
    local may_share = output
      and output.tensor.role == "temporary"
      and dtypes[output.dtype].compute == output.dtype
      and not is_base[output.tensor]
      and output:covers_tensor()
      and list.all(list.join(E.views(node.expr), { output }), is_settled)
    if not (output and may_share) then
      return node
    end
    local key = table.concat(list.map(output:sizes(), S.key), ",") .. node.expr.id
    earlier[key] = earlier[key] or node
    twins[output.tensor] = earlier[key] ~= node and earlier[key].output.tensor or nil
    return earlier[key] == node and node or nil
  end)
end
