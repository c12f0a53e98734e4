-- Runs at build time the part of a loop's body that follows from constants alone, with the bits that its
-- kernels give. That tells when a counter ends the loop, without a copy of the body for each turn.
local Builder = require("ir.builder")
local E = require("ir.expr")
local S = require("ir.size")
local constants = require("ir.constants")
local errors = require("base.errors")
local evaluate = require("ir.builder.evaluate")
local evaluator = require("evaluator")
local graph = require("ir.graph")
local list = require("base.list")
local view = require("ir.view")

---@class Rehearsal
---@field builder Builder
---@field starts table<Tensor, { variable: View, value: View }>
---@field nodes Node[] the body so far
---@field guesses View[] bools that must hold in each turn
---@field has_guessed boolean
---@field joins_each_turn boolean? the tensors of a sequence, only to pick one, which unrolling spares
---@field updates Node[] the end of the body
local Rehearsal = {}
Rehearsal.__index = Rehearsal

-- Work is in the evaluator's steps, and MOST_WORK is some seconds. Maps of up to FEW_ELEMENTS need one call
-- of the evaluator for all turns; any other node needs calls from Lua in each.
local MOST_WORK, WORK_OF_A_CALL, FEW_ELEMENTS = 1 << 30, 1 << 10, 16

---@param b Builder
---@param variables View[]
---@param values View[] what they start as; a value that is its own variable never changes
---@return Rehearsal
function Rehearsal.new(b, variables, values)
  local starts = {}
  for index, variable in ipairs(variables) do
    if variable ~= values[index] then
      starts[variable.tensor] = { variable = variable, value = values[index] }
    end
  end
  local fields = { builder = b, starts = starts, nodes = {}, updates = {}, guesses = {}, has_guessed = false }
  return setmetatable(fields, Rehearsal)
end

---@param build fun() adds the body, without the variables' updates
function Rehearsal:record(build)
  local b, outer = self.builder, self.builder.rehearsal
  local _ <close> = errors.finally(function()
    b.rehearsal = outer
  end)
  b:block(function()
    self.nodes, b.rehearsal = b.nodes, self
    build()
  end)
end

---@param symbol Atom
---@return boolean
local function is_measured(symbol)
  return symbol.value ~= nil
end

---@param self Rehearsal
---@param wanted View[]
---@return table<Node, true>? the nodes that those come from, in any turn; nil if they depend on the data
local function needed_for(self, wanted)
  local body = list.join(self.nodes, self.updates)
  local writers, owners = graph.writers(body), {}
  for _, node in ipairs(graph.flatten(body)) do
    for _, inner in ipairs(list.join(table.unpack(graph.blocks(node)))) do
      owners[inner] = node
    end
  end
  local needed, seen, pending = {}, {}, list.slice(wanted)
  while #pending > 0 do
    local source = table.remove(pending)
    local root = source:root()
    if not (seen[root] or root.role == "constant" or root.role == "index") then
      local start = self.starts[root]
      if start and not start.value:is_constant() or not (start or writers[root]) then
        return nil
      end
      seen[root] = true
      for _, writer in ipairs(writers[root] or {}) do
        local node = writer --[[@as Node?]]
        while node and not needed[node] do
          local symbols = S.symbols(graph.sizes(node))
          if not list.all(symbols, is_measured) then
            return nil
          end
          list.extend(pending, list.join(graph.reads(node), list.field(symbols, "value")))
          needed[node], node = true, owners[node]
        end
      end
    end
  end
  return needed
end

---@param node Node
---@return boolean
local function is_small_map(node)
  return node.kind == "map" and S.are_fixed(graph.sizes(node)) and node.output:count() <= FEW_ELEMENTS
end

---@param node Node
---@return boolean
local function can_run(node)
  return node.kind == "branch" or evaluate.work(node) ~= nil
end

---@param nodes table<Node, true>?
---@param test fun(node: Node): boolean
---@return boolean
local function all(nodes, test)
  for node in pairs(nodes or {}) do
    if not test(node) then
      return false
    end
  end
  return nodes ~= nil
end

---@param x View
---@return boolean
function Rehearsal:is_free_of_data(x)
  return needed_for(self, { x }) ~= nil
end

---@param x View
---@return boolean whether `run` can compute it
function Rehearsal:can_follow(x)
  return all(needed_for(self, { x }), can_run)
end

---@param x View
---@return boolean whether it is a variable that costs `run` next to nothing
function Rehearsal:is_counter(x)
  return self.starts[x.tensor] ~= nil and all(needed_for(self, { x }), is_small_map)
end

---Unlike the builder's assignments, it leaves a load of a single constant as it is: that may yet change.
---@param output View
---@param expr Expr
---@return Node
local function scalar_map(output, expr)
  return { kind = "map", sources = {}, output = output, expr = expr }
end

---The evaluator has one way to stop early: at an index that is out of range.
---@param condition View
---@return Node
local function stop_unless(condition)
  local index = E.checked(E.cast(E.bnot(condition), "int64"), 1)
  return scalar_map(constants.new("stop", "int64", {}), index)
end

---@param maps Node[]
---@return EvaluatorStep[] for each element of each, over one axis along which nothing moves
local function steps_of(maps)
  local steps = {}
  for _, node in ipairs(maps) do
    local shape = node.output.shape
    for index = 0, node.output:count() - 1 do
      local element = graph.map_views(node, function(source)
        local offset = source.offset
        for axis, size in ipairs(shape) do
          offset = offset + index // list.product(shape, axis + 1) % size * source.strides[axis]
        end
        return view.new(source.tensor, { 1 }, { 0 }, offset)
      end)
      evaluate.add_steps(steps, element.output, element.expr)
    end
  end
  return steps
end

---@param nodes Node[]
local function run_once(nodes)
  for _, node in ipairs(nodes) do
    if node.kind == "branch" then
      run_once(constants.values(node.condition)[1] ~= 0 and node.body or node.otherwise)
    else
      evaluate.node(node)
    end
  end
end

---@param b Builder
---@param nodes Node[] whose tensors all have data
---@param turns integer
---@return boolean whether all turns ran
local function run_turns(b, nodes, turns)
  local count = constants.new("turns", "int64", {})
  nodes = list.join({ scalar_map(count, count + 1) }, nodes)
  local steps = list.all(nodes, is_small_map) and steps_of(nodes)
  local work = steps and #steps or 0
  for _, node in ipairs(steps and {} or graph.flatten(nodes)) do
    work = work + WORK_OF_A_CALL + (evaluate.work(node) or 0)
  end
  local affordable = math.min(turns, math.floor((MOST_WORK - (b.rehearsal_work or 0)) / work))
  local is_whole
  if steps then
    is_whole = evaluator.run({ affordable }, steps)
  else
    is_whole = errors.attempt(function()
      for _ = 1, affordable do
        run_once(nodes)
      end
      return true
    end)
  end
  b.rehearsal_work = (b.rehearsal_work or 0) + work * constants.values(count)[1]
  return is_whole == true and affordable == turns
end

---@param self Rehearsal
---@return fun(x: View): View the same place in a tensor that has data; a variable's is as it starts
local function new_stand_ins(self)
  local stand_ins = {}
  local function stand_in(x)
    local own, start = x.tensor, self.starts[x.tensor]
    if x:is_constant() then
      return x
    elseif not stand_ins[own] then
      stand_ins[own] = constants.new(own.name, own.dtype, { own.size }).tensor
      if start then
        evaluate.node(Builder.assignment(stand_in(start.variable), start.value))
      end
    end
    return x:over(stand_ins[own])
  end
  return stand_in
end

---@param nodes Node[]
---@param needed table<Node, true>
---@param stand_in fun(x: View): View
---@return Node[]
local function with_stand_ins(nodes, needed, stand_in)
  local kept = list.filter(nodes, function(node)
    return needed[node]
  end)
  return list.map(kept, function(node)
    local copy = graph.map_views(node, stand_in)
    for _, field in ipairs(graph.kinds[node.kind].blocks) do
      copy[field] = with_stand_ins(node[field], needed, stand_in)
    end
    return copy
  end)
end

local OPERATIONS = { div = E.div, least = E.min, most = E.max, less = E.lt, equal = E.eq }

function OPERATIONS.choose(test, a, b)
  return E.where(E.eq(test, 1), a, b)
end

---@param size Size
---@return Expr the same from the tensors in which a run measures its symbols
local function from_tensors(size)
  return E.of(
    S.fold(size, function(atom)
      local value = atom.op == "symbol" and (atom.value or S.of(atom))
        or OPERATIONS[atom.op](table.unpack(list.map(atom.args, from_tensors)))
      return E.cast(E.of(value), "int64")
    end),
    "int64"
  )
end

---Takes a size to stay as it is in the first turn. `run` fails if it does not.
---@param size Size
---@return integer? nil unless it follows from constants
function Rehearsal:guess(size)
  local b = self.builder
  local stored = b.nodes == self.nodes and b:map(from_tensors(size))
  if not (stored and self:can_follow(stored)) then
    return nil
  end
  local stand_in = new_stand_ins(self)
  if not run_turns(b, with_stand_ins(self.nodes, assert(needed_for(self, { stored })), stand_in), 1) then
    return nil
  end
  local first = constants.values(stand_in(stored))[1] --[[@as integer]]
  self.guesses[#self.guesses + 1], self.has_guessed = b:map(E.eq(stored, first)), true
  return first
end

---@param turns integer the most
---@param going View? a variable that ends the loop once it is false
---@param wanted View[] variables
---@return (fun(variable: View): View)? gives `going` and those as constants, as they are after the last turn;
---nil if a guess is wrong, an index is out of range, or the work is too much
function Rehearsal:run(turns, going, wanted)
  local needed, stand_in = needed_for(self, list.join(wanted, self.guesses, { going })), new_stand_ins(self)
  if not (needed and all(needed, can_run)) then
    return nil
  end
  local nodes = list.join(
    { going and stop_unless(stand_in(going)) },
    with_stand_ins(self.nodes, needed, stand_in),
    list.map(list.map(self.guesses, stand_in), stop_unless),
    with_stand_ins(self.updates, needed, stand_in)
  )
  local is_over = run_turns(self.builder, nodes, turns) or going and constants.values(stand_in(going))[1] == 0
  return is_over and stand_in or nil
end

return Rehearsal
