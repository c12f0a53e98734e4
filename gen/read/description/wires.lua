-- Connects the names in a written-out graph to its tensors. A node may name a tensor that comes later.

local errors = require("base.errors")
local list = require("base.list")
local wording = require("base.wording")

local wires = {}

---A tensor, or a mention of one.
---@class Wire
---@field name string? of a tensor
---@field is_settled boolean? the tensor keeps its name
---@field label string? of a mention
---@field scope BlockScope? of a mention
---@field line integer? of a mention
---@field target Wire? the tensor of a mention, once it is known

local PREVIOUS = "."

---@param scope BlockScope
---@param value JsonValue
---@param previous Wire?
---@return Wire
function wires.mention(scope, value, previous)
  local label = scope:text(value)
  if label == PREVIOUS then
    return previous or scope:fail(value.line, "no node or input comes before this one; name a tensor")
  end
  return label == "" and { name = "", is_settled = true }
    or { label = label, scope = scope, line = value.line }
end

---@param scope BlockScope
---@param line integer
---@param label string
---@param wire Wire
function wires.bind(scope, line, label, wire)
  if scope.labels[label] then
    scope:fail(line, 'the name %q is taken; give the node another "name" or other "outputs"', label)
  elseif label == PREVIOUS then
    scope:fail(line, "'.' stands for the previous node; choose another name")
  end
  scope.labels[label] = label ~= "" and wire or nil
end

---@param wire Wire
---@return Wire tensor
function wires.follow(wire)
  local passed = {}
  while not wire.name do
    local scope, label, line = assert(wire.scope), assert(wire.label), assert(wire.line)
    if passed[wire] then
      scope:fail(line, "the graph has a cycle: %q is defined as itself; use another input", label)
    elseif not scope.labels[label] then
      local names = list.sorted_keys(scope.labels)
      local unknown = "nothing here is called %s%s; the names are: %s"
      scope:fail(line, unknown, errors.quote(label), wording.suggestion(label, names), wording.names(names))
    end
    passed[wire], wire = true, wire.target or scope.labels[label]
  end
  for mention in pairs(passed) do
    mention.target = wire
  end
  return wire
end

---@param connected Wire[]
---@return string[]
function wires.names(connected)
  return list.map(connected, function(wire)
    return wires.follow(wire).name
  end)
end

return wires
