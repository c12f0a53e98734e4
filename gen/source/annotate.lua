-- Gives a source graph its types, shapes and constants. The operators' own lowerings find them, so that no
-- operator has a second rule. It goes on after a problem, so that the user hears of all of them at once.
local S = require("ir.size")
local constants = require("ir.constants")
local cuts = require("ops.cuts")
local errors = require("base.errors")
local list = require("base.list")
local lower_model = require("ops.lowering.model")
local source_graph = require("ir.source")
local unsupported = require("source.unsupported")

local annotate = {}

---@class Annotator: Observer
---@field builder Builder
---@field facts NodeFacts[]
---@field facts_of table<SourceNode, NodeFacts>
---@field values table<Known, ValueFacts>
---@field folds table<SourceNode, Fold>
local Annotator = {}
Annotator.__index = Annotator

---@param known Known
---@return ValueFacts
function Annotator:value_facts(known)
  if not self.values[known] then
    local value = known.view
    local is_single = value.tensor.role == "constant" and value:count() == 1 and not value.is_symbolic
    self.values[known] = {
      name = known.name,
      dtype = known.dtype,
      shape = value.shape,
      is_constant = value:is_constant() or known.follows_sizes or false,
      follows_sizes = known.follows_sizes,
      value = is_single and constants.values(value)[1] or nil,
      consumers = {},
    }
  end
  return self.values[known]
end

---@param node SourceNode
---@param given table<integer, Known>
---@param scope Scopes with its results
function Annotator:note(node, given, scope)
  local facts = self.facts_of[node]
  if not facts then
    facts = { node = node, inputs = {}, outputs = {} }
    self.facts[#self.facts + 1], self.facts_of[node] = facts, facts
  end
  for index = 1, #node.inputs do
    local input = given[index] and self:value_facts(given[index])
    if input and (not facts.inputs[index] or facts.inputs[index].is_constant and not input.is_constant) then
      facts.inputs[index] = input
      table.insert(input.consumers, facts)
    end
  end
  for index, name in ipairs(node.outputs) do
    local known = scope[name]
    if known then
      local own = self:value_facts(known)
      local noted = facts.outputs[index] or own
      noted.producer, noted.place, noted.is_constant = facts, index, noted.is_constant and own.is_constant
      self.values[known], facts.outputs[index] = noted, noted
    end
  end
end

---@param node SourceNode that has left nothing to run
---@param given table<integer, Known>
---@param scope Scopes with its results
---@param work number
---@return Fold?
local function fold_of(node, given, scope, work)
  local fold = { inputs = {}, results = {}, work = work }
  for index, name in ipairs(node.outputs) do
    local result = scope[name] and scope[name].view or nil
    if result and (not result:is_constant() or result.is_symbolic) then
      return nil
    end
    fold.results[index] = result
  end
  for index, known in pairs(given) do
    fold.inputs[index] = known.view
  end
  -- What a subgraph reads from outside is not among its node's inputs.
  return not source_graph.graph_attributes(node)[1] and fold or nil
end

function Annotator:enter(lowering, source, scope)
  self.builder = lowering.builder
  for _, input in ipairs(scope == lowering.scope and source.inputs or {}) do
    if scope[input.name] then
      self:value_facts(scope[input.name]).is_graph_input = true
    end
  end
end

function Annotator:visit(lowering, node, scope)
  local b = self.builder
  local made, work = #b.nodes + #b.cuts, b.fold_work
  local given = lowering:node(node, scope)
  if given then
    self:note(node, given, scope)
    if scope == lowering.scope and #b.nodes + #b.cuts == made then
      self.folds[node] = fold_of(node, given, scope, b.fold_work - work)
    end
  end
end

---Exporters often declare stale output shapes, so only the type is binding.
---@param declared SourceValue
---@param value View
local function check_declaration(declared, value)
  if declared.dtype and declared.dtype ~= value.dtype and declared.dtype ~= "optional" then
    errors.input("it is declared as %s but computed as %s; correct the model", declared.dtype, value.dtype)
  end
  local differs = declared.shape
    and (
      #declared.shape ~= #value.shape
      or list.find(declared.shape, function(size, axis)
        local own = value.shape[axis]
        return math.type(size) == "integer" and size >= 0 and size ~= own and not S.is_symbolic(own)
      end)
    )
  if differs then
    local shown = list.map(declared.shape, function(size)
      return size == "" and "?" or size
    end)
    errors.notice("output %q is declared as %s, but its shape is %s", declared.name, shown, value.shape)
  end
end

function Annotator.leave(_, lowering, source, scope, results)
  for index, output in ipairs(scope == lowering.scope and source.outputs or {}) do
    if results[index] then
      lowering:attempt("output " .. errors.quote(output.name), function()
        check_declaration(output, results[index].view)
      end)
    end
  end
end

---@param typed TypedGraph whose `source` has changed; no constant that it has folded is folded again
---@return TypedGraph
function annotate.again(typed)
  local annotator = setmetatable({ facts = {}, facts_of = {}, values = {}, folds = {} }, Annotator)
  local entry, failures = lower_model(typed, annotator)
  local builder, problems = annotator.builder, list.extend(unsupported(typed.source), failures)
  return list.changed(typed, {
    problems = list.join(
      problems,
      cuts.refusals(builder, #problems == 0, typed.source.dropped or {}, annotator.facts)
    ),
    facts = annotator.facts,
    turns = builder.turns,
    folds = annotator.folds,
    entry = entry,
  })
end

---@param source SourceGraph whose inputs have their sizes
---@param settings Settings
---@return TypedGraph
function annotate.graph(source, settings)
  for position, node in ipairs((source_graph.flatten(source.nodes))) do
    node.position = position
  end
  local bare =
    { source = source, written = source, settings = settings, stored = {}, folds = {}, removed = {} }
  return annotate.again(bare --[[@as TypedGraph]])
end

return annotate
