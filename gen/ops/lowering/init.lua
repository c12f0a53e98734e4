-- Walks a source graph and calls each operator's lowering, collecting problems in the user's names.
local Builder = require("ir.builder")
local S = require("ir.size")
local Typing = require("ops.lowering.typing")
local common = require("ops.common")
local containers = require("ops.containers")
local errors = require("base.errors")
local graph = require("ir.graph")
local limits = require("base.limits")
local list = require("base.list")
local registry = require("ops.registry")
local source_graph = require("ir.source")
local tensor = require("ir.tensor")
require("ops.families")

---A value is false once its producer has failed, so that its consumers stay quiet.
---@alias Scopes table<string, Known|false>

---One lowering of a graph. The body of an unrolled loop has many.
---@alias GraphTurn { source: SourceGraph, scope: Scopes }

---The constants that a node gave, which later lowerings take instead of folding them again.
---@class Fold
---@field inputs table<integer, View>
---@field results table<integer, View>
---@field work number

---Takes part in a lowering. `enter` and `leave` are called for each turn of each graph.
---@class Observer
---@field enter fun(self, lowering: Lowering, source: SourceGraph, scope: Scopes)? the scope has the inputs
---@field visit fun(self, lowering: Lowering, node: SourceNode, scope: Scopes)? in place of `Lowering:node`
---@field leave fun(self, lowering: Lowering, source: SourceGraph, scope: Scopes, results: (Known|false)[])?
---@field finish fun(self, lowering: Lowering, entry: Entry)?

---@class Lowering
---@field typed TypedGraph
---@field observer Observer
---@field typing Typing
---@field builder Builder
---@field scope Scopes the main graph's
---@field failures Finding[]
---@field rules table<string, Rule> those of the stand-ins
---@field count integer
---@field repeats table<SourceNode, integer> how often each has been lowered
---@field excess integer of those, the ones that a single unrolled loop does not explain
local Lowering = {}
Lowering.__index = Lowering

-- A turn may be lowered more than once, in search of a form that works.
local REPEATS_OF_A_TURN, FEWEST_FREE_REPEATS = 3, 384

---@param typed TypedGraph
---@param observer Observer?
---@param typing Typing? by default, the graph's plans on a new builder
---@return Lowering
function Lowering.new(typed, observer, typing)
  typing = typing or Typing.new(Builder.new(typed.settings), typed.plans)
  local fields = { typed = typed, observer = observer or {}, typing = typing, builder = typing.builder }
  fields.failures, fields.rules, fields.count, fields.repeats, fields.excess = {}, {}, 0, {}, 0
  return setmetatable(fields, Lowering)
end

---@param event "enter"|"leave"|"finish"
function Lowering:tell(event, ...)
  if self.observer[event] then
    self.observer[event](self.observer, self, ...)
  end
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
  self.failures[#self.failures + 1] = {
    place = place,
    message = failure.message,
    node = node,
    kind = failure.kind,
    subject = failure.subject,
    deciders = failure.deciders,
    is_misfit = failure.is_misfit,
    is_in_constants = failure.is_in_constants,
  }
end

---@param fold Fold
---@param given table<integer, Known>
---@return boolean whether it came from the same constants; the values of other inputs cannot have mattered
local function still_holds(fold, given)
  for place, known in pairs(given) do
    if known.view:is_constant() and known.view ~= fold.inputs[place] then
      return false
    end
  end
  return true
end

---@param builder Builder
---@param x View
---@return View with a plain 0 for each axis that is empty in every run, which operators look out for
local function plainly_empty(builder, x)
  local shape = x.is_symbolic
    and list.map(x.shape, function(size)
      return S.high(size) == 0 and 0 or size
    end)
  return shape and not list.equal(shape, x.shape) and builder:allocate(x.dtype, shape) or x
end

---Lowers a node on these operands, and leaves the scope as it is.
---@param node SourceNode
---@param given table<integer, Known>
---@param scope Scopes
---@return View[] with gaps
function Lowering:apply(node, given, scope)
  local builder, operator, fold = self.builder, registry.of(node), self.typed.folds[node]
  if fold and still_holds(fold, given) then
    builder.fold_work = builder.fold_work + fold.work
    return table.move(fold.results, 1, #node.outputs, 1, {})
  end
  local call = registry.bind(operator, node, given)
  local inputs = self.typing:inputs(node, given, scope)
  for place, input in pairs(inputs) do
    inputs[place] = input and plainly_empty(builder, input)
  end
  function call.subgraph(source, values, turn)
    local inner, outer_turns = {}, builder.loop_turns
    builder.loop_turns = list.join(outer_turns, { turn })
    local _ <close> = errors.finally(function()
      builder.loop_turns = outer_turns
    end)
    local known = list.map(source.inputs, function(input, index)
      return values[index] and Typing.known(input.name, values[index], inner) or false
    end)
    local results = self:graph(source, known, inner, scope)
    builder.source = source_graph.user_of(node)
    return list.map(results, function(result)
      ---@cast result Known
      return self.typing:read(result, result.dtype, inner)
    end)
  end
  local _ <close> = S.checking(function(test, fault)
    builder:require(test, nil, fault)
  end)
  local results, views = { operator.lower(builder, call, table.unpack(inputs, 1, #node.inputs)) }, {}
  for index, name in ipairs(node.outputs) do
    if name ~= "" then
      local result = results[index]
        or errors.input("it has no output %d here; remove %q from the node", index - 1, name)
      views[index] = containers.of(result)
        or plainly_empty(builder, builder:settled(self.typing:output(node, inputs, index, result)))
      registry.check_result(views[index])
    end
  end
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

---Gives core nodes the rule of the stand-in that made them, and the nodes that it has absorbed.
---@param node SourceNode a stand-in
---@param made Node[]
function Lowering:credit(node, made)
  local sources = node.absorbed and source_graph.in_model_order(list.join(node.absorbed, { node.user }))
  for _, each in ipairs(made) do
    each.sources = sources or each.sources
    each.rules = node.rule and list.join({ node.rule }, each.rules or {}) or each.rules
  end
  if node.rule and (node.rounds or not self.rules[node.rule]) then
    self.rules[node.rule] = { name = node.rule, exact = not node.rounds }
  end
end

---@param node SourceNode
---@param given table<integer, Known>
---@return boolean whether it computes from sizes and constants alone
local function follows_sizes(node, given)
  local class = registry.of(node).class
  -- A subgraph may read any tensor, and a draw reads the seed.
  local are_known = class ~= "control" and class ~= "random"
  for _, known in pairs(given) do
    are_known = are_known and (known.follows_sizes or known.view:is_constant())
  end
  return are_known or class == "measure"
end

---Lowers a node, and puts its results in the scope.
---@param node SourceNode
---@param scope Scopes
---@param apply (fun(given: table<integer, Known>): View[])? in place of `Lowering:apply`
---@return table<integer, Known>? its inputs, unless one of them or its operator is missing
function Lowering:node(node, scope, apply)
  local builder, given, is_whole = self.builder, {}, true
  builder.source = source_graph.user_of(node)
  for _, name in ipairs(node.outputs) do
    scope[name] = false
  end
  if not registry.find(node) then
    return nil
  end
  for index, name in ipairs(node.inputs) do
    given[index] = name ~= "" and scope[name] or nil
    is_whole = is_whole and (name == "" or given[index] ~= nil)
  end
  if not is_whole then
    return nil
  end
  self:count_node(node)
  node.constants = {}
  local follows = follows_sizes(node, given)
  for index = 1, #node.inputs do
    local read = given[index] and given[index].view.tensor
    node.constants[#node.constants + 1] = read and read.role == "constant" and read.value or nil
  end
  local first = #builder.nodes + 1
  local views = apply and apply(given) or self:apply(node, given, scope)
  if node.rule or node.absorbed then
    self:credit(node, graph.flatten(list.slice(builder.nodes, first)))
  end
  for index, name in ipairs(node.outputs) do
    local result = views[index]
    if result then
      local dtype = not containers.of(result) and self.typing:model_type(node, index) or nil
      scope[name] = Typing.known(name, result, scope, dtype)
      scope[name].maker = node
      scope[name].follows_sizes = follows and (result.is_symbolic or not result:is_constant())
      if result.tensor.name == node.name then
        tensor.hold(result, name)
      end
    end
  end
  return given
end

---@param source SourceGraph
---@return integer the bytes of constants that it brings along, which measure how much folding it may ask for
local function stored_bytes(source)
  local nodes, graphs = source_graph.flatten(source.nodes, {}, { source })
  local stored, total = {}, 0 -- as a set, since the calls of a function share its constants
  for _, each in ipairs(graphs) do
    for _, constant in pairs(each.constants) do
      stored[constant] = true
    end
  end
  for _, node in ipairs(nodes) do
    for _, attribute in pairs(node.attributes) do
      stored[attribute.type == "tensor" and attribute.value or {}] = true
    end
  end
  for constant in pairs(stored) do
    total = total + (constant.data and (constant.sparse_bytes or constant.data:size()) or 0)
  end
  return total
end

---Constants become views when they are first read, so one of a type that ingot lacks matters only then.
---@param source SourceGraph
---@param stored table<string, View>
---@param outer Scopes?
---@return metatable
local function finding_the_rest(source, stored, outer)
  return {
    __index = function(scope, name)
      if source.constants[name] then
        stored[name] = stored[name] or common.constant(name, source.constants[name])
        scope[name] = Typing.known(name, stored[name], scope)
        return scope[name]
      end
      local known = outer and outer[name]
      if known == false then
        errors.blocker("consequence", nil, "it needs %q, which has a problem above", name)
      end
      return known
    end,
  }
end

---@param source SourceGraph
---@param inputs (Known|false)[]
---@param scope table empty
---@param outer Scopes? of a subgraph, whose first problem is its node's; the main graph goes on after one
---@return (Known|false)[]
function Lowering:graph(source, inputs, scope, outer)
  local observer = self.observer
  if not outer then
    self.scope = scope
    self.builder.fold_budget = limits.fold_budget + limits.fold_growth * stored_bytes(source)
  end
  setmetatable(scope, finding_the_rest(source, outer and {} or self.typed.stored, outer))
  for index, input in ipairs(source.inputs) do
    scope[input.name] = inputs[index]
  end
  table.insert(self.builder.turns, { source = source, scope = scope })
  self:tell("enter", source, scope)
  local function within(place, action, node)
    if outer then
      errors.within(place, action)
    else
      self:attempt(place, action, node)
    end
  end
  for _, node in ipairs(source.nodes) do
    local op = source_graph.user_of(node).op
    within(("node %s (%s)"):format(errors.quote(node.name), errors.plain(op)), function()
      if observer.visit then
        observer:visit(self, node, scope)
      else
        self:node(node, scope)
      end
      if outer and not registry.find(node) then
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
  self:tell("leave", source, scope, results)
  return results
end

return Lowering
