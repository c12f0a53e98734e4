-- The nodes at which a shape comes to depend on the data: their bounds, and what the user is told of them.
local Ranges = require("ir.expr.ranges")
local S = require("ir.size")
local errors = require("base.errors")
local list = require("base.list")
local registry = require("ops.registry")
local wording = require("base.wording")

---@class Cut
---@field node SourceNode
---@field bound integer
---@field symbols Atom[] the extents that it makes
---@field is_named_only boolean? its sizes follow from others, and --max_extent tightens them

local cuts = {}

-- What only its 32-bit type keeps a value below is no bound to plan a buffer for.
local ENDLESS = 1 << 30

local NO_BOUND = "no bound on its result's shape follows from the graph"
local CAUSE = "its result's shape depends on the data"

---@param b Builder
---@return { name: string, size: integer }[]
local function given_bounds(b)
  return b.settings and b.settings.max_extent or {}
end

---@param given { name: string }
---@param name string of a node
---@return boolean
local function is_named(given, name)
  return given.name == name or wording.unspelled(given.name) == name
end

---@param b Builder
---@return integer? what --max_extent says of the node being lowered
local function given_bound(b)
  local given
  for _, each in ipairs(given_bounds(b)) do
    given = is_named(each, b:name()) and each.size or given
  end
  return given
end

---@param size Size
---@return string under which `b.facts` has the extent that equals the size, unless that is negative
local function fact(size)
  return "extent " .. S.key(S.most(size, 0))
end

---@param b Builder
---@param size Size
---@return boolean whether it follows from the caller's symbols and from axes that exist
function cuts.is_derived(b, size)
  return list.all(S.symbols({ size }), function(symbol)
    return not symbol.value or b.facts[fact(S.of(symbol))] == S.of(symbol)
  end)
end

---@param b Builder
---@param size Size
---@return Size the same, in terms of the extents that have been made of its values
local function restated(b, size)
  local values = {}
  for _, symbol in ipairs(S.symbols({ size })) do
    local extent = b.facts[fact(S.of(symbol))]
    values[symbol] = extent and (symbol.low < 0 and S.least(S.of(symbol), extent) or extent)
  end
  return b.facts[fact(size)] or S.substitute(size, values)
end

---@param b Builder
---@param size Size
---@param natural Size?
---@param assumed table<Tensor, Range>?
---@return integer? high as far as the nodes that compute its values tell
---@return integer low
function cuts.range(b, size, natural, assumed)
  size = restated(b, size)
  local ranges, values = nil, {}
  for _, symbol in ipairs(S.symbols({ size })) do
    if not cuts.is_derived(b, S.of(symbol)) then
      ranges = ranges or Ranges.so_far(b, assumed)
      local low, high = table.unpack(ranges:of_tensor(symbol.value:root()))
      low, high = math.max(symbol.low, low), math.min(symbol.high, high)
      values[symbol] = S.symbol(symbol.name, math.tointeger(low) or low, math.tointeger(high) or high)
    end
  end
  local narrowed = S.most(S.substitute(size, values), 0)
  local high = S.high(narrowed)
  if natural then
    return math.min(high, S.high(natural)), S.low(narrowed)
  end
  return (high < ENDLESS or not ranges) and high or nil, S.low(narrowed)
end

---@param b Builder
---@param natural integer?
---@param size Size?
---@param given integer?
---@param is_named_only boolean?
---@return Cut
local function new_cut(b, natural, size, given, is_named_only)
  local node = assert(b.source)
  if b.forbids_cuts and not is_named_only then
    b.wanted_cut = true
    errors.input(CAUSE)
  elseif not (natural or given) then
    local _, failure = errors.attempt(errors.blocker, "bound", node.name, NO_BOUND)
    error(list.merge(assert(failure), { deciders = list.names(S.symbols({ size })) }), 0)
  end
  local bound = math.min(natural or math.maxinteger, given or math.maxinteger)
  b.cuts[#b.cuts + 1] = { node = node, bound = bound, symbols = {}, is_named_only = is_named_only }
  return b.cuts[#b.cuts]
end

---Notes that the node being lowered makes an extent, whose room it needs before it knows the size.
---@param b Builder
---@param limit Size? that it cannot exceed
---@return Cut
function cuts.new(b, limit)
  return new_cut(b, limit and cuts.range(b, limit), limit, given_bound(b))
end

---@param b Builder
---@param cut Cut
---@param value Size|View certain to lie between `low` and the cut's bound
---@param low integer
---@param natural Size? which it is certain not to exceed either
---@return Size
function cuts.extent(b, cut, value, low, natural)
  local symbol = S.is_symbolic(value) and S.atom(value --[[@as Size]]) or {}
  local is_fit = symbol.value and symbol.low == low and symbol.high == cut.bound
  local high = S.least(natural or symbol.ceiling or cut.bound, cut.bound)
  local extent = is_fit and S.of(symbol) or b:measure(symbol.value or value --[[@as Operand]], low, high)
  b.facts[fact(extent)] = extent
  list.extend(cut.symbols, S.symbols({ extent }))
  return extent
end

---Like `extent`, but ends the runs in which the size is above the cut's bound.
---@param b Builder
---@param cut Cut
---@param size Size never negative
---@return Size
function cuts.within(b, cut, size)
  b:require(S.at_most(size, cut.bound), "EXTENT_EXCEEDED")
  return cuts.extent(b, cut, size, math.min(S.low(size), cut.bound))
end

---@param b Builder
---@param size Size
---@param natural Size?
---@param given integer?
---@return Size
local function bounded(b, size, natural, given)
  size = restated(b, size)
  local follows = cuts.is_derived(b, size)
  if type(size) == "number" or follows and not given then
    return size
  end
  local high, low = cuts.range(b, size, natural)
  -- What is computed from a value that has been given a bound has one too, unless that value is negative.
  given = given or not high and cuts.range(b, size, nil, b.facts) or nil
  local cut = new_cut(b, high, size, given, follows)
  if cut.bound ~= high then
    b:require(S.at_most(size, cut.bound), "EXTENT_EXCEEDED")
  elseif follows then
    return size
  end
  local extent = cuts.extent(b, cut, S.most(size, 0), math.min(low, cut.bound), natural)
  if not follows then
    b.facts[fact(size)] = extent
  end
  local symbol = S.symbols({ size })[1]
  if symbol.value and symbol.value:root().size == 1 and fact(S.of(symbol)) == fact(size) then
    b.facts[symbol.value:root()] = { 0.0, cut.bound + 0.0 }
  end
  return extent
end

---For wherever a value that may come from the data becomes the size of an axis.
---@param b Builder
---@param size Size not negative in any run that gets here
---@param natural Size? which it is certain not to exceed
---@return Size the same, with a bound
function cuts.bounded(b, size, natural)
  return bounded(b, size, natural, given_bound(b))
end

---`bounded` for a whole shape. If some of its sizes have no bound, --max_extent is meant for those alone.
---@param b Builder
---@param shape Size[]
---@return Size[]
function cuts.bounded_shape(b, shape)
  local endless = list.filter(shape, function(size)
    return not cuts.range(b, size)
  end)
  return list.map(shape, function(size)
    local is_spared = endless[1] and not list.index_of(endless, size)
    return bounded(b, size, nil, not is_spared and given_bound(b) or nil)
  end)
end

---Spares a cut where a loop's counters give a size that may be the same at each turn, as in x[i : i + 2].
---@param b Builder
---@param size Size
---@return integer? its value in the first turn; the loop finds out whether that holds, or takes another form
function cuts.steady(b, size)
  local first = b.forbids_cuts and b.rehearsal and not cuts.is_derived(b, size) and b.rehearsal:guess(size)
  b.wanted_cut = b.wanted_cut or first and true
  return first or nil
end

---@param b Builder
---@return Cut[] one for each node, with its largest bound
function cuts.list(b)
  local by_node = list.grouped(b.cuts, function(cut)
    return cut.node
  end)
  return list.map(by_node, function(own)
    local merged = list.changed(own[1], { symbols = {} })
    for _, cut in ipairs(own) do
      merged.bound, merged.is_named_only =
        math.max(merged.bound, cut.bound), merged.is_named_only and cut.is_named_only
      list.extend(merged.symbols, cut.symbols)
    end
    return merged
  end)
end

---@param all Cut[]
---@return Finding[] for a build with --runtime_extents=false
function cuts.findings(all)
  return list.collect(all, function(cut)
    local place = ("node %s (%s)"):format(errors.quote(cut.node.name), errors.plain(cut.node.op))
    return not cut.is_named_only
        and { place = place, message = CAUSE, node = cut.node, kind = "runtime_extents" }
      or nil
  end)
end

---What the settings have against the cuts of a whole model.
---@param b Builder
---@param is_complete boolean every node was lowered
---@param dropped string[] the nodes that --cut_at took away
---@param lowered NodeFacts[]
---@return Finding[]
function cuts.refusals(b, is_complete, dropped, lowered)
  local all = cuts.list(b)
  local refusals = b.settings.runtime_extents and {} or cuts.findings(all)
  local names = list.names(list.field(all, "node"))
  for _, given in ipairs(is_complete and given_bounds(b) or {}) do
    local function is_meant(name)
      return is_named(given, name)
    end
    local is_counted = not list.find(names, is_meant)
      and list.find(lowered, function(facts)
        return is_meant(facts.node.name) and registry.of(facts.node).follows_counters
      end)
    if is_counted then
      errors.notice("--max_extent: node %q has a fixed shape, so it needs no bound", given.name)
    elseif list.find(dropped, is_meant) then
      errors.notice("--max_extent: --cut_at drops node %q, so it needs no bound", given.name)
    elseif not list.find(names, is_meant) then
      local message = ("no node %s has a shape that depends on the data; %s"):format(
        errors.quote(given.name),
        #names == 0 and "none has, so leave the flag out" or "name one of " .. wording.names(names)
      )
      refusals[#refusals + 1] = { place = "--max_extent", message = message }
    end
  end
  return refusals
end

return cuts
