-- Decides how a single row reads its weights: from how many distant places at once, and how far ahead.
local S = require("ir.size")
local Strips = require("kernels.products.strips")
local integers = require("base.integers")
local list = require("base.list")

local streams = {}

-- Bytes that a stream is fetched ahead: one that must keep the memory busy alone, and one of several.
streams.FAR, streams.NEAR = 8192, 512

-- The vectors of sums that leave registers for the rest of the work.
local SPARE_REGISTERS, MOST_SUMS_OF_BYTES, MOST_UNPACKING_SUMS = 4, 8, 4
-- A tile made for one row of bytes is the faster while its weights come from the last cache.
local MOST_CACHED_BYTES = 4 << 20

---@param problem Contraction
---@param target Target
---@return boolean whether the weights are too many to stay in the cache
function streams.are_needed(problem, target)
  local cached = not problem.zero and target.l2_bytes // 4
    or problem.rows == 1 and MOST_CACHED_BYTES
    or target.l2_bytes
  return problem.is_packed and target.lanes > 1 and problem.depth * problem.columns > cached
end

---@param problem Contraction
---@param width integer of a panel
---@param target Target
---@return boolean whether a single row is one run, and can meet several panels where they lie
local function is_plain(problem, width, target)
  local form = problem.coding
  local per_word = form and not form.quantises_input and 32 // form.bits or 1
  return not (problem.zero and (problem.is_staged or problem.depth % (4 * target.lanes) ~= 0))
    and list.product(list.field(problem.axes, "kernel")) == 1
    and not (form and Strips.of(problem, width).width > width)
    and problem.depth % per_word == 0
end

---@param problem Contraction
---@param tile RegisterTile
---@param target Target
---@return integer the panels that a single row takes at once for the memory's sake; at least 1
function streams.count(problem, tile, target)
  local form, width, wanted = problem.coding, tile.vectors * target.lanes, target.streams or 1
  if not (wanted > 1 and streams.are_needed(problem, target) and is_plain(problem, width, target)) then
    return 1
  end
  local sums = (problem.zero or form and form.quantises_input) and MOST_SUMS_OF_BYTES
    or form and MOST_UNPACKING_SUMS
    or target.registers - SPARE_REGISTERS
  local panels = integers.ceil_div(S.high(problem.columns), width)
  return math.max(math.min(wanted, sums // tile.vectors, panels), 1)
end

return streams
