-- What is known of small tensors that a model computes from shapes. It runs their nodes element by element on
-- sizes, as the evaluator does on numbers, so no operator needs a rule of its own.
local E = require("ir.expr")
local S = require("ir.size")
local constants = require("ir.constants")
local dtypes = require("ir.dtypes")
local facts = require("ir.builder.facts")
local graph = require("ir.graph")
local list = require("base.list")
local tensor = require("ir.tensor")
local view = require("ir.view")

---@class Knowledge
---@field nodes Node[]? that fill a small tensor
---@field follows_sizes boolean? some of their operands do
---@field is_exact boolean? every fact is a size that a run has at hand
---@field facts table<integer|string, Fact> by offset

local knowledge = {}

local MOST_ELEMENTS = 64

---@param shape Size[]
---@return boolean
local function is_small(shape)
  return S.are_fixed(shape) and list.product(shape) <= MOST_ELEMENTS
end

---@param shape integer[]
---@return integer[][] the coordinates of each element, in row-major order
local function positions(shape)
  return list.map(list.range(0, list.product(shape) - 1), function(number)
    return list.map(shape, function(size, axis)
      return number // list.product(shape, axis + 1) % size
    end)
  end)
end

---@param source View
---@param position integer[]
---@return Size
local function offset_of(source, position)
  local offset = source.offset
  for axis, stride in ipairs(source.strides) do
    offset = offset + position[axis] * stride
  end
  return offset
end

local element

---@param root Expr
---@param position integer[]
---@return Fact
local function of_expression(root, position)
  local known = {}
  for _, expr in ipairs(E.walk(root)) do
    local args = list.pick(known, expr.args)
    known[expr] = expr.size
      or expr.value and facts.plain(expr.value)
      or expr.view and type(args[1]) == "table" and facts.anything(expr.dtype) -- an unchecked position
      or expr.view and element(expr.view.tensor, offset_of(expr.view, position) + (args[1] or 0))
      or facts.of_operation(expr, args)
  end
  return known[root]
end

---@param node Node a map, a reduce or a scatter
---@param stored table<integer|string, Fact> takes what it stores
---@return boolean whether it is known where it stores
local function run(node, stored)
  local output, dtype = node.output, node.expr.dtype
  local combine = node.combine and E[node.combine](node.expr, node.expr)
  local seen = {}
  for _, position in ipairs(positions(node.shape or output.shape)) do
    local address = node.address and of_expression(node.address, position) or 0
    if type(address) ~= "number" then
      return false
    end
    local offset, fact = offset_of(output, position) + address, of_expression(node.expr, position)
    if combine and (node.kind == "scatter" or seen[offset]) then
      -- Only whole numbers add up to the same in any order.
      local are_whole = facts.is_size(stored[offset])
        and facts.is_size(fact)
        and dtypes[dtype].kind ~= "float"
      local is_extreme = node.combine == "min" or node.combine == "max"
      fact = (are_whole or is_extreme) and facts.of_operation(combine, { stored[offset], fact })
        or facts.anything(dtype)
    end
    stored[offset], seen[offset] = dtype == output.dtype and fact or facts.anything(output.dtype), true
  end
  return true
end

---@param owner Tensor
---@param offset Size
---@return Fact a symbol of its own, for an integer that has no formula and never changes
function element(owner, offset)
  local place = view.new(owner, {}, {}, offset)
  if owner == tensor.index then
    return offset
  elseif place:is_constant() then
    return facts.plain(constants.values(place)[1])
  elseif tensor.root(owner).is_variable then
    return facts.anything(owner.dtype)
  end
  local known, key = owner.knowledge or { facts = {} }, S.key(offset)
  local nodes = known.nodes
  owner.knowledge, known.nodes = known, nil
  for _, node in ipairs(nodes or {}) do
    if not run(node, known.facts) then
      known.facts = {}
      break
    end
  end
  local fact = known.facts[key] or facts.anything(owner.dtype)
  if facts.is_vague(fact) and dtypes[owner.dtype].kind ~= "float" then
    fact = S.symbol(owner.name, facts.plain(fact.low), facts.plain(fact.high), place)
  end
  known.facts[key] = fact
  return fact
end

---@param source View small, and of a fixed shape
---@return Fact[] in row-major order
function knowledge.of(source)
  return list.map(positions(source.shape), function(position)
    return element(source.tensor, offset_of(source, position))
  end)
end

---@param source View
---@return (Size|number)[]? its elements, if they are few and none is vague
function knowledge.formulas(source)
  local known = is_small(source.shape) and knowledge.of(source)
  return known and not list.find(known, facts.is_vague) and known --[[@as Size[] ]] or nil
end

---@param source View
---@return boolean
function knowledge.follows_sizes(source)
  local known = source.tensor.knowledge
  return known and known.follows_sizes or source.tensor == tensor.index and source.is_symbolic
end

---Remembers how a new tensor is filled, if it could hold a shape. Nothing is worked out unless asked for.
---@param result View
---@param nodes Node[]
function knowledge.note(result, nodes)
  local follows, is_pure = false, true
  if not is_small({ result.tensor.size }) then
    return
  end
  for _, node in ipairs(nodes) do
    local is_plain = node.kind == "map" or node.kind == "scatter" or node.kind == "reduce" and E[node.combine]
    if not (is_plain and is_small(node.shape or node.output.shape)) or node.output.is_symbolic then
      return
    end
    follows = follows or E.sizes(node.expr)[1] ~= nil
    for _, source in ipairs(graph.reads(node)) do
      local is_followed = knowledge.follows_sizes(source)
      follows, is_pure = follows or is_followed, is_pure and (is_followed or source:is_constant())
    end
  end
  if is_pure or dtypes[result.dtype].kind ~= "float" then
    result.tensor.knowledge = { nodes = nodes, follows_sizes = follows, facts = {} }
  end
end

return knowledge
