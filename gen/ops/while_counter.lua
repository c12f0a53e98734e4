-- Recognises `while i < n` in a Loop, where each turn adds 1 to i and n follows from sizes.
local S = require("ir.size")
local common = require("ops.common")
local cuts = require("ops.cuts")
local knowledge = require("ir.builder.knowledge")
local list = require("base.list")

---@class WhileCounter
---@field place integer among the carried values
---@field start integer
---@field stop Size

---@param b Builder
---@param x View
---@return Size? its only element, if that is an integer which follows from constants and sizes
local function size_in(b, x)
  local is_known = x:count() == 1 and (x:is_constant() or knowledge.follows_sizes(x))
  local size = is_known and not common.is_float(x) and b:sizes_in(x)[1]
  return size and cuts.is_derived(b, size) and size or nil
end

---@param b Builder
---@param node Call
---@param makers table<string, SourceNode> the body's
---@param name string
---@return Size? the value that the body has under that name, if it is the same in each turn
local function steady_size(b, node, makers, name)
  local maker, body = makers[name], node.body
  if maker and maker.op == "CastLike" and maker.inputs[1] then
    return steady_size(b, node, makers, maker.inputs[1]) == 1 and 1 or nil
  elseif name == "" or maker and maker.op ~= "Constant" or list.named(body.inputs, name) then
    return nil
  end
  local lookup = { nodes = { maker }, inputs = {}, outputs = { { name = name } }, constants = body.constants }
  return size_in(b, node.subgraph(lookup, {})[1])
end

---@param b Builder
---@param node Call
---@param first View the condition for the first turn
---@param initial View[] the carried values
---@return WhileCounter?
return function(b, node, first, initial)
  local body, makers = node.body, {}
  for _, each in ipairs(body.nodes) do
    for _, name in ipairs(each.outputs) do
      makers[name] = name ~= "" and each or nil
    end
  end
  local function operands(name, op)
    local maker = makers[name]
    return table.unpack(maker and maker.op == op and #maker.inputs == 2 and maker.inputs or {})
  end
  local counted, limit = operands(body.outputs[1].name, "Less")
  local counter, step = operands(counted, "Add")
  local place = counter and list.index_of(list.names(list.slice(body.outputs, 2, #initial + 1)), counted)
  if not (place and counter == body.inputs[place + 2].name and steady_size(b, node, makers, step) == 1) then
    return nil
  end
  local start, stop = size_in(b, initial[place]), steady_size(b, node, makers, limit)
  if not (start and stop and math.type(start) == "integer" and start >= 0 and S.high(stop) > start) then
    return nil
  end
  local enters_if_less = size_in(b, first) == S.count(S.less(start, stop))
  return enters_if_less and { place = place, start = start, stop = stop } or nil
end
