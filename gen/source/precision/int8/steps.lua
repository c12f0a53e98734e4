-- Which weights are int8, and where tensors are rounded to bytes. The lists and the rules say which nodes may
-- be int8. A result is rounded only if a later kernel reads it on the way to an integer product.
local errors = require("base.errors")
local grids = require("source.precision.int8.grids")
local layer = require("source.precision.int8.layer")
local list = require("base.list")
local operators = require("source.precision.operators")
local registry = require("ops.registry")
local roles = require("source.precision.roles")

local steps = {}

---What int8 means for one node of the main graph.
---@class Int8Step
---@field node SourceNode
---@field role NodeRole
---@field layer Layer? whose weights are int8
---@field means number[]? of that layer's input
---@field reads table<integer, Grid> the inputs that it needs in bytes
---@field stores table<integer, Grid> the results that all their readers get from bytes
---@field is_int8 boolean? it multiplies bytes, reads a table of them, or has a result that ends in them
---@field obstacle string? why the mode leaves it in float

---@class Int8Planner
---@field typed TypedGraph
---@field calibration Calibration
---@field layers table<SourceNode, { [1]: Layer?, [2]: string? }> kept from plan to plan
---@field offered table<string, boolean> the tensors that may be bytes, as far as their makers go
---@field origins table<string, integer> the last node before each tensor that is more than an epilogue
---@field wanted table<string, true> those that lead to an integer product through int8 nodes
---@field needed table<string, Grid|true> those that a reader takes in bytes, perhaps on its own grid
local Planner = {}
Planner.__index = Planner

local MOVING = { rearrangement = true, movement = true }
local SAMPLING = { pool = true, resizing = true }

---@param operator Operator
---@return boolean? whether it can run in the epilogue of the node before it
local function is_epilogue(operator)
  return operator.is_elementwise or operator.is_affine
end

---@param plan NodePlan
---@param side "inputs"|"outputs"
---@param place integer
---@param by_mode any
---@return any whether that tensor may be int8
local function choice(plan, side, place, by_mode)
  local ruled = plan.ruled and plan.ruled[side][place]
  return ruled == "int8" or not ruled and by_mode
end

---@param plan NodePlan
---@param role NodeRole
---@return integer[] the places of the float inputs that change from run to run
local function varying(plan, role)
  return list.filter(role.inputs, function(place)
    return not plan.facts.inputs[place].is_constant
  end)
end

---@param step Int8Step
---@param plan NodePlan
---@return boolean whether the mode makes it int8
function Planner:is_chosen(step, plan)
  local node, abilities, operator = step.node, assert(plan.abilities), registry.of(step.node)
  if self.typed.settings.precision.mode ~= "mixed_int8" or plan.is_kept or abilities.list == "black" then
    return false
  end
  local has_form = operator.weights and operator.class == "product"
    or is_epilogue(operator)
    or MOVING[operator.class]
    or SAMPLING[operator.class]
  local places = varying(plan, step.role)
  local stray = abilities.list == "gray"
    and list.find(places, function(place)
      return not self.offered[node.inputs[place]]
    end)
  step.obstacle = step.role.own ~= "float32" and "only float32 becomes int8"
    or self.layers[node][2]
    or not (has_form or self.layers[node][1]) and "it has no int8 form"
    or not operators.allows_int8(abilities) and ("it has no int8 form (%s)"):format(abilities.place)
    or stray and stray ~= places[1] and ("%s is a float"):format(errors.quote(node.inputs[stray]))
    or nil
  return not (step.obstacle or stray)
end

---@param step Int8Step
---@param plan NodePlan
---@param is_chosen boolean
function Planner:plan_layer(step, plan, is_chosen)
  local found = self.layers[step.node][1]
  if not (found and choice(plan, "inputs", found.place, is_chosen)) then
    return
  end
  step.layer, step.means = found, grids.for_channels(self.calibration.means, found)
  step.is_int8 = not found.input
  if found.input and choice(plan, "inputs", found.input_place, is_chosen) then
    local grid = grids.of(self.calibration, found.input)
    if grid then
      grid.gains = not found.groups and grids.for_channels(self.calibration.gains, found) or nil
      step.reads[found.input_place], step.is_int8 = grid, true
    else
      step.obstacle = ("the range of %s is empty"):format(errors.quote(found.input))
    end
  end
end

---@param node SourceNode
---@param plan NodePlan
---@param position integer
---@return Int8Step? with what the node reads
function Planner:offer(node, plan, position)
  local role = not node.user and roles.of(plan.facts)
  if not role or role.exemption then
    return nil
  end
  self.layers[node] = self.layers[node] or { layer.of(plan.facts, self.typed.turns[1].scope) }
  local step = { node = node, role = role, reads = {}, stores = {} }
  local is_chosen, origin = self:is_chosen(step, plan), 0
  self:plan_layer(step, plan, is_chosen)
  for _, place in ipairs(varying(plan, role)) do
    local name = node.inputs[place]
    origin = math.max(origin, self.origins[name] or 0)
    step.reads[place] = step.reads[place]
      or choice(plan, "inputs", place) and grids.of(self.calibration, name)
      or nil
  end
  local is_table = step.layer and not step.layer.input
  for _, place in ipairs(role.outputs) do
    local name = node.outputs[place]
    self.offered[name] = choice(plan, "outputs", place, is_chosen and not is_table)
    self.origins[name] = is_epilogue(registry.of(node)) and origin or position
  end
  return step
end

---Call it after the steps of all the node's readers.
---@param step Int8Step
---@param plan NodePlan
---@param is_output table<string, any>
function Planner:settle(step, plan, is_output)
  local node, operator, leads_on = step.node, registry.of(step.node), false
  for _, place in ipairs(step.role.outputs) do
    local name = node.outputs[place]
    local need = choice(plan, "outputs", place)
      or self.offered[name] and not is_output[name] and self.needed[name]
    step.stores[place] = need == true and grids.of(self.calibration, name) or need ~= true and need or nil
    leads_on = leads_on or step.stores[place] ~= nil or self.offered[name] and self.wanted[name]
  end
  local is_between = leads_on and not operator.has_products
  step.is_int8 = step.is_int8 or is_between
  -- Rounding before such a node is the same as rounding after it, so one grid can serve both sides.
  local shared = #node.outputs == 1 and (MOVING[operator.class] or node.op == "MaxPool") and step.stores[1]
  for _, place in ipairs(varying(plan, step.role)) do
    local name, read = node.inputs[place], step.reads[place]
    local passes_on = is_between and choice(plan, "inputs", place, true)
    local is_apart = is_epilogue(operator) and self.origins[name] ~= self.origins[node.outputs[1]]
    self.wanted[name] = self.wanted[name] or (read or passes_on) and true or nil
    if passes_on and shared and not read and #plan.facts.inputs[place].consumers == 1 then
      self.needed[name] = shared
    elseif read and not read.gains or passes_on and (shared or is_apart or SAMPLING[operator.class]) then
      self.needed[name] = true
    end
  end
  if self.offered[node.outputs[1]] and not (step.is_int8 or step.layer) then
    step.obstacle = "no integer product needs its result"
  end
end

---@param step Int8Step?
---@return boolean whether it rounds anything
function steps.changes(step)
  return step ~= nil and (step.layer or next(step.reads) or next(step.stores)) ~= nil
end

---@param typed TypedGraph
---@param plans table<SourceNode, NodePlan>
---@param layers table<SourceNode, table> to keep between calls for one graph
---@return table<SourceNode, Int8Step>
function steps.find(typed, plans, layers)
  local planner = setmetatable({ typed = typed, layers = layers, offered = {}, origins = {} }, Planner)
  planner.calibration, planner.wanted, planner.needed = assert(typed.settings.precision.calibration), {}, {}
  local found, is_output = {}, list.inverse(list.names(typed.source.outputs))
  for position, node in ipairs(typed.source.nodes) do
    found[node] = planner:offer(node, plans[node], position)
  end
  for _, node in ipairs(list.reversed(typed.source.nodes)) do
    if found[node] then
      planner:settle(found[node], plans[node], is_output)
    end
  end
  return found
end

return steps
