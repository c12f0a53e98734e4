-- The nodes at which a shape comes to depend on the data: their bounds, and what the user is told of them.
local E = require("ir.expr")
local errors = require("base.errors")
local extents = require("ops.extents")
local list = require("base.list")
local wording = require("base.wording")

---@class Cut
---@field node SourceNode
---@field bound integer

local cuts = {}

-- A user cannot tell whether ingot will work out their shapes from a loop's counter.
local MAY_FOLLOW_A_COUNTER = { Loop = true, Slice = true }

cuts.FLAG = "--runtime_extents"
local CAUSE = "its result's shape depends on the data"

---@param b Builder
---@return boolean
function cuts.are_allowed(b)
  return b.settings ~= nil and b.settings.runtime_extents
end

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

---Notes that the node being lowered makes an extent.
---@param b Builder
---@param natural integer? the bound that follows from the graph
---@return integer bound
function cuts.bound(b, natural)
  local node, given = assert(b.source), nil
  if b.forbids_cuts then
    b.wanted_cut = true
    errors.input(CAUSE)
  end
  for _, each in ipairs(given_bounds(b)) do
    given = is_named(each, node.name) and each.size or given
  end
  if not (natural or given) then
    errors.blocker("bound", node.name, "no bound on its result's shape follows from the graph")
  end
  local bound = math.min(natural or math.maxinteger, given or math.maxinteger)
  b.cuts[#b.cuts + 1] = { node = node, bound = bound }
  return bound
end

---@param b Builder
---@param count Value an int64 from 0 to `natural`
---@param bound integer from `cuts.bound`
---@param natural integer?
---@return Size
function cuts.within(b, count, bound, natural)
  if bound ~= natural then
    count = b:map(count)
    b:check(b:map(E.le(count, bound)), "EXTENT_EXCEEDED")
  end
  return extents.computed(b, E.min(count, bound), bound)
end

---Spares a cut where a loop's counters give a size that may be the same at each turn, as in x[i : i + 2].
---@param b Builder
---@param count Expr an int64
---@return Size? its size in the first turn; the loop finds out whether that holds, or takes another form
function cuts.steady(b, count)
  local size = b.forbids_cuts and b.rehearsal and b.rehearsal:guess(count)
  b.wanted_cut = b.wanted_cut or size and true
  return size and extents.fixed(size) or nil
end

---`bound` and `within` together.
---@param b Builder
---@param count Value
---@param natural integer?
---@return Size
function cuts.extent(b, count, natural)
  return cuts.within(b, count, cuts.bound(b, natural), natural)
end

---@param b Builder
---@return Cut[] one for each node, with its largest bound
function cuts.list(b)
  local merged, by_node = {}, {}
  for _, cut in ipairs(b.cuts) do
    if not by_node[cut.node] then
      by_node[cut.node] = { node = cut.node, bound = 0 }
      merged[#merged + 1] = by_node[cut.node]
    end
    by_node[cut.node].bound = math.max(by_node[cut.node].bound, cut.bound)
  end
  return merged
end

---@param cut Cut
---@return Finding for a build without --runtime_extents
function cuts.finding(cut)
  local place = ("node %s (%s)"):format(errors.quote(cut.node.name), errors.plain(cut.node.op))
  return { place = place, message = CAUSE, node = cut.node, kind = "runtime_extents" }
end

---What the settings have against the cuts of a whole model.
---@param b Builder
---@param is_complete boolean every node was lowered
---@param dropped string[] the nodes that --cut_at took away
---@param lowered NodeFacts[]
---@return Finding[]
function cuts.refusals(b, is_complete, dropped, lowered)
  local all = cuts.list(b)
  local refusals = cuts.are_allowed(b) and {} or list.map(all, cuts.finding)
  local names = list.names(list.field(all, "node"))
  for _, given in ipairs(is_complete and given_bounds(b) or {}) do
    local function is_meant(name)
      return is_named(given, name)
    end
    local is_counted = not list.find(names, is_meant)
      and list.find(lowered, function(facts)
        return MAY_FOLLOW_A_COUNTER[facts.node.op] and is_meant(facts.node.name)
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
