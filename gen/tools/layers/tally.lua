-- Adds up the probes' figures, sample by sample, in room that does not grow with their number.
local dtypes = require("ir.dtypes")
local list = require("base.list")
local probe = require("kernels.reductions.probe")

local tally = {}

---@class Tally
---@field lowest number of the reference's finite values, like the next; infinite if there is none
---@field highest number
---@field size number the largest of the reference's root mean squares
---@field squares number the sum of the reference's, over all samples
---@field max_abs number of the worst sample, like the next
---@field rel_l2 number
---@field counts table<string, integer> over all samples

local COUNTS = list.join({ "count", "reference_nans", "not_finite" }, list.names(dtypes.narrow_floats))
local ROW = "<" .. ("d"):rep(#probe.FIGURES)

---@param tallies Tally[] one for each probe, or none before the first sample
---@param bytes string one sample's figures
function tally.add(tallies, bytes)
  local size = ROW:packsize()
  for row = 1, #bytes // size do
    local numbers, seen = { ROW:unpack(bytes, 1 + (row - 1) * size) }, {}
    for place, name in ipairs(probe.FIGURES) do
      seen[name] = numbers[place]
    end
    local sum = tallies[row]
      or {
        lowest = math.huge,
        highest = -math.huge,
        size = 0,
        squares = 0,
        max_abs = 0,
        rel_l2 = 0,
        counts = {},
      }
    sum.lowest, sum.highest = math.min(sum.lowest, seen.lowest), math.max(sum.highest, seen.highest)
    sum.size = math.max(sum.size, math.sqrt(seen.reference_squares / math.max(seen.count, 1)))
    sum.squares = sum.squares + seen.reference_squares
    sum.max_abs = math.max(sum.max_abs, seen.max_abs)
    if seen.error_squares > 0 then
      sum.rel_l2 = math.max(sum.rel_l2, math.sqrt(seen.error_squares / seen.reference_squares))
    end
    for _, name in ipairs(COUNTS) do
      sum.counts[name] = (sum.counts[name] or 0) + math.tointeger(seen[name])
    end
    tallies[row] = sum
  end
end

return tally
