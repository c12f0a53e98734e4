-- A typed source graph as text, for --dump_after and for the tests of its passes.
local errors = require("base.errors")
local list = require("base.list")
local source_graph = require("ir.source")

---@param attribute SourceAttribute
---@return string? nil for what does not fit in a line
local function attribute_text(attribute)
  local kind, value = attribute.type, attribute.value
  if kind == "ints" or kind == "floats" or kind == "nodes" then
    return list.show(kind == "nodes" and list.names(value) or value)
  end
  return (kind == "int" or kind == "float" or kind == "string") and tostring(value) or nil
end

---@param node SourceNode
---@param facts NodeFacts? absent if it was not lowered
---@param plan NodePlan?
---@return string
local function node_text(node, facts, plan)
  local results = list.map(node.outputs, function(name, place)
    local value = facts and facts.outputs[place]
    if not value then
      return name
    end
    local dtype = plan and plan.outputs[place] or value.dtype
    local is_folded = value.is_constant and not value.follows_sizes
    return ("%s: %s%s%s"):format(name, is_folded and "constant " or "", dtype, list.show(value.shape))
  end)
  local operands = list.map(node.inputs, function(name, place)
    return plan and plan.inputs[place] and name .. " as " .. plan.inputs[place] or name
  end)
  for _, name in ipairs(list.sorted_keys(node.attributes)) do
    local text = attribute_text(node.attributes[name])
    operands[#operands + 1] = text and name .. "=" .. text
  end
  local sources = list.unique(list.names(list.join(node.absorbed or {}, { node })))
  return ("%s = %s(%s)  # %s%s%s"):format(
    table.concat(results, ", "),
    node.op,
    table.concat(operands, ", "),
    table.concat(sources, ", "),
    node.rule and "; " .. node.rule or "",
    source_graph.user_of(node).has_exact_sums and "; exact sums" or ""
  )
end

---@param typed TypedGraph
---@return string a line for each node
return function(typed)
  local lines, facts_of = {}, {}
  for _, facts in ipairs(typed.facts) do
    facts_of[facts.node] = facts
  end
  local function add(source, indent)
    for _, node in ipairs(source.nodes) do
      local plan = typed.plans and typed.plans[node]
      lines[#lines + 1] = indent .. errors.plain(node_text(node, plan and plan.facts or facts_of[node], plan))
      for _, name in ipairs(source_graph.graph_attributes(node)) do
        lines[#lines + 1] = indent .. "  " .. errors.plain(name) .. ":"
        add(node.attributes[name].value, indent .. "    ")
      end
    end
    lines[#lines + 1] = indent .. "return " .. errors.plain(table.concat(list.names(source.outputs), ", "))
  end
  add(typed.source, "")
  return table.concat(lines, "\n") .. "\n"
end
