-- Lowers a model into a program that also gives each float tensor's range, and figures for each channel that
-- a product sums over.

local Figures = require("tools.layers.figures")
local containers = require("ops.containers")
local layer = require("source.precision.int8.layer")
local list = require("base.list")

---@class SurveyedTensor
---@field name string
---@field row integer of its probe
---@field channels integer?
---@field sums integer? where those of its channels start among the second figures, like the next three
---@field squares integer?
---@field lowest integer? only if matrix products read it
---@field highest integer?

---@class Survey: Observer
---@field tensors SurveyedTensor[] in the model's order
---@field inputs integer[] the rows of the inputs, of any type
---@field private layers table<string, Layer|false> by their input; false if two disagree on its channels
---@field private builder Builder
---@field private ranges Figures
---@field private channels Figures
local Survey = {}
Survey.__index = Survey

---@return Survey
function Survey.new()
  return setmetatable({ tensors = {}, inputs = {}, layers = {} }, Survey)
end

---@private
---@param name string
---@param x View
function Survey:measure(name, x)
  if containers.of(x) or x.dtype ~= "float32" or x:is_constant() then
    return
  end
  local found, measured = self.layers[name], { name = name, row = self.ranges:probe(x, x) }
  table.insert(self.tensors, measured)
  if found and x.shape[found.channel_axis] == found.channels then
    local b, others = self.builder, list.without(list.range(1, #x.shape), { found.channel_axis })
    local function per_channel(combine, value)
      local place = self.channels:reserve(assert(found.channels))
      b:assign(place, b:reduce(combine, value or x, others):permute({ found.channel_axis }))
      return place.offset
    end
    measured.channels, measured.sums, measured.squares =
      found.channels, per_channel("add"), per_channel("add", x * x)
    if not found.groups then
      measured.lowest, measured.highest = per_channel("min"), per_channel("max")
    end
  end
end

function Survey:enter(lowering, source, scope)
  if scope ~= lowering.scope then
    return
  end
  local typed, b = lowering.typed, lowering.builder
  self.builder, self.ranges, self.channels = b, Figures.new(b, "ranges"), Figures.new(b, "channels")
  for _, node in ipairs(source.nodes) do
    local found = layer.of(typed.plans[node].facts, typed.turns[1].scope)
    if found and found.channel_axis then
      local earlier = self.layers[found.input]
      self.layers[found.input] = (earlier == nil or earlier and earlier.channel_axis == found.channel_axis)
        and found
    end
  end
  for _, input in ipairs(source.inputs) do
    local x = scope[input.name].view
    self.inputs[#self.inputs + 1] = not (input.state or input.row_stride) and self.ranges:probe(x, x) or nil
    self:measure(input.name, b:cast(x, scope[input.name].dtype))
  end
end

function Survey:visit(lowering, node, scope)
  lowering:node(node, scope)
  for _, name in ipairs(scope == lowering.scope and node.outputs or {}) do
    if scope[name] and scope[name].dtype == "float32" and scope[name].view.tensor.role ~= "output" then
      self:measure(name, self.builder:cast(scope[name].view, "float32"))
    end
  end
end

function Survey:finish(_, entry)
  self.ranges:give(entry)
  self.channels:give(entry)
end

return Survey
