-- How a window kernel cuts its output. A tile of outputs stays in registers, and a task is a strip of tiles,
-- one below the other, whose inputs stay in the first-level cache for one vector of channels at a time.
local S = require("ir.size")
local dtypes = require("ir.dtypes")
local integers = require("base.integers")
local list = require("base.list")

---One spatial axis of a window.
---@class WindowAxis
---@field extent Size of the output
---@field size Size of the input, or as far as any window reaches
---@field taps integer
---@field step integer
---@field dilation integer
---@field pad Size
---@field stride Size of the input

---@class WindowTiling
---@field width integer outputs along a line of a tile
---@field height integer lines in a tile
---@field strip integer lines in a task
---@field channels Size in a task
---@field unrolled integer taps along a line whose weights are in registers together

---An input along an axis, with the outputs and taps that it meets.
---@class WindowInput
---@field place integer
---@field uses { output: integer, tap: integer }[]

local tiling = {}

-- Wider windows loop over their taps, as their weights would not fit the registers.
local MOST_UNROLLED_TAPS = 7
local WIDEST_TILE, HIGHEST_TILE, STRIP_LINES, ALIASING_BYTES = 8, 3, 7, 1024
local CACHE_LINE_BYTES, LOW_WINDOW_TAPS, LOW_PAIRED_LINES = 64, 3, 4
-- A small map is cut across its channels too, so that threads can share it.
local FEWEST_TASKS, FEWEST_CHANNELS = 8, 64

---@param width Size
---@param most integer
---@return integer the tile that needs the least time; short ones wait for their own results
local function tile_width(width, most)
  local best, best_cost = math.min(S.high(width), most), math.huge
  for outputs = S.is_symbolic(width) and 0 or best, 1, -1 do
    local cost = integers.ceil_div(S.high(width), outputs) * (math.max(outputs, 5) + 1)
    if cost < best_cost then
      best, best_cost = outputs, cost
    end
  end
  return best
end

---@param y WindowAxis
---@param most integer
---@return integer the tile that wastes the fewest lines; low ones load their inputs more often
local function tile_height(y, most)
  local extent, best, best_cost = S.high(y.extent), 1, math.huge
  -- Lines that share no inputs gain nothing from each other.
  for lines = (y.dilation == 1 and y.step < y.taps) and math.min(extent, most) or 1, 1, -1 do
    local cost = integers.ceil_div(extent, lines) * (lines + 0.5)
    if cost < best_cost then
      best, best_cost = lines, cost
    end
  end
  return best
end

---@param node Node
---@param choices Choices
---@param y WindowAxis
---@param x WindowAxis
---@param target Target
---@return WindowTiling
function tiling.choose(node, choices, y, x, target)
  -- Integer weights may end in zeros, so their loop takes several taps at a time.
  local is_paired, turns = node.zero and node.weights, integers.ceil_div(x.taps, MOST_UNROLLED_TAPS)
  local unrolled = (turns == 1 or is_paired) and integers.ceil_div(x.taps, turns) or 1
  local width = tile_width(x.extent, math.min(target.window_accumulators, WIDEST_TILE))
  local lines_in_registers = (target.registers - 1) // (width + (node.weights and unrolled or 0))
  local height =
    tile_height(y, math.min(target.window_accumulators // width, lines_in_registers, HIGHEST_TILE))
  -- A chain of layers wants low bands, and a map beyond the second-level cache comes fastest line by line.
  -- Pixels a large power of two apart share a few sets of the first. A low window gains less from a strip
  -- than it loses when the next vector of channels must fetch the same cache lines again.
  local bytes = dtypes[node.input.dtype].bytes
  local is_low = choices.line_width
    or S.high(node.input:count()) * bytes > target.l2_bytes
    or x.stride * bytes % ALIASING_BYTES == 0
    or not is_paired and y.taps <= LOW_WINDOW_TAPS and target.lanes * bytes < CACHE_LINE_BYTES
  -- It takes a few lines to repay the pairing of the weights.
  local most_lines = is_low and (is_paired and LOW_PAIRED_LINES or height) or STRIP_LINES
  local strips = integers.ceil_div(S.high(y.extent), most_lines)
  local strip = integers.round_up(integers.ceil_div(S.high(y.extent), strips), height)
  local channels = node.output.shape[#node.output.shape]
  local places = integers.ceil_div(y.extent, most_lines) * integers.ceil_div(x.extent, width)
  local groups = S.least((FEWEST_TASKS - 1) // places + 1, integers.ceil_div(channels, FEWEST_CHANNELS))
  return {
    width = width,
    height = height,
    strip = strip,
    channels = integers.round_up(
      (channels - 1) // S.called("channel_groups", groups) + 1,
      node.zero and CACHE_LINE_BYTES or 16
    ),
    unrolled = unrolled,
  }
end

---@param axis WindowAxis
---@param outputs integer
---@return integer how many inputs that many neighbouring outputs span
function tiling.reach(axis, outputs)
  return (outputs - 1) * axis.step + (axis.taps - 1) * axis.dilation + 1
end

---The inputs along an axis that neighbouring outputs read.
---@param axis WindowAxis
---@param outputs integer
---@param taps integer
---@return WindowInput[]
function tiling.inputs(axis, outputs, taps)
  local inputs, by_place = {}, {}
  for output = 0, outputs - 1 do
    for tap = 0, taps - 1 do
      local place = output * axis.step + tap * axis.dilation
      if not by_place[place] then
        by_place[place] = { place = place, uses = {} }
        inputs[#inputs + 1] = by_place[place]
      end
      table.insert(by_place[place].uses, { output = output, tap = tap })
    end
  end
  table.sort(inputs, function(a, b)
    return a.place < b.place
  end)
  return inputs
end

---The same, where inputs that meet the same outputs through one tap after another are one loop.
---@param axis WindowAxis
---@param outputs integer
---@return { place: integer, count: integer, uses: { output: integer, tap: integer }[] }[]
function tiling.runs(axis, outputs)
  local runs = {}
  for _, input in ipairs(tiling.inputs(axis, outputs, axis.taps)) do
    local run = runs[#runs]
    local goes_on = run
      and #run.uses == #input.uses
      and not list.find(input.uses, function(use, index)
        return use.output ~= run.uses[index].output or use.tap ~= run.uses[index].tap + run.count
      end)
    if goes_on then
      run.count = run.count + 1
    else
      runs[#runs + 1] = { place = input.place, count = 1, uses = input.uses }
    end
  end
  return runs
end

return tiling
