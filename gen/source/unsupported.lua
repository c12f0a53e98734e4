-- Finds the operators and the opsets that ingot lacks, even in subgraphs that are never lowered.
local blockers = require("base.blockers")
local errors = require("base.errors")
local list = require("base.list")
local registry = require("ops.registry")
local source_graph = require("ir.source")

local MOST_NODES_SHOWN = 4

---@param lack string
---@param found { nodes: string[], holders: string[], reason: string } holders are nodes of the main graph
---@return Finding
local function finding_of(lack, found)
  local nodes, more = found.nodes, #found.nodes - MOST_NODES_SHOWN
  local place = ("%s is not supported (%s %s%s)"):format(
    lack,
    #nodes == 1 and "node" or "nodes",
    table.concat(list.map(list.slice(nodes, 1, math.min(#nodes, MOST_NODES_SHOWN)), errors.quote), ", "),
    more > 0 and (" and %d more"):format(more) or ""
  )
  local reason, advice = blockers.split(found.reason)
  return {
    place = place,
    message = reason,
    text = not advice and place or nil,
    kind = "operator",
    holders = found.holders,
    remedy = { advice = advice or reason },
  }
end

---@param source SourceGraph
---@return Finding[]
return function(source)
  local lacks = {}
  for _, holder in ipairs(source.nodes) do
    for _, node in ipairs((source_graph.flatten({ holder }))) do
      local _, reason = registry.find(node)
      if reason then
        local op = node.domain == "" and node.op or node.domain .. "." .. node.op
        local is_too_new = node.domain == "" and node.opset > registry.onnx.newest_opset
        local lack = is_too_new and "opset " .. node.opset or "operator " .. errors.plain(op)
        lacks[lack] = lacks[lack] or { nodes = {}, holders = {}, reason = reason }
        table.insert(lacks[lack].nodes, node.name)
        table.insert(lacks[lack].holders, holder.name)
      end
    end
  end
  return list.map(list.sorted_keys(lacks), function(lack)
    return finding_of(lack, lacks[lack])
  end)
end
