-- The switches for int8. A plan chooses for each layer whether its weights are int8, and then its input. Each
-- rounding of the model in full int8 has a switch, which is on if the plan's own steps have that rounding.

local E = require("ir.expr")
local S = require("ir.size")
local branches = require("tools.tune.branches")
local emulation = require("tools.emulation")
local list = require("base.list")
local steps = require("source.precision.int8.steps")
local tensor = require("ir.tensor")
local units = require("tools.tune.units")
local view = require("ir.view")

---@class Int8Switches: Switches
---@field private typed TypedGraph
---@field private tests { node: SourceNode, is_on: fun(step: Int8Step): any }[] one for each switch
local Int8Switches = {}
Int8Switches.__index = Int8Switches

---@return Int8Switches
function Int8Switches.new()
  local fields = { types = { "int8" }, sites = {}, bystanders = {}, units = {}, tests = {} }
  return setmetatable(
    list.merge(fields, { tensor = tensor.new("input", "switches", "bool", 0) }),
    Int8Switches
  )
end

---@param plan TunePlan
---@return string the elements of the tensor
function Int8Switches:bytes(plan)
  local int8 = assert(self.typed.int8)
  local plans = list.changed(int8.plans, {})
  for _, site in ipairs(self.sites) do
    if not plan[site.unit] then -- as by the rule that tune would write
      local ruled = { inputs = {}, outputs = { "float32" } }
      for place, unit in pairs(site.inputs) do
        ruled.inputs[place] = plan[unit] or "float32"
      end
      plans[site.facts.node] = list.changed(plans[site.facts.node], { ruled = ruled })
    end
  end
  local found = steps.find(self.typed, plans, int8.layers)
  return table.concat(list.map(self.tests, function(test)
    return test.is_on(found[test.node]) and "\1" or "\0"
  end))
end

---@private
---@param node SourceNode
---@param is_on fun(step: Int8Step): any
---@return View
function Int8Switches:switch(node, is_on)
  table.insert(self.tests, { node = node, is_on = is_on })
  self.tensor.size = #self.tests
  return view.new(self.tensor, {}, {}, #self.tests - 1)
end

---@private
---@param step Int8Step of a layer
---@param facts NodeFacts
---@param shared table<string, TuneUnit> by operator, for the nodes that no rule can name
function Int8Switches:add_site(step, facts, shared)
  local found = assert(step.layer)
  local site =
    units.site(facts, { inputs = list.range(1, found.input and 2 or 1), outputs = {}, own = "float32" })
  local function new_unit(is_weights, needs)
    table.insert(
      self.units,
      { index = #self.units + 1, is_weights = is_weights, bytes = 0, allows = { int8 = true }, needs = needs }
    )
    return self.units[#self.units]
  end
  local weights = not site.is_nameable and shared[site.operator] or new_unit(true, {})
  weights.bytes, site.unit = weights.bytes + units.bytes_of(facts.inputs[found.place]), weights
  if not site.is_nameable then
    shared[site.operator] = weights
  elseif found.input then
    -- An integer product saves time and not room, so its worth is its work.
    site.unit = new_unit(false, { weights })
    site.unit.bytes = units.bytes_of(facts.outputs[1])
      * S.high(found.weights:count() // found.weights.shape[found.axis])
    site.unit.allows.int8 = step.is_int8 == true
  end
  site.inputs[found.input_place or found.place] = site.unit
  site.inputs[found.place] = weights
  table.insert(self.sites, site)
end

function Int8Switches:enter(lowering, source, scope)
  if scope == lowering.scope then
    self.typed, self.builder = lowering.typed, lowering.builder
    local int8, shared = assert(self.typed.int8), {}
    for _, node in ipairs(source.nodes) do
      local step = int8.steps[node]
      local facts = step and int8.plans[node].facts
      if step and step.layer then
        self:add_site(step, facts, shared)
      elseif step then
        table.insert(self.bystanders, units.site(facts, step.role))
      end
    end
  end
end

---@private
---@param step Int8Step
---@param side "reads"|"stores"
---@param views table<integer, View> which get rounded
function Int8Switches:round(step, side, views)
  for _, place in ipairs(list.sorted_keys(step[side])) do
    local x, is_on = views[place], self:switch(step.node, function(own)
      return own[side][place]
    end)
    views[place] =
      self.builder:map(E.where(is_on, (emulation.rounded(x, step[side][place])), x), { like = x })
  end
end

---@private
---@param step Int8Step
---@param lower fun(weights: View): table<integer, View>
---@return table<integer, View>
function Int8Switches:lower_layer(step, lower)
  local found = assert(step.layer)
  local grid = step.reads[found.input_place]
  local function choice(own_grid, is_on)
    local weights, shift = emulation.weights(step, own_grid)
    return { weights = weights, shift = shift, is_on = self:switch(step.node, is_on) }
  end
  local choices = {
    choice(nil, function(own)
      return own.layer
    end),
    grid and grid.gains and choice(grid, function(own)
      return own.is_int8
    end) or nil,
  }
  local results, shift = branches(self.builder, found.weights, choices, lower), nil
  for _, each in ipairs(choices) do
    shift = each.shift and E.where(each.is_on, each.shift, shift or 0.0)
  end
  results[1] = shift and self.builder:map(results[1] + self.builder:map(shift), { like = results[1] })
    or results[1]
  return results
end

function Int8Switches:visit(lowering, node, scope)
  local step = self.typed.int8.steps[node]
  lowering:node(node, scope, step and function(given)
    local views = {}
    for place in pairs(step.reads) do
      views[place] = given[place].view
    end
    self:round(step, "reads", views)
    local function lower(weights)
      return lowering:apply(
        node,
        emulation.with_views(
          given,
          weights and list.changed(views, { [step.layer.place] = weights }) or views
        ),
        scope
      )
    end
    local results = step.layer and self:lower_layer(step, lower) or lower()
    self:round(step, "stores", results)
    return results
  end)
end

return Int8Switches
