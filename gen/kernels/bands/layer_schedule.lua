-- Plans a chain of layers band by band. The layers keep the coordinates and the blocks of their whole maps,
-- so no bit changes; a band only says which blocks to run, and which part of each inner map is in scratch.
local S = require("ir.size")
local graph = require("ir.graph")
local list = require("base.list")

---How a layer's tasks cover its output. Lines count over the images and their rows.
---Only those of a fixed map are read.
---@class LineBlocks
---@field count integer
---@field tasks integer in each block
---@field lines fun(block: integer): Size, Size its first line and its last, which may overhang

---@alias Stretch { low: integer, high: integer } of elements or of blocks, both ends included

---@class Band
---@field blocks Stretch[] for each layer, when a worker starts here
---@field windows table<Tensor, Stretch> the elements that scratch holds
---@field carried table<Tensor, Stretch> those that a worker keeps from the band before, if it ran that

local schedule = {}

---@param source View [N, H, ...]
---@param image Size
---@param row Size
---@return Size lowest
---@return Size highest
local function row_reach(source, image, row)
  return source:select(1, image):select(1, S.clamp(row, 0, source.shape[2] - 1)):reach()
end

---@param node Node
---@param source View its input, its output, or an operand of its epilogue
---@param blocks LineBlocks
---@return Stretch[] the elements that each block may touch, by its number from 1
local function reaches(node, source, blocks)
  local height, geometry = node.output.shape[2], node.geometry
  local step, pad, span = 1, 0, 1 ---@type integer, Size, Size
  if source == node.input then
    step, pad, span = geometry.strides[1], geometry.pads[1], graph.window_reach(geometry, 1, 1)
  end
  return list.map(list.range(0, blocks.count - 1), function(block)
    local first, last = blocks.lines(block)
    local low = row_reach(source, first // height, first % height * step - pad)
    local _, high = source:reach()
    if last // height < source.shape[1] then
      _, high = row_reach(source, last // height, last % height * step - pad + span - 1)
    end
    return { low = low, high = high }
  end)
end

---@param range Stretch?
---@param low integer
---@param high integer
---@return Stretch
local function widened(range, low, high)
  return {
    low = math.min(low, range and range.low or low),
    high = math.max(high, range and range.high or high),
  }
end

---@class ChainLayer
---@field output Tensor
---@field count integer of blocks
---@field writes Stretch[]
---@field reads { tensor: Tensor, ranges: Stretch[] }[] of the inner maps

---@param node Node
---@param blocks LineBlocks
---@return ChainLayer
local function describe(node, blocks)
  local reads = {}
  for _, source in ipairs(graph.reads(node)) do
    if source.tensor.role == "private" then
      reads[#reads + 1] = { tensor = source.tensor, ranges = reaches(node, source, blocks) }
    end
  end
  return {
    output = node.output.tensor,
    count = blocks.count,
    writes = reaches(node, node.output, blocks),
    reads = reads,
  }
end

---@param ranges Stretch[] in ascending order
---@param is_past fun(range: Stretch): boolean
---@return integer the first one that is, or one more than the last
local function first_past(ranges, is_past)
  local low, high = 1, #ranges + 1
  while low < high do
    local middle = (low + high) // 2
    if is_past(ranges[middle]) then
      high = middle
    else
      low = middle + 1
    end
  end
  return low
end

---@param layers ChainLayer[]
---@param last_blocks Stretch
---@param before Band?
---@param always_follows boolean? no worker starts here, unless it is the first band
---@return Band
local function band_for(layers, last_blocks, before, always_follows)
  local band, needed, still_needed = { blocks = {}, windows = {}, carried = {} }, {}, {}
  local unwritten = {}
  for index = #layers, 1, -1 do
    local layer, blocks = layers[index], last_blocks
    local need = needed[layer.output]
    if index < #layers then
      local low = first_past(layer.writes, function(range)
        return range.high >= need.low
      end)
      local high = first_past(layer.writes, function(range)
        return range.low > need.high
      end) - 1
      -- One of several writers may have nothing to add. A block too many does no harm.
      blocks = { low = math.max(1, math.min(low, high)), high = math.max(1, high) }
      local window = band.windows[layer.output] or need
      band.windows[layer.output] =
        widened(window, layer.writes[blocks.low].low, layer.writes[blocks.high].high)
    end
    band.blocks[index] = blocks
    local next_block = math.min(before and before.blocks[index].high + 1 or 1, layer.count)
    unwritten[layer.output] = math.min(unwritten[layer.output] or math.huge, layer.writes[next_block].low)
    for _, read in ipairs(layer.reads) do
      needed[read.tensor] =
        widened(needed[read.tensor], read.ranges[blocks.low].low, read.ranges[blocks.high].high)
      still_needed[read.tensor] =
        math.min(still_needed[read.tensor] or math.huge, read.ranges[next_block].low)
    end
  end
  for owner, window in pairs(band.windows) do
    local low = math.max(window.low, still_needed[owner])
    if always_follows then
      window.low = math.min(math.max(window.low, math.min(low, unwritten[owner])), window.high)
    end
    band.carried[owner] = { low = low, high = math.max(before and before.windows[owner].high or -1, low - 1) }
  end
  return band
end

---@param nodes Node[] of which only the last writes a tensor that is not private
---@param blocks LineBlocks[]
---@param in_order boolean? one worker takes all the bands
---@return fun(count: integer): Band[] plans that many bands, which must not exceed the last layer's blocks
function schedule.planner(nodes, blocks, in_order)
  local layers = list.map(nodes, function(node, index)
    return describe(node, blocks[index])
  end)
  local total = layers[#layers].count
  return function(count)
    local bands = {}
    for index = 1, count do
      local own = { low = (index - 1) * total // count + 1, high = index * total // count }
      bands[index] = band_for(layers, own, bands[index - 1], in_order)
    end
    return bands
  end
end

return schedule
