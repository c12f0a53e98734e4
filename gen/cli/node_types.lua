-- The rows in which `ingot inspect` shows the dtype of each node and the reason for it.

local errors = require("base.errors")
local list = require("base.list")
local plan = require("source.precision.plan")
local wording = require("base.wording")

local node_types = {}

---@alias NodeSummary {name: string, op: string, dtype: string, reason: string}

local MOST_SINGLE_ROWS, MOST_EXAMPLES = 30, 4

---@param nodes NodeSummary[]
---@param key_of fun(node: NodeSummary): string
---@return NodeSummary[][] groups the largest first, then in the model's order
local function grouped(nodes, key_of)
  return list.sorted(list.grouped(nodes, key_of), function(group)
    return -#group
  end)
end

---@param nodes NodeSummary[]
---@param field "op"|"dtype"
---@return string tally such as "53 Conv, 1 Gemm"
local function tally(nodes, field)
  local groups = grouped(nodes, function(node)
    return node[field]
  end)
  local counts = list.map(list.slice(groups, 1, MOST_EXAMPLES), function(group)
    return #group .. " " .. errors.plain(group[1][field])
  end)
  return table.concat(counts, ", ") .. (#groups > MOST_EXAMPLES and ", ..." or "")
end

---Reasons that differ only in the node that they quote are of one kind.
---@param node NodeSummary
---@return string
local function kind_of_reason(node)
  return (node.reason:gsub("%f[%S]'.*'", "..."))
end

---@param nodes NodeSummary[]
---@return string[][]
local function group_rows(nodes)
  local rows = {}
  local groups = grouped(nodes, function(node)
    return node.dtype .. " " .. kind_of_reason(node)
  end)
  for _, group in ipairs(groups) do
    local first = group[1]
    local text = #group == 1 and ("%s: %s"):format(errors.plain(first.reason), errors.quote(first.name))
      or ("%s: %s"):format(errors.plain(kind_of_reason(first)), tally(group, "op"))
    rows[#rows + 1] = { ("%s in %s"):format(wording.count(#group, "node"), first.dtype), text }
  end
  rows[#rows + 1] = { "--json lists every node" }
  return rows
end

---@param node NodeSummary
---@return string[]
local function single_row(node)
  return { errors.plain(node.name), ("%-8s  %s"):format(node.dtype, errors.plain(node.reason)) }
end

---@param nodes NodeSummary[]
---@return string[][] rows a label and perhaps a text each
function node_types.rows(nodes)
  local changed = list.find(nodes, function(node)
    return node.reason ~= plan.UNCHANGED
  end)
  if not changed then
    local summary = ("every node is %s: %s"):format(plan.UNCHANGED, tally(nodes, "dtype"))
    return { #nodes > 0 and { summary } or nil }
  end
  return #nodes <= MOST_SINGLE_ROWS and list.map(nodes, single_row) or group_rows(nodes)
end

return node_types
