-- Offsets in a product's input, in place or staged, from a count over several of its axes.
local S = require("ir.size")
local index = require("kernels.text.index")
local list = require("base.list")
local loops = require("kernels.text.loops")

---Some steps along an axis.
---@alias Walk { name: string, extent: Size, step: integer, stride: Size, named: Index }

local walks = {}

---@param all Walk[]
---@return Walk[] those that move, as one where they continue each other
function walks.merged(all)
  local merged = {}
  for _, walk in ipairs(all) do
    local outer, moves = merged[#merged], S.high(walk.extent) > 1
    if moves and outer and outer.step * outer.stride == walk.extent * walk.step * walk.stride then
      merged[#merged] =
        list.changed(walk, { extent = outer.extent * walk.extent, name = outer.name .. "_" .. walk.name })
    elseif moves then
      merged[#merged + 1] = walk
    end
  end
  return merged
end

---@param count Index over the walks, in row-major order
---@param all Walk[]
---@param bindings Code[] takes its coordinates
---@return Index
function walks.offset(count, all, bindings)
  local merged, offset = walks.merged(all), index.of(0)
  for place, coordinate in ipairs(index.coordinates(count, list.field(merged, "extent"))) do
    local at = #merged > 1 and loops.let(bindings, merged[place].name, coordinate) or coordinate
    offset = offset + at * merged[place].step * merged[place].named
  end
  return offset
end

return walks
