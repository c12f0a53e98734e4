-- The tracer's int8: it lowers a node with the roundings of its step, and counts the values that they clip.
local E = require("ir.expr")
local changes = require("source.precision.int8.steps").changes
local emulation = require("tools.emulation")
local list = require("base.list")

---@class TracedBytes
---@field clipping table<SourceNode, integer[]> rows whose squares count the clipped values of one tensor each
---@field private builder Builder
---@field private figures Figures
---@field private steps table<SourceNode, Int8Step>
---@field private grids table<string, Grid> of the stored tensors
---@field private weights table<Int8Step, View[]>
local TracedBytes = {}
TracedBytes.__index = TracedBytes

---@param lowering Lowering
---@param figures Figures
---@return TracedBytes
function TracedBytes.new(lowering, figures)
  local steps, grids = (lowering.typed.int8 or {}).steps or {}, {}
  for node, step in pairs(steps) do
    for place, grid in pairs(step.stores) do
      grids[node.outputs[place]] = grid
    end
  end
  local fields = { builder = lowering.builder, figures = figures, steps = steps, grids = grids }
  return setmetatable(list.merge(fields, { weights = {}, clipping = {} }), TracedBytes)
end

---@param name string
---@param x View
---@return View as the build would store that tensor
function TracedBytes:stored(name, x)
  return self.grids[name] and self.builder:map((emulation.rounded(x, self.grids[name]))) or x
end

---@private
---@param views table<integer, View> which get rounded
---@param grids table<integer, Grid>
---@param counted SourceNode? whose clipped values these are
function TracedBytes:round(views, grids, counted)
  local b = self.builder
  for _, place in ipairs(list.sorted_keys(grids)) do
    local rounded, is_clipped = emulation.rounded(b:cast(views[place], "float32"), grids[place])
    if counted and views[place]:count() ~= 0 then
      local marks = b:map(E.cast(is_clipped, "float32"))
      list.append_at(self.clipping, counted, self.figures:probe(marks, marks))
    end
    views[place] = b:map(rounded)
  end
end

---@param lowering Lowering
---@param node SourceNode
---@param scope Scopes
---@param counts boolean
function TracedBytes:lower(lowering, node, scope, counts)
  local step = self.steps[node]
  if not changes(step) then
    lowering:node(node, scope)
    return
  end
  lowering:node(node, scope, function(given)
    local views, shift = {}, nil
    for place in pairs(step.reads) do
      views[place] = given[place].view
    end
    self:round(views, step.reads, counts and node or nil)
    if step.layer then
      self.weights[step] = self.weights[step]
        or { emulation.weights(step, step.reads[step.layer.input_place]) }
      views[step.layer.place], shift = table.unpack(self.weights[step], 1, 2)
    end
    local results = lowering:apply(node, emulation.with_views(given, views), scope)
    results[1] = shift and self.builder:map(E.cast(results[1] + shift, results[1].dtype)) or results[1]
    self:round(results, step.stores, counts and node or nil)
    return results
  end)
end

return TracedBytes
