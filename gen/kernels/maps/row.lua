-- The loop of a map or a scatter along one row. Where a run chooses its length, the whole vectors have a loop
-- of their own, without masks.
local S = require("ir.size")
local index = require("kernels.text.index")
local loops = require("kernels.text.loops")

---@param extent Size
---@param step integer
---@param first IndexLike
---@param stretch integer? the most that it covers
---@return VectorLoop with the bounds of its `whole` vectors, if those come first
return function(extent, step, first, stretch)
  local columns = loops.vectors("column", extent, step, stretch and first, stretch)
  columns.whole = S.is_symbolic(extent)
    and S.high(extent) > step
    and columns.lanes ~= nil
    and { first = index.of(first), limit = columns.limit }
  return columns
end
