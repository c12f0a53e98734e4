-- Lowers a model with every rounding that tune may choose, each behind a switch that is read at run time.
-- Values stay in the model's types, so that one compilation serves every plan.

local E = require("ir.expr")
local branches = require("tools.tune.branches")
local constants = require("ir.constants")
local list = require("base.list")
local tensor = require("ir.tensor")
local units = require("tools.tune.units")
local view = require("ir.view")
local with_views = require("tools.emulation").with_views

---@class Switches: Observer
---@field types string[] the narrowest last
---@field sites TuneSite[]
---@field bystanders TuneSite[]? without units: no plan narrows their constants
---@field units TuneUnit[]
---@field tensor Tensor a bool for each unit and type
---@field protected builder Builder
---@field private site_of table<SourceNode, TuneSite>
---@field private rounded table<Tensor, table<string, Tensor>>
local Switches = {}
Switches.__index = Switches

-- From this size, weights are rounded and packed beforehand, and a branch chooses among the copies.
local LEAST_BRANCHED = 1 << 14

---@param types string[]
---@return Switches
function Switches.new(types)
  return setmetatable({ types = types, rounded = {}, site_of = {} }, Switches)
end

---@param plan TunePlan
---@return string the elements of the tensor
function Switches:bytes(plan)
  local bytes = {}
  for _, unit in ipairs(self.units) do
    for _, dtype in ipairs(self.types) do
      bytes[#bytes + 1] = plan[unit] == dtype and "\1" or "\0"
    end
  end
  return table.concat(bytes)
end

---@private
---@param unit TuneUnit
---@return { dtype: string, is_on: View }[]
function Switches:choices(unit)
  local choices = {}
  for place, dtype in ipairs(self.types) do
    local is_on = view.new(self.tensor, {}, {}, (unit.index - 1) * #self.types + place - 1)
    choices[#choices + 1] = unit.allows[dtype] and { dtype = dtype, is_on = is_on } or nil
  end
  return choices
end

---@private
---@param x View a constant
---@param dtype string
---@return View in x's own type, so that each branch has the same kernel
function Switches:rounded_constant(x, dtype)
  local forms = self.rounded[x.tensor] or {}
  self.rounded[x.tensor] = forms
  local clips = self.builder.settings.precision.clips_weights
  forms[dtype] = forms[dtype] or constants.rounded(constants.rounded(x.tensor, dtype, clips), x.dtype, false)
  return view.new(forms[dtype], x.shape, x.strides, x.offset)
end

---@private
---@param x View
---@param unit TuneUnit
---@return View
function Switches:switched(x, unit)
  if x:count() == 0 then
    return x
  end
  local b, value, is_constant = self.builder, E.load(x), x.tensor.role == "constant"
  for _, choice in ipairs(self:choices(unit)) do
    local rounded = is_constant and self:rounded_constant(x, choice.dtype)
    -- An exponent of 2, say, must stay a constant for its operator to see.
    local is_exact = rounded and x:count() == 1 and list.equal(constants.values(rounded), constants.values(x))
    value = is_exact and value or E.where(choice.is_on, rounded or E.cast(x, choice.dtype), value)
  end
  return b:cast(b:map(value), x.dtype)
end

---@param site TuneSite
---@param given table<integer, Known>
---@return integer? the place of the largest weights, if they are worth a branch
local function branched_place(site, given)
  local best
  for place = 1, #site.facts.node.inputs do
    local x = given[place] and given[place].view
    if x and site.inputs[place] and x.tensor.role == "constant" and x.tensor.size >= LEAST_BRANCHED then
      best = best and given[best].view.tensor.size >= x.tensor.size and best or place
    end
  end
  return best
end

---@private
---@param site TuneSite
---@param given table<integer, Known>
---@param lower fun(given: table<integer, Known>): table<integer, View>
---@return table<integer, View>
function Switches:lower_site(site, given, lower)
  local branched, views = branched_place(site, given), {}
  for _, place in ipairs(list.without(site.role.inputs, { branched })) do
    views[place] = self:switched(given[place].view, site.inputs[place])
  end
  local choices = list.map(branched and self:choices(site.inputs[branched]) or {}, function(choice)
    return { is_on = choice.is_on, weights = self:rounded_constant(given[branched].view, choice.dtype) }
  end)
  local results = not branched and lower(with_views(given, views))
    or branches(self.builder, given[branched].view, choices, function(weights)
      views[assert(branched)] = weights
      return lower(with_views(given, views))
    end)
  for _, place in ipairs(site.role.outputs) do
    local is_rounded = views[1] and site.inputs[1] == site.unit and results[place].tensor == views[1].tensor
    results[place] = is_rounded and results[place] or self:switched(results[place], site.unit)
  end
  return results
end

---@param given table<integer, Known>
---@return boolean whether the node folds, as it may in the first turn of an unrolled loop
local function are_constants(given)
  for _, known in pairs(given) do
    if not known.view:is_constant() then
      return false
    end
  end
  return true
end

function Switches:enter(lowering, _, scope)
  local typed = lowering.typed
  if scope == lowering.scope then
    self.builder = lowering.builder
    self.sites, self.units =
      units.find(typed.facts, typed.plans, self.types, typed.settings.precision.operator_dtypes)
    self.tensor = tensor.new("input", "switches", "bool", #self.units * #self.types)
    for _, site in ipairs(self.sites) do
      self.site_of[site.facts.node] = site
    end
  end
end

function Switches:visit(lowering, node, scope)
  local site = self.site_of[node]
  local function lower(given)
    return lowering:apply(node, given, scope)
  end
  lowering:node(node, scope, function(given)
    return site and not are_constants(given) and self:lower_site(site, given, lower) or lower(given)
  end)
end

return Switches
