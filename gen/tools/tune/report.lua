-- What tune tells of its plan, and of the lack of one.

local errors = require("base.errors")
local list = require("base.list")
local plan_files = require("tools.tune.plan_files")
local scorecard = require("tools.verify.scorecard")
local units = require("tools.tune.units")
local wording = require("base.wording")

local report = {}

---@alias WiderNode {name: string, op: string, inputs: string[], dtype: string}

---@class TuneResult
---@field passed boolean
---@field to string
---@field problem string? why there is no plan
---@field trials integer
---@field data Verdict? of the last build on the samples of the search
---@field held_out Verdict?
---@field weights {before_bytes: integer, after_bytes: integer, narrow_share: number}?
---@field nodes {total: integer, narrow: integer, wider: WiderNode[]}?
---@field files string[]?
---@field command string?

local MOST_NODES_SHOWN = 12

---@param sites TuneSite[]
---@param plan TunePlan
---@param dtype string
---@return number share of the constants' bytes in the model that every reader takes in that type
function report.narrow_share(sites, plan, dtype)
  local is_narrow, total, narrow = {}, 0, 0
  for _, site in ipairs(sites) do
    for _, place in ipairs(site.role.inputs) do
      local root = site.facts.inputs[place].is_constant and units.root_of(site.facts.inputs[place])
      if root then
        is_narrow[root] = is_narrow[root] ~= false
          and plan_files.type_at(site, plan, "inputs", place) == dtype
      end
    end
  end
  for root, is in pairs(is_narrow) do
    total, narrow = total + units.bytes_of(root), narrow + (is and units.bytes_of(root) or 0)
  end
  return narrow / math.max(total, 1)
end

---@param sites TuneSite[]
---@param plan TunePlan
---@param dtype string
---@return table nodes as in TuneResult
function report.nodes(sites, plan, dtype)
  local wider = {}
  for _, site in ipairs(sites) do
    local own = plan[site.unit] or site.role.own
    local inputs = list.map(site.facts.node.inputs, function(_, place)
      return plan_files.type_at(site, plan, "inputs", place)
    end)
    wider[#wider + 1] = own ~= dtype and { name = site.name, op = site.op, inputs = inputs, dtype = own }
      or nil
  end
  return { total = #sites, narrow = #sites - #wider, wider = wider }
end

---@param result TuneResult
---@return string
local function describe_plan(result)
  local nodes, weights = assert(result.nodes), assert(result.weights)
  local widest = list.filter_by(nodes.wider, "dtype", "float32")
  local shown = list.join(widest, list.without(nodes.wider, widest))
  local rows = list.map(list.slice(shown, 1, MOST_NODES_SHOWN), function(node)
    return { errors.plain(node.name), node.op, table.concat(node.inputs, ", ") .. " -> " .. node.dtype }
  end)
  local rest = #nodes.wider - #rows
  local text = "After %s, %s holds %.1f%% of the weights and %d of %s.\n"
    .. "The build's weights go from %s to %s.\n%s%s"
  return text:format(
    wording.count(result.trials, "trial"),
    result.to,
    math.floor(1000 * weights.narrow_share) / 10,
    nodes.narrow,
    wording.count(nodes.total, "node"),
    wording.bytes(weights.before_bytes),
    wording.bytes(weights.after_bytes),
    rows[1] and "These nodes stay wider:\n" .. wording.columns(rows) or "",
    rest > 0 and ("  and %d more, which --json lists\n"):format(rest) or ""
  )
end

---@param result TuneResult
---@return string
function report.describe(result)
  local verdict = result.held_out or result.data
  local scores = verdict and scorecard.describe(verdict) .. "\n" or ""
  if not result.passed then
    return ("%sNo plan passes, so nothing was written: %s.\n"):format(scores, result.problem)
  end
  local written =
    table.concat(list.map(assert(result.files), errors.plain), result.files[3] and ", " or " and ")
  return ("%s\n%sWrote %s. Build with:\n%s\n"):format(describe_plan(result), scores, written, result.command)
end

return report
