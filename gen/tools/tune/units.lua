-- What tune may narrow, one at a time: each tensor of weights, and the other tensors of each node.

local S = require("ir.size")
local dtypes = require("ir.dtypes")
local list = require("base.list")
local names = require("source.precision.names")
local operators = require("source.precision.operators")
local registry = require("ops.registry")
local roles = require("source.precision.roles")
local spelling = require("tools.tune.spelling")

local units = {}

---@class TuneUnit
---@field index integer
---@field is_weights boolean
---@field bytes integer in the model's types
---@field allows table<string, boolean> the types that it can take
---@field needs TuneUnit[] the weights that must be as narrow

---A node whose types a rule or a list can set.
---@class TuneSite
---@field name string
---@field op string
---@field operator string its name in a mixlist
---@field is_nameable boolean otherwise only its operator's list can set its types
---@field facts NodeFacts
---@field role NodeRole
---@field unit TuneUnit that of its results
---@field inputs table<integer, TuneUnit> for each place of the role

---@alias TunePlan table<TuneUnit, string> the type of each unit that is narrowed

-- A constant below this share of all of them, such as a bias, goes with its node.
local LEAST_SHARE = 1 / 2000

---@param value ValueFacts
---@return integer at the bound
function units.bytes_of(value)
  return S.high(list.product(value.shape)) * dtypes[value.dtype].bytes
end

---Tied weights shrink only if all their readers agree.
---@param value ValueFacts a constant
---@return ValueFacts the one that it is a view of
function units.root_of(value)
  while value.producer and registry.of(value.producer.node).class == "rearrangement" do
    value = value.producer.inputs[1]
  end
  return value
end

---@param facts NodeFacts
---@param role NodeRole
---@return TuneSite without its units
function units.site(facts, role)
  local node = facts.node
  local op = (node.user or node).op
  return {
    name = node.name,
    op = op,
    operator = spelling.operator(op, facts),
    is_nameable = spelling.fits_a_rule(node.name),
    facts = facts,
    role = role,
    inputs = {},
  }
end

---@param surveyed NodeFacts[]
---@param plans table<SourceNode, NodePlan> without a mode
---@return TuneSite[] sites without their units
local function find_sites(surveyed, plans)
  local sites = {}
  for _, facts in ipairs(surveyed) do
    local node = facts.node
    local role, plan = roles.of(facts), plans[node]
    if not (role.exemption or node.is_carrier or plan.is_pinned or plan.is_kept) then
      sites[#sites + 1] = units.site(facts, role)
    end
  end
  return sites
end

---@param sites TuneSite[]
---@return table<ValueFacts, integer> bytes of each constant that they read
---@return integer total
local function constant_bytes(sites)
  local bytes, total = {}, 0
  for _, site in ipairs(sites) do
    for _, value in ipairs(list.pick(site.facts.inputs, site.role.inputs)) do
      local root = value.is_constant and units.root_of(value)
      if root and not bytes[root] then
        bytes[root] = units.bytes_of(root)
        total = total + bytes[root]
      end
    end
  end
  return bytes, total
end

---Takes from a site's units the types that save nothing, or that its operator lacks.
---@param site TuneSite
---@param types string[]
---@param operator_dtypes OpInfo[]
local function restrict(site, types, operator_dtypes)
  local kinds, present = names.kinds_of(site.facts), {}
  for _, kind in ipairs(kinds) do
    present[kind] = true
  end
  local node = site.facts.node
  local forms =
    operators.new(operator_dtypes, present):abilities(registry.of(node.user or node), kinds).vector
  for _, unit in ipairs(list.join({ site.unit }, list.pick(site.inputs, site.role.inputs))) do
    for _, dtype in ipairs(types) do
      local input, output =
        site.role.inputs[1] == 1 and dtype or nil, site.role.outputs[1] == 1 and dtype or nil
      unit.allows[dtype] = unit.allows[dtype] ~= false
        and dtypes[dtype].bytes < dtypes[site.role.own].bytes
        and operators.has_form(forms, input, output)
        and (site.is_nameable or dtype == types[#types])
    end
  end
end

---@param surveyed NodeFacts[]
---@param plans table<SourceNode, NodePlan> without a mode
---@param types string[] the narrowest last
---@param operator_dtypes OpInfo[]
---@return TuneSite[]
---@return TuneUnit[]
function units.find(surveyed, plans, types, operator_dtypes)
  local sites, all, unit_of = find_sites(surveyed, plans), {}, {}
  local bytes, total = constant_bytes(sites)
  local function unit_for(key, is_weights)
    if not unit_of[key] then
      all[#all + 1] =
        { index = #all + 1, is_weights = is_weights, bytes = bytes[key] or 0, allows = {}, needs = {} }
      unit_of[key] = all[#all]
    end
    return unit_of[key]
  end
  for _, site in ipairs(sites) do
    local own = unit_for(site.is_nameable and site or site.operator, false)
    site.unit = own
    for _, place in ipairs(site.role.inputs) do
      local value = site.facts.inputs[place]
      local root = value.is_constant and units.root_of(value)
      if
        root
        and site.is_nameable
        and S.high(list.product(root.shape)) > 1
        and bytes[root] >= total * LEAST_SHARE
      then
        site.inputs[place] = unit_for(root, true)
        table.insert(own.needs, site.inputs[place])
      else
        site.inputs[place], own.bytes = own, own.bytes + (bytes[root] or 0)
      end
    end
    for _, place in ipairs(site.role.outputs) do
      own.bytes = own.bytes + units.bytes_of(site.facts.outputs[place])
    end
    restrict(site, types, operator_dtypes)
  end
  return sites, all
end

return units
