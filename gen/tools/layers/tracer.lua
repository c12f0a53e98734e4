-- Lowers a model into a program that measures its own nodes. Each node is lowered three times, side by side,
-- so that a value lives no longer than in the build:
--   reference  in float32 and without gated rewrites, from the reference's values;
--   built      as in the build, from the built values, which gives the accumulated error;
--   alone      as in the build, from the reference's values stored as the build stores them: its own error.
-- Probes reduce each value to a row of figures, and those rows are one more output.
local E = require("ir.expr")
local Lowering = require("ops.lowering")
local Typing = require("ops.lowering.typing")
local Unrounded = require("tools.layers.unrounded")
local extents = require("ops.partitioning.extents")
local graph = require("ir.graph")
local list = require("base.list")
local lower_once = require("ops.lowering.model")
local probe = require("kernels.probe")
local registry = require("ops.registry")
local roles = require("source.precision.roles")
local tensor = require("ir.tensor")
local view = require("ir.view")

---What the program measures of one tensor of the model.
---@class TracedValue
---@field built View
---@field accumulated integer? its row of figures, from 1
---@field own integer? likewise; a node that only makes a view has none
---@field gap string? why a row is missing

---@class Tracer
---@field reference_settings Settings
---@field unrounded Unrounded
---@field merged table<SourceNode, string> why the build has no value for these nodes
---@field values table<string, TracedValue> by tensor, for the main graph
---@field clipped table<SourceNode, table<integer, integer>> by input: a constant's values that are too large
---@field figures Tensor
---@field builder Builder
---@field reference Lowering
---@field alone Lowering
---@field scope Scopes? the built values of the main graph
---@field reference_scope Scopes
local Tracer = {}
Tracer.__index = Tracer

local WIDTH = #probe.FIGURES

---@param node SourceNode
---@return SourceNode the node of the model that it is, or stands in for
local function user_of(node)
  return node --[[@as StandIn]].user or node
end

---A probe between a layer and the scale that the build folds into its weights would prevent that fold.
---@param build Entry
---@return table<SourceNode, string>
local function folded_into_weights(build)
  local merged = {}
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
    merged = folded_into_weights(build),
    values = {},
    clipped = {},
    figures = tensor.new("temporary", "figures", "float64", 0),
  }, Tracer)
end

---@param actual View
---@param reference View
---@return integer the row that gets the figures
function Tracer:probe(actual, reference)
  local row = view.new(self.figures, { WIDTH }, { 1 }, self.figures.size)
  self.figures.size = self.figures.size + WIDTH
  local in_actual, in_reference = extents.inside(actual), extents.inside(reference)
  local inside = in_actual and in_reference and E.band(in_actual, in_reference) or in_actual or in_reference
  local node = {
    kind = "probe",
    sources = {},
    actual = extents.plain(actual),
    reference = extents.plain(reference),
    inside = inside and self.builder:map(inside, { shape = actual.shape }),
    output = row,
  }
  table.insert(self.builder.nodes, node)
  return self.figures.size // WIDTH
end

---@param typing Typing
---@return table<SourceNode, NodePlan> with every float in float32
local function reference_plans(typing)
  local plans = {}
  for _, facts in ipairs(typing.facts) do
    local role, plan = roles.of(facts), { dtype = "float32", reason = "", inputs = {}, outputs = {} }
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

---A lowering with the build's types and roundings.
---@param typing Typing
---@return Lowering
function Tracer:planned_lowering(typing)
  local lowering, builder = Lowering.new(typing), self.builder
  function lowering.node(_, node, scope)
    local first = #builder.nodes + 1
    Lowering.node(lowering, node, scope)
    for _, name in ipairs(node.outputs) do
      if scope[name] then
        self.unrounded:add(builder.nodes, first, scope[name].view.tensor, user_of(node))
      end
    end
  end
  return lowering
end

---@param node SourceNode
---@param scope Scopes
---@param typing Typing
function Tracer:note_clipped(node, scope, typing)
  for place, name in ipairs(node.inputs) do
    local forms = name ~= "" and scope[name] and typing.rounded[scope[name].view.tensor]
    local count = forms and typing.overflows[forms[typing.plans[node].inputs[place]]]
    if count and count > 0 and node == user_of(node) then
      self.clipped[node] = self.clipped[node] or {}
      self.clipped[node][place] = count
    end
  end
end

---@param node SourceNode
---@param made Node[] by its lowering
function Tracer:note_up_block(node, made)
  local part = list.find(made, function(each)
    return each.up_block == node
  end)
  for _, source in ipairs(part and list.without(part.sources, { node }) or {}) do
    self.merged[source] = "the build merges it into a sub-pixel convolution"
  end
end

---@param node SourceNode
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
  local stored = extents.like(self.builder:cast(reference.view, built.view.dtype), reference.view)
  if twin then
    self.unrounded:add(nodes, first, stored.tensor, twin.maker, twin)
  end
  return { view = stored, facts = built.facts, casts = {}, scope = {} }
end

---@param node SourceNode
---@return Scopes with its results
function Tracer:lower_alone(node)
  local scope = setmetatable({}, {
    __index = function(_, name)
      return self:stored_reference(name)
    end,
  })
  self.alone:node(node, scope)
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
  if built.tensor.role == "output" then
    return "it has the frame's size"
  elseif built:count() == 0 then
    return "it is empty"
  end
  return built:is_constant() and not built.extents and "it is folded to a constant" or nil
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
    varies = varies or built.tensor.role ~= "output" and (built.extents ~= nil or not built:is_constant())
  end
  if not varies then
    return
  end
  self:lower_reference(node)
  local alone
  for _, name in ipairs(names) do
    local value, reference = self.values[name], self.reference_scope[name].view
    if not value.gap then
      value.gap = self.merged[user_of(node)]
      value.accumulated = not value.gap and self:probe(value.built, reference) or nil
      alone = alone or (computes or value.gap) and self:lower_alone(node)
      value.own = alone and self:probe(alone[name].view, reference) or nil
    end
  end
end

---Stands in for ops/lowering/model.lua.
---@param source SourceGraph
---@param typing Typing
---@param input_types table<integer, string>
---@param output_types table<integer, string>
---@return Program whose last output has the figures
---@return Finding[] problems
function Tracer:lower(source, typing, input_types, output_types)
  local builder = typing.builder
  self.builder = builder
  self.reference = Lowering.new(Typing.new(builder, reference_plans(typing), typing))
  self.alone = self:planned_lowering(typing)
  local built = self:planned_lowering(typing)
  local lower_node = built.node

  function built.node(_, node, scope)
    local first = #builder.nodes + 1
    lower_node(built, node, scope)
    self:note_clipped(node, scope, typing)
    self:note_up_block(node, list.slice(builder.nodes, first))
    if scope == self.scope then
      self:measure(node, #builder.nodes >= first)
    end
  end

  function built.graph(_, walked, inputs, scope, outer)
    if outer then
      return Lowering.graph(built, walked, inputs, scope, outer)
    end
    self.scope, self.reference_scope = scope, setmetatable({}, { __index = scope })
    for _, input in ipairs(inputs) do
      ---@cast input Known
      local given = input.view
      if roles.is_float(given.dtype) and given:count() > 0 then
        self.values[input.facts.name] = { built = given, accumulated = self:probe(given, given) }
      end
    end
    local results = Lowering.graph(built, source, inputs, scope)
    local rows = view.dense(self.figures, { self.figures.size // WIDTH, WIDTH })
    return list.join(results, { Typing.known(self.figures.name, rows, scope) })
  end

  local with_figures =
    graph.changed(source, { outputs = list.join(source.outputs, { { name = "figures" } }) })
  local program, problems = lower_once(with_figures, typing, input_types, output_types, built)
  program.nodes, program.is_traced = self.unrounded:apply(program.nodes), true
  return program, problems
end

return Tracer
