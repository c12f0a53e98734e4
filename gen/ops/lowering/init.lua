-- Walks a source graph and calls each operator's lowering, collecting problems in the user's names.
local Stem = require("source.image.stem")
local Typing = require("ops.lowering.typing")
local blockers = require("base.blockers")
local common = require("ops.common")
local cuts = require("ops.partitioning.cuts")
local elements = require("ops.partitioning.elements")
local errors = require("base.errors")
local extents = require("ops.partitioning.extents")
local limits = require("base.limits")
local list = require("base.list")
local placeholders = require("ops.lowering.placeholders")
local registry = require("ops.registry")
local rules = require("ops.partitioning")
local stored_bytes = require("ops.lowering.stored_bytes")
local tensor = require("ir.tensor")
local up_blocks = require("source.subpixel")
require("ops.families")

---A value is false once its producer has failed, so that its consumers stay quiet.
---@alias Scopes table<string, Known|false>

---@class Lowering
---@field builder Builder
---@field failures Finding[]
---@field unsupported table<string, { nodes: string[], holders: string[], reason: string }> by operator
---@field typing Typing
---@field count integer
---@field repeats table<SourceNode, integer> how often each has been lowered
---@field excess integer of those, the ones that a single unrolled loop does not explain
local Lowering = {}
Lowering.__index = Lowering

local MOST_NODES_SHOWN = 4
-- A turn may be lowered more than once, in search of a form that works.
local REPEATS_OF_A_TURN, FEWEST_FREE_REPEATS = 3, 384

---@param typing Typing
---@return Lowering
function Lowering.new(typing)
  local fields = { builder = typing.builder, typing = typing, failures = {}, unsupported = {}, count = 0 }
  fields.repeats, fields.excess = {}, 0
  return setmetatable(fields, Lowering)
end

---Runs an action and records a user error instead of raising it.
---@param place string
---@param action fun()
---@param node SourceNode? at that place
function Lowering:attempt(place, action, node)
  local succeeded, failure = xpcall(action, errors.trace)
  if succeeded then
    return
  elseif not errors.is(failure) then
    error(("at %s: %s"):format(place, failure), 0)
  end
  local asks_for_flag = not cuts.are_allowed(self.builder) and failure.message:find(cuts.FLAG, 1, true)
  self.failures[#self.failures + 1] = {
    place = place,
    message = failure.message,
    node = node,
    kind = failure.kind or asks_for_flag and "partitioning" or nil,
    subject = failure.subject,
    is_misfit = failure.is_misfit,
  }
end

---@return Finding[]
function Lowering:problems()
  local problems = list.map(list.sorted_keys(self.unsupported), function(lack)
    local found = self.unsupported[lack]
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
  end)
  return list.extend(problems, self.failures)
end

---@param source SourceGraph
---@param holder SourceNode? the node of the main graph that it lies in
function Lowering:find_unsupported(source, holder)
  for _, node in ipairs(source.nodes) do
    local _, reason = registry.find(node)
    if reason then
      local op = node.domain == "" and node.op or node.domain .. "." .. node.op
      local is_too_new = node.domain == "" and node.opset > registry.onnx.newest_opset
      local lack = is_too_new and "opset " .. node.opset or "operator " .. errors.plain(op)
      self.unsupported[lack] = self.unsupported[lack] or { nodes = {}, holders = {}, reason = reason }
      table.insert(self.unsupported[lack].nodes, node.name)
      table.insert(self.unsupported[lack].holders, (holder or node).name)
    end
    for _, name in ipairs(list.sorted_keys(node.attributes)) do
      if node.attributes[name].type == "graph" then
        self:find_unsupported(node.attributes[name].value, holder or node)
      end
    end
  end
end

---@param node SourceNode
---@param operator Operator
---@param given table<integer, Known>
---@param scope Scopes
---@return View[] with gaps
function Lowering:apply(node, operator, given, scope)
  local builder, declared = self.builder, {}
  for index = 1, #node.inputs do
    declared[index] = given[index] and given[index].facts
  end
  local call = registry.bind(operator, node, declared)
  local stem = Stem.match(self.typing, scope, node, given)
  local inputs = self.typing:inputs(node, stem and stem.operands or given, scope)
  function call.subgraph(source, values)
    local inner = {}
    local known = list.map(source.inputs, function(input, index)
      return values[index] and Typing.known(input.name, values[index], inner) or false
    end)
    local results = self:graph(source, known, inner, scope)
    builder.source = node
    return list.map(results, function(result)
      ---@cast result Known
      return self.typing:read(result, result.facts.dtype, inner)
    end)
  end
  local results, views =
    stem and { stem:lower(call, inputs) } or table.pack(rules.lower(builder, node, operator, call, inputs)),
    {}
  results[1] = up_blocks.better_result(self.typing, scope, node, results[1])
  for index, name in ipairs(node.outputs) do
    if name ~= "" then
      if not results[index] then
        errors.input("it has no output %d here; remove %s from the node", index - 1, errors.quote(name))
      end
      views[index] =
        extents.like(self.typing:output(node, operator, inputs, index, results[index]), results[index])
      registry.check_result(views[index])
    end
  end
  elements.follow(builder, node, inputs, views, rules.ordinary(builder, operator, call))
  builder.obstacle, builder.rule = nil, nil
  return views
end

---@param node SourceNode
function Lowering:count_node(node)
  self.count, self.repeats[node] = self.count + 1, (self.repeats[node] or 0) + 1
  local free = math.max(FEWEST_FREE_REPEATS, REPEATS_OF_A_TURN * (self.builder.longest_unrolling or 0))
  self.excess = self.excess + (self.repeats[node] > free and 1 or 0)
  local above = "with its %s unrolled, the model is above the limit of %d nodes; shorten the loops"
  if self.count > limits.nodes then
    errors.input(above, "loops", limits.nodes)
  elseif self.excess > limits.nested_unrolling then
    errors.input(above, "nested loops", limits.nested_unrolling)
  end
end

---@param node SourceNode of an operator that ingot lacks
---@param scope Scopes
function Lowering:hold_place(node, scope)
  local name, input = node.outputs[1] or "", (node.inputs[1] or "") ~= "" and scope[node.inputs[1]]
  self.builder.source = node
  local result = name ~= "" and placeholders.of(self.builder, node, input and input.view or nil)
  if result then
    result.tensor.name, scope[name] = name, Typing.known(name, result, scope)
  end
end

---@param node SourceNode
---@param scope Scopes
function Lowering:node(node, scope)
  for _, name in ipairs(node.outputs) do
    scope[name] = false
  end
  local operator, given = registry.find(node), {}
  if not operator then
    return self:hold_place(node, scope)
  end
  for index, name in ipairs(node.inputs) do
    if name ~= "" then
      given[index] = scope[name]
      operator = given[index] and operator or nil
    end
  end
  if not operator then
    return
  end
  self:count_node(node)
  node.constants = {}
  for index = 1, #node.inputs do
    local read = given[index] and given[index].view.tensor
    node.constants[#node.constants + 1] = read and read.role == "constant" and read.value or nil
  end
  self.builder.source, node.position = node, node.position or self.count
  local outputs = self.typing:note(node, given, self:apply(node, operator, given, scope), scope)
  for index, name in ipairs(node.outputs) do
    local known = outputs[index]
    if known then
      scope[name] = known
      if known.view.tensor.name == node.name then
        tensor.hold(known.view, name)
      end
    end
  end
end

---@param source SourceGraph
---@param inputs (Known|false)[]
---@param scope table empty
---@param outer Scopes? of a subgraph, whose first problem is its node's; the main graph goes on after one
---@return (Known|false)[]
function Lowering:graph(source, inputs, scope, outer)
  local go_on = not outer
  if not outer then
    self.builder.fold_budget = limits.fold_budget + limits.fold_growth * stored_bytes(source)
  end
  -- Constants become views when they are first read, so one of a type that ingot lacks matters only then.
  setmetatable(scope, {
    __index = function(cache, name)
      local constant = source.constants[name]
      if not constant then
        local known = outer and outer[name]
        if known == false then
          errors.blocker("consequence", nil, "it needs %s, which has a problem above", errors.quote(name))
        end
        return known
      end
      cache[name] = Typing.known(name, common.constant(name, constant), scope)
      return cache[name]
    end,
  })
  for index, input in ipairs(source.inputs) do
    scope[input.name] = inputs[index]
  end
  local function within(place, action, node)
    if go_on then
      self:attempt(place, action, node)
    else
      errors.within(place, action)
    end
  end
  for _, node in ipairs(source.nodes) do
    within(("node %s (%s)"):format(errors.quote(node.name), errors.plain(node.op)), function()
      self:node(node, scope)
      if not (go_on or registry.find(node) or rawget(scope, node.outputs[1] or "")) then
        errors.blocker("consequence", nil, "the operator is not supported")
      end
    end, node)
  end
  local results = list.repeated(false, #source.outputs) --[[@as (Known|false)[] ]]
  for index, output in ipairs(source.outputs) do
    within("output " .. errors.quote(output.name), function()
      results[index] = scope[output.name]
    end)
  end
  return results
end

return Lowering
