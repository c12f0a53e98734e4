-- Lowers a model into a program that measures its own nodes. Each node is lowered three times, side by side,
-- so that a value lives no longer than in the build:
--   reference  in float32 and without gated rewrites, from the reference's values;
--   built      as in the build, from the built values, which gives the accumulated error;
--   alone      as in the build, from the reference's values stored as the build stores them: its own error.
-- Probes reduce each value to a row of figures, and those rows are one more output.
local Figures = require("tools.layers.figures")
local Lowering = require("ops.lowering")
local TracedBytes = require("tools.layers.bytes")
local Typing = require("ops.lowering.typing")
local Unrounded = require("tools.layers.unrounded")
local containers = require("ops.containers")
local graph = require("ir.graph")
local list = require("base.list")
local registry = require("ops.registry")
local roles = require("source.precision.roles")
local source_graph = require("ir.source")

---What the program measures of one tensor of the model.
---@class TracedValue
---@field built View
---@field accumulated integer? its row of figures, from 1
---@field own integer? likewise; a node that only makes a view has none
---@field gap string? why a row is missing

---@class Tracer: Observer
---@field reference_settings Settings
---@field unrounded Unrounded
---@field merged table<SourceNode, string> why the build has no value for these nodes
---@field values table<string, TracedValue> by tensor, for the main graph
---@field clipped table<SourceNode, table<integer, integer>> by input: a constant's values that are too large
---@field figures Figures
---@field bytes TracedBytes
---@field builder Builder
---@field reference Lowering
---@field alone Lowering
---@field scope Scopes the built values of the main graph
---@field reference_scope Scopes
local Tracer = {}
Tracer.__index = Tracer

---A probe between a layer and the scale that the build folds into its weights would prevent that fold, and
---one inside a GELU or a Swish would keep its steps apart.
---@param build Entry
---@return table<SourceNode, string>
local function merged_nodes(build)
  local merged = {}
  for step, activation in pairs(build.joined_steps) do
    merged[step] = "the build joins it with the other steps of its " .. activation
  end
  for _, node in ipairs(graph.flatten(build.nodes)) do
    local is_folded = node.weights and list.index_of(node.rules or {}, "fold_batchnorm")
    local before = node.origin --[[@as SourceNode]]
    for _, source in ipairs(is_folded and node.sources or {}) do
      local varying = list.filter(source.inputs, function(name, place)
        return name ~= "" and not (build.plans[source].facts.inputs[place] or {}).is_constant
      end)
      if registry.of(source).is_affine and #varying == 1 and varying[1] == before.outputs[1] then
        merged[before], before = "the build folds it together with the scale or shift after it", source
      end
    end
  end
  return merged
end

---@param build Entry the one to follow
---@param reference_settings Settings
---@return Tracer
function Tracer.new(build, reference_settings)
  return setmetatable({
    reference_settings = reference_settings,
    unrounded = Unrounded.new(build.enhancement.skipped),
    merged = merged_nodes(build),
    values = {},
    clipped = {},
  }, Tracer)
end

---@param typed TypedGraph
---@return table<SourceNode, NodePlan> with every float in float32
local function reference_plans(typed)
  local plans = {}
  for _, facts in ipairs(typed.facts) do
    local role, plan =
      roles.of(facts), { dtype = "float32", reason = "", inputs = {}, outputs = {}, facts = facts }
    for _, side in ipairs({ "inputs", "outputs" }) do
      for _, place in ipairs(role[side]) do
        plan[side][place] = "float32"
      end
    end
    plan.inputs[1] = role.reads_as_stored and roles.is_float(facts.inputs[1].dtype) and "float32"
      or plan.inputs[1]
    plans[facts.node] = plan
  end
  return plans
end

---Lowers a node with the build's types and roundings.
---@param lowering Lowering
---@param node SourceNode
---@param scope Scopes
function Tracer:lower_as_built(lowering, node, scope)
  local first = #self.builder.nodes + 1
  self.bytes:lower(lowering, node, scope, scope == self.scope)
  for _, name in ipairs(node.outputs) do
    if scope[name] then
      self.unrounded:add(self.builder.nodes, first, scope[name].view.tensor, source_graph.user_of(node))
    end
  end
end

---@param node SourceNode one of the user's
---@param scope Scopes
---@param typing Typing
function Tracer:note_clipped(node, scope, typing)
  for place, dtype in pairs((typing.plans[node] or {}).inputs or {}) do
    local known = scope[node.inputs[place]]
    if known and known.view.tensor.role == "constant" and known.view.dtype ~= dtype then
      local _, count = typing:rounded_constant(known, dtype)
      self.clipped[node] = self.clipped[node] or {}
      self.clipped[node][place] = count > 0 and count or self.clipped[node][place]
    end
  end
end

---@param node SourceNode as it was when its precision was planned, and so before the gated rewrites
function Tracer:lower_reference(node)
  local builder = self.builder
  local first, settings = #builder.nodes + 1, builder.settings
  builder.settings = self.reference_settings
  self.reference:node(node, self.reference_scope)
  builder.settings = settings
  for _, each in ipairs(graph.flatten(list.slice(builder.nodes, first))) do
    each.is_exact = true
  end
end

---@param name string
---@return Known|false|nil the reference's value, as the build would store it
function Tracer:stored_reference(name)
  local built, reference = self.scope[name], rawget(self.reference_scope, name)
  if not (built and reference) then
    return built
  end
  local nodes = self.builder.nodes
  local first, twin = #nodes + 1, self.unrounded.twins[built.view.tensor]
  local stored = self.bytes:stored(name, self.builder:cast(reference.view, built.view.dtype))
  if twin then
    self.unrounded:add(nodes, first, stored.tensor, twin.maker, twin)
  end
  return Typing.known(name, stored, {}, built.dtype)
end

---@param node SourceNode
---@return Scopes with its results
function Tracer:lower_alone(node)
  local scope = setmetatable({}, {
    __index = function(_, name)
      return self:stored_reference(name)
    end,
  })
  self:lower_as_built(self.alone, node, scope)
  for _, name in ipairs(node.outputs) do
    local twin = scope[name] and self.unrounded.twins[scope[name].view.tensor]
    if twin and not twin.model then
      twin.model = self.unrounded.twins[self.scope[name].view.tensor]
    end
  end
  return scope
end

---@param built View
---@return string? why no probe can read it
local function gap_of(built)
  if containers.of(built) then
    return "it is " .. containers.KINDS[built.dtype]
  elseif built.tensor.role == "output" then
    return "it has the frame's size"
  elseif built:count() == 0 then
    return "it is empty"
  end
  return built:is_constant() and "it is folded to a constant" or nil
end

---Adds the other two lowerings of a node of the main graph, and its probes.
---@param node SourceNode
---@param computes boolean it makes more than a view
function Tracer:measure(node, computes)
  local names = list.filter(node.outputs, function(name)
    return self.scope[name]
  end)
  local varies = false
  for _, name in ipairs(names) do
    local built = self.scope[name].view
    self.values[name] = { built = built, gap = gap_of(built) }
    varies = varies or built.tensor.role ~= "output" and not built:is_constant()
  end
  if not varies then
    return
  end
  self:lower_reference(self.alone.typing.plans[node].facts.node)
  local alone
  for _, name in ipairs(names) do
    local value, reference = self.values[name], self.reference_scope[name].view
    if not value.gap then
      value.gap = self.merged[source_graph.user_of(node)]
      value.accumulated = not value.gap and self.figures:probe(value.built, reference) or nil
      alone = alone or (computes or value.gap) and self:lower_alone(node)
      value.own = alone and self.figures:probe(alone[name].view, reference) or nil
    end
  end
end

function Tracer:enter(lowering, source, scope)
  if scope ~= lowering.scope then
    return
  end
  local typed, builder = lowering.typed, lowering.builder
  self.builder, self.scope, self.reference_scope = builder, scope, setmetatable({}, { __index = scope })
  self.figures = Figures.new(builder, "figures")
  self.bytes = TracedBytes.new(lowering, self.figures)
  self.reference = Lowering.new(typed, nil, Typing.new(builder, reference_plans(typed)))
  local as_built = {
    visit = function(_, ...)
      self:lower_as_built(...)
    end,
  }
  self.alone = Lowering.new(typed, as_built, lowering.typing)
  for _, input in ipairs(source.inputs) do
    local given = scope[input.name].view
    if roles.is_float(given.dtype) and given:count() ~= 0 then
      self.values[input.name] = { built = given, accumulated = self.figures:probe(given, given) }
    end
  end
end

function Tracer:visit(lowering, node, scope)
  local count, is_up_block = #self.builder.nodes, node.rule == "subpixel"
  self:lower_as_built(lowering, node, scope)
  if is_up_block or not node.user then
    self:note_clipped(source_graph.user_of(node), scope, lowering.typing)
  end
  for _, part in ipairs(is_up_block and list.without(node.attributes.block.value, { node.user }) or {}) do
    self.merged[part] = "the build merges it into a sub-pixel convolution"
  end
  if scope == self.scope then
    self:measure(node, #self.builder.nodes > count)
  end
end

---The figures become the last output.
function Tracer:finish(_, entry)
  self.figures:give(entry)
  entry.nodes, entry.is_traced = self.unrounded:apply(entry.nodes), true
end

return Tracer
